"""Tokenization of essays into windows, and encoding of those windows into token vectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from corater.schema.payload import Payload
from corater.schema.record import Floats, Ints
from corater.stages.encoder.parameters import EncoderParameters
from corater.stages.encoder.sentences import TokenIds, extract_credited_sentences

# `dataclass` evaluates its annotations, which would resolve a lazy import and so load PyTorch.
if TYPE_CHECKING:
    from corater.stages.encoder.network import PretrainedEncoder

_BATCH_TOKENS = 16_000
"""Bounds the memory of a batch, and the time between progress reports."""


class TokenizedEssay(NamedTuple):
    """An essay's token IDs, partitioned in two ways."""

    sentences: Sequence[TokenIds]
    windows: Sequence[TokenIds]
    """Each window is one input sequence of the encoder."""

    @property
    def token_count(self) -> int:
        return sum(map(len, self.windows))


@dataclass(frozen=True)
class EncodedEssay:
    """An essay's token IDs by sentence, and their hidden states, each of length `width`."""

    sentences: Sequence[TokenIds]
    window_states: Sequence[Floats]
    """For each window: the hidden states of the start token, its tokens and the end token."""
    width: int

    @property
    def sentence_lengths(self) -> Ints:
        """The number of tokens in each sentence."""
        return np.array(list(map(len, self.sentences)), int)

    @property
    def token_vectors(self) -> Floats:
        """Of shape (token_count, width), without the special tokens."""
        # The empty array gives the shape if there is no window, and promotes float16 to float32.
        empty_array = np.zeros((0, self.width), np.float32)
        return np.concatenate([empty_array, *(states[1:-1] for states in self.window_states)])

    @cached_property
    def sentence_vectors(self) -> Floats:
        """The mean of each sentence's token vectors."""
        lengths = self.sentence_lengths
        sums = np.add.reduceat(self.token_vectors, np.cumsum(lengths) - lengths)
        means: Floats = sums / lengths[:, None]
        return means


@dataclass(frozen=True)
class Embedder:
    """Runs an encoder on essays, within the window size and token limit of its parameters."""

    network: PretrainedEncoder
    parameters: EncoderParameters
    thread_count: int = 1

    def tokenize_essay(self, payload: Payload) -> TokenizedEssay:
        """Tokenize the credited text of `payload`, up to `parameters.max_tokens`."""
        sentences = extract_credited_sentences(payload)
        token_ids = (self.network.tokenize(sentence.text) for sentence in sentences)
        return self.split_into_windows(self._truncate_sentences(filter(None, token_ids)))

    def split_into_windows(self, sentences: Sequence[TokenIds]) -> TokenizedEssay:
        """Join `sentences`, and split them into the minimum number of equally long windows."""
        token_ids = tuple(chain(*sentences))
        if not token_ids:
            return TokenizedEssay(sentences, [])
        max_length = min(self.parameters.window_tokens, self.network.max_window_tokens)
        window_count = -(-len(token_ids) // max_length)
        boundaries = [len(token_ids) * index // window_count for index in range(window_count + 1)]
        windows = [token_ids[start:end] for start, end in pairwise(boundaries)]
        return TokenizedEssay(sentences, windows)

    def encode_essays(
        self, essays: Iterable[TokenizedEssay], state_cache: Mapping[TokenIds, Floats]
    ) -> Iterator[EncodedEssay]:
        """Encode `essays` in order, reusing the window states that `state_cache` contains."""
        for batch in _iter_batches(essays):
            new_windows = (
                window for essay in batch for window in essay.windows if window not in state_cache
            )
            new_states = dict(self.network.compute_states(new_windows, self.thread_count))
            for sentences, windows in batch:
                states = [
                    state_cache[window] if window in state_cache else new_states[window]
                    for window in windows
                ]
                yield EncodedEssay(sentences, states, self.network.width)

    def compute_word_vectors(self, payload: Payload) -> tuple[Ints, Floats]:
        """Encode each credited sentence of `payload` by itself, and return a vector for each word.

        Returns:
            The indices of the parse stage's tokens that were encoded, and the vector of the first
            subword token of each.
        """
        network, sentences = self.network, extract_credited_sentences(payload)
        token_ids = self._truncate_sentences(
            network.tokenize(sentence.text) for sentence in sentences
        )
        encodings = self.encode_essays((self.split_into_windows([ids]) for ids in token_ids), {})
        word_indices: list[Ints] = [np.zeros(0, int)]
        vectors: list[Floats] = [np.zeros((0, network.width), np.float32)]
        for sentence, encoding in zip(sentences, encodings, strict=False):
            first_tokens = network.find_first_tokens(sentence.text, sentence.word_offsets)
            is_encoded = first_tokens < encoding.sentence_lengths.sum()
            word_indices.append(np.array(sentence.word_indices)[is_encoded])
            vectors.append(encoding.token_vectors[first_tokens[is_encoded]])
        return np.concatenate(word_indices), np.concatenate(vectors)

    def _truncate_sentences(self, sentences: Iterable[TokenIds]) -> list[TokenIds]:
        sentences, max_tokens = list(sentences), self.parameters.max_tokens
        starts = accumulate(map(len, sentences), initial=0)
        return [
            token_ids[: max_tokens - start]
            for token_ids, start in zip(sentences, starts, strict=False)
            if start < max_tokens
        ]


def _iter_batches(essays: Iterable[TokenizedEssay]) -> Iterator[list[TokenizedEssay]]:
    """Yield batches of essays, ending a batch once it has at least `_BATCH_TOKENS` tokens."""
    batch, token_count = [], 0
    for essay in essays:
        batch.append(essay)
        token_count += essay.token_count
        if token_count >= _BATCH_TOKENS:
            yield batch
            batch, token_count = [], 0
    yield batch
