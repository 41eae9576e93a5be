"""Decides when the spans that were excluded from a text leave its score in doubt."""

from corater.schema.source_text import SourceText, SpanKind
from corater.text.characters import count_non_space

_MAX_EXCLUDED_FRACTION = 1 / 3


def is_largely_excluded(source: SourceText) -> bool:
    """Return whether over a third of `source` is excluded, not counting boilerplate."""
    excluded_length = sum(
        count_non_space(span.text)
        for span in source.excluded_spans
        if span.kind is not SpanKind.BOILERPLATE
    )
    return bool(excluded_length) and (
        excluded_length > _MAX_EXCLUDED_FRACTION * (excluded_length + count_non_space(source))
    )


def has_doubtful_text(source: SourceText) -> bool:
    """Return whether text that may be the student's visible work was excluded from `source`."""
    return any(span.is_doubtful and span.text.strip() for span in source.excluded_spans)


def is_unclear(source: SourceText) -> bool:
    """Return whether a rater needs the excluded spans of `source` to judge the essay."""
    return has_doubtful_text(source) or is_largely_excluded(source)
