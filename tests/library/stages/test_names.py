"""Masking of personal names in the parse stage."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater import Prompt
from corater.schema.payload import build_payloads
from corater.stages import parse
from tests.support.texts import STRONG, get_span_text

PARSE_MODEL = parse.fit()
NAMES = [
    *("Emily", "Nguyen", "Oluwaseun", "Zo\u00eb", "\u00de\u00f3ra", "Ji-woo", "D'Andre", "James"),
    *("Hope", "Will", "May", "Precious", "Mark Brown", "Mary-Jane O'Neil", "Minh Do", "An Tran"),
    *(
        "Jos\u00e9 de la Cruz",
        "Omar al-Farsi",
        "J. K. Osei",
        "Sam Lee Jr.",
        "Ana French",
        "Lou St. Pierre",
    ),
    *("\u738b\u4f1f", "\u0418\u0432\u0430\u043d", "\u0645\u0631\u064a\u0645"),
]
SENTENCE_TEMPLATES = [
    "My friend {} has no yard.",
    "{} told me that it floods.",
    "{} is a student here.",
    "{}'s mother grows beans.",
    "When it rains, {} gets wet.",
    "I talked to {} about it.",
    "Mrs. {} agrees.",
    "Yesterday {} saw a fox.",
    '"Plant it," said {}, and we did.',
    "{} and I dug a bed.",
]


def parse_text(text, parse_model=PARSE_MODEL):
    return parse.run(build_payloads([text], None, "p"), parse_model)[0]


def mask_names(text, parse_model=PARSE_MODEL):
    """Return `text` as rebuilt from the parse stage's tokens, in which names are masked."""
    return get_span_text(parse_text(text, parse_model).tokens)


@pytest.mark.parametrize("sentence", SENTENCE_TEMPLATES)
def test_every_name_becomes_the_same_mask(sentence):
    def analyze(name):
        payload = parse_text(f"{STRONG} {sentence.format(name)}")
        return payload.tokens, payload.syntax_spans, payload.error_spans

    expected = analyze("@PERSON1")
    assert [name for name in NAMES if analyze(name) != expected] == []


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.from_regex(r"[A-Z][a-z]{3,9}q[a-z]{0,3}( [A-Z][a-z]{2,9}q)?", fullmatch=True))
def test_unlisted_name_is_masked_at_every_occurrence(name):
    template = "My cousin {0} has no yard. {0} walks past the lot, and we wave to {0}."
    assert mask_names(template.format(name)) == template.format("@PERSON1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We met Ann, Bo, Cy, Di and Ed.", "We met @PERSON1, @PERSON1 and @PERSON1."),
        ("It is James' bed.", "It is @PERSON1's bed."),
        ("I asked Jan. She agreed.", "I asked @PERSON1. She agreed."),
        (
            "my friend aisha has none so aisha is sad",
            "my friend @PERSON1 has none so @PERSON1 is sad",
        ),
        ("My friend TJ met Generic_Name.", "My friend @PERSON1 met @PERSON1."),
        ("I asked Will. Will it grow?", "I asked @PERSON1. Will it grow?"),
        ("Ask my sister Hope. Hope you agree.", "Ask my sister @PERSON1. Hope you agree."),
    ],
)
def test_name_boundaries_are_determined_by_context(text, expected):
    assert mask_names(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Becuase it rains. Studnets want it. Thier is no room. Technolgy helps us.",
        "I think Students need a Garden, Becuase the School is Definately dull.",
        "The DNA tells me so. NASA was in the U.S. on Monday, April 5, with @CAPS2.",
        "People asked me. Teachers say no. Mom told me so. Will students come?",
        "My friend allways says that my teacher dosent care.",
        STRONG.title().replace("Neighbour", "Neighbor"),
        STRONG.upper().replace("NEIGHBOUR", "NEIGHBOR"),
        "We saw The Perfidious Vicissitude Of An Ineffable Zeugma And Lugubrious Panoply there.",
        "\u6211\u4e0d\u77e5\u9053",
    ],
    ids=lambda text: text[:16],
)
def test_capitalization_alone_does_not_cause_masking(text):
    assert mask_names(text) == " ".join(text.split())


def test_names_in_the_prompt_are_not_masked():
    prompt = Prompt(question="Should John sail to Crete with Luke? Mark your answer.")
    parse_model = PARSE_MODEL.with_prompts({"p": prompt})
    template = "My friend Luke met John and {} in Crete."
    assert mask_names(template.format("Mark"), parse_model) == template.format("@PERSON1")


def test_topic_vocabulary_excludes_names_of_personal_acquaintances():
    essays = ["They saw Cydonia from orbit. My friend Emily has a map, and Emily likes it."] * 9
    essays += ["Nothing lives there."] * 21
    parse_model = parse.fit(essays=build_payloads(essays, None, "p"))
    assert mask_names("Once Emily saw Cydonia.", parse_model) == "Once @PERSON1 saw Cydonia."
    assert mask_names("My friend Cydonia agrees.", parse_model) == "My friend @PERSON1 agrees."


def test_word_of_a_multiword_topic_name_is_masked_when_alone():
    parse_model = parse.fit(essays=build_payloads(["We all like the Mona Lisa."] * 9, None, "p"))
    assert (
        mask_names("Then Lisa saw the Mona Lisa.", parse_model)
        == "Then @PERSON1 saw the Mona Lisa."
    )
