"""Responses of the routes for prompts and models."""

from pydantic import Field

from corater.agreement.intervals import Estimate
from corater.agreement.metrics import Agreement
from corater.schema.outcome import Status
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.serialization.manifest import Method
from corater.stages.registry import CORE_STAGES


class PromptInfo(Record):
    name: str
    question: str
    passage: str = ""
    rubric: str = ""
    scale: Scale
    traits: list[str]
    active: str | None
    """Null while the prompt has no model, and raters score all its essays."""
    shadow: str | None
    accepted: bool
    """Whether the active model passes acceptance."""
    held: bool = False
    """True if it fails and nobody has forced it, so that all its scores wait for raters."""
    essays: dict[Status, int]


class PromptList(Record):
    prompts: list[PromptInfo]


class ModelInfo(Record):
    version: str
    method: Method
    prompts: list[str]
    pooled: bool
    scale: Scale
    traits: list[str]
    stages: tuple[Stage, ...] = CORE_STAGES
    """The stages that its essays pass through, in order."""
    essays: int
    """The number of training essays."""
    size: int
    """The size of the file, in bytes."""
    uploaded_at: float
    accepted: bool
    failures: list[str]
    """A sentence for each acceptance criterion that it fails."""
    to_readers: float | None = None
    """If it passes only with its routing: the fraction of essays that it sends to raters."""
    qwk: float | None
    """The cross-validated quadratic weighted kappa."""


class ModelList(Record):
    models: list[ModelInfo]


class Activation(Record):
    version: str
    activated_at: float = Field(alias="at")
    actor: str
    forced: bool
    reason: str | None
    rolled_back: bool


class ActivationList(Record):
    activations: list[Activation]


class ShadowComparison(Record):
    """Two models' verdicts on the same essays.

    Fields named for the shadow describe the model `shadow`. `held_active` and `active_with_readers`
    describe the model `against`, which need not be `active`.
    """

    prompt: str
    shadow: str
    against: str
    active: str
    """The version that scores the prompt's new essays now."""
    other_versions: list[str]
    """The other versions that share essays with `shadow`."""
    essays: int
    """The number of recent essays that both models scored. All later fields describe these."""
    changed: int
    """The number that would get another machine score, or none."""
    held_active: int
    held_shadow: int
    """This and `held_active` count the essays that each model does not release by itself."""
    between: Agreement | None
    """The agreement between the two models, with `against` in the role of the human."""
    reads: int
    active_with_readers: Agreement | None
    shadow_with_readers: Agreement | None
    qwk_gain: Estimate
    """The QWK of `shadow` with raters, minus that of `against`."""
    better: str | None
    """The version that agrees more with raters. Null unless enough ratings show a difference."""
    conclusion: str
    """`better` as a sentence."""
