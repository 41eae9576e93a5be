"""The vocabulary of the welfare classifier, which maps typed words to rows of its weight tables."""

from collections.abc import Iterable, Sequence
from itertools import chain

from corater.numerics.cache import BoundedCache
from corater.referrals.welfare.patterns import NormalizeWord, TokenForms
from corater.text.spelling import to_phonetic_key

type WordIds = list[int]
"""A sentence as vocabulary IDs, which count from 1."""

_UNKNOWN_WORD_ID = 0


class WelfareVocabulary:
    def __init__(self, words: Sequence[str], normalize_word: NormalizeWord) -> None:
        """Assign IDs to `words`, which are in descending order of probability.

        `normalize_word` maps a typed word to its tokens.
        """
        self.words, self._normalize_word = words, normalize_word
        self._id_by_word = {word: word_id for word_id, word in enumerate(words, 1)}
        self._get_word_ids = BoundedCache(self._compute_word_ids).__getitem__

    def encode_words(self, typed_words: Iterable[bytes]) -> WordIds:
        """Return the ID of each token of `typed_words`, or 0 if it is not in the vocabulary."""
        return list(chain.from_iterable(map(self._get_word_ids, typed_words)))

    def _compute_word_ids(self, typed_word: bytes) -> tuple[int, ...]:
        tokens = self._normalize_word(typed_word)
        return tuple(self._choose_word_id(token, typed_word.decode()) for token in tokens)

    def _choose_word_id(self, token: TokenForms, typed_word: str) -> int:
        """Return the ID of a form of `token`: as typed, else a homophone, else the likeliest."""
        candidates = [word for word in token if word in self._id_by_word]
        if len(candidates) > 1:
            candidates.sort(
                key=lambda word: (
                    word != typed_word,
                    to_phonetic_key(word) != to_phonetic_key(typed_word),
                    self._id_by_word[word],
                )
            )
        return self._id_by_word[candidates[0]] if candidates else _UNKNOWN_WORD_ID
