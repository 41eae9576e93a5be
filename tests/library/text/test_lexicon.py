"""The lexicon, and its agreement with scoring and feedback."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.numerics.hashing import hash_words
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import Payload, Tokens
from corater.screening.word_attributes import WordAttributes
from corater.screening.word_frequencies import load_word_frequencies
from corater.text import lexicon
from models.recipe.lexicon import remove_likely_typos


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "really artifact airplanes skeptical colour savor online texting mitochondria crete",
            True,
        ),
        ("realy stil wil wether shool stoped countrys homeworks untill zqarvix", False),
    ],
)
def test_words_are_accepted_and_misspellings_are_rejected(words, expected):
    assert [word for word in words.split() if lexicon.is_word(word) != expected] == []


@pytest.mark.parametrize(
    ("word", "is_ordinary", "is_name"),
    [("garden", True, False), ("hope", True, True), ("sweden", False, True), ("", False, False)],
)
def test_entry_records_its_case(word, is_ordinary, is_name):
    assert (lexicon.is_ordinary_word(word), lexicon.is_name(word)) == (is_ordinary, is_name)


@given(st.lists(st.text(max_size=4) | st.sampled_from(lexicon.list_frequent_words(2000))))
def test_single_and_batch_lookups_agree(words):
    zipfs = lexicon.get_zipf_by_hash(hash_words(words)).tolist()
    assert zipfs == list(map(lexicon.get_zipf, words))


def test_ranking_is_in_american_spelling():
    words = lexicon.list_frequent_words(3000)
    assert (len(words), words[0]) == (3000, "the")
    assert "color" in words and lexicon.load_american_spellings().keys().isdisjoint(words)


@pytest.mark.parametrize("accepts_known_lemmas", [False, True])
def test_scoring_accepts_a_misspelled_inflection_only_if_the_model_did(accepts_known_lemmas):
    tokens = Tokens(
        words="realy stoped stopped",
        lemmas="realy stop stop",
        tags="aee",
        spaces="110",
        sentences=(0,),
        paragraphs=(0,),
    )
    frequencies = load_word_frequencies()
    assert not frequencies.accepts_known_lemmas
    words = WordAttributes.from_batch(
        TokenBatch([Payload(id="1", prompt="p", tokens=tokens)]),
        frequencies.model_copy(update={"accepts_known_lemmas": accepts_known_lemmas}),
    )
    assert (words.zipf > 0).tolist() == [False, accepts_known_lemmas, True]


def test_recipe_rejects_only_rare_words_that_are_one_typo_from_a_common_word():
    zipf_by_word = {"whether": 5.2, "wether": 2.9, "biome": 4.5, "biomes": 2.0, "whither": 3.5}
    rare_words = {"wether", "biomes", "whither", "drumlin"}
    assert remove_likely_typos(rare_words, zipf_by_word) == rare_words - {"wether"}
