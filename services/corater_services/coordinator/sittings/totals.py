"""A candidate's total and level, as a pure function of their essays and the sitting's form."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from corater.errors import format_list
from corater.schema.outcome import DecidedBy, Status
from corater_services.schemas.candidates import CandidateResult, CandidateStatus, SittingForm

_DECIMALS = 9
"""Totals are rounded to this many decimals, so that binary error moves none across a cut."""
_NEAR_CUT_REASON = "The total is near a cut, so readers must score the machine-scored essays."


class CandidateEssay(NamedTuple):
    """The columns of an essay that its candidate's result depends on."""

    number: int
    id: str
    prompt: str
    status: str
    final_score: float | None
    condition_code: str | None
    decided_by: str | None
    waits_for: str | None
    """Together with a result, this means that an appeal or a rescore is under way."""


class TotalCalculator:
    """Applies one form to candidates' essays.

    Args:
        form: The sitting's form.
        min_scores: The lowest point of each prompt's scale. The lowest level has no cut to be near
            if the lowest scores reach it.
        is_closed: Whether the sitting is closed, so that its margin sends no essay to raters.

    >>> form = SittingForm(weights={"a": 0.1, "b": 0.7}, levels={"pass": 0.8})
    >>> essays = [CandidateEssay(1, id, id, "scored", 1, None, "engine", None) for id in "ab"]
    >>> result = TotalCalculator(form, {"a": 0, "b": 0}, is_closed=False).compute("c", essays)
    >>> result.total, result.level
    (0.8, 'pass')
    """

    def __init__(
        self, form: SittingForm, min_scores: Mapping[str, float], *, is_closed: bool
    ) -> None:
        self._weights, self._is_closed = form.weights, is_closed
        self._margin = 0.0 if is_closed else form.margin or 0.0
        self._level_names = sorted(form.levels, key=lambda name: form.levels[name])
        self._cuts = [round(form.levels[name], _DECIMALS) for name in self._level_names]
        starts_at_minimum = bool(self._cuts) and self._cuts[0] <= self._sum_scores(min_scores)
        self._margin_cuts = self._cuts[1:] if starts_at_minimum else self._cuts

    @property
    def has_margin(self) -> bool:
        """Whether `select_near_cut_essays` can return any essay."""
        return bool(self._margin and self._margin_cuts)

    def compute(self, candidate: str, essays: Sequence[CandidateEssay]) -> CandidateResult:
        """Compute the result of `candidate`, from all their `essays` in the sitting."""
        scores, faults = self._collect_scores(essays)
        total = level = reason = None
        if not faults and self.select_near_cut_essays(essays):
            faults = [(CandidateStatus.UNDECIDED, _NEAR_CUT_REASON)]
        if faults:
            statuses = {status for status, _ in faults}
            status = next(status for status in CandidateStatus if status in statuses)
            reason = " ".join(sentence for _, sentence in faults)
        else:
            status, total = CandidateStatus.COMPLETE, self._sum_scores(scores)
            if level_count := bisect_right(self._cuts, total):
                level = self._level_names[level_count - 1]
            elif self._cuts:
                reason = "The total is below the lowest level."
        return CandidateResult(
            candidate=candidate,
            total=total,
            level=level,
            scores={prompt: scores.get(prompt) for prompt in self._weights},
            status=status,
            provisional=total is not None
            and any(essay.waits_for and essay.prompt in self._weights for essay in essays),
            reason=reason,
        )

    def select_near_cut_essays(self, essays: Sequence[CandidateEssay]) -> list[CandidateEssay]:
        """Return those of one candidate's `essays` that the margin sends to raters."""
        if not self.has_margin:
            return []
        scores, faults = self._collect_scores(essays)
        if faults:
            return []
        total = self._sum_scores(scores)
        if all(round(abs(total - cut), _DECIMALS) > self._margin for cut in self._margin_cuts):
            return []
        return [
            essay
            for essay in essays
            if essay.prompt in self._weights
            and essay.decided_by == DecidedBy.ENGINE
            and essay.status != Status.ERASED
            and not (essay.condition_code or essay.waits_for)
        ]

    def _sum_scores(self, scores: Mapping[str, float]) -> float:
        terms = (weight * scores[prompt] for prompt, weight in self._weights.items())
        return round(math.fsum(terms), _DECIMALS)

    def _collect_scores(
        self, essays: Sequence[CandidateEssay]
    ) -> tuple[dict[str, float], list[tuple[CandidateStatus, str]]]:
        """Return the final score of each prompt that has one, and a fault for each other prompt."""
        essays_by_prompt = defaultdict(list)
        for essay in essays:
            essays_by_prompt[essay.prompt].append(essay)
        scores, faults = {}, []
        for prompt in self._weights:
            match essays_by_prompt[prompt]:
                case [essay] if essay.final_score is not None:
                    scores[prompt] = essay.final_score
                case prompt_essays:
                    faults.append(self._describe_fault(prompt, prompt_essays))
        return scores, faults

    def _describe_fault(
        self, prompt: str, essays: Sequence[CandidateEssay]
    ) -> tuple[CandidateStatus, str]:
        if not essays:
            return CandidateStatus.MISSING_ESSAY, f"There is no essay on {prompt!r}."
        if len(essays) > 1:
            ids = format_list([repr(essay.id) for essay in sorted(essays)])
            sentence = f"There are {len(essays)} essays on {prompt!r}: {ids}."
            return CandidateStatus.DUPLICATE_ESSAYS, sentence
        (essay,) = essays
        if essay.decided_by and essay.condition_code:
            sentence = f"Essay {essay.id!r} is coded {essay.condition_code}, which has no score."
            return CandidateStatus.NO_SCORE, sentence
        state = "was undecided when the sitting closed" if self._is_closed else "is undecided"
        return CandidateStatus.UNDECIDED, f"Essay {essay.id!r} {state}."
