"""The discourse stage: cue detection, and segmentation into arguments."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.errors import ModelError
from corater.schema.cues import CueRole, Relation, decode_cue
from corater.schema.payload import Payload
from corater.stages import discourse, parse
from tests.support.texts import get_span_text

PARSE_MODEL, DISCOURSE_MODEL = parse.fit(), discourse.fit()
PARAGRAPHS = [
    "Our town needs a new library for many good reasons.",
    "First, the old one is too small. For example, it has ten chairs.",
    "Another reason is that the roof leaks on the books.",
    "In conclusion, the council should build one this year.",
]
TOKENS = ["First", "in", "conclusion", "so", "we", "left", "as", "a", "result"]
TOKENS += [",", ".", ".", "\n\n"]


def analyze_text(text, discourse_model=DISCOURSE_MODEL):
    payloads = parse.run([Payload(id="1", prompt="p", text=text)], PARSE_MODEL)
    return discourse.run(payloads, discourse_model)[0]


def find_cues(text, discourse_model=DISCOURSE_MODEL):
    """Return each cue as a tuple of its text, relation and role."""
    payload = analyze_text(text, discourse_model)
    spans = payload.cue_spans
    return [
        (get_span_text(payload.tokens, start, end), *decode_cue(kind))
        for kind, start, end in zip(spans.kinds, spans.starts, spans.ends, strict=True)
    ]


def test_first_is_a_cue_only_as_a_conjunct():
    assert find_cues("First, it has a large library.") == [
        ("First", Relation.ENUMERATION, CueRole.INITIAL)
    ]
    assert find_cues("The first time I went there, it rained.") == []


@pytest.mark.parametrize(
    ("term", "relation", "text_with_cue", "text_without_cue"),
    [
        ("first", Relation.ENUMERATION, "first we eat", "First impressions are important."),
        ("Next", Relation.ENUMERATION, "Next, we eat.", "Next year we will go."),
        ("Finally", Relation.ENUMERATION, "Finally we left.", "We finally left."),
        ("so", Relation.RESULT, "It rained, so we left.", "It was so cold."),
        ("since", Relation.CAUSE, "We left since it was late.", "It has rained since noon."),
        ("Still", Relation.CONCESSION, "Still, it works.", "It still works."),
        ("that is", Relation.REFORMULATION, "One pet, that is, a dog.", "That is a dog."),
        ("may", Relation.HEDGE, "It may rain.", "We left in May."),
        ("I feel", Relation.BELIEF, "I feel that it is wrong.", "I feel sick."),
    ],
)
def test_context_determines_whether_a_term_is_a_cue(
    term, relation, text_with_cue, text_without_cue
):
    assert [cue[:2] for cue in find_cues(text_with_cue)] == [(term, relation)]
    assert find_cues(text_without_cue) == []


def test_the_longest_term_matches_and_no_term_crosses_a_paragraph_break():
    assert find_cues("We left as a result of rain.")[0][:2] == ("as a result of", Relation.CAUSE)
    assert find_cues("What we came for\n\nExample one") == []


def test_a_cue_starts_an_argument_only_at_the_start_of_a_sentence():
    assert find_cues("Moreover, it is cheap.")[0][2] == CueRole.INITIAL
    assert find_cues("It is, moreover, cheap.")[0][2] == CueRole.DEVELOPMENT


@pytest.mark.parametrize("separator", [" ", "\n\n"])
def test_arguments_are_found_with_or_without_paragraph_breaks(separator):
    assert analyze_text(separator.join(PARAGRAPHS)).arguments == (0, 1, 3, 4)


def test_a_short_first_or_last_line_is_not_an_argument():
    text = f"Read on.\n\n{PARAGRAPHS[0]}\n\n{PARAGRAPHS[0]}\n\nThat is all."
    assert analyze_text(text).arguments == (0, 2)


def test_a_long_passage_without_cues_is_split_where_the_topic_changes():
    text = "The dog wants a long walk. " * 7 + "The school needs a new roof. " * 6
    assert analyze_text(text).arguments == (0, 7)


def test_cues_come_from_the_lexicon_stored_in_the_model():
    custom_model = discourse.DiscourseModel(lexicon="summary initial anywhere: in the very| end")
    cues = find_cues("First, in the end, in the very end.", custom_model)
    assert [cue[0] for cue in cues] == ["in the end", "in the very end"]
    with pytest.raises(ModelError, match="damaged"):
        find_cues("Hello.", discourse.DiscourseModel(lexicon="summary initial nowhere: so"))


def test_the_lexicon_has_terms_for_every_relation():
    headings = {line.split()[0] for line in DISCOURSE_MODEL.lexicon.splitlines() if line[0] != " "}
    assert headings == {relation.label for relation in Relation}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=80))
def test_cues_never_overlap_and_arguments_partition_the_sentences(tokens):
    payload = analyze_text(" ".join(tokens))
    spans = zip(payload.cue_spans.starts, payload.cue_spans.ends, strict=True)
    boundaries = [boundary for span in spans for boundary in span]
    assert boundaries == sorted(boundaries)
    sentence_indices = set(range(len(payload.tokens.sentences)))
    assert list(payload.arguments) == sorted(set(payload.arguments) & sentence_indices)
    assert payload.arguments[:1] == payload.tokens.sentences[:1]
