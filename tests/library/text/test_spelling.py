"""British spellings, the typo index and the costs of typos."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.stages.parse.preprocessing import Preprocessor
from corater.stages.parse.topic_vocabulary import TopicVocabulary
from corater.text import spelling_correction
from corater.text.spelling import TypoIndex, respell_token, to_american_spelling
from corater.text.tokenizer import tokenize

SPELLING_PAIRS = """colourful=colorful neighbourhoods=neighborhoods organisation=organization
    prioritised=prioritized analysing=analyzing centres=centers centred=centered defence=defense
    travelled=traveled counsellor=counselor catalogued=cataloged paediatric=pediatric ageing=aging
    programme=program manoeuvre=maneuver greyish=grayish practising=practicing fulfil=fulfill
    learnt=learned sceptical=skeptical Favourite=Favorite HONOUR=HONOR Mr=Mr."""


@pytest.mark.parametrize("pair", SPELLING_PAIRS.split())
def test_british_spelling_is_converted_to_american(pair):
    british, expected = pair.split("=")
    assert respell_token(british) == respell_token(expected) == expected


def test_other_words_and_misspellings_are_unchanged():
    words = """four hour surprise advertise exercise acre filled poet fence vogue
        untill doctour fourty sence suprise carefull realy excercise""".split()  # noqa: SIM905
    assert list(map(to_american_spelling, words)) == words


def test_format_1_topic_words_keep_the_spelling_that_the_model_learned():
    fractions = TopicVocabulary.from_fractions({"theatre": 0.9, "color": 0.5}).essay_fractions
    preprocessor = Preprocessor(TopicVocabulary(essay_fractions=fractions, prompt_stems={"p": ()}))
    for text in ("theaters of color", "theatres of colour"):
        assert preprocessor.respell(tokenize(text)).words == ["theatres", "of", "color"]


def list_one_edit_variants(word):
    """Return every string over the letters "abc" within one edit of `word`, by brute force."""
    splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    return {
        variant
        for head, tail in splits
        for letter in "abc"
        for variant in (
            head + tail[1:],
            head + letter + tail,
            head + letter + tail[1:],
            head + tail[1:2] + tail[:1] + tail[2:],
        )
    }


@given(st.sets(st.text("abc", max_size=5), max_size=30), st.text("abc", max_size=7))
def test_typo_index_finds_exactly_the_words_within_one_edit(words, typed_word):
    expected = words & list_one_edit_variants(typed_word)
    assert TypoIndex(words).find_within_one_edit(typed_word) == expected


def test_typo_index_finds_similar_words_and_homophones():
    index = TypoIndex(["suicide", "garden", "gardens"])
    assert index.find_similar("ardenn") == {"garden"}
    assert index.find_homophones("sooiside") == {"suicide"}


def test_typo_cost_is_the_sum_of_its_cheapest_edits():
    costs = spelling_correction.COSTS
    candidates = ["letter", "later", "elter", "leter", "better"]
    candidate_bytes = np.array(candidates, "S8").view(np.uint8).reshape(len(candidates), -1)
    candidate_lengths = np.array(list(map(len, candidates)))
    typo_bytes = np.frombuffer(b"leter", np.uint8)
    edit_costs = spelling_correction._compute_edit_costs(
        typo_bytes, candidate_bytes, candidate_lengths
    )
    assert edit_costs.tolist() == [
        costs.doubling,
        costs.vowel_substitution,
        costs.transposition + costs.first_letter,
        0,
        costs.substitution + costs.doubling + costs.first_letter,
    ]
