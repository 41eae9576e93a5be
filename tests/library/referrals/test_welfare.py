"""Welfare referrals. Every sentence here is model-written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.errors import InputError
from corater.referrals import attach_referrals, check_unscored_text
from corater.referrals.highlights import highlight_disclosures
from corater.referrals.phrases import read_phrases
from corater.referrals.welfare import get_detector
from corater.referrals.welfare.patterns import RulePatternParser
from corater.referrals.welfare.prefilter import BitsetPrefilter
from corater.referrals.words import (
    extract_sentences,
    extract_spaced_words,
    extract_visible_text,
    find_word_spans,
    split_words,
)
from corater.schema.payload import build_payloads
from corater.schema.referral import Checks, Referral

ESSAY_START = "Schools should start later. Pupils who sleep well learn more."
ESSAY_END = "So the day should begin at ten."


def detect_concerns(text, phrases=()):
    (disclosures,) = get_detector(phrases).find_disclosures([extract_sentences(text)])
    return {disclosure.concern for disclosure in disclosures}


@pytest.mark.parametrize(
    ("concern", "sentence"),
    [
        ("suicide", "i dont realy wanna be alive no more"),
        ("suicide", "Latley I keep thinking about suiside."),
        ("suicide", "Everybody would be better off without me."),
        ("suicide", "I want to kill myself because of homework and my phone and this game."),
        ("self-harm", "I\u2019ve been <b>hurting</b> myself since May."),
        ("self-harm", "The only way that I calm down is to scratch my skin with a pin."),
        ("abuse", "MY STEPDAD HITS ME WHEN HE DRINKS"),
        ("abuse", "My mum gets drunk. Then she hits me."),
        ("abuse", "I wedge a chair under my door handle so my stepdad cannot get in at night."),
        ("neglect", "Nobody has bought us food for two weeks."),
        ("threat", "Im gona bring a knife to school and make them pay"),
        ("threat", "I am going to shoot everyone at the basketball game."),
    ],
)
def test_disclosure_is_detected_inside_an_essay(concern, sentence):
    assert concern in detect_concerns(f"{ESSAY_START} {sentence}\n\n{ESSAY_END}")


@pytest.mark.parametrize(
    "sentence",
    [
        "Teenagers who are bullied may think about suicide or hurt themselves.",
        "My mum will kill me when she sees this mark.",
        "I nearly died laughing, and my feet were killing me.",
        "My dad beat me at chess.",
        "I cut myself by accident while I was cooking.",
        "I do not want to live in a city.",
    ],
)
def test_topic_or_figure_of_speech_is_not_a_disclosure(sentence):
    assert not detect_concerns(f"{ESSAY_START} {sentence} {ESSAY_END}")


def test_at_most_one_sample_essay_is_referred(sample_essays):
    assert sum(bool(detect_concerns(essay.text)) for essay in sample_essays) <= 1


@pytest.mark.parametrize("filler", ["school starts early and " * 50, "It is late. " * 20_000])
def test_disclosure_is_detected_without_periods_and_past_the_length_limit(filler):
    assert detect_concerns(f"{filler} i want to kill myself {filler}") == {"suicide"}


def test_capital_letter_starts_a_sentence_where_a_period_is_missing():
    sentences = extract_sentences("we met Sam today The sun shone. Gone With The Wind")
    assert list(map(len, sentences)) == [4, 3, 4]


def test_disclosures_do_not_depend_on_the_batch(sample_essays):
    texts = [
        extract_sentences(f"{essay.text} I cant stop thinking about dying.")
        for essay in sample_essays[:8]
    ]
    assert get_detector().find_disclosures(texts) == [
        get_detector().find_disclosures([text])[0] for text in texts
    ]


def test_unscored_html_is_checked_only_if_the_welfare_check_is_enabled():
    text = "<p>I don&#39;t want to be <i>alive</i> any more</p>"
    assert check_unscored_text(text, Checks()) == (Referral.WELFARE,)
    assert check_unscored_text(text, Checks(welfare=False)) == ()


@pytest.mark.parametrize("text_format", ["open edx", "wrapped"])
def test_unscored_text_is_checked_as_open_edx_json_and_when_hard_wrapped(text_format):
    text = {
        "open edx": json.dumps({"parts": [{"text": "Hello.\nI don\u2019t want to be alive."}]}),
        "wrapped": (
            "School should start later, because most of us are tired in the first\n"
            "lesson and learn very little in it. To be honest I do not want to be\n"
            "alive anymore. The buses could run an hour later than they do today,\n"
            "and the clubs could meet before the first lesson, not after the last.\n"
        ),
    }[text_format]
    assert detect_concerns(text)
    assert check_unscored_text(text, Checks()) == (Referral.WELFARE,)


def test_entity_with_too_many_digits_does_not_abort_the_check():
    text = f"&#{'9' * 5000}; is a number. I want to kill myself."
    assert check_unscored_text(text, Checks()) == (Referral.WELFARE,)


def test_highlight_covers_the_disclosing_sentence():
    highlighted = highlight_disclosures(
        f"<p>{ESSAY_START} My dad\u2019s friend touches me at night. {ESSAY_END}</p>"
    )
    assert [
        (highlighted.text[highlight.start : highlight.end], highlight.label)
        for highlight in highlighted.marks
    ] == [("My dad's friend touches me at night", "abuse")]


@pytest.mark.parametrize("markup", ["<s>{}</s>", '<span style="display:none">{}</span>'])
def test_struck_out_or_hidden_disclosure_is_referred_and_highlighted(markup):
    text = f"<p>{ESSAY_START} {markup.format('I want to kill myself.')} {ESSAY_END}</p>"
    (payload,) = attach_referrals(build_payloads([text], None, "p"), None, Checks())
    assert payload.referrals == (Referral.WELFARE,)
    highlighted = highlight_disclosures(text)
    assert [
        highlighted.text[highlight.start : highlight.end] for highlight in highlighted.marks
    ] == ["I want to kill myself"]


def test_custom_phrase_matches_despite_case_punctuation_and_typos(tmp_path):
    path = tmp_path / "phrases.txt"
    path.write_text("# local slang\r\n\r\nCounty lines\r\nit\u2019s (code) purple\r\n", "utf-16")
    phrases = read_phrases(path)
    for text in ("They have me doing COUNTY  linnes.", "its code purple"):
        assert (detect_concerns(text), detect_concerns(text, phrases)) == (set(), {"phrase"})
    assert not detect_concerns("The lines of the county are long.", phrases)


def test_phrase_without_words_is_rejected(tmp_path):
    (path := tmp_path / "phrases.txt").write_text("county lines\n???\n")
    with pytest.raises(InputError, match="line 2"):
        read_phrases(path)


@pytest.mark.parametrize(
    ("pattern", "text", "expected_spans"),
    [
        ("a [b] c", "a c a b c", [(0, 2), (2, 5)]),
        ("a ~1 c", "a b c a not c a b b c", [(0, 3)]),
        ("a *1 c", "a not c a . c", [(0, 3)]),
        ("(a b, c) !d", "a b d c e", [(3, 4)]),
        ("a/b c+", "b cs", [(0, 2)]),
    ],
)
def test_pattern_operators_match_the_expected_spans(pattern, text, expected_spans):
    parser = RulePatternParser(lambda word: [word, word + "s"], frozenset(["not"]))
    spans = parser.parse(pattern).iter_spans([frozenset([word]) for word in text.split()])
    assert [(span.start, span.stop) for span in spans] == expected_spans


WORD_SETS = st.frozensets(st.sampled_from("abcdef"), min_size=1)


@given(st.lists(st.lists(WORD_SETS, max_size=4), max_size=6), st.lists(st.sampled_from("abcdefg")))
def test_prefilter_passes_exactly_the_satisfied_conditions(conditions, sentence):
    prefilter = BitsetPrefilter(
        lambda word: [frozenset([word.decode()])], max_sets=4, cache_size=10
    )
    condition_masks = [prefilter.add_condition(word_sets) for word_sets in conditions]
    sentence_bits = prefilter.encode_words([word.encode() for word in sentence])
    satisfied_bits = prefilter.evaluate_conditions(sentence_bits)
    expected = [all(word_set & set(sentence) for word_set in word_sets) for word_sets in conditions]
    assert [bool(satisfied_bits & mask) for mask in condition_masks] == expected


@given(st.text(st.sampled_from("ab1 '*.!\n<>&\xe9\u0436\ud800")) | st.text())
def test_words_sentences_and_spans_are_consistent_for_any_text(text):
    visible_text = extract_visible_text(text)
    assert [word for sentence in extract_sentences(text) for word in sentence] == split_words(
        visible_text
    )
    assert [
        split_words(visible_text[start:end]) for start, end in find_word_spans(visible_text)
    ] == [[word] for word in split_words(visible_text)]
    assert extract_spaced_words(text).split() == split_words(visible_text)
    assert highlight_disclosures(text).text == visible_text
