"""Explanations and feedback, computed by running an essay's model in the coordinator's process."""

from functools import lru_cache

from corater.schema.outcome import Status
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.essays.service import EssayService
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.schemas.errors import ConflictError
lazy from corater.explanation import Explanation
lazy from corater.feedback import Feedback
lazy from corater.model import Model

_MAX_CACHED_MODELS = 4


class ExplanationService:
    """Computes explanations and feedback.

    Its methods raise `ConflictError` for an essay that is queued, failed, erased or has no model.
    """

    def __init__(self, essays: EssayService, models: ModelRegistry) -> None:
        """Take texts from `essays`, and model files from `models`."""
        self._essays = essays
        self._models = models
        self._get_model = lru_cache(_MAX_CACHED_MODELS)(self._load_model)

    def explain(self, essay: Essay) -> Explanation:
        """Compute what raised and lowered the machine score of `essay`."""
        model, text = self._get_model_and_text(essay)
        return model.explain(text, id=essay.id, prompt=essay.prompt, outcome=essay.to_outcome())

    def generate_feedback(self, essay: Essay) -> Feedback:
        """Compute the feedback for the student who wrote `essay`."""
        model, text = self._get_model_and_text(essay)
        return model.feedback(text, id=essay.id, prompt=essay.prompt, outcome=essay.to_outcome())

    def _get_model_and_text(self, essay: Essay) -> tuple[Model, str]:
        text = self._essays.get_text(essay)
        # A text that no worker has processed successfully could crash this process.
        if text is None or essay.engine_status in (None, Status.FAILED):
            status = essay.status if text is None else essay.engine_status or essay.status
            raise ConflictError(f"Essay {essay.id!r} is {status}, so there is no score to explain.")
        if essay.model_version == NO_MODEL:
            raise ConflictError(
                f"Essay {essay.id!r} has no model, so there is no score to explain."
            )
        return self._get_model(essay.model_version), text

    def _load_model(self, version: str) -> Model:
        return Model.from_bytes(self._models.get_model_bytes(version))
