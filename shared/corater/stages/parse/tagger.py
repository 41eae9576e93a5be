"""Part-of-speech tagging. The packaged pipeline runs in NumPy, and any other in spaCy.

Matrix products are computed per essay. In a shared product the other essays of the batch would
change the floating-point rounding, and so possibly the tags.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

import corater_en
from corater.schema.record import Floats
from corater.schema.tags import encode_penn_tag
from corater.stages.parse.spacy_hashes import compute_feature_ids, hash_to_row_keys
lazy from corater.stages.parse.spacy_tagger import load_pipeline_tagger

type Tagger = Callable[[Sequence[Sequence[str]]], list[str]]
"""Maps the words of each text to a string with one `Tag` character per word."""
type _Layer = dict[str, Any]
"""A thinc layer's attributes and weights, by name."""

_MAX_CACHED_WORDS = 50_000
_BLOCK_TOKENS = 2_000
"""The number of tokens tagged at a time, which bounds the memory for a very long text."""
_LAYER_NORM_EPSILON = 1e-8


def load_tagger(directory: Path) -> Tagger:
    """Load the tagger of the spaCy pipeline in `directory`.

    Raises:
        ModelError: The pipeline cannot be loaded, or has no tagger with Penn Treebank tags.
    """
    is_packaged = directory == corater_en.PIPELINE_DIRECTORY
    return PackagedTagger() if is_packaged else load_pipeline_tagger(directory)


class PackagedTagger:
    """The `Tagger` of the packaged pipeline, which reads its weights without importing spaCy.

    The tags equal spaCy's. A word's embedding does not depend on its context, and is cached.
    """

    def __init__(self) -> None:
        directory = corater_en.PIPELINE_DIRECTORY / "tagger"
        layers = _read_layers(directory / "model")
        self._embedding_tables = [layer["E"] for layer in layers["hashembed"]]
        seeds = [layer["seed"] for layer in layers["hashembed"]]
        self._seeds = np.array(seeds, np.uint64)
        self._embedding_layer, *self._window_layers = map(
            _MaxoutLayer, layers["maxout"], layers["layernorm"], strict=True
        )
        (softmax,) = layers["softmax"]
        self._output_weights, self._output_bias = softmax["W"].T.copy(), softmax["b"]
        labels = json.loads((directory / "cfg").read_bytes())["labels"]
        self._tag_codes = np.frombuffer("".join(map(encode_penn_tag, labels)).encode(), np.uint8)
        self._embeddings: dict[str, bytes] = {}
        """Each word's embedding as bytes, since `bytes.join` is faster than stacking arrays."""

    def __call__(self, texts: Sequence[Sequence[str]]) -> list[str]:
        tags = "".join(map(self._tag_blocks, _group_blocks(self._split_into_blocks(texts))))
        return [tags[start:end] for start, end in _compute_spans(texts)]

    def _split_into_blocks(self, texts: Sequence[Sequence[str]]) -> Iterator[list[str]]:
        """Yield each text in blocks of bounded length, padded with context or with "".

        Each window layer consumes one word of context on either side. A block also has one spare
        word at its end, because NumPy sums a single column in a different order from several.
        """
        margin = [""] * len(self._window_layers)
        for words in texts:
            padded_words = [*margin, *words, *margin, ""]
            for start in range(0, len(words), _BLOCK_TOKENS):
                yield padded_words[start : start + _BLOCK_TOKENS + 2 * len(margin) + 1]

    def _tag_blocks(self, blocks: list[list[str]]) -> str:
        # Shape (width, tokens). Only the matrix products are done block by block.
        hidden: Floats = self._embed_words(list(chain.from_iterable(blocks))).T.copy()
        spans = _compute_spans(blocks)
        for layer in self._window_layers:
            residual = hidden[:, 1:-1]
            spans = [(start, end - 2) for start, end in spans]
            inputs = _stack_with_bias(hidden[:, :-2], residual, hidden[:, 2:])
            products = np.zeros((len(layer.weights), residual.shape[1]), np.float32)
            for start, end in spans:
                np.matmul(layer.weights, inputs[:, start:end], out=products[:, start:end])
            hidden = layer.activate(products)
            hidden += residual
        block_logits: list[Floats] = []
        for start, end in spans:
            padded_logits: Floats = hidden[:, start:end].T @ self._output_weights
            block_logits.append(padded_logits[:-1])  # without the spare word
        logits: Floats = np.concatenate(block_logits) + self._output_bias
        return str(self._tag_codes[logits.argmax(axis=1)].tobytes(), "ascii")

    def _embed_words(self, words: list[str]) -> Floats:
        """Return an array of shape (words, width). The padding word "" has a zero vector."""
        if len(self._embeddings) > _MAX_CACHED_WORDS:
            self._embeddings = {}  # replaced, not cleared: another thread may be reading it
        embeddings = self._embeddings
        if new_words := list(set(words).difference(embeddings)):
            feature_ids = np.array(list(map(compute_feature_ids, new_words)), np.uint64)
            row_keys = hash_to_row_keys(feature_ids, self._seeds)
            feature_vectors = [
                table.take(keys % len(table), axis=0).sum(axis=0)
                for keys, table in zip(
                    row_keys.transpose(1, 2, 0), self._embedding_tables, strict=True
                )
            ]
            # One product per word, so that its rounding cannot depend on which other words are new.
            inputs = _stack_with_bias(*(array[..., np.newaxis] for array in feature_vectors))
            vectors = self._embedding_layer.activate(self._embedding_layer.weights @ inputs)
            embeddings.update(
                (word, vector.tobytes() if word else bytes(vector.nbytes))
                for word, vector in zip(new_words, vectors, strict=True)
            )
        buffer = b"".join(map(embeddings.__getitem__, words))
        return np.frombuffer(buffer, np.float32).reshape(len(words), -1)


def _read_layers(path: Path) -> dict[str, list[_Layer]]:
    """Return the layers of the serialized thinc model at `path`, in order, by type name."""
    model = msgpack.unpackb(path.read_bytes())
    layers = defaultdict(list)
    for node, attributes, arrays in zip(
        model["nodes"], model["attrs"], model["params"], strict=True
    ):
        layers[node["name"]].append(
            {name: msgpack.unpackb(value) for name, value in attributes.items()}
            | {
                name: np.frombuffer(array[b"data"], array[b"type"]).reshape(array[b"shape"])
                for name, array in arrays.items()
            }
        )
    return layers


def _group_blocks(blocks: Iterator[list[str]]) -> Iterator[list[list[str]]]:
    """Group consecutive short blocks, so that they share the overhead of each NumPy call."""
    group: list[list[str]] = []
    token_count = 0
    for block in blocks:
        if group and token_count + len(block) > _BLOCK_TOKENS:
            yield group
            group, token_count = [], 0
        group.append(block)
        token_count += len(block)
    if group:
        yield group


def _compute_spans(sequences: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
    """Return the start and end of each sequence in their concatenation."""
    return list(pairwise(accumulate(map(len, sequences), initial=0)))


def _stack_with_bias(*inputs: Floats) -> Floats:
    """Stack the inputs' rows, and append a row of ones, so that one product also adds the bias."""
    return np.concatenate((*inputs, np.ones_like(inputs[0][..., :1, :])), axis=-2)


class _MaxoutLayer:
    """A thinc maxout layer with its layer normalization, for inputs with one column per token."""

    def __init__(self, maxout: _Layer, layer_norm: _Layer) -> None:
        weights = np.dstack((maxout["W"], maxout["b"]))
        self._width, _, input_width = weights.shape
        self.weights = weights.transpose(1, 0, 2).reshape(-1, input_width)
        """Shape (maxout pieces * width, inputs + 1). The last column is the bias."""
        self._gain, self._shift = (layer_norm[name][:, np.newaxis] for name in "Gb")

    def activate(self, products: Floats) -> Floats:
        """Apply the maxout and the normalization to `products`, which is `weights @ inputs`."""
        width = self._width
        starts = range(0, len(self.weights), width)
        pieces = (products[..., start : start + width, :] for start in starts)
        outputs: Floats = reduce(np.maximum, pieces)
        outputs -= outputs.sum(axis=-2, keepdims=True) / width
        variance = np.square(outputs).sum(axis=-2, keepdims=True) / width
        outputs *= 1 / np.sqrt(variance + _LAYER_NORM_EPSILON)
        outputs *= self._gain
        outputs += self._shift
        return outputs
