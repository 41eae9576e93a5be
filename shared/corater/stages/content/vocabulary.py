"""Features of vocabulary, spelling, fluency and cohesion, computed on the credited words."""

import numpy as np

from corater.numerics.arrays import roll
from corater.numerics.hashing import hash_pair, mark_run_starts
from corater.numerics.token_batch import TokenBatch, compute_group_means, divide_or_zero
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints
from corater.screening.result import ScreeningResult
from corater.screening.word_attributes import RARE_WORD_ZIPF, STOP_WORD_ZIPF

# The keys of these two mappings are parts of stored feature names.
_ZIPF_BANDS = frozendict(
    everyday=(STOP_WORD_ZIPF, 10),
    common=(5, STOP_WORD_ZIPF),
    middling=(4.3, 5),
    uncommon=(RARE_WORD_ZIPF, 4.3),
)
_TAG_GROUPS = frozendict(
    nouns=tags.COMMON_NOUN, verbs=tags.VERB, adjectives=tags.ADJECTIVE, adverbs=tags.ADVERB
)
_UNLISTED_WORD_ZIPF = 4.0
"""Assigned to a term of the prompt that is not in the dictionary."""
_NEAR_REPEAT_WORDS = 40
"""The maximum distance, in counted words, of a near repeat from the lemma's previous use."""
_KEY_WORD_KEYNESS, _MAX_KEYNESS = 1.5, 4
_LONG_WORD_BYTES, _MAX_WORD_BYTES = 8, 11
_STRONG_PMI = 1.5
"""A bigram is a collocation if its PMI is above this, and anomalous if below its negative."""
_ANOMALOUS_ORDER_PMI = -1
_RETURN_GAP_SENTENCES = 4
"""A topical word reused at least this many sentences later counts in `returning_words`."""
_ZERO_RARITY_ZIPF = 7
"""A word's rarity is this value minus its Zipf frequency."""


def compute_vocabulary_features(result: ScreeningResult) -> dict[str, Floats]:
    """Return the features of each essay in `result`, by name.

    Counts are of distinct lemmas. Counts and error rates are transformed by a square root.
    """
    batch, words, token_scores = result.batch, result.words, result.token_scores
    keyness, order_pmi = token_scores.keyness, token_scores.word_order_pmi
    is_counted_token = batch.is_counted
    is_counted = is_counted_token & words.is_word
    is_counted_topical = is_counted & words.is_topical
    word_indices = np.flatnonzero(is_counted)
    word_position = np.cumsum(is_counted)
    previous_use = batch.find_previous_occurrences(batch.lemma_hash, is_counted)
    is_first_use = is_counted & (previous_use < 0)
    repeat_distance = word_position - word_position[previous_use]
    is_near_repeat = (previous_use >= 0) & (repeat_distance <= _NEAR_REPEAT_WORDS)
    is_new_word = is_first_use & words.is_alphabetic & ~token_scores.is_unknown
    is_new_topical = is_new_word & words.is_topical
    is_name_or_number = ~words.is_alphabetic | batch.match_tags(tags.PROPER_NOUN)
    is_misspelled = result.is_misspelled & is_counted
    zipf = np.where(words.zipf > 0, words.zipf, _UNLISTED_WORD_ZIPF)

    # A bigram joins consecutive counted words of an essay, and is indexed by its second word.
    bigrams = np.zeros(len(batch), np.uint32)
    bigrams[word_indices[1:]] = hash_pair(
        batch.lemma_hash[word_indices[:-1]], batch.lemma_hash[word_indices[1:]]
    )
    ends_bigram = is_counted.copy()
    ends_bigram[word_indices[mark_run_starts(batch.essay_index[word_indices])]] = False
    is_new_bigram = batch.mark_first_occurrences(bigrams, ends_bigram)
    follows_counted = ends_bigram & roll(is_counted_token, 1)
    is_collocation = follows_counted & words.ends_common_bigram & (words.pmi > _STRONG_PMI)

    def count_sqrt(mask: Bools) -> Floats:
        return np.sqrt(batch.count_per_essay(mask))

    return {
        "distinct_words": count_sqrt(is_new_word),
        "distinct_topical_words": count_sqrt(is_new_topical),
        "distinct_key_words": count_sqrt(is_new_topical & (keyness > _KEY_WORD_KEYNESS)),
        "distinct_word_pairs": count_sqrt(is_new_bigram),
        "distinct_phrases": count_sqrt(is_new_bigram & is_collocation),
        "distinct_names": count_sqrt(is_first_use & is_name_or_number),
        **{
            f"distinct_{name}_words": count_sqrt(is_new_word & (low <= zipf) & (zipf < high))
            for name, (low, high) in _ZIPF_BANDS.items()
        },
        **{
            f"distinct_{name}": count_sqrt(is_new_word & batch.match_tags(tag_group))
            for name, tag_group in _TAG_GROUPS.items()
        },
        "distinct_long_words": count_sqrt(
            is_new_word & (batch.byte_length >= _LONG_WORD_BYTES) & (keyness > 0)
        ),
        "word_range": divide_or_zero(batch.count_per_essay(is_first_use), count_sqrt(is_counted)),
        "word_rarity": batch.compute_essay_means(
            _ZERO_RARITY_ZIPF - np.maximum(zipf, RARE_WORD_ZIPF), is_new_topical
        ),
        "word_length": batch.compute_essay_means(
            np.minimum(batch.byte_length, _MAX_WORD_BYTES), is_counted & words.is_alphabetic
        ),
        "keyness": batch.compute_essay_means(np.minimum(keyness, _MAX_KEYNESS), is_counted_topical),
        "near_repeats": batch.compute_essay_means(is_near_repeat, is_counted),
        "near_topical_repeats": batch.compute_essay_means(is_near_repeat, is_counted_topical),
        "repeated_pairs": 1 - batch.compute_essay_means(is_new_bigram, ends_bigram),
        "misspelling_rate": np.sqrt(batch.compute_essay_means(is_misspelled, is_counted)),
        "misspelled_share": np.sqrt(
            batch.compute_essay_means(is_misspelled, is_first_use & words.is_topical)
        ),
        "phrase_strength": batch.compute_essay_means(words.pmi, follows_counted),
        "known_phrases": batch.compute_essay_means(words.ends_common_bigram, follows_counted),
        "odd_pairs": np.sqrt(batch.compute_essay_means(words.pmi < -_STRONG_PMI, follows_counted)),
        "word_order": batch.compute_essay_means(order_pmi, follows_counted),
        "odd_order": np.sqrt(
            batch.compute_essay_means(order_pmi < _ANOMALOUS_ORDER_PMI, follows_counted)
        ),
        **_compute_cohesion_features(batch, is_counted_topical, previous_use),
    }


def _compute_cohesion_features(
    batch: TokenBatch, is_topical: Bools, previous_use: Ints
) -> dict[str, Floats]:
    """Measure lexical cohesion: how often a sentence reuses an earlier sentence's topical word."""
    # Only sentences that have a topical word are numbered and counted.
    indices = np.flatnonzero(is_topical)
    starts_sentence = np.zeros(len(batch), dtype=bool)
    starts_sentence[indices] = mark_run_starts(batch.sentence_index[indices])
    token_sentence = np.cumsum(starts_sentence) - 1
    word_sentence, sentence_essay = token_sentence[indices], batch.essay_index[starts_sentence]
    previous_indices = previous_use[indices]
    is_repeat = (previous_indices >= 0) & is_topical[previous_indices]
    sentence_gap = (word_sentence - token_sentence[previous_indices]) * is_repeat
    sentence_count = np.bincount(sentence_essay, minlength=batch.essay_count)

    def compute_sentence_fraction(word_mask: Bools) -> Floats:
        has_word = np.bincount(word_sentence, word_mask, len(sentence_essay)) > 0
        return compute_group_means(has_word, sentence_essay, batch.essay_count)

    return {
        "linked_sentences": compute_sentence_fraction(sentence_gap == 1),
        "anchored_sentences": compute_sentence_fraction(sentence_gap >= 1),
        "returning_words": np.sqrt(
            batch.count_per_essay(indices[sentence_gap >= _RETURN_GAP_SENTENCES])
        ),
        "new_words_per_sentence": np.sqrt(
            divide_or_zero(batch.count_per_essay(indices[~is_repeat]), sentence_count)
        ),
    }
