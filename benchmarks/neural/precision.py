"""How many scores change when the encoder runs on another device or at another precision."""

import copy
import os
import time
import warnings
from collections.abc import Callable, Sequence
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.accuracy import MetricValues
from corater import Model
from corater.schema.stage import Stage
from corater.stages import encoder

type ScorePairs = list[tuple[float | None, float | None]]
"""Each essay's machine score and unrounded score."""


def score_texts(model: Model, texts: Sequence[str]) -> ScorePairs:
    """Score `texts` with `model`, in one call."""
    return [(outcome.machine_score, outcome.unrounded_score) for outcome in model.score(texts)]


def compare_scores(label: str, actual: ScorePairs, expected: ScorePairs) -> MetricValues:
    """Summarize how `actual` differs from `expected`, in rows that start with `label`."""
    differences = np.abs(np.array(actual, float) - np.array(expected, float))
    machine_differences, unrounded_differences = np.nan_to_num(differences).T
    return {
        f"{label}: scores that differ": np.count_nonzero(machine_differences),
        f"{label}: unrounded that differ": np.count_nonzero(unrounded_differences),
        f"{label}: mean change": unrounded_differences.mean(),
        f"{label}: largest change": unrounded_differences.max(),
    }


def measure_precision(model: Model, texts: Sequence[str], device: str) -> MetricValues:
    """Compare the scores that `model` gives `texts` on `device` with those in float32 on the CPU.

    A model that is not fine-tuned is also run in bfloat16 and int8.
    """
    encoder_model = model.file.load_part(Stage.ENCODER, encoder.EncoderModel)

    def score_on_device(
        target_device: str, convert: Callable[[torch.nn.Module], torch.nn.Module] | None = None
    ) -> tuple[ScorePairs, float]:
        """Return the scores and the CPU seconds, with `convert` applied to the network."""
        network = encoder.load_network(
            encoder_model.checkpoint, encoder_model.parameters, target_device
        )
        module = convert(copy.deepcopy(network.model)) if convert else network.model
        with (
            patch.dict(os.environ, {encoder.DEVICE_VARIABLE: target_device}),
            patch.object(network, "model", module),
        ):
            start_time = time.process_time()
            return score_texts(model, texts), time.process_time() - start_time

    expected, float32_seconds = score_on_device("cpu")
    metrics: MetricValues = {"essays": len(texts)}
    if device != "cpu":
        batch_scores, _ = score_on_device(device)
        single_scores = [score_texts(model, [text])[0] for text in texts]
        metrics |= compare_scores(device, batch_scores, expected)
        metrics |= compare_scores(f"{device}, alone", single_scores, batch_scores)
    if not encoder_model.fine_tuned:
        for precision, target_device, convert in (
            ("bfloat16", device, torch.nn.Module.bfloat16),
            ("int8", "cpu", _quantize_to_int8),
        ):
            scores, seconds = score_on_device(target_device, convert)
            metrics |= compare_scores(precision, scores, expected)
            if target_device == "cpu":
                metrics[f"{precision}: times float32's speed"] = float32_seconds / seconds
    return metrics


def _quantize_to_int8(module: torch.nn.Module) -> torch.nn.Module:
    with warnings.catch_warnings(action="ignore"):  # torch.ao.quantization is deprecated.
        return torch.ao.quantization.quantize_dynamic(module, {torch.nn.Linear})
