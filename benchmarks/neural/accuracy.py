"""Agreement with human scores of the ensemble, the neural method, and that method fine-tuned."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.accuracy import MetricValues, compute_held_fraction, compute_test_qwk
from benchmarks.datasets import Split
from benchmarks.neural.cache import CacheSavings
from benchmarks.training import score_essays
from corater.agreement.statistics import compute_qwk
from corater.model import Model
from corater.serialization.manifest import Method
from corater.stages.concept.thesaurus import load_roget_thesaurus
from corater.stages.encoder import EncoderOptions
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER, identify_checkpoint
from corater.training.dataset import TrainingSet
from corater.training.trainer import Trainer

METHODS = ("ensemble", "neural", "fine-tuned")


def train_models(
    split: Split, methods: Sequence[str], savings: CacheSavings, traits: Sequence[str] = ()
) -> Iterator[tuple[str, Model, float]]:
    """Train a model by each method. They share the stages before the encoder.

    Args:
        split: The training essays and their prompts.
        methods: Names from `METHODS`.
        savings: The running total of the time that the encoding cache saves.
        traits: The names of the traits to train too.

    Yields:
        The method, its model, and the CPU seconds that training takes without the cache.
    """

    def read_uncached_cpu_seconds() -> float:
        return time.process_time() + savings.cpu_seconds

    start_time = read_uncached_cpu_seconds()
    training_set = TrainingSet.from_columns(
        [essay.text for essay in split.train],
        [essay.score for essay in split.train],
        prompt=[essay.prompt for essay in split.train] if split.is_pooled else split.name,
        prompts=split.prompts,
        traits={name: [essay.traits[name] for essay in split.train] for name in traits},
    )
    trainer = Trainer.fit(training_set, thesaurus=load_roget_thesaurus())
    shared_seconds = read_uncached_cpu_seconds() - start_time
    for method in methods:
        start_time = read_uncached_cpu_seconds()
        if method == "ensemble":
            model = trainer.build_model(Method.ENSEMBLE)
        else:
            encoder_options = EncoderOptions(
                checkpoint=identify_checkpoint(DEFAULT_ENCODER), fine_tune=method == "fine-tuned"
            )
            model = trainer.with_encoder(encoder_options).build_model(Method.NEURAL)
        cpu_seconds = shared_seconds + read_uncached_cpu_seconds() - start_time
        yield method, model.with_prompts(split.prompts) if split.is_pooled else model, cpu_seconds


def measure_agreement(model: Model, split: Split) -> MetricValues:
    """Measure the QWK of `model` on the test essays of `split` and in its cross-validation."""
    outcomes, manifest = score_essays(model, split.test), model.manifest
    metrics = {
        "QWK": compute_test_qwk(split, outcomes),
        "QWK, cross-validated": compute_qwk(manifest.baseline.human, manifest.baseline.machine),
        "held for review": compute_held_fraction(outcomes),
    }
    trait_qwks = [
        compute_qwk(
            [essay.traits[name] for essay in split.test],
            [outcome.traits.get(name, trait.scale.min) for outcome in outcomes],
        )
        for name, trait in manifest.traits.items()
    ]
    if trait_qwks:
        metrics["QWK, mean over traits"] = np.mean(trait_qwks)
    return metrics
