"""Training on a split and scoring its essays, as most of the benchmarks do."""

from collections.abc import Iterable, Sequence
from typing import Any

import corater
from benchmarks.datasets import DatasetEssay, Split
from corater.model import Model
from corater.schema.outcome import Outcome, Verdict
from corater.schema.payload import build_payloads
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.serialization.manifest import Method
from corater.stages.concept.thesaurus import load_roget_thesaurus
from corater.stages.runner import iter_batches, load_stage, run_stages
from corater.training.dataset import TrainingSet
from corater.training.trainer import Trainer


def train_model(split: Split, **options: Any) -> Model:
    """Train one model on `split`, pooled if it has several prompts.

    `options` are passed to `corater.train`.
    """
    return corater.train(
        [essay.text for essay in split.train],
        [essay.score for essay in split.train],
        prompt=[essay.prompt for essay in split.train] if split.is_pooled else split.name,
        prompts=split.prompts,
        **{"base": split.may_use_base} | options,
    )


def train_for_all_prompts(split: Split, **options: Any) -> Model:
    """Train as `train_model` does, but also register the prompts of `split` with no training essay.

    `options` are passed to `corater.train`.
    """
    model = train_model(split, **options)
    return model.with_prompts(split.prompts) if split.is_pooled else model


def fit_trainer(split: Split) -> Trainer:
    """Fit the stages before the regression to `split`, which has one prompt."""
    texts, scores = zip(*((essay.text, essay.score) for essay in split.train), strict=True)
    training_set = TrainingSet.from_columns(texts, scores, prompts=split.prompts)
    return Trainer.fit(training_set, thesaurus=load_roget_thesaurus())


def build_with_and_without_base(trainer: Trainer) -> list[Model]:
    """Build from `trainer` the default model, and the one that `--no-base` gives."""
    return [variant.build_model(Method.ENSEMBLE) for variant in (trainer.with_base(), trainer)]


def score_with_each(models: Sequence[Model], essays: Sequence[DatasetEssay]) -> list[list[Verdict]]:
    """Return the verdicts on `essays` of each of `models`, which differ only in the regression."""
    payloads = build_payloads([essay.text for essay in essays], None, essays[0].prompt)
    stages = [load_stage(stage, models[0].file) for stage in models[0].manifest.stages[:-1]]
    payloads = [
        payload for batch in iter_batches(payloads) for payload in run_stages(batch, stages)
    ]
    return [
        [payload.verdict for payload in load_stage(Stage.REGRESSION, model.file)(payloads)]
        for model in models
    ]


def score_essays(model: Model, essays: Sequence[DatasetEssay]) -> list[Outcome]:
    """Score `essays` with `model`, each against its own prompt, validated or not."""
    texts, prompts = [essay.text for essay in essays], [essay.prompt for essay in essays]
    return model.score(texts, prompt=prompts, force=True)


def get_machine_scores(verdicts: Iterable[Verdict], scale: Scale) -> list[float]:
    """Return the machine scores of `verdicts`, with the minimum of `scale` for unscored essays."""
    return [
        scale.min if verdict.machine_score is None else verdict.machine_score
        for verdict in verdicts
    ]
