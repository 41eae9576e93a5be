"""`Model`, which scores and explains essays, and the functions that load and save models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self

from threadpoolctl import ThreadpoolController

from corater.agreement.validation import build_unvalidated_fields, find_validated_prompts
from corater.atomic_write import open_atomic
from corater.errors import CoraterError, InputError, ModelError, format_list
from corater.referrals import attach_referrals
from corater.referrals.similar import load_training_fingerprints
from corater.referrals.similar.index import FingerprintTable
from corater.schema.outcome import Outcome
from corater.schema.payload import Payload, build_payloads
from corater.schema.prompt import Prompt
from corater.schema.referral import ALL_CHECKS, Checks
from corater.serialization.manifest import Manifest
from corater.serialization.model_file import MAX_BYTES, SUFFIX, ModelFile
from corater.stages.runner import Runner, iter_batches, load_stage, run_stages

# Lazy, since each of these modules imports every stage.
lazy from corater.explanation import Explanation, FeatureBaselines, explain
lazy from corater.feedback import Feedback, build_feedback
lazy from corater.stages.pooled_models import add_prompts

_MODEL_FILE_GLOB = f"[!.]*{SUFFIX}"  # excludes hidden files
_MAX_PREFIX_LENGTH = 60
_SMOKE_TEST_TEXT = (
    "First, a model that loads must also run. It scores this short text, and a blank one."
)

# Cached, since discovering the thread pools costs a tenth of the time to score one essay.
_get_thread_controller = cache(ThreadpoolController)


class Model:
    """Scores essays on the prompts that it was trained for. Immutable and thread-safe."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Open a model from `data`, the contents of a .corater file."""
        return cls(ModelFile.from_bytes(data))

    @property
    def version(self) -> str:
        """The hash of the model's content."""
        return self.file.version

    @property
    def manifest(self) -> Manifest:
        return self.file.manifest

    @cached_property
    def validated_prompts(self) -> frozenset[str]:
        """The prompts on which the model has passed acceptance, and so gives final scores."""
        return find_validated_prompts(self.manifest)

    def __repr__(self) -> str:
        prompts = format_list(list(self.manifest.prompts), 3)
        return f"<corater {self.manifest.method} model {self.version} for {prompts}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.file,)

    def score(
        self,
        texts: Iterable[str],
        *,
        ids: Iterable[str] | None = None,
        prompt: str | Iterable[str] | None = None,
        checks: Checks = ALL_CHECKS,
        force: bool = False,
    ) -> list[Outcome]:
        """Score essays, and return one outcome for each, in order.

        On a prompt outside `validated_prompts`, each machine score is held as `unvalidated`.

        Args:
            texts: The essays, as plain text or HTML.
            ids: One id for each essay. Defaults to "1", "2" and so on.
            prompt: One prompt name, or one for each essay. Required if the model has several.
            checks: Which kinds of referral to check for.
            force: Whether to give a final score even if the model is not validated on the prompt.
        """
        return self.score_payloads(self._build_payloads(texts, ids, prompt), checks, force=force)

    def score_payloads(
        self, payloads: Iterable[Payload], checks: Checks = ALL_CHECKS, *, force: bool = False
    ) -> list[Outcome]:
        """Score unparsed `payloads` in batches. `checks` and `force` are as in `score`."""
        # The matrix products are small, so extra BLAS threads would only spin.
        with _get_thread_controller().limit(limits=1):
            return [
                self.build_outcome(scored_payload, force=force)
                for batch in iter_batches(payloads)
                for scored_payload in attach_referrals(
                    self.run(batch), self._training_fingerprints, checks
                )
            ]

    def build_outcome(self, scored_payload: Payload, *, force: bool = False) -> Outcome:
        """Build the outcome of `scored_payload`, which has passed through every stage.

        `force` is as in `score`.
        """
        fields = dict(vars(scored_payload.verdict))
        may_release = force or scored_payload.prompt in self.validated_prompts
        if not may_release and fields["machine_score"] is not None:
            fields |= build_unvalidated_fields(fields["advisories"], fields["reason"])
        return Outcome(
            id=scored_payload.id,
            prompt=scored_payload.prompt,
            model_version=self.version,
            referrals=scored_payload.referrals,
            **fields,
        )

    def run(self, batch: Sequence[Payload]) -> list[Payload]:
        """Pass `batch` through the model's stages, and return the scored payloads."""
        return run_stages(batch, self._stages)

    def explain(
        self,
        text: str,
        *,
        id: str = "1",
        prompt: str | None = None,
        outcome: Outcome | None = None,
        force: bool = False,
    ) -> Explanation:
        """Explain why one essay gets its score.

        Args:
            text: The essay, as plain text or HTML.
            id: The id to show in the explanation.
            prompt: The prompt's name. Required if the model has several.
            outcome: The essay's recorded outcome, if any. Defaults to a newly computed one.
            force: Whether to give a final score even if the model is not validated on the prompt.
        """
        with _get_thread_controller().limit(limits=1):
            (scored_payload,) = self.run(self._build_payloads([text], [id], prompt))
            outcome = outcome or self.build_outcome(scored_payload, force=force)
            return explain(self.file, self._feature_baselines, scored_payload, outcome)

    def feedback(
        self,
        text: str,
        *,
        id: str = "1",
        prompt: str | None = None,
        outcome: Outcome | None = None,
        force: bool = False,
    ) -> Feedback:
        """Build feedback that the writer of one essay can act on.

        Args:
            text: The essay, as plain text or HTML.
            id: The id to show in the feedback.
            prompt: The prompt's name. Required if the model has several.
            outcome: The essay's recorded outcome, if any. Defaults to a newly computed one.
            force: Whether to give a final score even if the model is not validated on the prompt.
        """
        return self._build_feedback(self._build_payloads([text], [id], prompt), force, outcome)[0]

    def feedback_many(
        self,
        texts: Iterable[str],
        *,
        ids: Iterable[str] | None = None,
        prompt: str | Iterable[str] | None = None,
        force: bool = False,
    ) -> list[Feedback]:
        """Build feedback for each of `texts`, faster than one at a time.

        `ids`, `prompt` and `force` are as in `score`.
        """
        payloads = self._build_payloads(texts, ids, prompt)
        return [
            result
            for batch in iter_batches(payloads)
            for result in self._build_feedback(batch, force)
        ]

    def resolve_prompt(self, name: str | None) -> str:
        """Return `name` if the model scores that prompt, or its only prompt if `name` is None.

        Raises:
            InputError: If the prompt is unknown, or `name` is None and the model has several.
        """
        prompt_names = list(self.manifest.prompts)
        if name is None and len(prompt_names) == 1:
            return prompt_names[0]
        if name not in prompt_names:
            cause = "Name the essay's prompt." if name is None else f"No prompt is named {name!r}."
            remedy = (
                " Add it with its question and model answer."
                if name and self.manifest.pooled
                else ""
            )
            raise InputError(f"{cause} This model scores: {format_list(prompt_names)}.{remedy}")
        return name

    def with_prompts(self, prompts: Mapping[str, Prompt]) -> Model:
        """Return a copy of this pooled model that also scores `prompts`, keyed by name.

        The new prompts need no scored essays, only questions and model answers. The copy has a new
        version, unless the model already has all of `prompts`.
        """
        return Model(add_prompts(self.file, prompts))

    def check(self) -> None:
        """Score a test essay, and raise a CoraterError if a stage cannot load or run here."""
        try:
            self.score([_SMOKE_TEST_TEXT, ""], prompt=next(iter(self.manifest.prompts)))
        except CoraterError, MemoryError:
            raise
        except Exception as error:
            raise ModelError(
                f"The model opens but does not run ({type(error).__name__}). Train it again."
            ) from None

    def save(self, path: str | Path) -> Path:
        """Write the model, and return the path of the file.

        Args:
            path: A .corater file, or a directory in which to write PROMPT-VERSION.corater.
        """
        path = Path(path)
        if path.suffix != SUFFIX:
            name = "pooled" if self.manifest.pooled else self.resolve_prompt(None)
            prefix = re.sub(r"[^A-Za-z0-9]+", "-", name)[:_MAX_PREFIX_LENGTH].strip("-")
            path /= f"{prefix or 'prompt'}-{self.version}{SUFFIX}"
        with open_atomic(path) as file:
            file.write(self.file.data)
        return path

    def _build_payloads(
        self, texts: Iterable[str], ids: Iterable[str] | None, prompt: str | Iterable[str] | None
    ) -> list[Payload]:
        payloads = build_payloads(
            texts, ids, self.resolve_prompt(None) if prompt is None else prompt
        )
        for name in {payload.prompt for payload in payloads}:
            self.resolve_prompt(name)  # raises for an unknown prompt
        return payloads

    def _build_feedback(
        self, batch: list[Payload], force: bool, outcome: Outcome | None = None
    ) -> list[Feedback]:
        with _get_thread_controller().limit(limits=1):
            return [
                build_feedback(
                    self.file,
                    scored_payload,
                    outcome or self.build_outcome(scored_payload, force=force),
                )
                for scored_payload in self.run(batch)
            ]

    @cached_property
    def _feature_baselines(self) -> FeatureBaselines:
        return FeatureBaselines(self.file)

    @cached_property
    def _training_fingerprints(self) -> FingerprintTable | None:
        return load_training_fingerprints(self.file)

    @cached_property
    def _stages(self) -> list[Runner]:
        return [load_stage(stage, self.file) for stage in self.manifest.stages]


def load(path: str | Path) -> Model:
    """Load the model at `path`: a model file, or a directory that contains exactly one."""
    path = Path(path)
    if path.is_dir():
        model_paths = _list_model_files(path)
        if len(model_paths) > 1:
            names = format_list([model_path.name for model_path in model_paths])
            raise ModelError(f"{path} holds several models. Name one of them: {names}.")
        path = model_paths[0]
    try:
        with path.open("rb") as file:
            return Model.from_bytes(file.read(min(path.stat().st_size, MAX_BYTES) + 1))
    except OSError as error:
        raise ModelError(
            f"{path} cannot be read: {error.strerror}. Name a model that `corater train` wrote."
        ) from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


@cache
def load_base_model() -> Model:
    """Load the bundled base model, which scores essays on any prompt from 1 to 6.

    It learned from ASAP 2.0: essays of 150 words or more, by US students in grades 6 to 10, that
    argue from a passage. It is validated on no prompt, so its scores are final only if forced. It
    gives no score to a short answer.
    """
    return Model.from_bytes((files("corater_en") / f"base{SUFFIX}").read_bytes())


def load_models_by_prompt(path: str | Path) -> dict[str, Model]:
    """Load the model for each prompt from `path`: a directory of models, or one model file.

    A model takes precedence over a pooled model that scores all its prompts and more.

    Raises:
        ModelError: If two different models score the same prompt, and neither takes precedence.
    """
    path = Path(path)
    model_paths = _list_model_files(path) if path.is_dir() else [path]
    models_by_path = {model_path: load(model_path) for model_path in model_paths}
    paths_by_prompt: dict[str, Path] = {}
    for model_path in sorted(
        model_paths, key=lambda key: len(models_by_path[key].manifest.prompts)
    ):
        model = models_by_path[model_path]
        for prompt in model.manifest.prompts:
            selected_path = paths_by_prompt.setdefault(prompt, model_path)
            selected_model = models_by_path[selected_path]
            is_subset = selected_model.manifest.prompts.keys() < model.manifest.prompts.keys()
            if selected_model.version != model.version and not is_subset:
                raise ModelError(
                    f"{path} holds two models for the prompt {prompt!r}: "
                    f"{selected_path.name} and {model_path.name}. Move one of them away."
                )
    return {prompt: models_by_path[model_path] for prompt, model_path in paths_by_prompt.items()}


def save_models(models: Sequence[Model], model_directory: Path) -> list[Path]:
    """Save `models` in `model_directory`, and return their paths.

    An existing model whose prompts are all covered by `models` moves to the subdirectory
    `superseded`, so that no model is lost. A pool with other prompts stays, and serves those.
    """
    existing_paths = set(model_directory.glob(_MODEL_FILE_GLOB))
    saved_paths = [model.save(model_directory) for model in models]
    prompts = {prompt for model in models for prompt in model.manifest.prompts}
    superseded_directory = model_directory / "superseded"
    for path in existing_paths - set(saved_paths):
        with suppress(ModelError):  # a file that does not open is reported when it is used
            if load(path).manifest.prompts.keys() <= prompts:
                superseded_directory.mkdir(exist_ok=True)
                path.replace(superseded_directory / path.name)
    return saved_paths


def _list_model_files(directory: Path) -> list[Path]:
    if paths := sorted(directory.glob(_MODEL_FILE_GLOB)):
        return paths
    raise ModelError(f"{directory} holds no {SUFFIX} file. Make one with `corater train`.")
