"""Uploading, listing and downloading model files, within the limits of an API key."""

from pathlib import Path

from corater.serialization.model_file import ModelFile
from corater_services.coordinator.models import upload_check
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import ForbiddenError
from corater_services.schemas.models import ModelInfo


class ModelFileService:
    """Accesses model files, within each API key's prompts. Callers check the key's role."""

    def __init__(self, models: ModelRegistry) -> None:
        """Keep the files in the registry `models`."""
        self._models = models

    def store_upload(self, key: ApiKey, path: Path) -> ModelInfo:
        """Store the model file at `path`, if it runs and `key` has access to all its prompts."""
        upload_check.validate_model_file(path)
        model_file = ModelFile.from_bytes(path.read_bytes())
        for prompt in model_file.manifest.prompts:
            key.require_prompt_access(prompt)
        return self._models.add_model(model_file, actor=key.actor)

    def list_models(self, key: ApiKey, prompt: str | None) -> list[ModelInfo]:
        """Return the models that `key` may see, newest first: all, or those that score `prompt`."""
        models = (_hide_other_prompts(key, model) for model in self._models.list_models())
        return [model for model in models if model.prompts and prompt in (None, *model.prompts)]

    def get_model_info(self, key: ApiKey, version: str) -> ModelInfo:
        """Describe the model `version`, if `key` has access to any of its prompts."""
        model = _hide_other_prompts(key, self._models.get_model_info(version))
        if not model.prompts:
            raise ForbiddenError("This key is limited to other prompts than this model's.")
        return model

    def get_model_bytes(self, key: ApiKey, version: str) -> bytes:
        """Return the file of the model `version`, if `key` has access to all its prompts."""
        for prompt in self._models.get_model_info(version).prompts:
            key.require_prompt_access(prompt)
        return self._models.get_model_bytes(version)


def _hide_other_prompts(key: ApiKey, model: ModelInfo) -> ModelInfo:
    return model.model_copy(
        update={"prompts": [name for name in model.prompts if key.can_access_prompt(name)]}
    )
