"""Find the comments and footnotes in the plain text that Google Docs exports.

Each is marked in the body, as `[a]` or `[1]`, and starts a line at the end with the same label.
"""

import re

from corater.schema.payload import MAX_CHARACTERS
from corater.schema.source_text import SourceText, SpanKind, TextRun

_FIRST_COMMENT_PATTERN = re.compile(r"^\[a\](?=\S)", re.MULTILINE)
_FIRST_FOOTNOTE_PATTERN = re.compile(r"^_{16}\n+\[1\] ", re.MULTILINE)
_LABEL_PATTERN = re.compile(r"(\[(?:[a-z]{1,2}|\d{1,3})\])")
_LINE_LABEL_PATTERN = re.compile(f"^{_LABEL_PATTERN.pattern}", re.MULTILINE)


def exclude_exported_notes(text: str) -> str:
    """Return `text` with any comments and footnotes, and their labels, as excluded spans."""
    if len(text) > MAX_CHARACTERS:  # it will not be scored, with or without its notes
        return text
    body = text
    note_runs: list[TextRun] = []
    run_by_label: dict[str, TextRun] = {}
    for kind, pattern in (
        (SpanKind.COMMENT, _FIRST_COMMENT_PATTERN),
        (SpanKind.FOOTNOTE, _FIRST_FOOTNOTE_PATTERN),
    ):
        start = max((match.start() for match in pattern.finditer(body)), default=len(body))
        notes = body[start:]
        labels = set(_LINE_LABEL_PATTERN.findall(notes))
        if labels and labels <= set(_LABEL_PATTERN.findall(body, 0, start)):
            # A quotation with a changed letter, as in "[a]ll men", looks like a single comment.
            is_doubtful = labels == {"[a]"} and notes[3].islower()
            body = body[:start]
            note_runs.insert(0, TextRun(notes, kind, is_doubtful))
            run_by_label |= {label: TextRun(label, kind, is_doubtful) for label in labels}
    if not note_runs:
        return text
    body_runs = [run_by_label.get(part) or TextRun(part) for part in _LABEL_PATTERN.split(body)]
    return SourceText.from_runs(body_runs + note_runs)
