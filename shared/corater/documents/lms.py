"""Tell a student's work from what a learning management system adds to its download."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from corater.documents.archive import ArchiveMember
from corater.documents.errors import UnreadableDocumentError
from corater.schema.source_text import ExcludedSpan, SourceText, SpanKind, get_excluded_spans

_RECEIPT_NAME_PATTERN = re.compile(r".*?_attempt_\d{4}(?:-\d\d){5}")
"""Matches the stem of a Blackboard receipt, with which the names of its uploads start."""
_RECEIPT_HEADER_PATTERN = re.compile(
    r"Name: .*\nAssignment: ?.*\n(?:.*\n){0,12}?Submission Field:[ ]*\n"
)
_NO_TEXT_NOTICE = "There is no student submission text data for this assignment"
_NO_COMMENT_NOTICE = "There are no student comments for this assignment"
_BRIGHTSPACE_NAME_PATTERN = re.compile(r"\d+-\d+ - ")
_CANVAS_HEADING_PATTERN = re.compile(
    r"<title>([^<]*+)</title>\s*+</head>\s*+<body>\s*+(?P<heading><h1>\1</h1>)\s*+<div"
)


class BlackboardReceipt(NamedTuple):
    """The text file that Blackboard writes for each attempt."""

    typed_text: str
    """The content of the submission's text box, as HTML."""
    comment: str
    """The student's note to the teacher."""
    has_uploads: bool


def parse_receipt(text: str) -> BlackboardReceipt | None:
    """Parse `text` as a Blackboard receipt in English, or return None if it is not one."""
    if not (header := _RECEIPT_HEADER_PATTERN.match(text)):
        return None
    remainder, files_label, file_list = text[header.end() - 1 :].rpartition("\nFiles:")
    typed_text, comments_label, comment = remainder.rpartition("\nComments:")
    if not (files_label and comments_label):
        return None
    typed_text, comment = typed_text.strip(), comment.strip()
    return BlackboardReceipt(
        "" if typed_text.removesuffix(".") == _NO_TEXT_NOTICE else typed_text,
        "" if comment.removesuffix(".") == _NO_COMMENT_NOTICE else comment,
        has_uploads="Filename:" in file_list,
    )


def get_attempt_key(member: ArchiveMember) -> str | None:
    """Return the path prefix that `member` shares with its Blackboard attempt's other files."""
    match = _RECEIPT_NAME_PATTERN.match(member.path.name)
    return match and f"{member.path.parent}/{match[0]}"


def has_receipt_name(member: ArchiveMember) -> bool:
    """Return whether `member` is named as a Blackboard receipt is."""
    match = _RECEIPT_NAME_PATTERN.match(member.path.name)
    return match is not None and member.path.name == f"{match[0]}.txt"


def extract_typed_text(receipt: BlackboardReceipt) -> SourceText:
    """Return the essay that was typed into `receipt`'s text box.

    Raises:
        UnreadableDocumentError: The attempt has only uploads, which are not beside the receipt.
    """
    if receipt.has_uploads and not receipt.typed_text:
        raise UnreadableDocumentError(
            "is a Blackboard receipt for a file that is not beside it. Download them together."
        )
    text = SourceText(receipt.typed_text)
    if receipt.has_uploads:  # the text may be the essay, or a note such as "See attached"
        span = ExcludedSpan(offset=0, text=text, kind=SpanKind.COMMENT, is_doubtful=True)
        text = SourceText("", [span])
    return append_comment(text, receipt.comment)


def append_comment(text: str, comment: str) -> SourceText:
    """Return `text` with `comment`, unless it is empty, as a final excluded span."""
    span = ExcludedSpan(offset=len(text), text=f"\n\n{comment}", kind=SpanKind.COMMENT)
    return SourceText(text, [*get_excluded_spans(text), *([span] if comment else [])])


def find_brightspace_indexes(members: Sequence[ArchiveMember]) -> set[ArchiveMember]:
    """Return each of `members` that is the page on which Brightspace lists the submissions."""
    download_directories = {
        path.parent
        for member in members
        for path in (member.path, member.path.parent)
        if _BRIGHTSPACE_NAME_PATTERN.match(path.name)
    }
    return {
        member
        for member in members
        if member.path.name == "index.html" and member.path.parent in download_directories
    }


def exclude_canvas_heading(html: str) -> str:
    """Exclude the heading, with the assignment and the student's name, from Canvas's `html`."""
    if not (match := _CANVAS_HEADING_PATTERN.search(html)):
        return html
    span = ExcludedSpan(offset=0, text=f"{match[1]}\n\n", kind=SpanKind.BOILERPLATE)
    return SourceText(html[: match.start("heading")] + html[match.end("heading") :], [span])
