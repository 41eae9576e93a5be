"""The first layers of a BERT-style sentence encoder (Devlin et al., 2019), in NumPy."""

from collections.abc import Mapping

import numpy as np

from corater.referrals.welfare.vocabulary import WordIds
from corater.schema.record import Floats

LAYER_COUNT = 3
MAX_PIECES = 64
"""The maximum sequence length, including the two special tokens."""
_HEAD_COUNT = 12


class SentenceEncoder:
    def __init__(self, stored_arrays: Mapping[str, np.ndarray]) -> None:
        """Dequantize `stored_arrays`, in which `NAME.step` scales each row of `NAME`."""
        self._arrays = dict(stored_arrays)
        for name, matrix in stored_arrays.items():
            if (row_scales := stored_arrays.get(f"{name}.step")) is not None:
                # A contiguous transpose makes a product with a few rows about 25% faster.
                self._arrays[name] = np.ascontiguousarray(matrix.T) * row_scales.T

    def embed_sentence(self, word_ids: WordIds) -> Floats:
        """Return the mean hidden state over the word pieces of a sentence's `word_ids`.

        Sentences are not batched, so that floating-point rounding is independent of the batch.
        """
        arrays, piece_ids = self._arrays, self._tokenize_words(word_ids)
        embeddings: Floats = arrays["embedding"][piece_ids] * arrays["embedding_step"][piece_ids]
        positions: Floats = arrays["position"][: len(piece_ids)]
        hidden = self._apply_layer_norm("input", embeddings + positions)
        for layer in range(LAYER_COUNT):
            attention = self._apply_attention(layer, hidden)
            hidden = self._apply_layer_norm(f"{layer}.attended", hidden + attention)
            intermediate = _apply_gelu(self._apply_linear(f"{layer}.expand", hidden))
            feed_forward = self._apply_linear(f"{layer}.reduce", intermediate)
            hidden = self._apply_layer_norm(f"{layer}.out", hidden + feed_forward)
        mean: Floats = hidden.mean(axis=0)
        return mean

    def _tokenize_words(self, word_ids: WordIds) -> list[int]:
        """Look up each word's precomputed pieces, truncate them, and add the special tokens."""
        pieces, offsets = self._arrays["pieces"], self._arrays["piece_starts"]
        piece_ids: list[int] = []
        for word_id in word_ids:
            piece_ids += pieces[offsets[word_id] : offsets[word_id + 1]].tolist()
        special_ids: list[int] = self._arrays["ends"].tolist()
        cls_id, sep_id = special_ids
        return [cls_id, *piece_ids[: MAX_PIECES - 2], sep_id]

    def _apply_attention(self, layer: int, hidden: Floats) -> Floats:
        """Apply multi-head self-attention to `hidden`, of shape (piece_count, width)."""
        length, width = hidden.shape
        projections = self._apply_linear(f"{layer}.attend", hidden)
        query, key, value = projections.reshape(length, 3, _HEAD_COUNT, -1).transpose(1, 2, 0, 3)
        scores = query @ key.mT * (_HEAD_COUNT / width) ** 0.5
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        context = weights @ value / weights.sum(axis=-1, keepdims=True)
        return self._apply_linear(f"{layer}.mix", context.swapaxes(0, 1).reshape(length, width))

    def _apply_linear(self, name: str, hidden: Floats) -> Floats:
        output: Floats = hidden @ self._arrays[name] + self._arrays[f"{name}.bias"]
        return output

    def _apply_layer_norm(self, name: str, hidden: Floats) -> Floats:
        z_scores = (hidden - hidden.mean(axis=1, keepdims=True)) / hidden.std(axis=1, keepdims=True)
        output: Floats = z_scores * self._arrays[f"{name}.gain"] + self._arrays[f"{name}.bias"]
        return output


def _apply_gelu(x: Floats) -> Floats:
    """Apply the tanh approximation of GELU, in which 0.7978846 is sqrt(2 / pi)."""
    output: Floats = 0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x)))
    return output
