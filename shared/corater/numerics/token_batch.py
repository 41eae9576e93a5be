"""A batch of parsed essays as flat per-token arrays, from which the stages compute features.

Every sum covers the tokens of one essay only, so no result depends on the rest of the batch.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from corater.numerics.arrays import compute_run_indices, measure_runs, roll, stack_columns
from corater.numerics.hashing import (
    hash_byte_strings,
    hash_pair,
    mark_run_starts,
    sort_with_indices,
)
from corater.numerics.token_hashing import SpaceSeparatedWords
from corater.schema.cues import Relation, decode_cue
from corater.schema.payload import SPAN_DTYPE, Payload, SpanArray, Tokens
from corater.schema.record import Bools, Floats, Ints
from corater.schema.tags import Tag
from corater.schema.token_label import TokenLabel

_SLICED_PROPERTIES = {
    "word_hash",
    "lemma_hash",
    "stem_hash",
    "byte_length",
    "first_byte",
    "is_conjunct",
    "token_label",
}
"""The cached properties that `select_essays` slices instead of computing them again."""
_FEATURE_DECIMALS = 5
_hashes_by_tokens: WeakKeyDictionary[Tokens, tuple[Ints, Ints]] = WeakKeyDictionary()
"""The word and lemma hashes of each essay in use, which the stages of one process share."""


class TokenBatch:
    """The tokens of `payloads`, concatenated. `len(batch)` is the number of tokens.

    A property is an array with one entry per token, unless its docstring says otherwise. Token,
    sentence, paragraph and argument indices run through the whole batch.

    Attributes:
        essay_count: The number of essays.
        essay_starts: The index of each essay's first token.
        essay_ends: The index after each essay's last token.
        essay_index: Each token's essay.
        tag: Each token's part of speech, as the ASCII code of a `Tag`.
    """

    def __init__(self, payloads: Sequence[Payload]) -> None:
        self.payloads = payloads
        self.essay_count = len(payloads)
        token_counts = np.array([len(payload.tokens.tags) for payload in payloads], dtype=int)
        self.essay_ends = np.cumsum(token_counts)
        self.essay_starts = self.essay_ends - token_counts
        # `reduceat` cannot express an empty segment, so sums skip the empty essays.
        self._nonempty_essays = np.flatnonzero(token_counts)
        self._nonempty_starts = self.essay_starts[self._nonempty_essays]
        self.essay_index = np.repeat(np.arange(self.essay_count), token_counts)
        self._tag_bytes = bytearray("".join(payload.tokens.tags for payload in payloads), "ascii")
        self.tag: Ints = np.frombuffer(self._tag_bytes, np.uint8)

    def __len__(self) -> int:
        return len(self.essay_index)

    def select_essays(self, essay_indices: Ints) -> TokenBatch:
        """Return a batch of the essays at `essay_indices`, in that order, reusing their hashes."""
        selection = TokenBatch([self.payloads[index] for index in essay_indices])
        token_indices = self.get_token_indices(essay_indices)
        for name in vars(self).keys() & _SLICED_PROPERTIES:
            setattr(selection, name, getattr(self, name)[token_indices])
        return selection

    def with_token_labels(self, token_labels: Ints) -> TokenBatch:
        """Return a shallow copy that has `token_labels`, one `TokenLabel` per token."""
        batch = copy(self)
        batch.token_label = token_labels
        vars(batch).pop("is_counted", None)
        return batch

    def get_token_indices(self, essay_indices: Ints) -> Ints:
        """Return the indices of the tokens of the essays at `essay_indices`, concatenated."""
        return _concatenate_ranges(self.essay_starts[essay_indices], self.essay_ends[essay_indices])

    @cached_property
    def is_essay_start(self) -> Bools:
        """Whether the token is its essay's first."""
        return mark_run_starts(self.essay_index)

    @cached_property
    def lower_text(self) -> bytes:
        """One UTF-8 string of all the tokens in lower case, each followed by a space."""
        return b"".join(
            f"{payload.tokens.words} ".lower().encode()
            for payload in self.payloads
            if payload.tokens.tags
        )

    @cached_property
    def word_hash(self) -> Ints:
        """The hash of the lower-case token."""
        return _join_hashes(word_hashes for word_hashes, _ in self._hashes_by_essay)

    @cached_property
    def bigram_hash(self) -> Ints:
        """The hash of the previous and current tokens. An essay's first token is paired with 0."""
        return hash_pair(roll(self.word_hash, 1) * ~self.is_essay_start, self.word_hash)

    @cached_property
    def lemma_hash(self) -> Ints:
        """The hash of the lemma."""
        return _join_hashes(lemma_hashes for _, lemma_hashes in self._hashes_by_essay)

    @cached_property
    def stem_hash(self) -> Ints:
        """The hash of the lemma's first five bytes, which ignores suffixes and most typos."""
        return hash_stems(" ".join(payload.tokens.lemmas for payload in self.payloads).encode())

    @cached_property
    def byte_length(self) -> Ints:
        """The length of the lower-case token in UTF-8."""
        return self._words.lengths

    @cached_property
    def first_byte(self) -> Ints:
        """The first byte of the lower-case token."""
        return self._words.first_bytes

    @cached_property
    def _words(self) -> SpaceSeparatedWords:
        return SpaceSeparatedWords(self.lower_text)

    @cached_property
    def _hashes_by_essay(self) -> list[tuple[Ints, Ints]]:
        return [_get_hashes(payload.tokens) for payload in self.payloads]

    @cached_property
    def token_label(self) -> Ints:
        """The token's `TokenLabel`, which says whether it earns credit."""
        return _to_ascii_codes("".join(payload.token_labels for payload in self.payloads))

    @cached_property
    def is_counted(self) -> Bools:
        """Whether features count the token: it earns credit, and is not part of a conjunct.

        Conjuncts are excluded because a writer can add them at no cost.
        """
        is_counted: Bools = (self.token_label == TokenLabel.EARNED) & ~self.is_conjunct
        return is_counted

    @cached_property
    def sentence_starts(self) -> Ints:
        """For each sentence, the index of its first token."""
        starts_by_essay = [payload.tokens.sentences for payload in self.payloads]
        return _concatenate_with_offsets(starts_by_essay, self.essay_starts)

    @cached_property
    def sentence_index(self) -> Ints:
        return self.compute_segment_indices(self.sentence_starts)

    @cached_property
    def paragraph_index(self) -> Ints:
        return self._index_sentence_groups([payload.tokens.paragraphs for payload in self.payloads])

    @cached_property
    def argument_index(self) -> Ints:
        return self._index_sentence_groups([payload.arguments for payload in self.payloads])

    @cached_property
    def is_conjunct(self) -> Bools:
        """Whether the token is part of a conjunct such as "moreover", or is the comma after one."""
        kinds, starts, ends = self.concatenate_spans(
            [payload.cue_spans for payload in self.payloads]
        )
        is_conjunctive_cue = decode_cue(kinds)[0] <= Relation.TRANSITION
        mask = self.mask_spans(starts[is_conjunctive_cue], ends[is_conjunctive_cue])
        mask[1:] |= mask[:-1] & (self.tag[1:] == ord(Tag.COMMA)) & ~self.is_essay_start[1:]
        return mask

    def get_lemmas(self, token_indices: Ints) -> list[str]:
        """Return the lemmas at `token_indices` as strings. This is meant for a few tokens."""
        essay_indices = self.essay_index[token_indices]
        lemmas_by_essay = {
            essay_index: self.payloads[essay_index].tokens.lemmas.split()
            for essay_index in set(essay_indices.tolist())
        }
        offsets = token_indices - self.essay_starts[essay_indices]
        return [
            lemmas_by_essay[essay_index][offset]
            for essay_index, offset in zip(essay_indices, offsets, strict=True)
        ]

    def compute_segment_indices(self, starts: Ints) -> Ints:
        """Return each token's segment index. Segments begin at `starts` and at each essay start."""
        is_start = self.is_essay_start.copy()
        is_start[starts] = True
        return compute_run_indices(is_start)

    def match_tags(self, tags: str) -> Bools:
        """Return whether each token's tag is one of the characters of `tags`."""
        return np.frombuffer(self._tag_bytes.translate(_build_tag_table(tags)), bool)

    def concatenate_spans(self, span_arrays: Sequence[SpanArray]) -> tuple[Ints, Ints, Ints]:
        """Return the kinds, starts and ends of `span_arrays` (one per essay), in batch indices."""
        spans = np.frombuffer(b"".join(span_array.packed for span_array in span_arrays), SPAN_DTYPE)
        span_counts = [len(span_array.packed) // SPAN_DTYPE.itemsize for span_array in span_arrays]
        offsets = self.essay_starts.repeat(span_counts)
        return spans["kind"].astype(int), spans["start"] + offsets, spans["end"] + offsets

    def mask_spans(self, starts: Ints, ends: Ints) -> Bools:
        """Return whether each token is inside any of the spans from `starts` up to `ends`."""
        # Spans cover few tokens, so listing those is faster than a pass over the whole batch.
        mask = np.zeros(len(self), bool)
        if len(starts):
            mask[_concatenate_ranges(starts, ends)] = True
        return mask

    def iter_prompts(self) -> Iterator[tuple[str, Bools]]:
        """Yield each distinct prompt name, with a mask of the essays that answer it."""
        essay_prompts = [payload.prompt for payload in self.payloads]
        for name in dict.fromkeys(essay_prompts):
            yield name, np.array([prompt == name for prompt in essay_prompts])

    def sum_per_essay(self, values: Floats | Ints | Bools) -> Floats:
        """Sum the per-token `values` within each essay."""
        sums: Floats = np.add.reduceat(values.astype(float, copy=False), self._nonempty_starts)
        if len(sums) == self.essay_count:
            return sums
        totals = np.zeros(self.essay_count)
        totals[self._nonempty_essays] = sums
        return totals

    def count_per_essay(self, selection: Bools | Ints) -> Floats:
        """Count each essay's tokens in `selection`, which is a mask or an array of indices."""
        if selection.dtype == bool:
            return self.sum_per_essay(selection)
        return np.bincount(self.essay_index[selection], minlength=self.essay_count).astype(float)

    def compute_essay_means(self, values: Floats | Ints | Bools, mask: Bools) -> Floats:
        """Average the per-token `values` over each essay's tokens in `mask`; 0 if it has none."""
        return divide_or_zero(self.sum_per_essay(values * mask), self.sum_per_essay(mask))

    def find_previous_occurrences(self, keys: Ints, selection: Bools | Ints) -> Ints:
        """Link each selected token to the previous selected token of its essay with the same key.

        Args:
            keys: A 32-bit key for each token.
            selection: A token mask, or an array of token indices.

        Returns:
            For each token, the previous token's index; -1 if there is none or it is not selected.
        """
        indices = selection.nonzero()[0] if selection.dtype == bool else selection.astype(int)
        sorted_keys, sorted_indices = sort_with_indices(keys[indices], indices)
        essays = self.essay_index[sorted_indices]
        (pairs,) = ((sorted_keys[1:] == sorted_keys[:-1]) & (essays[1:] == essays[:-1])).nonzero()
        previous_indices = np.full(len(self), -1)
        previous_indices[sorted_indices[pairs + 1]] = sorted_indices[pairs]
        return previous_indices

    def mark_first_occurrences(self, keys: Ints, mask: Bools) -> Bools:
        """Narrow `mask` to the first occurrence in each essay of each of the per-token `keys`."""
        return mask & (self.find_previous_occurrences(keys, mask) < 0)

    def _index_sentence_groups(self, first_sentences: Sequence[tuple[int, ...]]) -> Ints:
        """Return each token's group index, given the first sentence of each essay's groups."""
        counts = np.array([len(payload.tokens.sentences) for payload in self.payloads], dtype=int)
        sentence_indices = _concatenate_with_offsets(first_sentences, np.cumsum(counts) - counts)
        return self.compute_segment_indices(self.sentence_starts[sentence_indices])


def hash_stems(text: bytes) -> Ints:
    """Hash the first five bytes of each space-separated word of `text`."""
    return SpaceSeparatedWords(text).compute_stem_hashes()


def compute_group_means(values: Floats | Ints | Bools, groups: Ints, group_count: int) -> Floats:
    """Average `values` by their indices in `groups`, giving `group_count` means; 0 if empty."""
    sums = np.bincount(groups, values, group_count)
    return divide_or_zero(sums, np.bincount(groups, minlength=group_count))


def divide_or_zero(numerator: Floats | Ints, denominator: Floats | Ints) -> Floats:
    """Divide `numerator` by `denominator` elementwise, giving 0 where the denominator is 0."""
    zeros = np.zeros(numerator.shape)
    return np.divide(numerator, denominator, out=zeros, where=denominator != 0)


def build_count_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    """Count the pairs of `rows` and `columns` in a matrix of `shape`, skipping column -1."""
    row_count, column_count = shape
    cells = (rows * column_count + columns).compress(columns >= 0)
    # Sorted cells are already in CSR order, which avoids a conversion from COO.
    cells.sort()
    first_indices, counts = measure_runs(mark_run_starts(cells))
    cells, counts = cells[first_indices], counts.astype(np.float32)
    row_starts = cells.searchsorted(np.arange(row_count + 1) * column_count)
    return csr_array((counts, cells % max(column_count, 1), row_starts), shape)


def attach_features(batch: TokenBatch, features: dict[str, Floats]) -> list[Payload]:
    """Return copies of the payloads of `batch`, with its token labels and with `features` added.

    Each feature has one value per essay. Values are rounded to keep messages small.
    """
    rows = stack_columns(features.values()).round(_FEATURE_DECIMALS).tolist()
    token_labels = batch.token_label.tobytes().decode("ascii")
    return [
        payload.model_copy(
            update={
                "features": payload.features | dict(zip(features, row, strict=True)),
                "token_labels": token_labels[start:end],
            }
        )
        for payload, row, start, end in zip(
            batch.payloads,
            rows,
            batch.essay_starts.tolist(),
            batch.essay_ends.tolist(),
            strict=True,
        )
    ]


def _get_hashes(tokens: Tokens) -> tuple[Ints, Ints]:
    if (hashes := _hashes_by_tokens.get(tokens)) is None:
        hashes = _hashes_by_tokens[tokens] = (
            hash_byte_strings(tokens.words.lower().encode().split()),
            hash_byte_strings(tokens.lemmas.encode().split()),
        )
    return hashes


def _join_hashes(hashes_by_essay: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.uint32), *hashes_by_essay])  # a batch may be empty


def _concatenate_ranges(starts: Ints, ends: Ints) -> Ints:
    """Return the integers from each of `starts` up to its entry in `ends`, as one array."""
    lengths = ends - starts
    offsets = (ends - lengths.cumsum()).repeat(lengths)
    indices: Ints = np.arange(len(offsets)) + offsets
    return indices


def _concatenate_with_offsets(indices_by_essay: Sequence[tuple[int, ...]], offsets: Ints) -> Ints:
    batch_indices = np.fromiter(chain.from_iterable(indices_by_essay), int)
    batch_indices += offsets.repeat([len(indices) for indices in indices_by_essay])
    return batch_indices


@cache
def _build_tag_table(tags: str) -> bytes:
    """Return whether each byte value is in `tags`. `translate` is faster than `np.isin`."""
    return bytes(chr(code) in tags for code in range(256))


def _to_ascii_codes(text: str) -> Ints:
    return np.frombuffer(text.encode("ascii"), np.uint8)
