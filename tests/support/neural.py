"""A neural model for the tests, on a real, small encoder, which is downloaded on first use."""

import re
from functools import cache, partial
from unittest.mock import patch

import corater
from corater import sample
from corater.stages.encoder import EncoderOptions
from corater.stages.encoder.checkpoint import SMALL_ENCODER
from corater.stages.encoder.parameters import EncoderParameters, TuningParameters

TRAINING_ESSAY_COUNT = 30
"""How many of the sample's essays the model is trained on."""
_SHORT_TUNING_PARAMETERS = EncoderParameters(
    head=TuningParameters(epochs=1, unit_count=32, min_batches_per_epoch=8),
    fine_tuning=TuningParameters(
        layer_count=1, epochs=2, min_batches_per_epoch=6, head_learning_rate=4e-3
    ),
)


def use_short_tuning(**overrides):
    """Return a decorator that shortens fine-tuning, and applies `overrides` to the parameters."""
    parameters = _SHORT_TUNING_PARAMETERS.model_copy(update=overrides)
    return patch("corater.training.EncoderOptions", partial(EncoderOptions, parameters=parameters))


def take_first_sentences(text):
    """Return the first three sentences of `text`, since tuning on whole essays takes minutes."""
    return " ".join(re.split(r"(?<=[.?!])\s+", text)[:3])


@cache
@use_short_tuning(depth=1 / 3)
def train_neural_model():
    """Return a fine-tuned model with one trait, and the progress values that training reported."""
    essays, progress_values = list(sample.essays())[:TRAINING_ESSAY_COUNT], []
    model = corater.train(
        [take_first_sentences(essay.text) for essay in essays],
        [essay.score for essay in essays],
        method="neural",
        encoder=SMALL_ENCODER,
        fine_tune=True,
        prompt=sample.PROMPT_NAME,
        prompts={sample.PROMPT_NAME: sample.prompt()},
        traits={"halved": [-(-essay.score // 2) for essay in essays]},
        progress=progress_values.append,
    )
    return model, progress_values


def get_neural_model():
    return train_neural_model()[0]
