"""A model's metadata: everything that the service needs without loading a stage."""

import zlib
from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from corater.release import RELEASE
from corater.schema.outcome import Advisory
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater.schema.stage import Stage

FORMAT_VERSION = 3
FINGERPRINTS = "fingerprints"
"""The name of the one part of a model that belongs to no stage."""
MAX_TRAINING_ESSAYS = 30_000
_REQUIRED_STAGES = (Stage.PARSE, Stage.CONTENT, Stage.REGRESSION)


class Method(StrEnum):
    """The scoring method, which determines the features and the learner."""

    ENSEMBLE = "ensemble"
    CLASSIC = "classic"
    CONCEPT = "concept"
    LSA = "lsa"
    NEURAL = "neural"

    @property
    def is_ensemble(self) -> bool:
        """True for the neural method too, which is the ensemble plus an encoder."""
        return self in (Method.ENSEMBLE, Method.NEURAL)


class SamplingMethod(StrEnum):
    """Which essays a model is trained on: all, or a sample balanced across the scores."""

    ALL = "all"
    FLAT = "flat"


class SpacyPipeline(Record):
    """The spaCy pipeline that a model was trained with, and must be run with."""

    name: str
    digest: str


def hash_essay(prompt: str, text: str) -> int:
    """Return the CRC-32 of the name `prompt` and the essay `text`, with whitespace collapsed."""
    (digest,) = hash_essay_by_prompt([prompt], text)
    return digest


def hash_essay_by_prompt(prompts: Iterable[str], text: str) -> list[int]:
    """Return the `hash_essay` of `text` under each name in `prompts`."""
    suffix = " ".join(["", *text.split()]).encode(errors="replace")
    return [zlib.crc32(suffix, zlib.crc32(prompt.encode(errors="replace"))) for prompt in prompts]


class Baseline(Record):
    """The model's results on held-out essays, in columns with one row for each essay."""

    human: tuple[float, ...]
    machine: tuple[float, ...]
    """Rounded to the scale. The lowest score for an unscorable essay."""
    unrounded: tuple[float, ...]
    human2: tuple[float | None, ...] = ()
    """A second rater's scores, if the training data had them."""
    prompts: tuple[str, ...] = ()
    """Each essay's prompt, if the model is pooled."""
    groups: dict[str, tuple[str | None, ...]] = Field(default_factory=dict)
    """Each essay's value in each group column of the training data."""
    digests: tuple[int, ...] = ()
    """Each essay's `hash_essay`, by which an evaluation recognizes training essays."""
    advisories: tuple[tuple[Advisory, ...], ...] = ()
    indicators: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    traits: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """The machine's score for each trait."""

    @model_validator(mode="after")
    def _validate_column_lengths(self) -> Self:
        required_columns = (
            self.machine,
            self.unrounded,
            *self.groups.values(),
            *self.indicators.values(),
            *self.traits.values(),
        )
        optional_columns = (self.human2, self.prompts, self.digests, self.advisories)
        lengths = {*map(len, required_columns), *filter(None, map(len, optional_columns))}
        if not self.human or lengths != {len(self.human)}:
            raise ValueError("the baseline's columns must have one row for each essay")
        return self


class Trait(Record):
    scale: Scale
    qwk: float | None
    """The cross-validated quadratic weighted kappa."""


class Manifest(Record):
    """The contents of a model's `manifest.json`."""

    format: Literal[3] = 3
    release: str = RELEASE
    """The release of corater that trained the model."""
    stages: tuple[Stage, ...]
    """The stages that the model runs, in pipeline order."""
    method: Method
    prompts: dict[str, str] = Field(min_length=1)
    """The name of each prompt that the model scores, with its question or an empty string."""
    passages: dict[str, str] = Field(default_factory=dict)
    rubrics: dict[str, str] = Field(default_factory=dict)
    """Passages and rubrics are shown to raters. Both are keyed by prompt name."""
    pooled: bool = False
    scale: Scale
    traits: dict[str, Trait] = Field(default_factory=dict)
    pipeline: SpacyPipeline
    essays: int
    """The number of training essays."""
    base_version: str | None = None
    """The version of the base model that this one builds on. Scoring does not need that model."""
    sample: SamplingMethod = SamplingMethod.ALL
    seed: int
    baseline: Baseline
    has_fingerprints: bool = False
    """Whether the file holds hashes of the training essays, used to detect copies of them."""
    has_passages: bool = Field(default=True, exclude=True)
    """Whether `passages` is complete. Never stored: False only for an upgraded format 1 file."""

    @property
    def part_names(self) -> tuple[str, ...]:
        """The names of the file's JSON documents, other than the manifest."""
        return (*self.stages, FINGERPRINTS) if self.has_fingerprints else self.stages

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        expected_stages = {*self.stages, *_REQUIRED_STAGES}
        if self.stages != tuple(stage for stage in Stage if stage in expected_stages):
            raise ValueError("the stages must be in order, and include parse, content, regression")
        return self
