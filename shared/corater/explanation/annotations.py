"""Converts the stages' token spans to annotations on the characters that the student wrote."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from corater.explanation.records import Annotation, Layer
from corater.proofreading import ProofreadResult, get_error_label
from corater.schema.cues import CueRole, Relation, decode_cue
from corater.schema.payload import Payload, SpanArray
from corater.schema.source_text import SpanKind
from corater.schema.syntax import CLAUSES, Syntax
from corater.schema.token_label import SUSPECT_LABELS, TokenLabel

type _LabelledSpan = tuple[Layer, str, int, int]
"""A layer, a display label, the start token and the exclusive end token."""


def build_annotations(payload: Payload, proofreading: ProofreadResult) -> tuple[Annotation, ...]:
    """Return annotations for the spans of `payload` and the errors in `proofreading`.

    The annotations are sorted by start offset, and then by descending length.
    """
    document = proofreading.text.document
    annotations = []
    for layer, name, start_token, end_token in _iter_labelled_spans(payload):
        start, end = document.get_character_span(start_token, end_token)
        annotations.append(Annotation(layer=layer, label=name, start=start, end=end))
    annotations += [
        Annotation(layer="unscored", label="not scored", start=start, end=end)
        for kind, start, end in document.spans
        if kind is SpanKind.BOILERPLATE
    ]
    annotations += [
        Annotation(layer="error", label=get_error_label(error.kind), **vars(error))
        for error in proofreading.errors
    ]
    return tuple(sorted(annotations, key=lambda annotation: (annotation.start, -annotation.end)))


def _iter_labelled_spans(payload: Payload) -> Iterator[_LabelledSpan]:
    argument_starts = [payload.tokens.sentences[sentence] for sentence in payload.arguments]
    for number, (start, end) in enumerate(
        pairwise([*argument_starts, len(payload.token_labels)]), 1
    ):
        yield "argument", f"argument {number}", start, end
    for kind, start, end in _iter_spans(payload.cue_spans):
        relation, role = decode_cue(kind)
        yield "cue", f"{Relation(relation).label}: {CueRole(role).label}", start, end
    for kind, start, end in _iter_spans(payload.syntax_spans):
        if kind in CLAUSES:
            yield "clause", Syntax(kind).label, start, end
    yield from _iter_screening_spans("uncredited", payload.token_labels)
    yield from _iter_screening_spans("suspected", payload.screened_token_labels)


def _iter_screening_spans(layer: Layer, token_labels: str) -> Iterator[_LabelledSpan]:
    """Yield each run of tokens with one label other than `EARNED`.

    The `suspected` layer omits proven labels, which the `uncredited` layer already shows.
    """
    end = 0
    for token_label, run in groupby(token_labels.encode()):
        start, end = end, end + len(list(run))
        if token_label == TokenLabel.EARNED:
            continue
        if layer == "uncredited" or token_label in SUSPECT_LABELS:
            yield layer, TokenLabel(token_label).label, start, end


def _iter_spans(spans: SpanArray) -> Iterator[tuple[int, int, int]]:
    return zip(spans.kinds, spans.starts, spans.ends, strict=True)
