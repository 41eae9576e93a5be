"""A model's life cycle in the service: stored, run as a shadow, activated, and rolled back."""

import logging
from functools import cache, lru_cache

from corater.agreement.acceptance import evaluate_model_acceptance
from corater.agreement.validation import find_unrated_prompts
from corater.errors import format_list
from corater.schema.outcome import Status
from corater.schema.stage import Stage
from corater.serialization.manifest import Manifest
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Connection, Database, Transaction
from corater_services.coordinator.essays import counters
from corater_services.coordinator.essays.counters import CounterKey, CounterKind
from corater_services.coordinator.essays.repository import NO_MODEL
from corater_services.coordinator.models import prompt_metadata
from corater_services.coordinator.models import repository as model_repository
from corater_services.coordinator.models.rater_instructions import (
    RaterInstructions,
    extract_instructions,
    merge_instructions,
)
from corater_services.coordinator.models.repository import PromptModels
from corater_services.logs import log_event
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import validate_name
from corater_services.schemas.errors import (
    ConflictError,
    InvalidRequestError,
    NotAcceptedError,
    NotFoundError,
)
from corater_services.schemas.models import Activation, ModelInfo, PromptInfo
from corater_services.schemas.ratings import PromptDescription

_MAX_CACHED_MANIFESTS = 256

logger = logging.getLogger(__name__)


class ModelRegistry:
    """The models stored in `database`, and the prompts that they score.

    A method's `actor` and `reason` are recorded in the audit log.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        # A version is a hash of the content, so entries never go stale. Only manifests are large.
        self.get_manifest = lru_cache(_MAX_CACHED_MANIFESTS)(self._load_manifest)
        self.get_model_info = cache(self._load_model_info)
        self._get_unrated_prompts = cache(
            lambda version: find_unrated_prompts(self.get_manifest(version))
        )
        self._get_instructions_by_prompt = cache(
            lambda version: extract_instructions(self.get_manifest(version))
        )

    def clear_cache(self) -> None:
        """Clear cached model summaries. Call on becoming leader, as a rewind can undo an upload."""
        self.get_model_info.cache_clear()

    def add_model(self, model_file: ModelFile, *, actor: str) -> ModelInfo:
        """Store `model_file`, which is known to run, for `actor`. It is not yet activated."""
        for prompt in model_file.manifest.prompts:
            validate_name(prompt, "A prompt's name")
        info = _build_model_info(model_file)
        with self._database.write() as tx:
            if stored_infos := model_repository.list_model_infos(tx.connection, info.version):
                return stored_infos[0]
            info = info.model_copy(update={"uploaded_at": tx.now})
            model_repository.insert_model(tx, info, model_file.data)
            entries = [(prompt, None, {"version": info.version}) for prompt in info.prompts]
            audit_log.record_actions(tx, actor, "model.uploaded", entries)
        return info

    def activate_model(
        self, prompt: str, version: str, *, actor: str, force: bool = False, reason: str = ""
    ) -> None:
        """Score a prompt's new essays with a stored model.

        Args:
            prompt: The prompt's name.
            version: The model's version.
            actor: Who activates it.
            force: Allows a model that fails acceptance, or has another scale than the prompt.
            reason: Why it is activated. `force` requires one.
        """
        info = self.require_model_for_prompt(prompt, version)
        blocker = self._describe_activation_blocker(prompt, info)
        if blocker and not force:
            raise NotAcceptedError(f"{blocker}, or force it and give a reason.")
        if force and not reason.strip():
            raise InvalidRequestError("A forced activation needs a reason, which is recorded.")
        self._activate(prompt, info, actor, is_forced=blocker is not None, reason=reason)

    def activate_held_model(self, prompt: str, version: str, *, actor: str) -> None:
        """Activate `version`, which fails acceptance, on `prompt` for `actor`. Scores are held."""
        info = self.require_model_for_prompt(prompt, version)
        self._activate(prompt, info, actor, is_forced=False, reason="")

    def is_validated(self, prompt: str, info: ModelInfo) -> bool:
        """Return whether the model `info` passes acceptance, on essays that include `prompt`'s."""
        return info.accepted and not (
            info.pooled and prompt in self._get_unrated_prompts(info.version)
        )

    def describe_scale_mismatch(self, prompt: str, info: ModelInfo) -> str | None:
        """Return the start of an error message if the model `info` has another scale than `prompt`.

        A scale inferred from training scores is too narrow if no essay has one of its end points.
        """
        scale = self.get_prompt(prompt).scale if prompt in self.list_prompt_names() else info.scale
        if str(scale) == str(info.scale):
            return None
        return (
            f"Model {info.version} scores from {info.scale}, but the prompt's scores and reads "
            f"are from {scale}. Train it with --scale {scale.min:g},{scale.max:g},{scale.step:g}"
        )

    def is_model_held(self, connection: Connection, prompt: str, version: str) -> bool:
        """Read from `connection` whether the scores of `version` on `prompt` must be withheld."""
        if self.is_validated(prompt, self.get_model_info(version)):
            return False
        return not model_repository.has_acceptance_waiver(connection, prompt, version)

    def find_held_prompts(self) -> set[str]:
        """Return the prompts whose active model releases no score."""
        with self._database.read() as connection:
            return {
                prompt
                for prompt, versions in model_repository.load_prompt_models(connection).items()
                if self.is_model_held(connection, prompt, versions.active_version)
            }

    def roll_back(self, prompt: str, *, actor: str, reason: str = "") -> None:
        """Reactivate the previous model of `prompt`, for `actor` and with their `reason`."""
        with self._database.write() as tx:
            current_models = _require_prompt_models(tx.connection, prompt)
            activated_versions = [
                activation.version
                for activation in model_repository.list_activations(tx.connection, prompt)
                if not activation.rolled_back
            ]
            # A model that was held and then forced has two consecutive activations.
            version = next(
                (
                    version
                    for version in activated_versions
                    if version != current_models.active_version
                ),
                None,
            )
            if version is None:
                raise ConflictError(f"The prompt {prompt!r} has no earlier model to go back to.")
            for _ in range(activated_versions.index(version)):
                model_repository.mark_last_activation_rolled_back(tx, prompt)
            _set_active_version(tx, prompt, current_models, version)
            audit_log.record_action(
                tx, actor, "model.rolled_back", prompt, version=version, reason=reason
            )
        log_event(logger, "model.rolled_back", prompt=prompt, model=version)

    def set_shadow_model(self, prompt: str, version: str | None, *, actor: str) -> None:
        """Run `version` as a shadow on new essays of `prompt`, for `actor`. None removes it."""
        if version:
            info = self.require_model_for_prompt(prompt, version)
            if mismatch := self.describe_scale_mismatch(prompt, info):
                raise InvalidRequestError(f"{mismatch}.")
        with self._database.write() as tx:
            current_models = _require_prompt_models(tx.connection, prompt)
            if version == current_models.active_version:
                raise ConflictError(
                    f"Model {version} is the active one. Put another in its shadow."
                )
            model_repository.save_prompt_models(
                tx,
                PromptModels(
                    prompt, current_models.active_version, current_models.previous_version, version
                ),
            )
            audit_log.record_action(tx, actor, "model.shadowed", prompt, version=version)

    def require_model_for_prompt(self, prompt: str, version: str) -> ModelInfo:
        """Return the summary of model `version`, or raise unless it is stored for `prompt`."""
        info = self.get_model_info(version)
        if prompt not in info.prompts:
            prompt_names = format_list([repr(name) for name in info.prompts])
            raise InvalidRequestError(f"Model {version} scores {prompt_names}, and not {prompt!r}.")
        return info

    def resolve_version(self, api_key: ApiKey, prompt: str, version: str | None = None) -> str:
        """Return `version`, or else the active version of `prompt`, if `api_key` may access it."""
        api_key.require_prompt_access(prompt)
        with self._database.read() as connection:
            active_version = _require_prompt(connection, prompt).active_version
        if version is not None and prompt not in self.get_model_info(version).prompts:
            raise NotFoundError(f"Model {version} does not score the prompt {prompt!r}.")
        return version or active_version

    def get_rater_instructions(
        self, connection: Connection, prompt: str, version: str
    ) -> RaterInstructions:
        """Read from `connection` the instructions for `prompt` under `version` or `NO_MODEL`."""
        model_instructions = None
        if version != NO_MODEL:
            model_instructions = self._get_instructions_by_prompt(version)[prompt]
        description = prompt_metadata.find_description(connection, prompt) or PromptDescription()
        return merge_instructions(model_instructions, description)

    def require_rescoring_allowed(self, prompt: str, version: str) -> None:
        """Raise unless `version` has released scores on `prompt`, or could without being forced."""
        blocker = self._describe_activation_blocker(
            prompt, self.require_model_for_prompt(prompt, version)
        )
        with self._database.read() as connection:
            is_held = self.is_model_held(connection, prompt, version)
        was_active = any(
            activation.version == version for activation in self.list_activations(prompt)
        )
        if blocker and (is_held or not was_active):
            raise NotAcceptedError(f"{blocker}, or first activate it by force.")

    def list_models(self) -> list[ModelInfo]:
        """List the summaries of all stored models, newest first."""
        with self._database.read() as connection:
            return model_repository.list_model_infos(connection)

    def get_model_bytes(self, version: str) -> bytes:
        """Load the file of model `version`, or raise a 404 error."""
        with self._database.read() as connection:
            model_bytes = model_repository.load_model_bytes(connection, version)
        if model_bytes is None:
            raise _build_missing_model_error(version)
        return model_bytes

    def get_active_version(self, prompt: str) -> str | None:
        """Return the version that scores `prompt`, or None if it has no model."""
        versions = self._load_prompt_models().get(prompt)
        return versions.active_version if versions else None

    def list_prompt_names(self) -> list[str]:
        """List the names of all prompts, with or without a model, in sorted order."""
        with self._database.read() as connection:
            return sorted(
                {
                    *model_repository.load_prompt_models(connection),
                    *prompt_metadata.list_described_prompts(connection),
                }
            )

    def get_versions_in_use(self) -> dict[str, list[str]]:
        """Return each prompt's active and previous versions, which bound the labels of metrics."""
        return {
            prompt: [
                version
                for version in (versions.active_version, versions.previous_version)
                if version
            ]
            for prompt, versions in self._load_prompt_models().items()
        }

    def get_stages_in_use(self) -> set[Stage]:
        """Return the stages that any active or shadow model runs."""
        return {
            stage
            for versions in self._load_prompt_models().values()
            for version in (versions.active_version, versions.shadow_version)
            if version
            for stage in self.get_model_info(version).stages
        }

    def list_activations(self, prompt: str) -> list[Activation]:
        """List the activations of `prompt`, newest first."""
        with self._database.read() as connection:
            return model_repository.list_activations(connection, prompt)

    def list_prompts(self) -> list[PromptInfo]:
        """Describe all prompts, in order of name."""
        with self._database.read() as connection:
            versions_by_prompt = model_repository.load_prompt_models(connection)
            status_counts = counters.read_counters(connection, CounterKind.STATUS)
        return [
            self._describe_prompt(
                versions_by_prompt.get(prompt) or _build_empty_prompt_models(prompt), status_counts
            )
            for prompt in self.list_prompt_names()
        ]

    def get_prompt(self, name: str) -> PromptInfo:
        """Describe the prompt `name`, or raise a 404 error."""
        with self._database.read() as connection:
            versions = _require_prompt(connection, name)
            status_counts = counters.read_counters(connection, CounterKind.STATUS)
        return self._describe_prompt(versions, status_counts)

    def _activate(
        self, prompt: str, info: ModelInfo, actor: str, *, is_forced: bool, reason: str
    ) -> None:
        """Record an activation, unless the model is already active and no hold is being lifted."""
        version = info.version
        with self._database.write() as tx:
            current_models = model_repository.load_prompt_models(tx.connection).get(prompt)
            if not current_models or current_models.active_version != version:
                _set_active_version(tx, prompt, current_models, version)
            elif not (is_forced and self.is_model_held(tx.connection, prompt, version)):
                return
            activation = Activation(
                version=version,
                activated_at=tx.now,
                actor=actor,
                forced=is_forced,
                reason=reason or None,
                rolled_back=False,
            )
            model_repository.record_activation(tx, prompt, activation)
            detail = activation.model_dump(include={"version", "forced", "reason"})
            audit_log.record_action(tx, actor, "model.activated", prompt, **detail)
        log_event(logger, "model.activated", prompt=prompt, model=version, accepted=info.accepted)

    def _describe_activation_blocker(self, prompt: str, info: ModelInfo) -> str | None:
        """Return the start of an error message, with every cause, if activation requires force."""
        causes = [self.describe_scale_mismatch(prompt, info)]
        if not info.accepted:
            failures = "; ".join(info.failures)
            causes.append(f"Model {info.version} fails acceptance: {failures}. Train a better one")
        elif not self.is_validated(prompt, info):
            causes.append(
                f"Model {info.version} has too few marked essays of {prompt!r} to be checked "
                "against. Train it with some"
            )
        return ". ".join(filter(None, causes)) or None

    def _describe_prompt(
        self, versions: PromptModels, status_counts: dict[CounterKey, int]
    ) -> PromptInfo:
        prompt = versions.prompt
        info = self.get_model_info(versions.active_version) if versions.active_version else None
        with self._database.read() as connection:
            is_held = info is not None and self.is_model_held(connection, prompt, info.version)
            instructions = self.get_rater_instructions(connection, prompt, versions.active_version)
        return PromptInfo(
            name=prompt,
            question=instructions.question,
            passage=instructions.passage,
            rubric=instructions.rubric,
            scale=instructions.scale,
            traits=list(instructions.traits),
            active=versions.active_version or None,
            shadow=versions.shadow_version,
            accepted=info is not None and self.is_validated(prompt, info),
            held=is_held,
            essays={
                status: status_counts.get(CounterKey(CounterKind.STATUS, prompt, label=status), 0)
                for status in Status
            },
        )

    def _load_prompt_models(self) -> dict[str, PromptModels]:
        with self._database.read() as connection:
            return model_repository.load_prompt_models(connection)

    def _load_manifest(self, version: str) -> Manifest:
        return ModelFile.from_bytes(self.get_model_bytes(version)).manifest

    def _load_model_info(self, version: str) -> ModelInfo:
        with self._database.read() as connection:
            matches = model_repository.list_model_infos(connection, version)
        if not matches:
            raise _build_missing_model_error(version)
        return matches[0]


def _build_model_info(model_file: ModelFile) -> ModelInfo:
    """Summarize a model. The caller sets `uploaded_at`."""
    manifest = model_file.manifest
    result = evaluate_model_acceptance(manifest)
    return ModelInfo(
        version=model_file.version,
        method=manifest.method,
        prompts=list(manifest.prompts),
        pooled=manifest.pooled,
        scale=manifest.scale,
        traits=list(manifest.traits),
        stages=manifest.stages,
        essays=manifest.essays,
        size=len(model_file.data),
        uploaded_at=0,
        accepted=result.passed,
        failures=result.failures,
        to_readers=result.to_readers,
        qwk=next(criterion.value for criterion in result.criteria if criterion.name == "qwk"),
    )


def _set_active_version(
    tx: Transaction, prompt: str, current_models: PromptModels | None, version: str
) -> None:
    """Make `version` active. If `version` was the shadow model, clear `shadow_version`."""
    previous_version = current_models.active_version if current_models else None
    shadow_version = (
        current_models.shadow_version
        if current_models and current_models.shadow_version != version
        else None
    )
    model_repository.save_prompt_models(
        tx, PromptModels(prompt, version, previous_version, shadow_version)
    )


def _require_prompt_models(connection: Connection, prompt: str) -> PromptModels:
    if versions := model_repository.load_prompt_models(connection).get(prompt):
        return versions
    raise NotFoundError(
        f"No model is active for the prompt {prompt!r}. Upload one, and activate it."
    )


def _require_prompt(connection: Connection, prompt: str) -> PromptModels:
    """Return the versions of `prompt`, with `NO_MODEL` as active if it has only a description."""
    if versions := model_repository.load_prompt_models(connection).get(prompt):
        return versions
    if prompt_metadata.find_description(connection, prompt):
        return _build_empty_prompt_models(prompt)
    raise NotFoundError(
        f"There is no prompt {prompt!r}. Activate a model for it, or open it with none."
    )


def _build_empty_prompt_models(prompt: str) -> PromptModels:
    return PromptModels(prompt, NO_MODEL, None, None)


def _build_missing_model_error(version: str) -> NotFoundError:
    if version == NO_MODEL:
        return NotFoundError(
            "There is no model yet, so readers alone give the scores. Activate one."
        )
    return NotFoundError(
        f"There is no model {version!r}. Upload it, or list the models to find it."
    )
