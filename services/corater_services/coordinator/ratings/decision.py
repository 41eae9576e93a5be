"""Deciding an essay's final score, as a pure function of its verdict, ratings and policy.

Nothing here uses the database, the clock or a random number. `score_resolution` collects the
inputs, and `ReviewState.with_decision` records the result.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import Field

from corater.schema.outcome import ConditionCode, DecidedBy, Status
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater_services.coordinator.ratings.score_combination import (
    Combination,
    ScoreOrCode,
    combine_scores,
)
from corater_services.schemas.ratings import PolicyKind
from corater_services.schemas.sittings import WaitsFor

_UNDER_APPEAL_REASON = (
    "An appeal is open. Until its readers have decided, the earlier result stands."
)
_APPEAL_DECIDED_REASON = "It was appealed."
_AUTOMATIC_CODE_REASON = "The prompt's policy gives this code without a reader."
_OTHER_SCALE_REASON = "Its reads were made on another scale."


@dataclass(frozen=True, slots=True)
class EngineResult:
    """The parts of the engine's verdict that the final score depends on."""

    status: Status
    """`SCORED` if the machine score may be used."""
    machine_score: float | None = None
    traits: Mapping[str, float] = frozendict()
    reason: str | None = None
    proposed_code: ConditionCode | None = None


@dataclass(frozen=True, slots=True)
class ScaledRating:
    """A rating, converted to the scales of the essay's final score."""

    value: ScoreOrCode
    is_usable: bool = True
    """False if the rating's scale differs from the essay's current scale."""
    is_for_appeal: bool = False
    is_check: bool = False
    """Under the `engine` policy, whether the rating checks the first score or adjudicates."""


@dataclass(frozen=True, slots=True)
class DecisionRules:
    """The scoring policy as it applies to one essay."""

    scale: Scale
    policy: PolicyKind = PolicyKind.ENGINE
    tolerance: float | None = None
    """In one rater's points. None selects the scale's default."""
    automatic_codes: Collection[ConditionCode] = ()
    """The proposed codes that need no rater, in addition to `blank`."""
    code_scores: Mapping[ConditionCode, float] = frozendict()
    """The final score that the policy assigns to each listed condition code."""
    is_sitting_closed: bool = False


class LockedResult(Record):
    """A result that neither the engine nor earlier ratings can change. It is stored as JSON.

    An override sets a new locked result. An appeal or a sitting's closing locks the current result.
    """

    final_score: float | None
    condition_code: ConditionCode | None
    final_traits: dict[str, float]
    decided_by: DecidedBy | None
    reason: str | None
    rating_count: int = Field(alias="reads")
    """How many ratings the essay had when the result was locked."""
    is_appealed: bool = Field(default=False, alias="appealed")
    """If true, this result is replaced once the appeal has enough ratings."""


@dataclass(frozen=True, slots=True)
class DecisionHistory:
    """What people have decided about an essay, which later decisions must respect."""

    is_engine_overruled: bool = False
    """Whether a rater's score has replaced the machine score. A rescore does not reset this."""
    is_adjudicated: bool = False
    """Whether an adjudicator decided. That rating counts even if an earlier one is corrected."""
    locked_result: LockedResult | None = None


@dataclass(frozen=True, slots=True)
class PreviousResult:
    """The essay's result before this decision."""

    final_score: float | None = None
    condition_code: ConditionCode | None = None
    decided_by: DecidedBy | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """The decided fields of an essay's outcome, and the history for its next decision."""

    status: Status
    final_score: float | None
    condition_code: ConditionCode | None
    """Only the engine's proposal while `decided_by` is None."""
    final_traits: Mapping[str, float]
    """Empty if the engine alone decided."""
    decided_by: DecidedBy | None
    reason: str | None
    waits_for: WaitsFor | None
    history: DecisionHistory

    @property
    def is_appeal_open(self) -> bool:
        return self.waits_for is WaitsFor.APPEAL


NO_HISTORY = DecisionHistory()
_NO_RESULT = PreviousResult()


def decide_final_score(
    engine_result: EngineResult,
    ratings: Sequence[ScaledRating],
    rules: DecisionRules,
    history: DecisionHistory = NO_HISTORY,
    previous_result: PreviousResult = _NO_RESULT,
) -> Decision:
    """Decide an essay's final score, or who must rate it first.

    The first of these that applies is the result: the score of an appeal that has enough ratings;
    a locked result; a condition code that needs no rater; the scores combined under the policy.

    Args:
        engine_result: The engine's verdict, after any hold for a model that fails acceptance.
        ratings: All the essay's ratings, oldest first, including unusable ones.
        rules: The policy, scale and rules for codes that apply to the essay.
        history: The history from the last decision, with any appeal or override since.
        previous_result: The essay's current result. A change in the rules for codes alters neither
            a score released for a code nor a code that the engine has settled.

    >>> rules = DecisionRules(Scale(min=1, max=6), PolicyKind.SECOND_READER)
    >>> ratings = [ScaledRating(ScoreOrCode(3))]
    >>> decide_final_score(EngineResult(Status.SCORED, 4), ratings, rules).final_score
    3.5
    """
    decider = _Decider(engine_result, ratings, rules, history, previous_result)
    if locked_result := history.locked_result:
        return decider.decide_appeal(locked_result) or decider.keep_locked_result(locked_result)
    return decider.decide_automatic_code() or decider.decide_by_policy()


@dataclass(frozen=True, slots=True)
class _Decider:
    """The arguments of `decide_final_score`, with one method for each of its rules."""

    engine_result: EngineResult
    ratings: Sequence[ScaledRating]
    rules: DecisionRules
    history: DecisionHistory
    previous_result: PreviousResult

    def decide_appeal(self, locked_result: LockedResult) -> Decision | None:
        """Return the appeal's decision, if `locked_result` is appealed and has enough ratings."""
        if not locked_result.is_appealed:
            return None
        later_ratings = self.ratings[locked_result.rating_count :]
        appeal_values = [rating.value for rating in later_ratings if rating.is_for_appeal]
        if self.rules.policy is PolicyKind.ENGINE:
            appeal_values = appeal_values[:1]
        combination = self._combine(None, appeal_values)
        if combination.result is None:
            return None
        reason = _join_sentences(_APPEAL_DECIDED_REASON, combination.reason)
        history = replace(self.history, is_adjudicated=combination.is_adjudicated)
        return self._build_decision(combination.result, DecidedBy.APPEAL, reason, history)

    def keep_locked_result(self, locked_result: LockedResult) -> Decision:
        """Return `locked_result` as the decision.

        In an open sitting, a code without a final score gets its score from `rules.code_scores`.
        """
        code, is_appealed = locked_result.condition_code, locked_result.is_appealed
        if code and locked_result.final_score is None and not self.rules.is_sitting_closed:
            code_score = self.rules.code_scores.get(code)
            locked_result = locked_result.model_copy(update={"final_score": code_score})
        return Decision(
            status=self._derive_status(locked_result.final_score, locked_result.decided_by),
            final_score=locked_result.final_score,
            condition_code=code,
            final_traits=locked_result.final_traits,
            decided_by=locked_result.decided_by,
            reason=_UNDER_APPEAL_REASON if is_appealed else locked_result.reason,
            waits_for=WaitsFor.APPEAL if is_appealed else None,
            history=DecisionHistory(
                self.history.is_engine_overruled,
                self.history.is_adjudicated and not is_appealed,
                locked_result,
            ),
        )

    def decide_automatic_code(self) -> Decision | None:
        """Settle the engine's proposed code, if it needs no rater and the essay has no rating."""
        code = self.engine_result.proposed_code
        if code is None or self.ratings:
            return None
        is_automatic = (
            code is ConditionCode.BLANK
            or code in self.rules.automatic_codes
            or self.previous_result.decided_by is DecidedBy.ENGINE
        )
        if not is_automatic:
            return None
        reason = _join_sentences(self.engine_result.reason, _AUTOMATIC_CODE_REASON)
        return self._build_decision(ScoreOrCode(None, code), DecidedBy.ENGINE, reason, self.history)

    def decide_by_policy(self) -> Decision:
        """Combine the machine score, if it may be used, with the usable ratings."""
        engine_result = self.engine_result
        ratings = [rating for rating in self.ratings if rating.is_usable]
        is_engine_policy = self.rules.policy is PolicyKind.ENGINE
        is_scored = engine_result.status is Status.SCORED
        is_overruled = self.history.is_engine_overruled or (
            is_engine_policy and bool(ratings) and not is_scored
        )
        machine_result = None
        if is_scored and not is_overruled:
            machine_result = ScoreOrCode(engine_result.machine_score, traits=engine_result.traits)

        values = [
            rating.value
            for index, rating in enumerate(ratings)
            if not is_engine_policy or rating.is_check or (index == 0 and machine_result is None)
        ]
        combination = self._combine(machine_result, values)
        history = DecisionHistory(is_overruled, combination.is_adjudicated)
        policy_reason = _OTHER_SCALE_REASON if is_overruled and not values else combination.reason
        reason = _join_sentences(engine_result.reason, policy_reason)
        if combination.result:
            is_engine_alone = combination.result is machine_result and is_engine_policy
            decided_by = DecidedBy.ENGINE if is_engine_alone else DecidedBy.READER
            return self._build_decision(combination.result, decided_by, reason, history)
        return Decision(
            status=self._derive_status(None, None),
            final_score=None,
            condition_code=engine_result.proposed_code,
            final_traits={},
            decided_by=None,
            reason=reason,
            waits_for=combination.waits_for,
            history=history,
        )

    def _combine(
        self, machine_result: ScoreOrCode | None, values: Sequence[ScoreOrCode]
    ) -> Combination:
        return combine_scores(
            self.rules.policy,
            machine_result,
            values,
            self.rules.scale,
            self.rules.tolerance,
            was_adjudicated=self.history.is_adjudicated,
        )

    def _build_decision(
        self,
        result: ScoreOrCode,
        decided_by: DecidedBy,
        reason: str | None,
        history: DecisionHistory,
    ) -> Decision:
        final_score = self._get_code_score(result.code) if result.code else result.score
        return Decision(
            status=self._derive_status(final_score, decided_by),
            final_score=final_score,
            condition_code=result.code,
            final_traits={} if decided_by is DecidedBy.ENGINE else dict(result.traits),
            decided_by=decided_by,
            reason=reason,
            waits_for=None,
            history=history,
        )

    def _get_code_score(self, code: ConditionCode) -> float | None:
        """Return the score already released for `code`, or else its `rules.code_scores` value."""
        previous_result = self.previous_result
        if previous_result.condition_code is code and previous_result.final_score is not None:
            return previous_result.final_score
        return self.rules.code_scores.get(code)

    def _derive_status(self, final_score: float | None, decided_by: DecidedBy | None) -> Status:
        engine_status = self.engine_result.status
        if final_score is not None:
            return Status.SCORED
        # `failed` tells the client to retry, but a closed sitting rejects retries.
        if decided_by or (self.rules.is_sitting_closed and engine_status is Status.FAILED):
            return Status.UNSCORABLE
        if engine_status in (Status.UNSCORABLE, Status.FAILED):
            return engine_status
        return Status.NEEDS_REVIEW


def _join_sentences(*sentences: str | None) -> str | None:
    return " ".join(filter(None, sentences)) or None
