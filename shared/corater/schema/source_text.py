"""`SourceText`: the text that a file or its markup yields, with the spans that are set aside."""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import groupby
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field

from corater.schema.record import Record


class SpanKind(StrEnum):
    """Why a span of a document is not scored as it stands. The codes are stable."""

    HIDDEN = "hidden"
    """A person who opens the document does not see it."""
    DELETED = "deleted"
    """Struck out, or removed with tracked changes."""
    COMMENT = "comment"
    """Written beside the essay, usually by someone else."""
    FOOTNOTE = "footnote"
    BOILERPLATE = "boilerplate"
    """A heading, signature, bibliography, page or line number, or a template's placeholder."""
    UNREADABLE = "unreadable"
    """Visible, but its characters or their order could not be recovered."""
    NAME = "name"
    """A personal name, which is scored as a mask."""


def strip_lone_surrogates(text: object) -> object:
    """Drop from `text` the lone surrogates that an editor leaves when it cuts an emoji in half.

    Validation would reject them, although normalization simply drops them.
    """
    if isinstance(text, str) and not text.isascii():
        return text.encode(errors="ignore").decode()
    return text


class ExcludedSpan(Record):
    """Text that was removed from a `SourceText`. Only the welfare check and raters read it."""

    offset: int = Field(ge=0)
    """Where the text stood, in code points of the text that remains."""
    text: Annotated[str, BeforeValidator(strip_lone_surrogates)] = Field(repr=False)
    """Includes the white space that separated it from its neighbours."""
    kind: SpanKind
    is_doubtful: bool = Field(default=False, alias="doubtful")
    """Whether it may be the student's visible work after all. The essay is then scored both with
    and without it, and is held if the scores differ."""


class TextRun(NamedTuple):
    """Consecutive characters of a document that are all scored, or all excluded for one reason."""

    text: str
    kind: SpanKind | None = None
    """None for the student's visible text."""
    is_doubtful: bool = False
    """As in `ExcludedSpan`. Ignored if `kind` is None."""


class SourceText(str):
    """The student's visible text, with the spans that were excluded from it.

    The string's value omits the spans, so code that treats it as a plain `str` never scores them.

    >>> runs = TextRun("A "), TextRun("bad ", SpanKind.DELETED), TextRun("dog")
    >>> text = SourceText.from_runs(runs)
    >>> text, text.restore_spans()
    ('A dog', 'A bad dog')
    """

    excluded_spans: tuple[ExcludedSpan, ...]
    """In text order."""

    def __new__(cls, text: str = "", excluded_spans: Iterable[ExcludedSpan] = ()) -> Self:
        """Attach `excluded_spans` to the visible `text`."""
        source_text = super().__new__(cls, text)
        source_text.excluded_spans = tuple(sorted(excluded_spans, key=lambda span: span.offset))
        return source_text

    @classmethod
    def from_runs(cls, runs: Iterable[TextRun]) -> Self:
        """Join `runs`, which are in reading order. Adjacent runs of one kind become one span."""
        visible_texts, spans, offset = [], [], 0
        for (kind, is_doubtful), group in groupby(
            (run for run in runs if run.text), key=lambda run: (run.kind, run.is_doubtful)
        ):
            text = "".join(run.text for run in group)
            if kind is None:
                visible_texts.append(text)
                offset += len(text)
            else:
                spans.append(
                    ExcludedSpan(offset=offset, text=text, kind=kind, is_doubtful=is_doubtful)
                )
        return cls("".join(visible_texts), spans)

    def iter_runs(self) -> Iterator[TextRun]:
        """Yield the non-empty runs in reading order. This inverts `from_runs`."""
        offset = 0
        for span in self.excluded_spans:
            if visible_text := self[offset : span.offset]:
                yield TextRun(visible_text)
            yield TextRun(span.text, span.kind, span.is_doubtful)
            offset = span.offset
        if visible_text := self[offset:]:
            yield TextRun(visible_text)

    def restore_spans(self, predicate: Callable[[TextRun], bool] = lambda _: True) -> str:
        """Return the text with each excluded span that satisfies `predicate` put back."""
        return "".join(run.text for run in self.iter_runs() if run.kind is None or predicate(run))


def get_excluded_spans(text: str) -> tuple[ExcludedSpan, ...]:
    """Return the spans that were excluded from `text`. A plain `str` has none."""
    return text.excluded_spans if isinstance(text, SourceText) else ()


def count_characters(text: str) -> int:
    """Return the length of `text`, including the spans that were excluded from it."""
    return len(text) + sum(len(span.text) for span in get_excluded_spans(text))
