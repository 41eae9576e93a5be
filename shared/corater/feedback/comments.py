"""The wording of the comments, which is in `data/comments.toml`."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from corater.feedback.records import FeedbackComment, Quote
from corater.schema.record import Record


class CommentTemplate(Record):
    """One table of `data/comments.toml`."""

    title: str
    message: str
    """May contain the placeholder `{word}`."""
    error_kinds: tuple[str, ...] = ()
    """The proofreader's kinds of error that the comment is about, if any."""
    weight: float = 0
    """The priority of a next step about one certain error of `error_kinds`."""


@cache
def load_comment_templates() -> dict[str, CommentTemplate]:
    """Return the template of each kind of comment, in the file's order."""
    tables = tomllib.loads((files(__package__) / "data" / "comments.toml").read_text("utf-8"))
    return {kind: CommentTemplate(**fields) for kind, fields in tables.items()}


def build_comment(kind: str, quotes: Iterable[Quote], word: str = "") -> FeedbackComment:
    """Build a comment on `quotes` from the template `kind`, with `word` in its placeholder."""
    template = load_comment_templates()[kind]
    message = template.message.format(word=word)
    return FeedbackComment(kind=kind, title=template.title, message=message, quotes=tuple(quotes))
