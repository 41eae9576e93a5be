"""`serve --models`: loading a directory's models into the service."""

import logging
from pathlib import Path

from corater.errors import ModelError
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages.runner import load_stage
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.logs import log_event
from corater_services.schemas.models import ModelInfo
lazy from corater.model import load_models_by_prompt
lazy from corater.stages import encoder
lazy from corater.stages.parse.spacy_loader import locate_pipeline

_ACTOR = "serve --models"

logger = logging.getLogger(__name__)


def load_model_directory(model_directory: Path) -> dict[str, ModelFile]:
    """Load each prompt's model from `model_directory`.

    Raises:
        ModelError: A model cannot run here. Start-up then fails before any essay is queued for it.
    """
    files_by_prompt = {
        prompt: model.file for prompt, model in load_models_by_prompt(model_directory).items()
    }
    # A pooled model serves several prompts, and is checked once.
    distinct_models = {file.version: (prompt, file) for prompt, file in files_by_prompt.items()}
    for prompt, model_file in distinct_models.values():
        try:
            _check_model_loads(model_file)
        except ModelError as error:
            raise ModelError(f"{model_directory}, the model for {prompt!r}: {error}") from None
    return files_by_prompt


def install_models(
    models: ModelRegistry, files_by_prompt: dict[str, ModelFile], force_reason: str | None = None
) -> None:
    """Store the models, and activate new ones. A restart never undoes an activation or a rollback.

    Args:
        models: The registry to add them to.
        files_by_prompt: Each prompt's model.
        force_reason: Forces models that fail acceptance or change a prompt's scale. If None, a
            failing model is activated only on prompts with no model or a held model. Its scores
            are then held, but no essay is rejected.
    """
    held_prompts = models.find_held_prompts()
    for prompt, model_file in files_by_prompt.items():
        info = models.add_model(model_file, actor=_ACTOR)
        version, active_version = info.version, models.get_active_version(prompt)
        is_new = all(
            activation.version != version for activation in models.list_activations(prompt)
        )
        if is_new and (obstacle := _describe_obstacle(models, prompt, info, bool(force_reason))):
            log_event(
                logger,
                "model.not_activated",
                logging.WARNING,
                prompt=prompt,
                model=version,
                remedy=obstacle,
            )
        elif force_reason and (is_new or active_version == version):
            actor = f"{_ACTOR} --force"
            models.activate_model(prompt, version, actor=actor, force=True, reason=force_reason)
        elif is_new and models.is_validated(prompt, info):
            reason = "It was in the folder given at start."
            models.activate_model(prompt, version, actor=_ACTOR, reason=reason)
        elif is_new and (active_version is None or prompt in held_prompts):
            models.activate_held_model(prompt, version, actor=_ACTOR)
        _log_model_loaded(prompt, info, is_active=models.get_active_version(prompt) == version)
    for prompt in sorted(models.find_held_prompts()):
        log_event(
            logger,
            "model.held",
            logging.WARNING,
            prompt=prompt,
            model=models.get_active_version(prompt),
            remedy="It is not validated, so all its scores wait for readers. Train a better one, "
            "or run `corater models activate VERSION --force --reason TEXT`.",
        )


def _describe_obstacle(
    models: ModelRegistry, prompt: str, info: ModelInfo, is_forced: bool
) -> str | None:
    """Return the cause and the remedy if start-up must not activate `info` on `prompt`."""
    active_version = models.get_active_version(prompt)
    if info.pooled and active_version and not models.get_model_info(active_version).pooled:
        return (
            f"The prompt keeps its own model, {active_version}. To replace it with the pool, run "
            f"`corater models activate {info.version} --prompt PROMPT`."
        )
    if not is_forced and (mismatch := models.describe_scale_mismatch(prompt, info)):
        return f"{mismatch}, or run `corater models activate {info.version} --force --reason TEXT`."
    return None


def _check_model_loads(model_file: ModelFile) -> None:
    locate_pipeline(model_file.manifest.pipeline)
    for stage in model_file.manifest.stages:
        load_stage(stage, model_file)
    if Stage.ENCODER in model_file.manifest.stages:
        encoder.locate_checkpoint(
            model_file.load_part(Stage.ENCODER, encoder.EncoderModel).checkpoint
        )


def _log_model_loaded(prompt: str, info: ModelInfo, *, is_active: bool) -> None:
    failures = "; ".join(info.failures)
    log_event(
        logger,
        "model.loaded",
        logging.INFO if info.accepted else logging.WARNING,
        prompt=prompt,
        model=info.version,
        active=is_active,
        verdict="passes acceptance" if info.accepted else f"fails acceptance: {failures}",
    )
