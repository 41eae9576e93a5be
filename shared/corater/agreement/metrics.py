"""Agreement metrics between two columns of scores, as records with confidence intervals."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from corater.agreement import statistics
from corater.agreement.intervals import Estimate, Jackknife, compute_wilson_interval
from corater.agreement.scores import PairedScores
from corater.schema.record import Record
from corater.schema.scale import Scale


class ContinuousAgreement(Record):
    """The agreement metrics that need no scale, and so also apply to unrounded scores."""

    n: int
    qwk: Estimate
    r: Estimate
    smd: Estimate
    mse: Estimate
    human_mean: float | None
    human_sd: float | None
    machine_mean: float | None
    machine_sd: float | None


class Agreement(ContinuousAgreement):
    """All the agreement metrics, for scores on a scale."""

    kappa: Estimate
    exact: Estimate
    """The fraction of essays, from 0 to 1, with the same score."""
    adjacent: Estimate
    """The fraction within one step of the scale, including exact matches."""


class MajorityBaseline(Record):
    """The e-rater paper's baseline: an engine that always gives the modal human score."""

    score: float
    exact: Estimate
    adjacent: Estimate


class SecondRaterAgreement(Record):
    """Human-human agreement and the machine's degradation from it, on double-scored essays."""

    human_human: Agreement
    """The second rater takes the machine's role. The SMD uses the pooled standard deviation."""
    qwk_drop: Estimate
    """The degradation in QWK, from human-human to human-machine agreement."""
    r_drop: Estimate
    """The same for Pearson's r."""
    prmse: Estimate
    """The PRMSE of the rounded scores. Both PRMSEs also use the essays with a single rating."""
    prmse_unrounded: Estimate


class ConfusionCell(Record):
    """One cell of a confusion matrix: the number of essays, `n`, with this pair of scores."""

    human: float
    machine: float
    n: int


def compute_continuous_agreement(
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    counts: ArrayLike | None = None,
    *,
    pooled: bool = False,
) -> ContinuousAgreement:
    """Compute the metrics that need no scale, with their intervals.

    Args:
        human_scores: Shape (row_count,).
        machine_scores: Shape (row_count,), rounded or not.
        counts: The number of essays that each row represents. By default, one.
        pooled: Whether the SMD uses the pooled standard deviation, as for two raters.
    """
    jackknife = Jackknife(human_scores, machine_scores, counts=counts)
    moments = statistics.compute_moments(human_scores, machine_scores, counts)
    return ContinuousAgreement(
        n=round(moments.essay_count),
        qwk=jackknife.estimate(statistics.compute_qwk, "correlation"),
        r=jackknife.estimate(statistics.compute_pearson_r, "correlation"),
        smd=jackknife.estimate(partial(statistics.compute_smd, pooled=pooled)),
        mse=jackknife.estimate(statistics.compute_mse, "positive"),
        human_mean=moments.human_mean if moments.essay_count else None,
        human_sd=moments.human_std,
        machine_mean=moments.machine_mean if moments.essay_count else None,
        machine_sd=moments.machine_std,
    )


def compute_agreement(
    human_scores: ArrayLike,
    machine_scores: ArrayLike,
    scale: Scale,
    counts: ArrayLike | None = None,
    *,
    pooled: bool = False,
) -> Agreement:
    """Compute every agreement metric, with its interval.

    Args:
        human_scores: Shape (row_count,). They may lie between scale points, as raters' means do.
        machine_scores: Shape (row_count,).
        scale: The scale to round both columns to, for kappa, exact and adjacent agreement only.
        counts: The number of essays that each row represents. By default, one.
        pooled: Whether the SMD uses the pooled standard deviation, as for two raters.

    >>> compute_agreement([1, 2, 3, 4], [1, 2, 4, 4], Scale(min=1, max=4)).exact.value
    0.75
    """
    continuous_metrics = compute_continuous_agreement(
        human_scores, machine_scores, counts, pooled=pooled
    )
    rounded_pair = scale.round_to_point(human_scores), scale.round_to_point(machine_scores)
    exact_rate = statistics.compute_exact_agreement(*rounded_pair, counts)
    adjacent_rate = statistics.compute_adjacent_agreement(*rounded_pair, counts, step=scale.step)
    return Agreement(
        **dict(continuous_metrics),
        kappa=Jackknife(*rounded_pair, counts=counts).estimate(
            statistics.compute_kappa, "correlation"
        ),
        exact=compute_wilson_interval(exact_rate, continuous_metrics.n),
        adjacent=compute_wilson_interval(adjacent_rate, continuous_metrics.n),
    )


def compute_majority_baseline(scores: PairedScores, scale: Scale) -> MajorityBaseline:
    """Compute the agreement of always giving the modal human score in `scores`, on `scale`."""
    modal_score = statistics.find_modal_score(scale.round_to_point(scores.human))
    metrics = compute_agreement(scores.human, np.full(len(scores), modal_score), scale)
    return MajorityBaseline(score=modal_score, exact=metrics.exact, adjacent=metrics.adjacent)


def compute_second_rater_agreement(
    scores: PairedScores, scale: Scale
) -> SecondRaterAgreement | None:
    """Compare the machine with two raters on `scale`. Return None if no essay has two ratings."""
    double_scored_essays = scores.select_double_scored()
    if not double_scored_essays:
        return None
    jackknife = Jackknife(
        double_scored_essays.human, double_scored_essays.human2, double_scored_essays.machine
    )
    ratings = scores.human, scores.human2
    return SecondRaterAgreement(
        human_human=compute_agreement(
            double_scored_essays.human, double_scored_essays.human2, scale, pooled=True
        ),
        qwk_drop=jackknife.estimate(
            partial(statistics.compute_degradation, statistics.compute_qwk)
        ),
        r_drop=jackknife.estimate(
            partial(statistics.compute_degradation, statistics.compute_pearson_r)
        ),
        prmse=Jackknife(*ratings, scores.machine).estimate(statistics.compute_prmse),
        prmse_unrounded=Jackknife(*ratings, scores.unrounded).estimate(statistics.compute_prmse),
    )


def compute_confusion_cells(
    human_scores: ArrayLike, machine_scores: ArrayLike, counts: ArrayLike | None = None
) -> tuple[ConfusionCell, ...]:
    """Return a cell for each distinct pair of `human_scores` and `machine_scores`.

    `counts` is the number of essays that each row represents; by default, one.
    """
    distinct_pairs = Jackknife(human_scores, machine_scores, counts=counts)
    return tuple(
        ConfusionCell(human=human_score, machine=machine_score, n=count)
        for human_score, machine_score, count in zip(
            *distinct_pairs.columns, distinct_pairs.counts, strict=True
        )
    )
