"""`corater.train`, which fits a model to essays and their human scores."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from pathlib import Path

import scipy.linalg  # noqa: F401  (the thread limit applies only to a BLAS that is loaded)
from threadpoolctl import threadpool_limits

from corater.errors import InputError, format_list
from corater.model import Model
from corater.schema.prompt import Prompt
from corater.schema.scale import Scale
from corater.serialization.manifest import Method, SamplingMethod
from corater.stages import parse
from corater.stages.concept.thesaurus import load_roget_thesaurus, read_thesaurus
from corater.stages.encoder import EncoderOptions
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER, identify_checkpoint
from corater.training.base import validate_base
from corater.training.dataset import TrainingSet
from corater.training.trainer import Trainer

_ENCODER_TIME_FRACTION = 0.95
"""The fraction of a neural model's training time that the encoder takes."""
_REGRESSION_TIME_FRACTION = 0.1
"""The fraction of the remaining time that `Trainer.build_model` takes."""


def train(
    texts: Iterable[str],
    scores: Iterable[float | None],
    *,
    method: str = Method.ENSEMBLE,
    prompt: str | Iterable[str] | None = None,
    prompts: Mapping[str, Prompt] | None = None,
    scale: Scale | None = None,
    readers_summed: int | None = None,
    ids: Iterable[str] | None = None,
    scores2: Iterable[float | None] | None = None,
    traits: Mapping[str, Iterable[float]] | None = None,
    groups: Mapping[str, Iterable[str | None]] | None = None,
    base: Model | bool = True,
    sample: str = SamplingMethod.ALL,
    review_share: float = 0.0,
    screening: bool = True,
    rescaling: bool = True,
    thesaurus: str | Path | None = None,
    pipeline: str = parse.DEFAULT_PIPELINE,
    encoder: str | Path | None = None,
    fine_tune: bool = False,
    device: str | None = None,
    seed: int = 0,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Model:
    """Learn to score a prompt from essays and their human scores.

    Args:
        texts: The essays, as plain text or HTML.
        scores: Each essay's human score.
        method: `ensemble`, `neural`, `classic`, `concept` or `lsa`.
        prompt: The prompt's name. A name for each essay trains one pooled model over them all.
        prompts: Each prompt's question, passage, model answer and scale, by name.
        scale: Overrides the prompt's scale. With neither, the scale is inferred from `scores`.
        readers_summed: 2 where each score is the sum of two ratings.
        ids: Each essay's id, for error messages. Defaults to "1", "2" and so on.
        scores2: A second rater's scores, on the same scale; None where there is none.
        traits: Each trait's scores, by name. The model gives these beside the holistic score.
        groups: Each essay's group, by the name of the grouping. Used only to evaluate fairness.
        base: For `ensemble` and `neural`: a model to build on, such as a pool of earlier prompts.
            True is the bundled base model, which short answers do not use, and False is none.
        sample: `flat` trains on about 270 essays spread evenly over the scale.
        review_share: The fraction of essays, the least certain, to hold for review.
        screening: False lets all text earn credit, as the papers do. Padding then raises scores.
        rescaling: False rounds the regression's own prediction, as the papers do.
        thesaurus: A file to use in place of Roget's Thesaurus.
        pipeline: A spaCy pipeline's name or directory.
        encoder: For `neural`: a name on the Hugging Face hub, which is downloaded, or a directory.
        fine_tune: For `neural`: also adapt the encoder's top layers to these essays.
        device: For `neural`: where the encoder runs in training, such as `cuda`. The default, and
            what scoring uses, is the variable CORATER_DEVICE, or else the CPU.
        seed: Seeds the folds, the sample and the augmented copies.
        progress: Called with each additional fraction of the work as it completes.

    Raises:
        InputError: If the essays, the scores or an option are invalid.
    """
    method = _parse_choice(Method, method, "method")
    sample = _parse_choice(SamplingMethod, sample, "sample")
    if not 0 <= review_share < 1:
        raise InputError(f"The review share must be at least 0 and below 1, got {review_share}.")
    if seed < 0:
        raise InputError(f"seed must be >= 0, got {seed}")
    if (encoder or fine_tune) and method is not Method.NEURAL:
        raise InputError("Only the neural method has an encoder. Add --method neural.")
    if isinstance(base, Model):
        if not method.is_ensemble:
            raise InputError(f"The method {method} builds on no base model. Leave out --base.")
        validate_base(base)
    training_set = TrainingSet.from_columns(
        texts,
        scores,
        prompt=prompt,
        prompts=prompts,
        scale=scale,
        readers_summed=readers_summed,
        ids=ids,
        scores2=scores2,
        traits=traits,
        groups=groups,
    )
    encoder_options = None
    if method is Method.NEURAL:
        checkpoint = identify_checkpoint(str(encoder or DEFAULT_ENCODER))
        encoder_options = EncoderOptions(checkpoint=checkpoint, fine_tune=fine_tune, device=device)
        encoder_options.load_network()  # fail early if the encoder cannot be loaded
    encoder_fraction = _ENCODER_TIME_FRACTION if encoder_options else 0
    with threadpool_limits(limits=1):  # the same model file, whatever the number of cores
        trainer = Trainer.fit(
            training_set,
            sample=sample,
            ensemble=method.is_ensemble,
            screening=screening,
            thesaurus=load_roget_thesaurus()
            if thesaurus is None
            else read_thesaurus(Path(thesaurus)),
            pipeline=pipeline,
            seed=seed,
            progress=lambda fraction: progress(fraction * (1 - encoder_fraction)),
        )
        if base and method.is_ensemble:
            trainer = trainer.with_base(base if isinstance(base, Model) else None)
        if encoder_options:
            trainer = trainer.with_encoder(
                encoder_options, lambda fraction: progress(fraction * encoder_fraction)
            )
        model = trainer.build_model(method, review_share, rescaling)
    progress(_REGRESSION_TIME_FRACTION * (1 - encoder_fraction))
    return model


def _parse_choice[Choice: StrEnum](choices: type[Choice], value: str, name: str) -> Choice:
    try:
        return choices(value)
    except ValueError:
        raise InputError(f"{value!r} is not a {name}. Use {format_list(list(choices))}.") from None
