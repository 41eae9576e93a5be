"""Judge whether a model may be used, by the criteria of Williamson, Xi and Breyer (2012).

The criteria apply to the rounded scores that students would get. A model that fails them can still
pass with routing, in which raters score the essays that the model holds for review.
"""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np

from corater.agreement import statistics
from corater.agreement.intervals import Jackknife
from corater.agreement.routing_simulation import impute_second_ratings, simulate_released_scores
from corater.agreement.scores import MIN_GROUP_SIZE, PairedScores
from corater.schema.record import Bools, Floats, Record
from corater.serialization.manifest import Manifest

MIN_AGREEMENT = 0.70
"""The minimum QWK and r."""
MAX_DEGRADATION = 0.10
"""How far the machine's QWK and r may fall below the QWK and r between two raters."""
MAX_SMD = 0.15
MAX_GROUP_SMD = 0.10
MIN_ESSAYS = 30
"""With fewer essays, agreement can exceed the minimum by chance, and does not count as a pass."""
MIN_PROMPT_ESSAYS = 5
"""A prompt with fewer essays is not judged, even in the combined sample of small prompts."""


class CriterionResult(StrEnum):
    """Whether a criterion is met."""

    PASS = "pass"
    FAIL = "fail"
    NOT_JUDGED = "not_judged"
    """There are too few essays to evaluate the criterion. This does not fail the model."""


class Criterion(Record):
    """One acceptance criterion, with the measured value and its result."""

    name: str
    """`essays`, `qwk`, `r`, `smd`, `qwk_drop`, `r_drop`, `prompt_qwk`, `unread_qwk` or
    `smd:COLUMN=GROUP`."""
    requirement: str
    value: float | None
    result: CriterionResult

    def __str__(self) -> str:
        actual = "cannot be estimated" if self.value is None else f"is {self.value:.4g}"
        return f"{self.requirement}, but {actual}"


class Acceptance(Record):
    """The result of all the acceptance criteria. It passes if none fails."""

    passed: bool
    criteria: tuple[Criterion, ...]
    to_readers: float | None = None
    """The fraction of essays that raters score, if the model passes only with routing."""

    @property
    def failures(self) -> list[str]:
        """A sentence for each criterion that is not met."""
        return [
            str(criterion)
            for criterion in self.criteria
            if criterion.result is CriterionResult.FAIL
        ]

    def __str__(self) -> str:
        if not self.passed:
            return f"fails acceptance: {'; '.join(self.failures)}"
        condition = self.to_readers and f", with readers scoring {self.to_readers:.0%} of essays"
        return f"passes acceptance{condition or ''}"


def evaluate_model_acceptance(manifest: Manifest) -> Acceptance:
    """Apply the acceptance criteria to the cross-validation scores stored in `manifest`."""
    baseline = manifest.baseline
    is_held = np.array([bool(advisories) for advisories in baseline.advisories], dtype=bool)
    return evaluate_acceptance(PairedScores.from_baseline(baseline), is_held=is_held)


def evaluate_acceptance(
    scores: PairedScores, min_group_size: int = MIN_GROUP_SIZE, is_held: Bools | None = None
) -> Acceptance:
    """Apply the acceptance criteria to machine scores, retrying with routing if they fail.

    Args:
        scores: The human and machine scores to compare.
        min_group_size: A group with fewer essays is not judged.
        is_held: Whether the model holds each essay for a rater, shape (essay_count,).

    Returns:
        The routed result if the model passes only with routing, and otherwise the unrouted result.
    """
    unrouted_result = _combine_criteria(*_iter_criteria(scores, min_group_size))
    if unrouted_result.passed or is_held is None or not is_held.any():
        return unrouted_result
    if (second_ratings := impute_second_ratings(scores)) is None:
        return unrouted_result
    routed_result = _combine_criteria(
        *iter_routed_criteria(scores, is_held, second_ratings, min_group_size)
    )
    if not routed_result.passed:
        return unrouted_result
    return routed_result.model_copy(update={"to_readers": float(is_held.mean())})


def iter_routed_criteria(
    scores: PairedScores, is_routed: Bools, second_ratings: Floats, min_group_size: int
) -> Iterator[Criterion]:
    """Yield `unread_qwk`, on the essays that no rater sees, and the criteria on released scores.

    Without `unread_qwk`, routing enough essays would hide an engine that scores the rest at random.
    `unread_qwk` is 1 - MSE / (2 * variance): a QWK whose expected disagreement is computed over all
    the essays, because the unrouted essays may all have the same score.

    Args:
        scores: The human and machine scores to compare.
        is_routed: Whether a rater scores each essay, shape (essay_count,).
        second_ratings: The score that a rater would give each essay if it were routed.
        min_group_size: A group with fewer essays is not judged.
    """
    mse = statistics.compute_mse(scores.human[~is_routed], scores.machine[~is_routed])
    variance = float(scores.human.var())
    yield _evaluate_criterion(
        "unread_qwk",
        f"QWK of the scores that no reader sees must be at least {MIN_AGREEMENT:.2f}",
        1 - mse / (2 * variance) if mse is not None and variance else None,
        minimum=MIN_AGREEMENT,
    )
    released_scores = simulate_released_scores(scores, is_routed, second_ratings)
    yield from _iter_criteria(released_scores, min_group_size)


def evaluate_group_acceptance(scores: PairedScores, min_group_size: int) -> Acceptance:
    """Apply only the SMD criterion to each group in `scores` of at least `min_group_size`."""
    return _combine_criteria(*_iter_group_criteria(scores, min_group_size))


def _combine_criteria(*criteria: Criterion) -> Acceptance:
    passed = all(criterion.result is not CriterionResult.FAIL for criterion in criteria)
    return Acceptance(passed=passed, criteria=criteria)


def _iter_criteria(scores: PairedScores, min_group_size: int) -> Iterator[Criterion]:
    yield from _iter_overall_criteria(scores)
    yield from _iter_degradation_criteria(scores)
    yield from _iter_group_criteria(scores, min_group_size)
    yield from _iter_prompt_criteria(scores)


def _iter_overall_criteria(scores: PairedScores) -> Iterator[Criterion]:
    pair = scores.human, scores.machine
    yield _evaluate_criterion(
        "essays", f"Essays must be at least {MIN_ESSAYS}", len(scores), minimum=MIN_ESSAYS
    )
    for name, label, statistic in (
        ("qwk", "QWK", statistics.compute_qwk),
        ("r", "r", statistics.compute_pearson_r),
    ):
        requirement = f"{label} must be at least {MIN_AGREEMENT:.2f}"
        yield _evaluate_criterion(name, requirement, statistic(*pair), minimum=MIN_AGREEMENT)
    yield _evaluate_criterion(
        "smd",
        f"SMD must be within {MAX_SMD:.2f}",
        statistics.compute_smd(*pair),
        minimum=-MAX_SMD,
        maximum=MAX_SMD,
    )


def _iter_degradation_criteria(scores: PairedScores) -> Iterator[Criterion]:
    double_scored_essays = scores.select_double_scored()
    for name, label, statistic in (
        ("qwk", "QWK", statistics.compute_qwk),
        ("r", "r", statistics.compute_pearson_r),
    ):
        degradation = statistics.compute_degradation(
            statistic,
            double_scored_essays.human,
            double_scored_essays.human2,
            double_scored_essays.machine,
        )
        yield _evaluate_criterion(
            f"{name}_drop",
            f"{label} must be at most {MAX_DEGRADATION:.2f} below two humans'",
            degradation,
            maximum=MAX_DEGRADATION,
            has_enough_data=degradation is not None and len(double_scored_essays) >= MIN_ESSAYS,
        )


def _iter_group_criteria(scores: PairedScores, min_group_size: int) -> Iterator[Criterion]:
    population = statistics.compute_moments(scores.human, scores.machine)
    for column in scores.groups:
        for group_name, group_scores in scores.split_by_group(column).items():
            yield _evaluate_criterion(
                f"smd:{column}={group_name}",
                f"SMD for {column} = {group_name} must be within {MAX_GROUP_SMD:.2f}",
                statistics.compute_smd(
                    group_scores.human, group_scores.machine, population=population
                ),
                minimum=-MAX_GROUP_SMD,
                maximum=MAX_GROUP_SMD,
                has_enough_data=len(group_scores) >= min_group_size,
            )


def _iter_prompt_criteria(scores: PairedScores) -> Iterator[Criterion]:
    """Yield `prompt_qwk`: each prompt's upper confidence limit of QWK must reach `MIN_AGREEMENT`.

    The Bonferroni-corrected limit is used because the worst of many small prompts is low by chance.
    Prompts with fewer than `MIN_ESSAYS` essays are combined into one sample.
    """
    scores_by_prompt = scores.split_by_prompt()
    pairs = {
        prompt: (prompt_scores.human, prompt_scores.machine)
        for prompt, prompt_scores in scores_by_prompt.items()
        if len(prompt_scores) >= MIN_ESSAYS
    }
    small_prompts = [
        prompt_scores
        for prompt_scores in scores_by_prompt.values()
        if MIN_PROMPT_ESSAYS <= len(prompt_scores) < MIN_ESSAYS
    ]
    if sum(map(len, small_prompts)) >= MIN_ESSAYS:
        pairs["the small ones together"] = _concatenate_centered(small_prompts)
    if len(scores_by_prompt) < 2 or not pairs:
        return
    upper_limits = {}
    for prompt, pair in pairs.items():
        qwk = Jackknife(*pair).estimate(
            statistics.compute_qwk, "correlation", comparison_count=len(pairs)
        )
        upper_limits[prompt] = (qwk.value or 0) if qwk.high is None else qwk.high
    weakest_prompt = min(upper_limits, key=upper_limits.__getitem__)
    yield _evaluate_criterion(
        "prompt_qwk",
        f"The upper limit of QWK on the weakest prompt, {weakest_prompt}, must be at least "
        f"{MIN_AGREEMENT:.2f}",
        upper_limits[weakest_prompt],
        minimum=MIN_AGREEMENT,
    )


def _concatenate_centered(prompts: list[PairedScores]) -> tuple[Floats, Floats]:
    """Return the human and the machine scores, each minus its prompt's mean human score.

    Centering prevents an engine from gaining agreement by merely distinguishing the prompts.
    """
    return (
        np.concatenate([scores.human - scores.human.mean() for scores in prompts]),
        np.concatenate([scores.machine - scores.human.mean() for scores in prompts]),
    )


def _evaluate_criterion(
    name: str,
    requirement: str,
    value: float | None,
    *,
    minimum: float = -np.inf,
    maximum: float = np.inf,
    has_enough_data: bool = True,
) -> Criterion:
    if not has_enough_data:
        value, result = None, CriterionResult.NOT_JUDGED
    elif value is not None and minimum <= round(value, 9) <= maximum:  # ignore floating-point error
        result = CriterionResult.PASS
    else:
        result = CriterionResult.FAIL
    return Criterion(name=name, requirement=requirement, value=value, result=result)
