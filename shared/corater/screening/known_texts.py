"""Detection of a prompt's known texts: templates that students memorize, which earn no credit."""

import numpy as np

from corater.numerics.hashing import hash_ngrams
from corater.schema.record import Bools
from corater.screening.evidence import ScreeningEvidence
from corater.screening.prompt_hashes import KNOWN_NGRAM_LENGTH, match_prompt_hashes


def find_known_text(evidence: ScreeningEvidence) -> Bools:
    """Mask the tokens of `evidence` that reproduce a known text of their essay's prompt.

    Anyone may share a phrase with a template by chance. So a matching word is masked only if it is
    part of a long match or of a segment that mostly matches, and the essay has enough such words.
    The words that a student puts in a template's gaps are not masked.
    """
    words, batch, parameters = evidence.words, evidence.words.batch, evidence.parameters.known_texts
    if not any(len(evidence.prompt_hashes[payload.prompt].known) for payload in batch.payloads):
        return np.zeros(len(batch), dtype=bool)
    word_indices = np.flatnonzero(words.is_word)
    ngrams = hash_ngrams(batch.stem_hash[word_indices], KNOWN_NGRAM_LENGTH)
    starts, lasts = word_indices[: len(ngrams)], word_indices[KNOWN_NGRAM_LENGTH - 1 :]
    is_match = match_prompt_hashes(
        evidence.prompt_hashes, lambda prompt: prompt.known, batch, ngrams, starts
    )
    is_match &= batch.essay_index[starts] == batch.essay_index[lasts]
    in_match = batch.mask_spans(starts[is_match], lasts[is_match] + 1)
    is_mostly_matched = (
        evidence.segments.broadcast_sums(
            words.is_word * (in_match - parameters.min_segment_fraction)
        )
        > 0
    )
    match_length = evidence.segments.measure_spans(in_match, words.is_word).word_count
    is_known = in_match & (is_mostly_matched | (match_length >= parameters.long_match_words))
    has_enough_words = batch.count_per_essay(is_known & words.is_word) >= parameters.min_words
    is_known |= is_mostly_matched & ~words.is_word
    mask: Bools = is_known & has_enough_words[batch.essay_index]
    return mask
