"""Choosing when a rater gets a validity essay in place of the next live one."""

import random
import uuid
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from corater.agreement.rater_scales import to_single_rater_scale
from corater_services.coordinator.db.database import Connection, Transaction
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.rater_instructions import RaterInstructions
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import validity_repository
from corater_services.coordinator.ratings.aliases import generate_alias
from corater_services.coordinator.ratings.qualification import assess_qualification
from corater_services.coordinator.ratings.queue_repository import CLAIM_SECONDS
from corater_services.coordinator.ratings.validity_repository import ValidityAssignment
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.ratings import PolicyKind, RatingPurpose, ScoringPolicy
from corater_services.schemas.sittings import WaitsFor

DEFAULT_VALIDITY_RATE = 0.1
_ALIASES_PER_ATTEMPT = 50

_random = random.Random()


class ValiditySelector:
    """Selects validity essays for one claim. It runs no query if `policies` is empty.

    Args:
        tx: The claim's transaction.
        models: The source of the prompts' scales.
        api_key: The key that makes the claim.
        rater_id: The rater's normalized name.
        policies: The policies of the prompts that the claim covers and that use validity essays.

    Attributes:
        blocked_prompts: The prompts on which the rater has not qualified, and has no essay left.
    """

    def __init__(
        self,
        tx: Transaction,
        models: ModelRegistry,
        api_key: ApiKey,
        rater_id: str,
        policies: Mapping[str, ScoringPolicy],
    ) -> None:
        self._tx, self._models, self._api_key = tx, models, api_key
        self._rater_id, self._policies = rater_id, policies
        assignments = (
            validity_repository.list_assignments(tx.connection, rater_id=rater_id)
            if policies
            else []
        )
        self._assignments = [
            assignment for assignment in assignments if assignment.prompt in policies
        ]
        self._unqualified_prompts = [
            prompt
            for prompt, policy in sorted(policies.items())
            if not assess_qualification(
                (assignment for assignment in assignments if assignment.prompt == prompt),
                policy.qualification_count,
            ).allows_live_essays
        ]
        self.blocked_prompts = [
            prompt for prompt in self._unqualified_prompts if not self._list_unseen_numbers(prompt)
        ]

    def renew_claim(self) -> ValidityAssignment | None:
        """Renew and return the rater's current claim on a validity essay, if they have one."""
        for assignment in self._assignments:
            is_claimed = (assignment.claimed_until or 0) > self._tx.now
            if is_claimed and assignment.essay_number in self._list_unseen_numbers(
                assignment.prompt
            ):
                return self._claim(assignment)
        return None

    def claim_instead_of(self, live_essay: Essay | None) -> ValidityAssignment | None:
        """Claim a validity essay, if the rater must qualify or the policy's rate draws one.

        Args:
            live_essay: The essay that the rater would get otherwise, which the validity essay
                imitates. If it is None, only an essay for qualification is claimed.
        """
        if live_essay is None:
            prompts = (
                name for name in self._unqualified_prompts if name not in self.blocked_prompts
            )
            prompt = next(prompts, None)
        else:
            prompt = live_essay.prompt if self._is_validity_due(live_essay.prompt) else None
        if prompt is None or not (unseen_numbers := self._list_unseen_numbers(prompt)):
            return None
        number = _random.choice(unseen_numbers)
        for assignment in self._assignments:
            if assignment.essay_number == number:  # its claim expired; the rater may know its alias
                return self._claim(assignment)
        return self._claim(self._build_assignment(prompt, number, live_essay))

    def _is_validity_due(self, prompt: str) -> bool:
        if prompt not in self._policies:
            return False
        rate = self._policies[prompt].validity_rate
        is_drawn = _random.random() < (DEFAULT_VALIDITY_RATE if rate is None else rate)
        return is_drawn or prompt in self._unqualified_prompts

    def _list_unseen_numbers(self, prompt: str) -> list[int]:
        """List the essays on the prompt's current scale that the rater has not rated or skipped."""
        connection = self._tx.connection
        scale = to_single_rater_scale(load_instructions(connection, self._models, prompt).scale)
        seen_numbers = {
            assignment.essay_number
            for assignment in self._assignments
            if assignment.rating or assignment.skipped_at
        }
        numbers = validity_repository.list_essay_numbers(connection, prompt, scale)
        return [number for number in numbers if number not in seen_numbers]

    def _claim(self, assignment: ValidityAssignment) -> ValidityAssignment:
        claimed_until = self._tx.now + CLAIM_SECONDS
        assignment = replace(assignment, key_id=self._api_key.id, claimed_until=claimed_until)
        validity_repository.save_assignment(self._tx, assignment)
        return assignment

    def _build_assignment(
        self, prompt: str, number: int, live_essay: Essay | None
    ) -> ValidityAssignment:
        (essay,) = validity_repository.list_essays(self._tx.connection, prompt, number)
        purpose, shows_score = RatingPurpose.REVIEW, False
        if live_essay and live_essay.decided_by:
            has_model = live_essay.model_version != NO_MODEL
            purpose = RatingPurpose.AUDIT if has_model else RatingPurpose.DOUBLE
        elif live_essay is None or live_essay.waits_for is WaitsFor.READER:
            shows_score = self._policies[prompt].policy is PolicyKind.ENGINE
        return ValidityAssignment(
            rater_id=self._rater_id,
            essay_number=number,
            alias=self._choose_alias(live_essay.id if live_essay else str(uuid.uuid4())),
            prompt=prompt,
            key_id=self._api_key.id,
            receipt_purpose=purpose,
            receipt_shows_score=shows_score,
            shown_at=self._tx.now,
            scale=essay.scale,
            agreed_score=essay.score,
            rationale=essay.rationale,
        )

    def _choose_alias(self, live_id: str) -> str:
        aliases = (
            validity_repository.find_unused_id(
                self._tx.connection,
                [generate_alias(live_id, _random, attempt) for _ in range(_ALIASES_PER_ATTEMPT)],
            )
            for attempt in count()
        )
        return next(alias for alias in aliases if alias)


def load_active_version(connection: Connection, prompt: str) -> str:
    """Read from `connection` the active model version of `prompt`, or `NO_MODEL`."""
    prompt_models = model_repository.load_prompt_models(connection).get(prompt)
    return prompt_models.active_version if prompt_models else NO_MODEL


def load_instructions(
    connection: Connection, models: ModelRegistry, prompt: str
) -> RaterInstructions:
    """Read from `connection` and `models` the instructions for new essays of `prompt`."""
    return models.get_rater_instructions(
        connection, prompt, load_active_version(connection, prompt)
    )
