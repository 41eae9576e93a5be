"""Agreement within one group of students."""

from functools import partial

from numpy.typing import ArrayLike

from corater.agreement import statistics
from corater.agreement.intervals import Estimate, Jackknife
from corater.agreement.metrics import Agreement, compute_agreement
from corater.schema.record import Record
from corater.schema.scale import Scale


class GroupAgreement(Record):
    """The agreement metrics of one group of `n` essays."""

    name: str
    n: int
    suppressed: bool
    """Whether the group is too small to report, in which case `agreement` and `dsm` are None."""
    agreement: Agreement | None = None
    """The SMD uses the standard deviation of all the human scores, not only the group's."""
    dsm: Estimate | None = None


def compute_group_agreement(
    name: str,
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    scale: Scale,
    population: statistics.Moments,
    min_group_size: int,
) -> GroupAgreement:
    """Compute one group's agreement metrics.

    Args:
        name: The group's value in its column.
        human_scores: The group's human scores, shape (row_count,).
        machine_scores: The group's machine scores, shape (row_count,).
        counts: The number of essays that each row represents. By default, one.
        scale: The scale that the scores are on.
        population: The moments of all the essays, which standardize the SMD and the DSM.
        min_group_size: With fewer essays, the metrics are suppressed.
    """
    jackknife = Jackknife(human_scores, machine_scores, counts=counts)
    essay_count = round(jackknife.counts.sum())
    if essay_count < min_group_size:
        return GroupAgreement(name=name, n=essay_count, suppressed=True)
    smd = jackknife.estimate(partial(statistics.compute_smd, population=population))
    metrics = compute_agreement(human_scores, machine_scores, scale, counts)
    return GroupAgreement(
        name=name,
        n=essay_count,
        suppressed=False,
        agreement=metrics.model_copy(update={"smd": smd}),
        dsm=jackknife.estimate(partial(statistics.compute_dsm, population=population)),
    )
