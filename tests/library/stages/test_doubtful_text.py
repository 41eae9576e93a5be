"""An essay is held as `unclear_text` only if its result may depend on text that was set aside."""

import pytest

from corater.schema.payload import MAX_CHARACTERS, Payload, build_payloads
from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater.stages.runner import load_stage
from tests.support.texts import OFF_TOPIC, STRONG, WEAK

PARAGRAPHS = STRONG.split("\n\n")


def append_span(text, excluded_text, kind=SpanKind.HIDDEN, is_doubtful=False):
    return SourceText.from_runs([TextRun(text), TextRun(f"\n\n{excluded_text}", kind, is_doubtful)])


@pytest.fixture
def score(sample_model):
    return lambda *texts: sample_model.score(texts)


def test_certain_spans_and_doubts_that_change_nothing_leave_the_outcome_as_it_is(score):
    expected, *outcomes = score(
        STRONG,
        append_span(STRONG, "A teacher's remark on the essay.", SpanKind.COMMENT),
        append_span(STRONG, "Page 2", is_doubtful=True),
        append_span(STRONG, OFF_TOPIC * 5, SpanKind.BOILERPLATE),
    )
    assert [outcome.model_copy(update={"id": "1"}) for outcome in outcomes] == [expected] * 3


def test_essay_is_held_if_its_doubtful_text_changes_the_score(score):
    body, rest = PARAGRAPHS[0], "\n\n".join(PARAGRAPHS[1:])
    without_rest, whole, outcome = score(
        body, STRONG, append_span(body, rest, SpanKind.BOILERPLATE, is_doubtful=True)
    )
    assert without_rest.machine_score != whole.machine_score
    assert (outcome.status, outcome.final_score) == ("needs_review", None)
    assert outcome.machine_score == without_rest.machine_score
    assert "unclear_text" in outcome.advisories
    assert "depends on text that was set aside" in outcome.reason


@pytest.mark.parametrize(("excluded_length", "is_held"), [(0.45, False), (0.55, True)])
def test_essay_is_held_if_over_a_third_of_it_is_excluded(score, excluded_length, is_held):
    excluded_text = "x" * int(excluded_length * len("".join(STRONG.split())))
    (outcome,) = score(append_span(STRONG, excluded_text, SpanKind.DELETED))
    assert ("unclear_text" in outcome.advisories) is is_held


def test_wholly_hidden_essay_is_not_blank_but_a_template_is(score):
    hidden, template = score(
        append_span("", WEAK), append_span("", "Type your essay here.", SpanKind.BOILERPLATE)
    )
    assert (hidden.status, hidden.advisories) == ("unscorable", ("unclear_text",))
    assert (hidden.condition_code, template.condition_code) == (None, "blank")


def test_verdicts_are_the_same_if_payloads_are_serialized_between_stages(sample_model):
    rest = "\n\n".join(PARAGRAPHS[1:])
    texts = [
        WEAK,
        append_span(PARAGRAPHS[0], rest, SpanKind.BOILERPLATE, True),
        append_span("", "A"),
    ]
    payloads = batch = build_payloads(texts, None, sample_model.resolve_prompt(None))
    for stage in sample_model.manifest.stages:
        received = [Payload.model_validate_json(payload.model_dump_json()) for payload in payloads]
        payloads = load_stage(stage, sample_model.file)(received)
    verdicts = [payload.verdict for payload in payloads]
    assert verdicts == [payload.verdict for payload in sample_model.run(batch)]
    assert ["unclear_text" in verdict.advisories for verdict in verdicts] == [False, True, True]


def test_spans_count_toward_the_length_limit_but_inline_images_do_not(score):
    image = f'<img src="data:image/png;base64,{"A" * MAX_CHARACTERS}">'
    expected, with_image, oversize = score(
        STRONG,
        append_span(STRONG + image, "A remark.", SpanKind.COMMENT),
        append_span(STRONG, "x" * MAX_CHARACTERS, SpanKind.COMMENT),
    )
    assert with_image.unrounded_score == expected.unrounded_score
    assert oversize.advisories == ("too_long",)
