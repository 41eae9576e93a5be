"""Spelling correction by the noisy channel model (Kernighan, Church and Gale 1990).

A candidate's score combines its frequency, its fit with its neighbours, and the cost of the typos
that turn it into the misspelling.
"""

import re
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from corater.numerics.hashing import hash_words
from corater.schema.record import Floats, Ints
from corater.text.inflection import to_base_form
from corater.text.lexicon import (
    ZIPF_OFFSET,
    get_zipf,
    get_zipf_by_hash,
    is_ordinary_word,
    list_frequent_words,
)

_VOCABULARY_SIZE = 50_000
_COMMON_WORD_COUNT = 5000
"""Each half of a split word must be among this many most frequent words, or match `_SHORT_WORD`."""
_MAX_WORD_LENGTH = 20
_MAX_CANDIDATES = 12
_SHORT_WORD = re.compile("a|a[mnst]|b[ey]|[dgnst]o|[hmw]e|i[fnst]|my|o[fnr]|u[ps]")
_IS_VOWEL = np.isin(np.arange(128), list(b"aeiouy"))
"""Indexed by ASCII code."""
_SOUND_ALIKE = ("cs", "ck", "sz", "kq", "cq", "gj", "mn", "dt", "fv", "bp", "ct", "st", "xs", "wu")

# These two constants and `TypoCosts` were tuned on the first half of JFLEG's sentences.
_CONTEXT_WEIGHT = 0.7
_MIN_CORRECTION_PROBABILITY = 0.8

_MAX_REAL_WORD_TYPO_ZIPF = 3.5
_MIN_REAL_WORD_ZIPF_GAP = 1.0
"""A rare word is suspect if one typo derives it from a word that is this much more frequent."""


class TypoCosts(NamedTuple):
    """Negative log probabilities, in nats, of each kind of typo."""

    substitution: float = 8.0
    sound_alike_substitution: float = 5.0
    vowel_substitution: float = 4.0
    insertion: float = 7.5
    vowel_insertion: float = 5.5
    deletion: float = 5.0
    vowel_deletion: float = 4.0
    doubling: float = 2.5
    """Doubling a letter, or writing a double letter once."""
    transposition: float = 4.5
    first_letter: float = 2.5
    """An additional cost, since a word's first letter is seldom wrong."""
    missing_space: float = 7.0
    used_elsewhere: float = -2.5
    """An adjustment for a candidate that the essay spells correctly elsewhere."""
    no_candidate: float = 9.5
    """The cost, net of log frequency, of the hypothesis that no candidate was intended."""


COSTS = TypoCosts()


class _Vocabulary(NamedTuple):
    """The words that can be corrections, by descending frequency."""

    words: list[str]
    letters: Ints
    """Zero-padded ASCII codes, of shape (words, `_MAX_WORD_LENGTH`)."""
    lengths: Ints
    letter_sets: Ints
    """A bit mask of the letters in each word."""


def correct_spelling(
    word: str,
    neighbours: tuple[str, str],
    essay_words: Collection[str],
    compute_pmi: Callable[[Ints, Ints], Floats],
) -> str | None:
    """Return the most likely correction, of one or two words, or None if none is likely enough.

    Args:
        word: The misspelled word, in lower case.
        neighbours: The lower-case words before and after `word`.
        essay_words: All the words of the essay, in lower case.
        compute_pmi: Returns the pointwise mutual information of bigrams, given their words' hashes.
    """
    candidates, costs = _generate_candidates(word)
    if not candidates:
        return None
    first_words, last_words = (
        hash_words(candidate.split()[index] for candidate in candidates) for index in (0, -1)
    )
    previous_words, next_words = (np.full_like(first_words, key) for key in hash_words(neighbours))
    # One lookup for three bigrams per candidate: inside it, before it and after it.
    left, right = np.array(
        [[first_words, previous_words, last_words], [last_words, first_words, next_words]]
    ).reshape(2, -1)
    inner_pmi, *context_pmis = compute_pmi(left, right).reshape(3, -1)

    is_two_words = np.array([" " in candidate for candidate in candidates])
    first_zipf, last_zipf = get_zipf_by_hash(first_words), get_zipf_by_hash(last_words)
    # Subtracting 4 from every candidate makes the frequencies relative to a word of Zipf value 4.
    log_frequencies = np.log(10) * (first_zipf + is_two_words * (last_zipf - ZIPF_OFFSET) - 4)
    scores = log_frequencies + is_two_words * inner_pmi - costs
    scores += _CONTEXT_WEIGHT * sum(context_pmis)
    scores -= COSTS.used_elsewhere * np.array(
        [candidate in essay_words for candidate in candidates]
    )
    # Each letter after the fifth makes the no-candidate hypothesis 0.5 nats less likely.
    no_candidate_score = -COSTS.no_candidate - 0.5 * max(len(word) - 5, 0)
    log_total = np.logaddexp.reduce(scores, initial=no_candidate_score)
    is_likely = np.exp(scores.max() - log_total) >= _MIN_CORRECTION_PROBABILITY
    return candidates[int(scores.argmax())] if is_likely else None


def is_likely_typo(word: str) -> bool:
    """Return whether the lower-case `word` is no ordinary word, or is rare and near a common word.

    >>> is_likely_typo("posses"), is_likely_typo("possesses")
    (True, False)
    """
    if not is_ordinary_word(word):
        return True
    zipf, lemma = get_zipf(word), to_base_form(word)
    return zipf <= _MAX_REAL_WORD_TYPO_ZIPF and any(
        cost <= COSTS.substitution
        and get_zipf(candidate) >= zipf + _MIN_REAL_WORD_ZIPF_GAP
        and to_base_form(candidate) != lemma
        for candidate, cost in zip(*_generate_candidates(word), strict=True)
    )


@lru_cache(maxsize=20_000)
def _generate_candidates(word: str) -> tuple[list[str], Floats]:
    """Return the closest words, and the splits into two words, with the cost of each typo."""
    if not (word.isascii() and word.isalpha() and len(word) <= _MAX_WORD_LENGTH):
        return [], np.zeros(0)
    words, letters, lengths, letter_sets = _load_vocabulary()
    typed_letters = np.frombuffer(word.encode(), np.uint8)
    # Only words with similar letters and length get the expensive edit distance.
    letter_differences = np.bitwise_count(letter_sets ^ _compute_letter_sets(typed_letters[None]))
    max_difference = 3 + (len(word) > 6)  # in differing letters plus length difference
    ranks = np.flatnonzero(letter_differences + np.abs(lengths - len(word)) <= max_difference)
    costs = _compute_edit_costs(typed_letters, letters[ranks, : len(word) + 4], lengths[ranks])
    # By Zipf's law, log rank approximates negative log frequency.
    best_indices = np.argsort(costs + np.log(ranks + 10), kind="stable")[:_MAX_CANDIDATES]
    cost_by_candidate = {words[ranks[index]]: costs[index] for index in best_indices}
    for index in range(1, len(word) - 1):
        parts = word[:index], word[index:]
        if all(
            _SHORT_WORD.fullmatch(part) or (len(part) > 2 and part in _load_common_words())
            for part in parts
        ):
            cost_by_candidate[" ".join(parts)] = COSTS.missing_space
    return list(cost_by_candidate), np.array(list(cost_by_candidate.values()))


def _compute_edit_costs(typed_letters: Ints, candidate_letters: Ints, lengths: Ints) -> Floats:
    """Return the weighted Damerau-Levenshtein distance from each candidate to the typed word.

    All candidates advance together through the dynamic program, one typed letter at a time. A row
    of its table has shape (candidate prefix lengths, candidates).
    """
    letters: Ints = candidate_letters.T
    substitution_costs = _build_substitution_costs()
    deletion_costs: Floats = np.where(_IS_VOWEL[letters], COSTS.vowel_deletion, COSTS.deletion)
    deletion_costs[1:][letters[1:] == letters[:-1]] = COSTS.doubling
    deletion_sums: Floats = np.cumsum(deletion_costs, axis=0)
    cumulative_deletions: Floats = np.vstack([np.zeros(len(lengths)), deletion_sums])
    previous_row = row = cumulative_deletions
    for index, letter in enumerate(typed_letters):
        insertion_cost = COSTS.vowel_insertion if _IS_VOWEL[letter] else COSTS.insertion
        is_doubled = index and letter == typed_letters[index - 1]
        next_row: Floats = row + (COSTS.doubling if is_doubled else insertion_cost)
        letter_costs: Floats = substitution_costs[letter][letters]
        costs_by_substitution: Floats = row[:-1] + letter_costs
        next_row[1:] = np.minimum(next_row[1:], costs_by_substitution)
        if index:
            is_transposed = (letters[:-1] == letter) & (letters[1:] == typed_letters[index - 1])
            costs_by_transposition: Floats = previous_row[:-2] + COSTS.transposition
            costs_by_transposition[~is_transposed] = np.inf
            next_row[2:] = np.minimum(next_row[2:], costs_by_transposition)
        # A running minimum applies any number of deletions without a loop over the row.
        next_row -= cumulative_deletions
        min_costs: Floats = np.minimum.accumulate(next_row)
        previous_row, row = row, min_costs + cumulative_deletions
    costs: Floats = row[lengths, np.arange(len(lengths))]
    costs[letters[0] != typed_letters[0]] += COSTS.first_letter
    return costs


@cache
def _load_vocabulary() -> _Vocabulary:
    words = [
        word
        for word in list_frequent_words(_VOCABULARY_SIZE)
        if word.isalpha() and 1 < len(word) <= _MAX_WORD_LENGTH
    ]
    letters = np.array(words, f"S{_MAX_WORD_LENGTH}").view(np.uint8).reshape(len(words), -1)
    return _Vocabulary(
        words, letters, np.count_nonzero(letters, axis=1), _compute_letter_sets(letters)
    )


@cache
def _load_common_words() -> frozenset[str]:
    return frozenset(list_frequent_words(_COMMON_WORD_COUNT))


def _compute_letter_sets(letters: Ints) -> Ints:
    """Return a bit mask of each row's letters. The shift drops the bit that padding sets."""
    letter_sets: Ints = np.bitwise_or.reduce(1 << (letters.astype(np.int32) & 31), axis=1) >> 1
    return letter_sets


@cache
def _build_substitution_costs() -> Floats:
    """Return the cost of each substitution, indexed by two ASCII codes."""
    costs = np.where(np.outer(_IS_VOWEL, _IS_VOWEL), COSTS.vowel_substitution, COSTS.substitution)
    for first, second in map(str.encode, _SOUND_ALIKE):
        costs[first, second] = costs[second, first] = COSTS.sound_alike_substitution
    np.fill_diagonal(costs, 0)
    return costs
