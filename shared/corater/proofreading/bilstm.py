"""The default edit tagger: a two-layer bidirectional LSTM that runs in NumPy.

`models/recipe/networks.py` defines the network in PyTorch for training. The keys of the weight
files are that network's parameter names.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

import corater_en
from corater.numerics.hashing import SortedHashSet
from corater.proofreading.features import TokenFeatures
from corater.schema.record import Floats

LSTM_LAYER_COUNT = 2
_MAX_SEGMENT_TOKENS = 120
_MAX_BATCH_SEGMENTS = 32

type Segment = tuple[int, int]
"""The start and end token indices of a sentence, or of a part of a long sentence."""


class EditProbabilities(NamedTuple):
    """The output of an edit tagger."""

    edits: Floats
    """The probability of each `Edit`, with shape (tokens, edits)."""
    annotation: Floats
    """For each token, the probability that a teacher would annotate the token at all."""


class TaggerWeights(dict[str, Floats]):
    """An edit tagger's arrays, by PyTorch parameter name."""

    @classmethod
    def from_package(cls, name: Literal["plain", "neural"]) -> Self:
        """Load the shipped weights called `name`: `plain` (BiLSTM) or `neural` (transformer)."""
        with np.load(corater_en.PROOFREADER_DIRECTORY / f"{name}.npz") as archive:
            return cls(
                (key, array.astype(np.float32) if array.dtype.kind == "f" else array)
                for key, array in archive.items()
            )

    def apply_linear(self, layer_name: str, values: Floats) -> Floats:
        """Apply the linear layer `layer_name` to `values`, which has one row per token."""
        products: Floats = values @ self[f"{layer_name}.weight"].T
        outputs: Floats = products + self[f"{layer_name}.bias"]
        return outputs

    def apply_output_layers(self, *values: Floats) -> EditProbabilities:
        """Concatenate `values` column-wise, and apply the last two layers of either tagger."""
        hidden = np.maximum(self.apply_linear("last", np.hstack(values)), 0)
        logits = self.apply_linear("out", hidden)
        return EditProbabilities(softmax(logits[:, :-1], axis=1), expit(logits[:, -1]))


class BiLstmTagger:
    """Predicts each token's edit with the BiLSTM whose arrays are `weights`."""

    def __init__(self, weights: TaggerWeights) -> None:
        self._weights, self._vocabulary = weights, SortedHashSet(keys=weights["vocabulary"])
        self._layers = [
            _BiLstmLayer(weights, layer_index) for layer_index in range(LSTM_LAYER_COUNT)
        ]

    def __call__(
        self, features: TokenFeatures, sentence_starts: Sequence[int]
    ) -> EditProbabilities:
        """Tag the tokens that have these `features`, in sentences from `sentence_starts`."""
        weights = self._weights
        # Row 0 is the embedding of unknown words.
        word_embeddings = weights["words.weight"][self._vocabulary.find_indices(features.words) + 1]
        tag_embeddings = weights["tags.weight"][features.tags]
        embeddings = np.hstack([word_embeddings, tag_embeddings, features.numeric_features])
        projection = hidden = np.maximum(weights.apply_linear("first", embeddings), 0)
        batches = list(iter_segment_batches(split_into_segments(sentence_starts, len(projection))))
        for layer in self._layers:
            hidden = np.vstack([layer(hidden, segments) for segments in batches])
        return weights.apply_output_layers(hidden, projection)


class _BiLstmLayer:
    """One layer. Axis 0 of each array is the direction, so that both directions run in one call."""

    def __init__(self, weights: TaggerWeights, layer_index: int) -> None:
        input_weights, recurrent_weights, *biases = (
            np.stack(
                [weights[f"lstm.{name}_l{layer_index}{suffix}"].T for suffix in ("", "_reverse")]
            )
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        self._width = recurrent_weights.shape[1]
        # sigmoid(x) = (1 + tanh(x / 2)) / 2. With the three sigmoid gates' weights halved, one
        # tanh serves all four gates. PyTorch's order is input, forget, cell, output.
        gate_scales = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), self._width)
        self._input_weights, self._recurrent_weights, self._bias = (
            np.ascontiguousarray(array * gate_scales)
            for array in (input_weights, recurrent_weights, np.add(*biases)[:, None])
        )

    def __call__(self, values: Floats, segments: Sequence[Segment]) -> Floats:
        """Return the outputs for the consecutive `segments` of `values`, one row per token.

        As in a PyTorch packed sequence, the segments are sorted longest first and the tokens are
        ordered by time step. Each step is then one product over the segments that are still active.
        """
        offset, width = segments[0][0], self._width
        values = values[offset : segments[-1][1]]
        sorted_segments = sorted(segments, key=lambda segment: segment[0] - segment[1])
        starts, ends = (np.array(sorted_segments) - offset).T
        steps, segment_indices = np.nonzero(np.arange(ends[0] - starts[0])[:, None] < ends - starts)
        orders = np.stack([starts[segment_indices] + steps, ends[segment_indices] - 1 - steps])
        gate_inputs = values[orders] @ self._input_weights + self._bias
        states = np.empty((2, len(values), width), np.float32)
        state = cell = np.zeros((2, len(segments), width), np.float32)
        for start, end in pairwise(accumulate(np.bincount(steps).tolist(), initial=0)):
            active_count = end - start
            tanh_gates = np.tanh(
                gate_inputs[:, start:end] + state[:, :active_count] @ self._recurrent_weights
            )
            sigmoid_gates = 0.5 + 0.5 * tanh_gates
            cell = sigmoid_gates[..., width : 2 * width] * cell[:, :active_count]
            cell += sigmoid_gates[..., :width] * tanh_gates[..., 2 * width : 3 * width]
            states[:, start:end] = state = sigmoid_gates[..., 3 * width :] * np.tanh(cell)
        return np.hstack(
            [outputs[np.argsort(order)] for outputs, order in zip(states, orders, strict=True)]
        )


def split_into_segments(sentence_starts: Sequence[int], token_count: int) -> list[Segment]:
    """Split `token_count` tokens at `sentence_starts`, and each long sentence into equal parts."""
    segments: list[Segment] = []
    for start, end in pairwise((*sentence_starts, token_count)):
        part_count = -(-(end - start) // _MAX_SEGMENT_TOKENS)  # ceiling division
        segments += pairwise(
            start + (end - start) * index // max(part_count, 1) for index in range(part_count + 1)
        )
    return segments


def iter_segment_batches(segments: Sequence[Segment]) -> Iterator[Sequence[Segment]]:
    """Yield consecutive batches of at most `_MAX_BATCH_SEGMENTS` `segments`, to bound memory."""
    for start in range(0, len(segments), _MAX_BATCH_SEGMENTS):
        yield segments[start : start + _MAX_BATCH_SEGMENTS]


@cache
def load_bilstm_tagger() -> BiLstmTagger:
    return BiLstmTagger(TaggerWeights.from_package("plain"))
