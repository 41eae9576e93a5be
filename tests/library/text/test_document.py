"""A document's offsets lead from each scored token to what the student wrote."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater.stages.parse.preprocessing import Preprocessor
from corater.stages.parse.topic_vocabulary import TopicVocabulary
from corater.text import normalize_text
from corater.text.document_builder import NAME_MASK, build_plain_document, extract_body
from corater.text.tokenizer import tokenize
from tests.support.texts import STRONG

PREPROCESSOR = Preprocessor(TopicVocabulary())
FRAGMENTS = (
    "Emily|Will|de|J.|Mr.|my friend|zq|'s|s'|Dear|Sincerely,|References|1.|-|(3 words)|<b>|</b>|"
    '&lt;|\u738b|\u0130|\U0001f600|\xa0|Generic_Name|The|said|,|.|"|\n|\n\n|A short phrase|www.|7'
)
TEXTS = st.lists(st.sampled_from([*FRAGMENTS.split("|"), " ", " ", STRONG]), max_size=25).map(
    "".join
)


def get_span_texts(document, kind):
    return [document.text[span.start : span.end] for span in document.spans if span.kind is kind]


def test_names_and_boilerplate_are_typed_spans_of_the_written_text():
    document = PREPROCESSOR.build_document(
        f"Name: Ada Dunn\nPlant the Lot\n\n1. My friend Daniel Park saw James' yard. {STRONG}", "p"
    )
    assert get_span_texts(document, SpanKind.BOILERPLATE) == [
        "Name: Ada Dunn\n\nPlant the Lot\n\n1."
    ]
    assert get_span_texts(document, SpanKind.NAME) == ["Daniel Park", "James"]
    assert document.tokens.words[2:7] == [NAME_MASK, "saw", NAME_MASK, "'s", "yard"]
    assert document.get_written_words()[2:7] == ["Daniel Park", "saw", "James", "'", "yard"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS)
def test_tokens_and_boilerplate_cover_the_text_once_and_in_order(text):
    document = PREPROCESSOR.build_document(text, "p")
    assert document.text == normalize_text(text)
    for word, written_word in zip(document.tokens.words, document.get_written_words(), strict=True):
        assert word in (written_word, "'s") or NAME_MASK in word
    assert (document.token_starts[1:] >= document.token_ends[:-1]).all()
    boilerplate_offsets = {
        offset
        for kind, start, end in document.spans
        if kind is SpanKind.BOILERPLATE
        for offset in range(start, end)
    }
    assert boilerplate_offsets.isdisjoint(document.token_starts.tolist())
    scored_text = "".join(
        character
        for offset, character in enumerate(document.text)
        if offset not in boilerplate_offsets
    )
    assert "".join(scored_text.split()) == "".join(extract_body(text).split())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(max_size=60).map(normalize_text))
def test_tokens_of_plain_text_are_its_slices(text):
    assert build_plain_document(text).get_written_words() == tokenize(text).words


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.builds(TextRun, st.text("ab ", max_size=3), st.none() | st.sampled_from(SpanKind)))
)
def test_source_text_omits_its_spans_and_restores_them_in_order(runs):
    source = SourceText.from_runs(runs)
    assert source == "".join(run.text for run in runs if run.kind is None)
    assert source.restore_spans() == "".join(run.text for run in runs)
    assert SourceText.from_runs(source.iter_runs()).excluded_spans == source.excluded_spans


@pytest.mark.parametrize("text", ["", " \n", "<p></p>"])
def test_blank_text_has_no_tokens(text):
    document = PREPROCESSOR.build_document(text, "p")
    assert (document.text, document.get_written_words(), document.spans) == ("", [], ())
