"""Correct text that resembles an error. The sentences are model-written."""

from itertools import islice, product

import pytest

from corater.proofreading import proofread_essay, spelling
from corater.schema.payload import build_payloads


def find_errors(model, text):
    """Return each error of `text` with the words that it marks."""
    (payload,) = model.run(build_payloads([text], None, "garden"))
    result = proofread_essay(model.file, payload)
    return [(result.text.document.text[error.start : error.end], error) for error in result.errors]


@pytest.mark.parametrize(
    "text",
    [
        "What the garden is is a place to learn.",
        "What the trouble was was a lack of water.",
        "The plan that the mayor refers to is a garden.",
        "We recommend that she come to the meeting.",
        "The council insisted that the school keep a record.",
        "It is vital that he know the rules.",
        "If the lot were bigger, we would plant trees.",
        "Were she here, she would agree.",
        "He need not worry.",
        "The school she went to to study art has closed.",
        "You can dig if they tell you to.",
        "A garden can effect a change in our town.",
        "However you look at it, the plan is cheap.",
        "The seeds spent a year on the ISS before the PTA got them.",
        "The seeds came from Acme Inc. in the city.",
    ],
)
def test_correct_construction_is_not_marked(sample_model, text):
    assert find_errors(sample_model, text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We all know that he know the rules.", ("know", "knows")),
        ("The problem was was a lack of water.", ("was", "")),
        ("We want to to plant some trees.", ("to", "")),
        ("My sister likes it to.", ("to", "too")),
        ("THE GARDEN IS VERY SMAL AND WET.", ("SMAL", "SMALL")),
        ("I realy like the garden.", ("realy", "really")),
    ],
)
def test_similar_error_is_still_corrected(sample_model, text, expected):
    errors = find_errors(sample_model, text)
    assert expected in [(words, error.correction) for words, error in errors]


@pytest.mark.parametrize(
    ("text", "expected_word"),
    [
        ("Many people posses a garden.", "posses"),
        ("He can posses it.", "posses"),
        ("They will banded together.", "banded"),
        ("We listen to audiobooks in the garden.", "audiobooks"),
    ],
)
def test_ambiguous_word_is_marked_without_a_correction(sample_model, text, expected_word):
    ((word, error),) = find_errors(sample_model, text)
    assert (word, error.correction, error.sure) == (expected_word, None, False)


def test_spelling_searches_are_bounded_and_later_non_words_are_still_marked(
    sample_model, monkeypatch
):
    searched_words = []
    monkeypatch.setattr(spelling, "correct_spelling", lambda word, *_: searched_words.append(word))
    syllables = islice(product("bdfgklm", "aeiou", "bdfgklm", "aeiou"), 400)
    words = ["".join(("zq", *letters)) for letters in syllables]
    errors = find_errors(sample_model, " ".join(f"We like the {word} in it." for word in words))
    assert len(searched_words) == 300
    assert words[-1] in dict(errors)
