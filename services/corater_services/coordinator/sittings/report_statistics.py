"""The distributions, agreement and group figures of a sitting's report, as pure functions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corater.agreement import statistics
from corater.agreement.groups import compute_group_agreement
from corater.agreement.metrics import Agreement, compute_agreement
from corater.agreement.rater_scales import compute_single_rater_agreement, to_single_rater_scale
from corater.agreement.scores import MIN_GROUP_SIZE
from corater.schema.scale import Scale
from corater_services.schemas.candidates import CandidateResult, SittingForm
from corater_services.schemas.sitting_report import (
    CandidateReport,
    Distribution,
    GroupSummary,
    HistogramBin,
)

_MAX_BINS = 21
_MAX_GROUPS = 100

type Groups = Mapping[str, str]


class ScoredEssay(NamedTuple):
    """One essay's scores. `rating` is on the final scale, and `rating_pair` on a single rater's."""

    final_score: float | None
    groups: Groups
    machine_score: float | None = None
    rating: float | None = None
    is_audited: bool = False
    rating_pair: tuple[float, float] | None = None


def compute_distribution(values: Sequence[float]) -> Distribution:
    """Summarize `values`, with a bin for each distinct value, or else bins of equal width.

    >>> [(bin.low, bin.n) for bin in compute_distribution([2, 1, 2]).bins]
    [(1.0, 1), (2.0, 2)]
    """
    if not values:
        return Distribution(n=0, mean=None, sd=None, bins=[])
    points, counts = np.unique(np.asarray(values, dtype=float), return_counts=True)
    bin_indices = np.arange(len(points))
    if len(points) > _MAX_BINS:
        # A width that is a multiple of the smallest gap gives each bin as many possible values.
        gap = np.diff(points).min()
        offsets = np.floor((points - points[0]) / gap + 0.5)
        bin_indices = (offsets // np.ceil((offsets[-1] + 1) / _MAX_BINS)).astype(int)
    masks = (bin_indices == index for index in np.unique(bin_indices))
    return Distribution(
        n=len(values),
        mean=float(np.mean(values)),
        sd=float(np.std(values, ddof=1)) if len(values) > 1 else None,
        bins=[
            HistogramBin(low=points[mask][0], high=points[mask][-1], n=int(counts[mask].sum()))
            for mask in masks
        ],
    )


def compute_engine_agreement(essays: Iterable[ScoredEssay], scale: Scale) -> Agreement | None:
    """Compare the machine scores of `essays` with their ratings on `scale`, if any has both."""
    if not (pairs := _list_engine_pairs(essays)):
        return None
    ratings, machine_scores = zip(*pairs, strict=True)
    return compute_single_rater_agreement(ratings, machine_scores, scale)


def compute_rater_agreement(essays: Iterable[ScoredEssay], scale: Scale) -> Agreement | None:
    """Compare the two ratings of `essays`, whose final scores are on `scale`, if any has two."""
    if not (pairs := [essay.rating_pair for essay in essays if essay.rating_pair]):
        return None
    first_scores, second_scores = zip(*pairs, strict=True)
    return compute_agreement(first_scores, second_scores, to_single_rater_scale(scale), pooled=True)


def summarize_essay_groups(
    essays: Sequence[ScoredEssay], scores: Distribution, scale: Scale
) -> list[GroupSummary]:
    """Summarize each large group of `essays`, whose final `scores` are on `scale`."""
    audit_pairs = _list_engine_pairs(essay for essay in essays if essay.is_audited)
    population = statistics.compute_moments(
        [rating for rating, _ in audit_pairs], [machine_score for _, machine_score in audit_pairs]
    )
    members = ((essay.groups, essay) for essay in essays if essay.final_score is not None)
    summaries = []
    for (column, name), group in _collect_groups(members):
        pairs, dsm = _list_engine_pairs(essay for essay in group if essay.is_audited), None
        if pairs:
            ratings, machine_scores = zip(*pairs, strict=True)
            dsm = compute_group_agreement(
                name,
                ratings,
                machine_scores,
                scale=scale,
                population=population,
                min_group_size=MIN_GROUP_SIZE,
            ).dsm
        final_scores = [essay.final_score for essay in group if essay.final_score is not None]
        summary = _summarize_group(column, name, final_scores, scores)
        summaries.append(summary.model_copy(update={"audit_reads": len(pairs), "dsm": dsm}))
    return summaries


def summarize_candidates(
    form: SittingForm, results: Iterable[CandidateResult], groups: Mapping[str, Groups]
) -> CandidateReport:
    """Summarize the `results` under `form`. `groups` has the groups of each candidate with any."""
    level_names = sorted(form.levels, key=lambda name: form.levels[name])

    def count_levels(members: Iterable[tuple[float, str | None]]) -> dict[str, int]:
        counts = Counter(level for _, level in members)
        return {name: counts[name] for name in level_names}

    status_counts: Counter[str] = Counter()
    members = []
    for result in results:
        status_counts[result.status] += 1
        if result.total is not None:
            members.append((groups.get(result.candidate, {}), (result.total, result.level)))
    totals = compute_distribution([total for _, (total, _) in members])
    return CandidateReport(
        form=form,
        statuses=status_counts,
        totals=totals,
        levels=count_levels(member for _, member in members),
        groups=[
            _summarize_group(column, name, [total for total, _ in group], totals).model_copy(
                update={"levels": count_levels(group)}
            )
            for (column, name), group in _collect_groups(members)
        ],
    )


def _list_engine_pairs(essays: Iterable[ScoredEssay]) -> list[tuple[float, float]]:
    return [
        (essay.rating, essay.machine_score)
        for essay in essays
        if essay.rating is not None and essay.machine_score is not None
    ]


def _collect_groups[T](
    members: Iterable[tuple[Groups, T]],
) -> list[tuple[tuple[str, str], list[T]]]:
    """Return the largest groups with at least `MIN_GROUP_SIZE` members, by column and name."""
    members_by_group = defaultdict(list)
    for groups, member in members:
        for group_key in groups.items():
            members_by_group[group_key].append(member)
    large_groups = [item for item in members_by_group.items() if len(item[1]) >= MIN_GROUP_SIZE]
    large_groups.sort(key=lambda item: -len(item[1]))
    return sorted(large_groups[:_MAX_GROUPS], key=lambda item: item[0])


def _summarize_group(
    column: str, name: str, values: Sequence[float], overall: Distribution
) -> GroupSummary:
    mean = float(np.mean(values))
    smd = (mean - overall.mean) / overall.sd if overall.mean is not None and overall.sd else None
    return GroupSummary(column=column, name=name, n=len(values), mean=mean, smd=smd)
