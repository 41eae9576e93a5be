"""Collecting the inputs of `decide_final_score` from the ledger, and applying its decision."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from corater.agreement.rater_scales import to_single_rater_scale
from corater.schema.outcome import ConditionCode, Status
from corater.schema.scale import Scale
from corater_services.coordinator.db.database import Connection
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import Essay
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings import validity_repository
from corater_services.coordinator.ratings.decision import (
    DecisionRules,
    EngineResult,
    PreviousResult,
    ScaledRating,
    decide_final_score,
)
from corater_services.coordinator.ratings.qualification import assess_qualification
from corater_services.coordinator.ratings.review_state import ReviewState
from corater_services.coordinator.ratings.score_combination import ScoreOrCode
from corater_services.schemas.raters import Qualification
from corater_services.schemas.ratings import Rating, RatingPurpose, ReviewCause, ScoringPolicy

_CHECK_PURPOSES = (RatingPurpose.AUDIT, RatingPurpose.DOUBLE, RatingPurpose.REVIEW)
"""A rating that nobody asked for can be sent for any essay id, so it reopens no result."""
_REVIEW_REASONS = frozendict(
    {
        ReviewCause.NEAR_CUT: "It was sent to readers because its candidate is near a cut score.",
        # Keys that may not see referrals are shown this reason.
        ReviewCause.SHARED_TEXT: "It was sent to readers.",
    }
)


class ScoreResolver:
    """Resolves final scores within one transaction, and loads each policy and scale only once.

    Args:
        connection: The transaction's connection.
        models: The source of each model version's scales.
        essays: All the essays that its methods will be called with.
    """

    def __init__(
        self, connection: Connection, models: ModelRegistry, essays: Sequence[Essay]
    ) -> None:
        self._connection, self._models = connection, models
        self._closed_sittings = sitting_repository.find_closed_sittings(connection, essays)
        self._policies = rating_repository.load_policies(
            connection, {essay.prompt for essay in essays}
        )
        self._load_instructions = cache(
            lambda prompt, version: models.get_rater_instructions(connection, prompt, version)
        )

    def is_sitting_closed(self, essay: Essay) -> bool:
        """Return whether `essay` belongs to a closed sitting."""
        return essay.sitting in self._closed_sittings

    def get_policy(self, essay: Essay) -> ScoringPolicy:
        """Return the current policy of the prompt of `essay`."""
        return self._policies[essay.prompt]

    def load_qualification(self, prompt: str, rater_id: str) -> Qualification:
        """Return whether the rater with the normalized name `rater_id` may rate on `prompt`."""
        if not (set_size := self._policies[prompt].qualification_count):
            return Qualification.NOT_REQUIRED
        assignments = validity_repository.list_assignments(
            self._connection, rater_id=rater_id, prompt=prompt
        )
        return assess_qualification(assignments, set_size)

    def get_instructions(self, essay: Essay, model_version: str | None = None) -> RaterInstructions:
        """Return the rater instructions under `model_version` (default: `essay.model_version`)."""
        if model_version is None:
            model_version = essay.model_version
        return self._load_instructions(essay.prompt, model_version)

    def get_rater_scale(self, essay: Essay, model_version: str | None = None) -> Scale:
        """Return one rater's scale under `model_version` (default: `essay.model_version`)."""
        return to_single_rater_scale(self.get_instructions(essay, model_version).scale)

    def is_usable(self, essay: Essay, rating: Rating) -> bool:
        """Return whether `rating` was made on the current scale of `essay`."""
        return rating.model_version == essay.model_version or (
            self.get_rater_scale(essay, rating.model_version) == self.get_rater_scale(essay)
        )

    def filter_usable(self, essay: Essay, ratings: Iterable[Rating]) -> list[Rating]:
        """Return the `ratings` that were made on the current scale of `essay`."""
        return [rating for rating in ratings if self.is_usable(essay, rating)]

    def scale_rating(self, essay: Essay, rating: Rating) -> ScoreOrCode:
        """Convert `rating` to the final scales of `essay`. Drop any trait whose scale changed."""
        instructions = self.get_instructions(essay)
        rated_trait_scales = self.get_instructions(essay, rating.model_version).traits
        traits = {
            name: _to_final_scale(trait_score, scale)
            for name, trait_score in rating.traits.items()
            if (scale := instructions.traits.get(name)) and scale == rated_trait_scales.get(name)
        }
        score = None if rating.score is None else _to_final_scale(rating.score, instructions.scale)
        return ScoreOrCode(score, rating.code, traits)

    def resolve(self, essay: Essay, state: ReviewState, now: float) -> tuple[Essay, ReviewState]:
        """Decide an essay's final score. An essay that has no verdict is returned unchanged.

        Args:
            essay: The essay with its verdict and its current result.
            state: The essay's review state, with any new rating, appeal or override.
            now: The transaction's time.

        Returns:
            The essay and its review state after the decision. Neither is stored yet.
        """
        if essay.engine_status is None:
            return essay, state
        rules = self._build_rules(essay, state)
        state = state.with_audit_rating(self.filter_usable(essay, state.ratings))
        ratings = [
            ScaledRating(
                self.scale_rating(essay, rating),
                is_usable=index >= state.first_deciding_index and self.is_usable(essay, rating),
                is_for_appeal=rating.purpose is RatingPurpose.APPEAL,
                is_check=rating.purpose in _CHECK_PURPOSES and not state.is_unchecked,
            )
            for index, rating in enumerate(state.ratings)
        ]
        decision = decide_final_score(
            _build_engine_result(essay, essay.engine_status, state),
            ratings,
            rules,
            state.history,
            PreviousResult(essay.final_score, essay.condition_code, essay.decided_by),
        )
        decided_essay = replace(
            essay,
            status=decision.status,
            final_score=decision.final_score,
            condition_code=decision.condition_code,
            final_traits=dict(decision.final_traits),
            decided_by=decision.decided_by,
            reason=decision.reason,
            waits_for=decision.waits_for,
            appeal_open=decision.is_appeal_open,
        )
        usable_ratings = self.filter_usable(essay, state.ratings)
        return decided_essay, state.with_decision(
            decision, usable_ratings, is_sitting_closed=rules.is_sitting_closed, now=now
        )

    def _build_rules(self, essay: Essay, state: ReviewState) -> DecisionRules:
        policy = self.get_policy(essay)
        automatic_codes = policy.automatic_codes
        proposed_code = state.verdict_snapshot.proposed_code
        # While a model is held, its proposed codes other than `blank` also need a rater.
        if (
            proposed_code in automatic_codes
            and proposed_code is not ConditionCode.BLANK
            and self._models.is_model_held(self._connection, essay.prompt, essay.model_version)
        ):
            automatic_codes = ()
        return DecisionRules(
            scale=self.get_instructions(essay).scale,
            policy=state.policy_snapshot.policy,
            tolerance=state.policy_snapshot.tolerance,
            automatic_codes=automatic_codes,
            code_scores=policy.code_scores,
            is_sitting_closed=self.is_sitting_closed(essay),
        )


def _build_engine_result(essay: Essay, engine_status: Status, state: ReviewState) -> EngineResult:
    snapshot = state.verdict_snapshot
    if request := state.review_request:
        status = Status.NEEDS_REVIEW if engine_status is Status.SCORED else engine_status
        return EngineResult(status, reason=_REVIEW_REASONS[request.cause])
    return EngineResult(
        engine_status, essay.machine_score, essay.traits, snapshot.reason, snapshot.proposed_code
    )


def _to_final_scale(rater_score: float, final_scale: Scale) -> float:
    return float(final_scale.round_to_point(rater_score * final_scale.readers_summed))
