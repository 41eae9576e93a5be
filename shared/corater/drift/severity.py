"""Find harsh, lenient and erratic raters, from comparisons of two scores of one essay.

Each scorer has a severity, and the expected gap between two scores is the difference of their
scorers' severities. The severities are fitted by weighted least squares, so raters who share no
essay are still compared, through the engine or through other raters. Outliers are then removed from
the reference one at a time, so that a harsh rater does not make the others look lenient.
"""

import math
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from corater.agreement.intervals import Estimate, compute_wald_interval
from corater.schema.record import Bools, Floats

# A `type` statement would turn this into a separate component of the API's OpenAPI schema.
RaterFinding = Literal["too_few_reads", "in_line", "harsh", "lenient", "erratic", "unclear"]
"""`unclear` means that two raters differ, and no other scorer shows which of them is right."""
UNFLAGGED_FINDINGS: tuple[RaterFinding, ...] = ("too_few_reads", "in_line")

MIN_RATINGS_PER_RATER = 10
_MIN_DIFFERENCE = 0.15
"""The smallest reported severity, in standard deviations of the human scores."""
_MIN_Z = 3
"""A finding needs this many standard errors, since there may be many raters."""
_MIN_GAP_STD = 0.1
"""The smallest standard deviation assumed for a gap, in the same unit."""
_VARIANCE_PRIOR_COUNT = 10
"""The weight of the pooled variance in a comparison's variance, as a number of essays."""
_ENGINE_VOTE = 1.5
"""The weight of the engine in the median severity. A rater's is 1."""
_MIN_VARIANCE_RATIO = 2
_LOG_VARIANCE_ERROR = 3
"""Count times the sampling variance of a log variance: 2 if normal, but gaps have heavy tails."""
_RIDGE = 1e-8
"""Keeps the equations solvable when some scorers have no chain of comparisons to the reference."""


class ScorerKind(Enum):
    RATER = auto()
    ENGINE = auto()
    HELD_ENGINE = auto()
    """Machine scores that were withheld. They link raters, but may be biased, so judge no one."""
    AGREED = auto()
    """The agreed scores of validity essays."""


class Scorer(NamedTuple):
    kind: ScorerKind
    name: str = ""


class Comparison(NamedTuple):
    """Sums over the essays that `rater` and `other` both scored, of other - rater."""

    rater: str
    other: Scorer
    essay_count: float
    gap_sum: float
    squared_gap_sum: float


class RaterAssessment(NamedTuple):
    """One rater's result, in the unit of the gaps."""

    comparison_count: int = 0
    severity: Estimate = Estimate()
    """How much lower the rater scores than the reference: the other raters who are in line and the
    agreed scores, or else the engine."""
    spread: float | None = None
    """The standard deviation of the rater's gaps."""
    finding: RaterFinding = "too_few_reads"


class _Fit(NamedTuple):
    severity: float
    standard_error: float


def assess_raters(
    comparisons: Sequence[Comparison], score_std: float, min_variance: float
) -> dict[str, RaterAssessment]:
    """Assess every rater who appears in `comparisons`.

    Args:
        comparisons: At most one for each ordered pair of scorers.
        score_std: The standard deviation of the human scores, which scales the smallest finding.
        min_variance: The floor on the variance of a gap, since a few gaps may be equal by chance.
    """
    comparisons = [comparison for comparison in comparisons if comparison.essay_count]
    if not comparisons:
        return {}
    min_variance = max(min_variance, (_MIN_GAP_STD * score_std) ** 2)
    model = _SeverityModel(comparisons, score_std, min_variance)
    findings = model.find_outliers()
    assessments = {}
    for index in model.raters:
        assessment = RaterAssessment(round(model.counts[index]))
        if assessment.comparison_count >= MIN_RATINGS_PER_RATER:
            assessment = model.assess_rater(index, findings)
        assessments[model.scorers[index].name] = assessment
    return assessments


class _SeverityModel:
    """The normal equations of the arguments of `assess_raters`. A scorer is named by its index."""

    def __init__(
        self, comparisons: Sequence[Comparison], score_std: float, min_variance: float
    ) -> None:
        pairs = [(Scorer(ScorerKind.RATER, rater), other) for rater, other, *_ in comparisons]
        self.scorers = list(dict.fromkeys(scorer for pair in pairs for scorer in pair))
        index_by_scorer = {scorer: index for index, scorer in enumerate(self.scorers)}
        self._first, self._second = np.array(
            [[index_by_scorer[scorer] for scorer in pair] for pair in pairs]
        ).T
        self._kinds = np.array([other.kind.value for _, other in pairs])
        counts, sums, squares = np.array([comparison[2:] for comparison in comparisons], float).T
        self._essay_counts, self._score_std, self._min_variance = counts, score_std, min_variance
        self.counts = self._sum_by_scorer(counts, counts)
        self.raters = self._list_scorers(ScorerKind.RATER, min_count=0)

        # A first, unweighted fit gives the residuals from which the weights are estimated.
        self._severities = np.linalg.solve(*self._build_equations(counts, sums))
        expected_gaps = self._severities[self._first] - self._severities[self._second]
        self._residual_sums: Floats = np.maximum(
            squares - 2 * expected_gaps * sums + counts * expected_gaps**2, 0
        )
        pooled_variance = self._residual_sums.sum() / max(counts.sum() - len(self.scorers) + 1, 1)
        variances = (self._residual_sums + _VARIANCE_PRIOR_COUNT * pooled_variance) / (
            counts + _VARIANCE_PRIOR_COUNT
        )
        variances = np.maximum(variances, min_variance)
        self._precision, self._targets = self._build_equations(counts / variances, sums / variances)

    def find_outliers(self) -> dict[int, RaterFinding]:
        """Find the raters who differ from the rest, starting with the furthest from the center.

        The center is the severity of the agreed scores, or else the median severity. Raters with
        too few comparisons for a finding are included, so that they too leave the reference.
        """
        engines, agreed = map(self._list_scorers, (ScorerKind.ENGINE, ScorerKind.AGREED))
        if agreed:
            center = self._severities[agreed[0]]
        else:
            votes = np.minimum(self.counts[self.raters] / MIN_RATINGS_PER_RATER, 1)
            center = np.quantile(
                self._severities[self.raters + engines],
                0.5,
                weights=[*votes, *[_ENGINE_VOTE] * len(engines)],
                method="inverted_cdf",
            )
        offsets = self._severities - center
        findings: dict[int, RaterFinding] = {}
        while True:
            # The reference may still hold an outlier, so a rater must differ from the center too.
            fits = {
                index: fit
                for index in self.raters
                if index not in findings
                and (fit := self._fit_against_peers(index, findings))
                and self._is_significant(fit)
                and self._is_significant(fit._replace(severity=offsets[index]))
            }
            if not fits:
                return findings
            if len(self.raters) == 2 and not (engines or agreed):
                return dict.fromkeys(self.raters, "unclear")
            outlier = max(fits, key=lambda index: abs(offsets[index]))
            findings[outlier] = "harsh" if fits[outlier].severity > 0 else "lenient"

    def assess_rater(self, index: int, findings: dict[int, RaterFinding]) -> RaterAssessment:
        """Assess rater `index`, who has enough comparisons, given the outliers in `findings`."""
        finding = findings.get(index, "in_line")
        fit = self._fit_against_peers(index, () if finding == "unclear" else findings)
        if fit is None:
            # If model versions disagree, the one that is nearest to the rater is used.
            engine_fits = (
                self._fit(index, [engine]) for engine in self._list_scorers(ScorerKind.ENGINE)
            )
            fit = min(filter(None, engine_fits), key=lambda fit: abs(fit.severity), default=None)
            if not findings and fit is None:
                finding = "too_few_reads"
            elif not findings and fit and self._is_significant(fit):
                finding = "harsh" if fit.severity > 0 else "lenient"
        is_involved: Bools = (self._first == index) | (self._second == index)
        if finding == "in_line" and self._is_erratic(is_involved):
            finding = "erratic"
        count = self.counts[index]
        return RaterAssessment(
            round(count),
            compute_wald_interval(*fit) if fit else Estimate(),
            math.sqrt(self._residual_sums[is_involved].sum() / (count - 1)),
            finding,
        )

    def _fit_against_peers(self, index: int, outliers: Collection[int]) -> _Fit | None:
        peers = [peer for peer in self.raters if peer != index and peer not in outliers]
        reference = peers + self._list_scorers(ScorerKind.AGREED, min_count=0)
        if self.counts[reference].sum() < MIN_RATINGS_PER_RATER:
            return None
        fit, agreed = self._fit(index, reference), self._list_scorers(ScorerKind.AGREED)
        if agreed and not (fit and self._is_significant(fit)):
            # Raters who all differ from the agreed scores are in line with each other.
            agreed_fit = self._fit(index, agreed)
            return agreed_fit if agreed_fit and self._is_significant(agreed_fit) else fit
        return fit

    def _fit(self, index: int, reference: Sequence[int]) -> _Fit | None:
        """Fit scorer `index` with the severity of all of `reference` at 0. None if unlinked."""
        is_free = np.ones(len(self.scorers), bool)
        is_free[reference] = False
        covariance = np.linalg.inv(self._precision[np.ix_(is_free, is_free)])
        row = int(is_free[:index].sum())
        if covariance[row, row] * _RIDGE * len(self.scorers) > 0.1:
            return None
        severity = float(covariance[row] @ self._targets[is_free])
        return _Fit(severity, math.sqrt(covariance[row, row]))

    def _is_significant(self, fit: _Fit) -> bool:
        threshold = max(_MIN_DIFFERENCE * self._score_std, _MIN_Z * fit.standard_error)
        return abs(fit.severity) > threshold

    def _is_erratic(self, is_involved: Bools) -> bool:
        """Return whether the gaps in `is_involved` vary more than others' gaps of the same kind."""
        observed_sum = expected_sum = count = peer_count = 0.0
        for kind in set(self._kinds[is_involved]):
            is_kind = self._kinds == kind
            own_rows, peer_rows = is_kind & is_involved, is_kind & ~is_involved
            if (kind_peer_count := self._essay_counts[peer_rows].sum()) >= MIN_RATINGS_PER_RATER:
                peer_variance = self._residual_sums[peer_rows].sum() / kind_peer_count
                kind_count = self._essay_counts[own_rows].sum()
                observed_sum += self._residual_sums[own_rows].sum()
                expected_sum += kind_count * max(peer_variance, self._min_variance)
                count, peer_count = count + kind_count, peer_count + kind_peer_count
        if not count or observed_sum <= _MIN_VARIANCE_RATIO * expected_sum:
            return False
        log_error = math.sqrt(_LOG_VARIANCE_ERROR * (1 / count + 1 / peer_count))
        return math.log(observed_sum / expected_sum) > _MIN_Z * log_error

    def _list_scorers(self, kind: ScorerKind, min_count: int = MIN_RATINGS_PER_RATER) -> list[int]:
        return [
            index
            for index, scorer in enumerate(self.scorers)
            if scorer.kind is kind and self.counts[index] >= min_count
        ]

    def _sum_by_scorer(self, first_values: Floats, second_values: Floats) -> Floats:
        indices = np.concatenate([self._first, self._second])
        return np.bincount(indices, np.concatenate([first_values, second_values])).astype(float)

    def _build_equations(self, weights: Floats, weighted_sums: Floats) -> tuple[Floats, Floats]:
        """Return the graph Laplacian of `weights`, and the right-hand side of its equations."""
        precision = np.diag(self._sum_by_scorer(weights, weights) + _RIDGE)
        np.subtract.at(precision, (self._first, self._second), weights)
        np.subtract.at(precision, (self._second, self._first), weights)
        return precision, self._sum_by_scorer(weighted_sums, -weighted_sums)
