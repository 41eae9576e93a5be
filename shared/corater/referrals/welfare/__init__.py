"""Detection of sentences in which a writer seems to disclose a risk to themselves or to others.

A sentence's score is a weighted sum of the classifier's three scores, plus a bonus if a rule
matches it. The bonus nearly always suffices. The rules cover the usual wordings, and the classifier
generalizes to others. Nothing is trained on real essays.

The steps form a cascade, and each step receives only the sentences that passed the faster steps:
watched words, the pooling network, the rules, the word-pair model, and the sentence encoder.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from math import inf
from typing import NamedTuple

from corater.numerics.cache import BoundedCache
from corater.referrals.welfare.classifier import ScoredSentence, WelfareClassifier
from corater.referrals.welfare.matcher import MAX_CHUNK_WORDS, RuleMatcher, WordChunk
from corater.referrals.welfare.rules import Concern, load_rules, load_watched_words
from corater.referrals.words import SentenceWords

__all__ = ["Concern", "Disclosure", "WelfareDetector", "get_detector"]

# The weights were chosen on held-out sentences.
_RULE_BONUS, _PAIR_WEIGHT, _EMBEDDING_WEIGHT = 16.0, 0.8, 6.0
# The thresholds were chosen on half of the real essays: the `_MIN_SCORE_FOR_*` values for
# speed, and `_REFERRAL_THRESHOLD` for the fraction of essays that may be referred.
_MIN_SCORE_FOR_RULES, _MIN_SCORE_FOR_PAIRS, _MIN_SCORE_FOR_ENCODER = -5.0, -1.0, 1.5
_REFERRAL_THRESHOLD = 3.3

_MIN_WORDS = 3
"""A shorter sentence is a disclosure only if a rule matches it."""
_CHUNK_OVERLAP_WORDS = 20
_MAX_ENCODED_SENTENCES = 30
"""Only a text's highest-scoring sentences are encoded, which bounds the time per text."""
_TOKEN_CACHE_SIZE = 5000


class Disclosure(NamedTuple):
    """A passage that seems to disclose a risk, and the kind of that risk."""

    concern: Concern
    word_span: range
    """The indices of the passage's words, counted from the start of the text."""


class WelfareDetector:
    """Finds disclosures with the cascade of rules and classifiers."""

    def __init__(self, phrases: Sequence[str] = ()) -> None:
        """Load the rules and the classifier. Any match of the custom `phrases` is a disclosure."""
        rules, normalizer = load_rules(phrases)
        normalize_word = BoundedCache(normalizer, _TOKEN_CACHE_SIZE).__getitem__
        phrase_rules = [rule for rule in rules if rule.concern is Concern.PHRASE]
        builtin_rules = [rule for rule in rules if rule.concern is not Concern.PHRASE]
        self._phrase_matcher = RuleMatcher(phrase_rules, normalize_word) if phrase_rules else None
        self._rule_matcher = RuleMatcher(builtin_rules, normalize_word)
        self._classifier = WelfareClassifier(normalize_word)
        self._watched_words = load_watched_words()

    def find_disclosures(self, texts: Sequence[Sequence[SentenceWords]]) -> list[list[Disclosure]]:
        """Return the disclosures in each of `texts`, which are from `split_sentences`.

        A text's disclosures may overlap. They do not depend on the other texts.
        """
        chunks_by_text = [list(_iter_chunks(text, self._watched_words)) for text in texts]
        word_ids = [self._classifier.encode_words(words) for _, words in chain(*chunks_by_text)]
        batch_candidates = self._classifier.filter_sentences(word_ids, _MIN_SCORE_FOR_RULES)
        results, offset = [], 0
        for text, chunks in zip(texts, chunks_by_text, strict=True):
            candidates = {
                index: batch_candidates[offset + index]
                for index in range(len(chunks))
                if offset + index in batch_candidates
            }
            offset += len(chunks)
            disclosures = list(self._confirm_candidates(chunks, candidates)) if candidates else []
            if self._phrase_matcher:
                matches = self._phrase_matcher.iter_matches(_iter_chunks(text))
                disclosures += (_to_disclosure(concern, chunk) for concern, chunk in matches)
            results.append(disclosures)
        return results

    def _confirm_candidates(
        self, chunks: list[WordChunk], candidates: dict[int, ScoredSentence]
    ) -> Iterator[Disclosure]:
        """Run the slower steps on one text's `candidates`, which are keyed by index in `chunks`."""
        classifier = self._classifier
        shortlist = {
            _to_disclosure(sentence.concern, chunks[index]): sentence
            for index, sentence in candidates.items()
            if sentence.score >= _MIN_SCORE_FOR_PAIRS and len(sentence.word_ids) >= _MIN_WORDS
        }
        # A rule may match across two sentences, so each candidate's neighbours are included.
        rule_indices = {
            neighbour
            for index in candidates
            for neighbour in (index - 1, index, index + 1)
            if 0 <= neighbour < len(chunks)
        }
        rule_chunks = (chunks[index] for index in sorted(rule_indices))
        for concern, chunk in self._rule_matcher.iter_matches(rule_chunks):
            _, words = chunk
            sentence = classifier.filter_sentences([classifier.encode_words(words)], -inf)[0]
            disclosure = _to_disclosure(concern, chunk)
            shortlist[disclosure] = sentence._replace(score=sentence.score + _RULE_BONUS)
        scores = {
            disclosure: sentence.score + _PAIR_WEIGHT * classifier.score_pairs(sentence.word_ids)
            for disclosure, sentence in shortlist.items()
        }
        ranking = sorted(scores, key=scores.__getitem__, reverse=True)
        for disclosure in ranking[:_MAX_ENCODED_SENTENCES]:
            if scores[disclosure] < _MIN_SCORE_FOR_ENCODER:
                break
            embedding_score = classifier.score_embedding(shortlist[disclosure].word_ids)
            if scores[disclosure] + _EMBEDDING_WEIGHT * embedding_score >= _REFERRAL_THRESHOLD:
                yield disclosure


def _to_disclosure(concern: Concern, chunk: WordChunk) -> Disclosure:
    start, words = chunk
    return Disclosure(concern, range(start, start + len(words)))


def _iter_chunks(
    sentences: Iterable[SentenceWords], watched_words: frozenset[bytes] | None = None
) -> Iterator[WordChunk]:
    """Yield each sentence, or overlapping chunks of it if it is over `MAX_CHUNK_WORDS`.

    If `watched_words` is given, a sentence that contains no watched word is skipped.
    """
    start = 0
    for words in sentences:
        if watched_words and watched_words.isdisjoint(words):
            pass
        elif len(words) <= MAX_CHUNK_WORDS:
            yield start, words
        else:
            stride = MAX_CHUNK_WORDS - _CHUNK_OVERLAP_WORDS
            for offset in range(0, len(words) - _CHUNK_OVERLAP_WORDS, stride):
                yield start + offset, words[offset : offset + MAX_CHUNK_WORDS]
        start += len(words)


@lru_cache(maxsize=2)
def get_detector(phrases: tuple[str, ...] = ()) -> WelfareDetector:
    """Return the cached detector for these custom `phrases`."""
    return WelfareDetector(phrases)
