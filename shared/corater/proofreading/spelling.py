"""Findings for the words that are not in the dictionary."""

import re
from collections.abc import Iterator

import numpy as np

from corater.data_files import read_word_pairs
from corater.numerics.hashing import hash_words
from corater.numerics.token_batch import TokenBatch
from corater.proofreading.types import Finding, ProofreadText, match_case
from corater.schema.payload import Payload
from corater.schema.tags import PROPER_NOUN
from corater.screening.prompt_hashes import find_prompt_words
from corater.screening.word_attributes import WordAttributes
from corater.stages import content
from corater.text.inflection import to_base_form
from corater.text.lexicon import get_zipf, get_zipf_by_hash, is_name, is_ordinary_word
from corater.text.spelling_correction import correct_spelling

_OPTIONALLY_CAPITALIZED = ("internet", "google")
_MIN_NAME_LENGTH = 4
"""A shorter word that matches a name is more often a typo."""
_ACRONYM = re.compile("[A-Z]{2,5}s?|[a-z][A-Z][a-z]+")
"""As "ISS", "PTAs" and "eBook"."""
_MAX_CORRECTION_SEARCHES = 300
"""Bounds the time per essay. Later misspellings are marked without a correction."""
_MIN_FUNCTION_WORD_ZIPF = 5.3


def find_uncapitalized_names(text: ProofreadText) -> Iterator[Finding]:
    """Yield a finding for each lower-case word of `text` that the dictionary only capitalizes."""
    for index, word in enumerate(text.scored_words):
        is_candidate = (
            len(word) >= _MIN_NAME_LENGTH
            and word.isalpha()
            and word.islower()
            and word not in _OPTIONALLY_CAPITALIZED
        )
        if is_candidate and is_name(word) and not is_ordinary_word(word):
            yield Finding(index, index + 1, "capital", is_certain=False)


def find_misspellings(
    text: ProofreadText, payload: Payload, content_model: content.ContentModel
) -> Iterator[Finding]:
    """Yield a finding for each misspelled word, with a correction if one is likely enough.

    Args:
        text: The essay.
        payload: The essay after the model's stages.
        content_model: Supplies word frequencies, and the vocabulary of the prompt and its essays.
    """
    screening = content_model.screening
    batch, frequencies = TokenBatch([payload]), screening.word_frequencies
    words = WordAttributes.from_batch(batch, frequencies)
    # Scoring treats an unknown word that many essays use as a topic term. Proofreading treats
    # that word as a common misspelling if the training essays also use its correction.
    is_unknown = screening.statistics.find_unknown_words(words)
    is_topic_term = (words.zipf == 0) & (
        ~is_unknown | find_prompt_words(words, screening.prompt_hashes)
    )
    padded_words = ["", *(word.lower() for word in text.scored_words), ""]
    essay_words, training_vocabulary = set(padded_words), content_model.similarity.vocabulary
    listed_corrections = read_word_pairs(__package__, "forms", "meant")
    is_non_word = words.is_alphabetic & (get_zipf_by_hash(batch.word_hash) == 0)
    for search_count, index in enumerate(np.flatnonzero(is_non_word).tolist()):
        word = text.scored_words[index]
        if not word.replace("'", "").isalpha() or _is_acronym(text, index):
            continue
        correction = listed_corrections.get(word.lower())
        if not correction and search_count < _MAX_CORRECTION_SEARCHES:
            neighbours = padded_words[index], padded_words[index + 2]
            correction = correct_spelling(
                word.lower(), neighbours, essay_words, frequencies.compute_pmi
            )
        if is_topic_term[index] and not (
            correction
            and training_vocabulary.contains(
                hash_words([correction, to_base_form(correction)])
            ).any()
        ):
            continue
        if correction and _may_be_closed_compound(correction):
            yield Finding(index, index + 1, "compound", is_certain=False)
        elif correction:
            if index in text.sentence_starts:
                correction = correction[0].upper() + correction[1:]
            kind = "compound" if " " in correction else "spelling"
            yield Finding(index, index + 1, kind, match_case(word, correction))
        elif text.tokens.tags[index] not in PROPER_NOUN and not is_name(word.lower()):
            yield Finding(index, index + 1, "spelling", is_certain=False)


def _is_acronym(text: ProofreadText, index: int) -> bool:
    """Return whether the token at `index` is in capitals, among words that are not."""
    if not _ACRONYM.fullmatch(text.words[index]):
        return False
    return not "".join(text.words[max(index - 2, 0) : index + 3]).isupper()


def _may_be_closed_compound(correction: str) -> bool:
    """Return whether `correction` is two content words, which may be one word: "audio books"."""
    return " " in correction and max(map(get_zipf, correction.split())) < _MIN_FUNCTION_WORD_ZIPF
