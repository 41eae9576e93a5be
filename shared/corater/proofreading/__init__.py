"""Proofreading: annotates an essay's errors with a kind, a message and, if certain, a correction.

Proofreading runs only for explanations and feedback, and affects no score.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from corater.proofreading.bilstm import load_bilstm_tagger
from corater.proofreading.decoding import BILSTM_THRESHOLDS, TRANSFORMER_THRESHOLDS, decode_findings
from corater.proofreading.edits import Edit
from corater.proofreading.features import compute_token_features
from corater.proofreading.rules import find_rule_errors
from corater.proofreading.spelling import find_misspellings, find_uncapitalized_names
from corater.proofreading.transformer import load_transformer_tagger
from corater.proofreading.types import Finding, ProofreadText
from corater.schema.outcome import Advisory
from corater.schema.payload import Payload
from corater.schema.record import Floats, Record
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import content

__all__ = [
    "ErrorAnnotation",
    "ProofreadResult",
    "ProofreadText",
    "get_error_label",
    "proofread_essay",
]

_MAX_SHORT_SPAN_TOKENS = 3


class ErrorAnnotation(Record):
    start: int
    end: int
    """With `start`, a slice of the text, in code points."""
    kind: str
    message: str
    correction: str | None
    """The replacement for the slice, if it is certain. Empty if the slice should be deleted."""
    sure: bool
    """If false, the slice is only a possible error, and the message says so."""


class ProofreadResult(NamedTuple):
    """The errors that `proofread_essay` found, with the text that their offsets refer to."""

    text: ProofreadText
    errors: list[ErrorAnnotation]
    """In text order. No two overlap."""
    error_probabilities: Floats
    """For each token, the probability that it needs some edit."""


def proofread_essay(model_file: ModelFile, payload: Payload) -> ProofreadResult:
    """Find the errors in an essay. An empty or non-English essay gets no annotations.

    Args:
        model_file: The model that scored the essay.
        payload: The essay after all of the model's stages.
    """
    assert payload.document, "the essay was parsed in another process"
    text = ProofreadText(payload.document, payload.tokens)
    if not text.words or (payload.verdict and Advisory.NOT_ENGLISH in payload.verdict.advisories):
        return ProofreadResult(text, [], np.ones(len(text.words)))

    content_model = model_file.load_part(Stage.CONTENT, content.ContentModel)
    features = compute_token_features(
        text.words, payload.tokens.tags, content_model.screening.word_frequencies
    )
    if transformer_tagger := load_transformer_tagger(model_file):
        probabilities = transformer_tagger(features, text.words, payload.tokens)
        thresholds = TRANSFORMER_THRESHOLDS
    else:
        probabilities = load_bilstm_tagger()(features, payload.tokens.sentences)
        thresholds = BILSTM_THRESHOLDS
    rule_findings = [
        *find_rule_errors(text, payload.error_spans, probabilities.edits),
        *find_misspellings(text, payload, content_model),
        *find_uncapitalized_names(text),
    ]
    findings = [
        # Capitalization goes last, so that a misspelling of the same word takes precedence.
        *sorted(rule_findings, key=lambda finding: finding.kind == "capital"),
        *decode_findings(text, probabilities, thresholds),
    ]
    errors = [_to_annotation(finding, text) for finding in sorted(_remove_overlaps(findings, text))]
    return ProofreadResult(text, errors, 1 - probabilities.edits[:, Edit.KEEP])


def get_error_label(kind: str) -> str:
    """Return the display name of the error `kind`."""
    return _load_error_kinds()[kind]["label"]


def _remove_overlaps(findings: Iterable[Finding], text: ProofreadText) -> Iterator[Finding]:
    """Select non-overlapping findings by precedence. Ties keep the order of `findings`."""
    covered_indices: set[int] = set()
    extended_findings = (_extend_to_whole_words(finding, text) for finding in findings)
    for finding in sorted(extended_findings, key=_compute_precedence):
        if covered_indices.isdisjoint(range(finding.start, finding.end)):
            covered_indices.update(range(finding.start, finding.end))
            yield finding


def _compute_precedence(finding: Finding) -> tuple[int, bool]:
    """Return a sort key: certain before uncertain, and then short before long.

    Spacing errors sort after even an uncertain short run-on, since both may cover the same comma.
    """
    is_long = finding.end - finding.start > _MAX_SHORT_SPAN_TOKENS
    if finding.kind == "run_on" and not (finding.is_certain or is_long):
        return 1, is_long
    if finding.kind == "spacing":
        return 2, is_long
    return (0 if finding.is_certain else 3), is_long


def _extend_to_whole_words(finding: Finding, text: ProofreadText) -> Finding:
    """Extend `finding` and its correction over a whole contraction, as from "do" to "don't"."""
    if text.is_clitic(finding.start):
        finding = finding._replace(start=finding.start - 1, correction=None)
    if not text.is_clitic(finding.end):
        return finding
    clitic, correction = re.sub("^nt$", "n't", text.words[finding.end]), finding.correction
    can_take_clitic = correction and correction[-1].isalpha() and correction != "am"
    return finding._replace(
        end=finding.end + 1, correction=f"{correction}{clitic}" if can_take_clitic else None
    )


def _to_annotation(finding: Finding, text: ProofreadText) -> ErrorAnnotation:
    start, end = text.get_character_span(finding.start, finding.end)
    templates = _load_error_kinds()[finding.kind]
    template = templates.get(finding.message_key, templates["message"])
    return ErrorAnnotation(
        start=start,
        end=end,
        kind=finding.kind,
        # A template has its alternative wordings as `[certain|uncertain]`.
        message=re.sub(r"\[(.*?)\|(.*?)]", r"\1" if finding.is_certain else r"\2", template),
        correction=finding.correction,
        sure=finding.is_certain,
    )


@cache
def _load_error_kinds() -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / "data" / "kinds.toml").read_text("utf-8"))
