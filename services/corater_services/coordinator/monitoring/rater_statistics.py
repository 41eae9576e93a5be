"""Each rater's counts, pace, severity and consistency on each prompt."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from corater.agreement.rater_scales import to_single_rater_scale
from corater.drift.severity import Comparison, RaterAssessment, Scorer, ScorerKind, assess_raters
from corater.schema.outcome import Status
from corater.schema.scale import Scale
from corater_services.coordinator.db.database import Connection
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring import rater_queries
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings import validity_repository
from corater_services.coordinator.ratings.qualification import assess_qualification
from corater_services.coordinator.ratings.validity_repository import ValidityAssignment
from corater_services.schemas.raters import RaterStatistics

ROUNDING_VARIANCE = 1 / 6
"""The variance that rounding two scores adds to their gap, in squared steps of the scale."""


class _ScorePair(NamedTuple):
    """`essay_count` essays to which a rater and another scorer gave these single-rater scores."""

    rater_id: str
    other: Scorer
    score: float
    other_score: float
    essay_count: int


@dataclass
class _RaterWork:
    """What one rater has done on one prompt."""

    name: str
    valid_count: int = 0
    invalidated_count: int = 0
    last_rated_at: float = 0
    counts_by_seconds: Counter[float] = field(default_factory=Counter)
    assignments: list[ValidityAssignment] = field(default_factory=list)


def compute_rater_statistics(
    connection: Connection, models: ModelRegistry, sitting: str | None = None
) -> list[RaterStatistics]:
    """Compute the statistics of every rater on every prompt, sorted by prompt and rater.

    Only ratings on a prompt's current scale are compared.

    Args:
        connection: The connection to query.
        models: The source of the scales.
        sitting: Restricts the ratings to this sitting's essays, and to the validity essays that its
            raters rated between its first and last ratings.
    """
    work: dict[str, dict[str, _RaterWork]] = defaultdict(dict)
    totals = rater_queries.summarize_ratings(connection, sitting)
    for row in totals:
        work[row.prompt][row.reader] = _RaterWork(
            row.rater, row.valid_count, row.invalidated_count, row.last_at
        )
    for row in rater_queries.count_durations(connection, sitting):
        if rater_work := work[row.prompt].get(row.reader):
            rater_work.counts_by_seconds[row.seconds] += row.essay_count
    start = min((row.first_at for row in totals), default=0) if sitting else 0
    end = max((row.last_at for row in totals), default=0) if sitting else math.inf

    active_versions = {
        prompt: versions.active_version
        for prompt, versions in model_repository.load_prompt_models(connection).items()
    }

    @cache
    def get_scale(prompt: str, version: str | None) -> Scale:
        version = active_versions.get(prompt, NO_MODEL) if version is None else version
        return models.get_rater_instructions(connection, prompt, version).scale

    pairs = _load_score_pairs(connection, sitting, get_scale)
    histories = defaultdict(list)
    for assignment in validity_repository.list_assignments(connection):
        prompt, rater_id, rating = assignment.prompt, assignment.rater_id, assignment.rating
        histories[prompt, rater_id].append(assignment)
        is_unrelated = sitting is not None and rater_id not in work.get(prompt, ())
        if rating is None or is_unrelated or not start <= rating.rated_at <= end:
            continue
        rater_work = work[prompt].setdefault(rater_id, _RaterWork(rating.rater))
        rater_work.last_rated_at = max(rater_work.last_rated_at, rating.rated_at)
        if rating.invalidated_at is not None:
            rater_work.invalidated_count += 1
            continue
        rater_work.assignments.append(assignment)
        rater_work.counts_by_seconds[round(rating.seconds or 0)] += 1
        is_current = assignment.scale == to_single_rater_scale(get_scale(prompt, None))
        if rating.score is not None and is_current:
            agreed = Scorer(ScorerKind.AGREED)
            pairs[prompt].append(
                _ScorePair(rater_id, agreed, rating.score, assignment.agreed_score, 1)
            )

    policies = rating_repository.load_policies(connection, work)
    statistics = []
    for prompt, work_by_rater in sorted(work.items()):
        step = get_scale(prompt, None).step
        assessments, pairs_by_rater = _assess_pairs(pairs[prompt], step), defaultdict(list)
        for pair in pairs[prompt]:
            pairs_by_rater[pair.rater_id].append(pair)
            if pair.other.kind is ScorerKind.RATER:
                pairs_by_rater[pair.other.name].append(pair)
        for rater_id, rater_work in sorted(work_by_rater.items()):
            assessment = assessments.get(rater_id, RaterAssessment())
            own_pairs = pairs_by_rater[rater_id]
            statistics.append(
                RaterStatistics(
                    rater=rater_work.name,
                    prompt=prompt,
                    reads=rater_work.valid_count,
                    validity_reads=len(rater_work.assignments),
                    invalidated_reads=rater_work.invalidated_count,
                    last_read_at=rater_work.last_rated_at,
                    median_seconds=_compute_median(rater_work.counts_by_seconds),
                    compared_reads=assessment.comparison_count,
                    severity=assessment.severity,
                    validity_gap=_compute_validity_gap(own_pairs),
                    exact=_compute_exact_fraction(own_pairs, step),
                    spread=assessment.spread,
                    finding=assessment.finding,
                    qualification=assess_qualification(
                        histories[prompt, rater_id], policies[prompt].qualification_count
                    ),
                )
            )
    return statistics


def _load_score_pairs(
    connection: Connection, sitting: str | None, get_scale: Callable[[str, str | None], Scale]
) -> defaultdict[str, list[_ScorePair]]:
    """Load live essays' comparisons by prompt. `get_scale` takes None for the active version."""

    @cache
    def is_current(prompt: str, version: str) -> bool:
        rater_scale = to_single_rater_scale(get_scale(prompt, version))
        return rater_scale == to_single_rater_scale(get_scale(prompt, None))

    pairs = defaultdict(list)
    for row in rater_queries.count_engine_comparisons(connection, sitting):
        if is_current(row.prompt, row.model_version) and is_current(row.prompt, row.engine_version):
            is_released = row.engine_status == Status.SCORED
            kind = ScorerKind.ENGINE if is_released else ScorerKind.HELD_ENGINE
            score = row.machine_score / get_scale(row.prompt, row.engine_version).readers_summed
            engine = Scorer(kind, row.engine_version)
            pairs[row.prompt].append(
                _ScorePair(row.reader, engine, row.score, score, row.essay_count)
            )
    for row in rater_queries.count_rater_comparisons(connection, sitting):
        if is_current(row.prompt, row.model_version) and is_current(row.prompt, row.other_version):
            other = Scorer(ScorerKind.RATER, row.other_reader)
            pairs[row.prompt].append(
                _ScorePair(row.reader, other, row.score, row.other_score, row.essay_count)
            )
    return pairs


def _assess_pairs(pairs: Sequence[_ScorePair], step: float) -> dict[str, RaterAssessment]:
    if not pairs:
        return {}
    sums: dict[tuple[str, Scorer], np.ndarray] = defaultdict(lambda: np.zeros(3))
    for pair in pairs:
        gap = pair.other_score - pair.score
        sums[pair.rater_id, pair.other] += pair.essay_count * np.array([1, gap, gap**2])
    scores, counts = np.array([(pair.score, pair.essay_count) for pair in pairs]).T
    variance = np.average((scores - np.average(scores, weights=counts)) ** 2, weights=counts)
    comparisons = [Comparison(*scorers, *values) for scorers, values in sums.items()]
    return assess_raters(comparisons, max(math.sqrt(variance), step), ROUNDING_VARIANCE * step**2)


def _compute_median(counts_by_value: Counter[float]) -> float | None:
    if not counts_by_value:
        return None
    values, counts = list(counts_by_value), list(counts_by_value.values())
    return float(np.quantile(values, 0.5, weights=counts, method="inverted_cdf"))


def _compute_validity_gap(pairs: Iterable[_ScorePair]) -> float | None:
    gaps = [pair.other_score - pair.score for pair in pairs if pair.other.kind is ScorerKind.AGREED]
    return fmean(gaps) if gaps else None


def _compute_exact_fraction(pairs: Sequence[_ScorePair], step: float) -> float | None:
    """A machine score that lies between two points, as half of a sum may, matches both."""
    if not pairs:
        return None
    is_exact = [abs(pair.other_score - pair.score) < 0.51 * step for pair in pairs]
    return fmean(is_exact, [pair.essay_count for pair in pairs])
