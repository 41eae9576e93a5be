"""The message that travels from the coordinator through a model's stages and back."""

from typing import Literal

from pydantic import Field

from corater.schema.payload import Payload
from corater.schema.record import Record
from corater.schema.referral import ALL_CHECKS, Checks
from corater.schema.stage import Stage


class EssayFailure(Record):
    """An exception that a stage raised on one essay of a batch."""

    id: str
    """The id of the essay's payload."""
    stage: Stage
    error: str
    """The exception's type name. Its message could quote the essay."""


class Batch(Record):
    """Essays for one model, with the progress that the stages have made on them."""

    version: Literal[1] = 1
    """The version of this message format."""
    id: str
    model_version: str
    stages: tuple[Stage, ...]
    """The model's stages, in order."""
    is_live: bool = Field(default=False, alias="live")
    """Whether the batch has priority over bulk batches in every queue."""
    is_isolated: bool = Field(default=False, alias="isolated")
    """Whether the batch has one essay and workers report each stage, to locate a crash."""
    checks: Checks = ALL_CHECKS
    """The referrals that the first stage's worker looks for."""
    payloads: list[Payload] = Field(repr=False)
    """Each payload's `id` is a job id: a worker never receives an essay's id or groups."""
    fingerprints: dict[str, str] = Field(default_factory=dict)
    """Fingerprints by job id, which match each returned verdict to the content that was sent."""
    failures: tuple[EssayFailure, ...] = Field(default=(), alias="faults")
    stage_seconds: dict[Stage, float] = Field(alias="seconds", default_factory=dict)
    """The duration of each completed stage."""
    model_error: Literal["model_missing", "model_unusable"] | None = None
    """Set if the batch is returned unfinished because its model could not be loaded."""

    def get_next_stage(self) -> Stage | None:
        """Return the stage to run next, or None if the batch goes back to the coordinator."""
        if self.model_error or not self.payloads:
            return None
        return next((stage for stage in self.stages if stage not in self.stage_seconds), None)
