"""Exports the first layers of a pretrained sentence encoder as arrays, without fine-tuning."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from transformers import AutoModel, AutoTokenizer

from corater.referrals.welfare.encoder import LAYER_COUNT, MAX_PIECES
from corater.stages.encoder.checkpoint import PINNED_CHECKPOINTS, SMALL_ENCODER

CHECKPOINT_NAME, CHECKPOINT_REVISION = SMALL_ENCODER, PINNED_CHECKPOINTS[SMALL_ENCODER].revision
EMBEDDING_STEP_IN_STDS = 0.5
WEIGHT_STEP_IN_STDS = 0.25

_MAX_INT8 = 127
_LINEAR_MODULES = frozendict(
    attend=[f"attention.self.{name}" for name in ("query", "key", "value")],
    mix=["attention.output.dense"],
    expand=["intermediate.dense"],
    reduce=["output.dense"],
)
"""Maps each stored array name to the checkpoint modules whose weights are concatenated."""
_LAYER_NORM_MODULES = frozendict(attended="attention.output.LayerNorm", out="output.LayerNorm")


def export_encoder(words: Sequence[str]) -> dict[str, Any]:
    """Return the arrays that `SentenceEncoder` loads, with only the word pieces of `words`."""
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT_NAME, revision=CHECKPOINT_REVISION)
    state_dict = AutoModel.from_pretrained(
        CHECKPOINT_NAME, revision=CHECKPOINT_REVISION
    ).state_dict()
    weights = {name: tensor.numpy() for name, tensor in state_dict.items()}
    piece_ids_by_word = tokenizer(list(words), add_special_tokens=False)["input_ids"]
    special_ids = tokenizer.cls_token_id, tokenizer.sep_token_id
    used_piece_ids, piece_indices = np.unique(
        [*special_ids, *chain(*piece_ids_by_word)], return_inverse=True
    )
    piece_embeddings, position_embeddings, type_embeddings = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    arrays = {
        "ends": piece_indices[:2],
        "pieces": piece_indices[2:].astype(np.uint16),
        "piece_starts": np.cumsum([0, 0, *map(len, piece_ids_by_word)], dtype=np.int32),
        "position": position_embeddings[:MAX_PIECES] + type_embeddings[0],
    }
    arrays["embedding"], arrays["embedding_step"] = quantize_rows(
        piece_embeddings[used_piece_ids], EMBEDDING_STEP_IN_STDS
    )
    layer_norms = {"input": "embeddings.LayerNorm"}
    for layer in range(LAYER_COUNT):
        prefix = f"encoder.layer.{layer}"
        layer_norms |= {
            f"{layer}.{name}": f"{prefix}.{module}" for name, module in _LAYER_NORM_MODULES.items()
        }
        for name, modules in _LINEAR_MODULES.items():
            matrix, bias = (
                np.concatenate([weights[f"{prefix}.{module}.{parameter}"] for module in modules])
                for parameter in ("weight", "bias")
            )
            key = f"{layer}.{name}"
            arrays[key], arrays[f"{key}.step"] = quantize_rows(matrix, WEIGHT_STEP_IN_STDS)
            arrays[f"{key}.bias"] = bias
    for name, module in layer_norms.items():
        arrays[f"{name}.gain"] = weights[f"{module}.weight"]
        arrays[f"{name}.bias"] = weights[f"{module}.bias"]
    return arrays


def quantize_rows(values: Any, step_in_stds: float) -> tuple[Any, Any]:
    """Round each row to small integers, which compress well.

    Args:
        values: An array whose rows are along the last axis.
        step_in_stds: The quantization step, in standard deviations of the row. A larger step is
            used where the row would not fit in int8.

    Returns:
        The int8 values and each row's float32 step, whose product approximates `values`.
    """
    stds = values.std(-1, keepdims=True)
    max_magnitudes = np.abs(values).max(-1, keepdims=True)
    steps = np.maximum(step_in_stds * stds, max_magnitudes / _MAX_INT8).astype(np.float32)
    return np.rint(values / steps).astype(np.int8), steps
