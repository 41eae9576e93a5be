"""Inflection of English words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.text import inflection
from corater.text.lexicon import is_word, list_frequent_words


@pytest.mark.parametrize(
    ("inflect", "pairs"),
    [
        (inflection.to_base_form, "went=go tries=try making=make stopped=stop sing=sing"),
        (inflection.swap_verb_number, "try=tries watches=watch has=have go=goes was=were"),
        (inflection.to_ing_form, "run=running make=making die=dying see=seeing visit=visiting"),
        (inflection.to_past_participle, "went=gone stop=stopped try=tried come=come was=been"),
        (inflection.to_plural, "city=cities child=children box=boxes day=days person=people"),
        (inflection.to_adverb, "easy=easily simple=simply quick=quickly basic=basically"),
    ],
)
def test_words_are_inflected(inflect, pairs):
    expected = dict(pair.split("=") for pair in pairs.split())
    assert {word: inflect(word) for word in expected} == expected


@pytest.mark.parametrize(
    "forms",
    [
        "threaten threatens threatened threatening",
        "stab stabs stabbed stabbing",
        "bully bullies bullied bullying",
        "go goes goed going went gone",
        "knife knifes knifed knifing knives",
    ],
)
def test_all_inflections_include_regularized_forms_and_no_contraction(forms):
    assert inflection.generate_inflections(forms.split()[0]) == set(forms.split())


@given(st.sampled_from(list_frequent_words(5000)))
def test_an_inflected_form_is_a_word(word):
    inflectors = inflection.to_plural, inflection.to_ing_form, inflection.to_past_participle
    assert all(map(is_word, filter(None, (inflect(word) for inflect in inflectors))))
