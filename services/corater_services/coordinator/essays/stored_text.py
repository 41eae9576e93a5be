"""The form in which the ledger stores an essay's text."""

from typing import NamedTuple, Self

from pydantic import TypeAdapter

from corater.schema.source_text import ExcludedSpan, SourceText, get_excluded_spans

_SPANS_ADAPTER = TypeAdapter(tuple[ExcludedSpan, ...])


class StoredText(NamedTuple):
    """The columns of the table `texts`."""

    text: bytes
    excluded_spans: bytes | None

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Encode `text`, with its excluded spans if it has any."""
        spans = get_excluded_spans(text)
        return cls(text.encode(), _SPANS_ADAPTER.dump_json(spans) if spans else None)

    @property
    def size_bytes(self) -> int:
        return len(self.text) + len(self.excluded_spans or b"")

    def to_text(self) -> SourceText:
        spans = _SPANS_ADAPTER.validate_json(self.excluded_spans) if self.excluded_spans else ()
        return SourceText(self.text.decode(), spans)
