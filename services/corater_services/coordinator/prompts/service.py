"""Administering a prompt: its description, and which model scores it."""

from typing import NamedTuple

from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.models import (
    prompt_metadata,
    rater_instructions,
    shadow_comparison,
)
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.sittings.service import SittingService
from corater_services.coordinator.submission.rescoring import RescoringService
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ConflictError
from corater_services.schemas.models import Activation, PromptInfo, ShadowComparison
from corater_services.schemas.ratings import PromptDescription, ScoringPolicy


class PromptSetup(NamedTuple):
    """What an admin can change about a prompt."""

    prompt: PromptInfo
    policy: ScoringPolicy
    description: PromptDescription
    """The stored description, without the defaults from the model."""


class PromptService:
    """Administers prompts. The caller checks access to the prompt, unless a method takes `key`."""

    def __init__(
        self,
        database: Database,
        models: ModelRegistry,
        ratings: RatingService,
        rescoring: RescoringService,
        sittings: SittingService,
    ) -> None:
        """Create the service.

        Args:
            database: Stores the descriptions.
            models: Assigns models to prompts.
            ratings: Supplies policies, and the human scores for a shadow comparison.
            rescoring: Queues the essays that waited for their prompt's first model.
            sittings: Counts the essays for a key that is limited to some sittings.
        """
        self._database = database
        self._models = models
        self._ratings = ratings
        self._rescoring = rescoring
        self._sittings = sittings

    def list_prompts(self, key: ApiKey) -> list[PromptInfo]:
        """Return the prompts that `key` has access to, with the counts of the essays it may see."""
        prompts = [
            prompt for prompt in self._models.list_prompts() if key.can_access_prompt(prompt.name)
        ]
        return self._limit_counts_to_sittings(key, prompts)

    def get_prompt(self, key: ApiKey, prompt: str) -> PromptInfo:
        """Describe `prompt`, with the counts of the essays that `key` may see."""
        key.require_prompt_access(prompt)
        return self._limit_counts_to_sittings(key, [self._models.get_prompt(prompt)])[0]

    def has_prompt(self, prompt: str) -> bool:
        """Return whether `prompt` has a model or a description."""
        return prompt in self._models.list_prompt_names()

    def get_setup(self, key: ApiKey, prompt: str) -> PromptSetup:
        """Return the policy and stored description of `prompt`, if `key` has access to it."""
        policy = self._ratings.get_policy(key, prompt)
        with self._database.read() as connection:
            description = prompt_metadata.find_description(connection, prompt)
        return PromptSetup(
            self._models.get_prompt(prompt), policy, description or PromptDescription()
        )

    def activate_model(
        self, prompt: str, version: str, *, actor: str, force: bool, reason: str
    ) -> PromptInfo:
        """Activate a model for a prompt, and queue the essays that arrived before it had a model.

        Args:
            prompt: The prompt's name.
            version: A stored model that scores the prompt.
            actor: The actor to record in the audit log.
            force: Whether to activate a model that fails acceptance or has another scale.
            reason: Recorded in the audit log. With `force`, it must not be empty.
        """
        self._models.activate_model(prompt, version, actor=actor, force=force, reason=reason)
        self._rescoring.backfill_unscored_essays()
        return self._models.get_prompt(prompt)

    def roll_back_model(self, prompt: str, *, actor: str, reason: str) -> PromptInfo:
        """Reactivate the previous model of `prompt`, and record `actor` and `reason`."""
        self._models.roll_back(prompt, actor=actor, reason=reason)
        return self._models.get_prompt(prompt)

    def list_activations(self, prompt: str) -> list[Activation]:
        """Return the activations of `prompt`, newest first. Raise if there is no such prompt."""
        return self._models.list_activations(self._models.get_prompt(prompt).name)

    def set_shadow_model(self, prompt: str, version: str | None, *, actor: str) -> PromptInfo:
        """Set the shadow model of `prompt` to `version`, or clear it with None, as `actor`."""
        self._models.set_shadow_model(prompt, version, actor=actor)
        return self._models.get_prompt(prompt)

    def compare_shadow_model(
        self, prompt: str, version: str | None, against: str | None = None
    ) -> ShadowComparison:
        """Compare the models `version` and `against` on `prompt`. None selects the default."""
        return shadow_comparison.compare_shadow_model(
            self._database, self._models, self._ratings.load_human_scores, prompt, version, against
        )

    def set_description(
        self, prompt: str, description: PromptDescription, *, actor: str
    ) -> PromptInfo:
        """Replace the `description` of `prompt` as `actor`, which opens the prompt if it is new.

        Raises:
            ConflictError: The scale is not the model's, or a scale that has been rated on changes.
        """
        with self._database.write() as tx:
            connection = tx.connection
            prompt_models = model_repository.load_prompt_models(connection).get(prompt)
            version = prompt_models.active_version if prompt_models else NO_MODEL
            old_description = prompt_metadata.find_description(connection, prompt)
            old_instructions = None
            if prompt_models or old_description:
                old_instructions = self._models.get_rater_instructions(connection, prompt, version)
            if prompt_models and old_instructions:
                model_scale = old_instructions.scale
                if description.scale and str(description.scale) != str(model_scale):
                    raise ConflictError(
                        f"The prompt's model scores from {model_scale}. Give that scale, or none."
                    )
                # The stored scale stays: it applies to the essays from before the first model.
                stored_scale = old_description.scale if old_description else None
                description = description.model_copy(update={"scale": stored_scale})
            prompt_metadata.save_description(tx, prompt, description)
            new_instructions = self._models.get_rater_instructions(connection, prompt, version)
            if old_instructions and rating_repository.has_ratings_or_locked_results(
                connection, prompt
            ):
                rater_instructions.require_same_scales(old_instructions, new_instructions)
            action = "prompt.described" if old_instructions else "prompt.opened"
            audit_log.record_action(tx, actor, action, prompt)
        return self._models.get_prompt(prompt)

    def _limit_counts_to_sittings(self, key: ApiKey, prompts: list[PromptInfo]) -> list[PromptInfo]:
        if key.sittings is None:
            return prompts
        counts = self._sittings.count_essays_by_status(key)
        return [prompt.model_copy(update={"essays": counts[prompt.name]}) for prompt in prompts]
