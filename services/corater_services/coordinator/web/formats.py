"""Formatting numbers, times, labels and URLs for the pages."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

from markupsafe import Markup

from corater.schema.source_text import TextRun
from corater.text.markup import read_markup
from corater.text.unclear import is_unclear

_MISSING_VALUE = "\N{EN DASH}"
_DURATION_UNITS = (("days", 86400), ("h", 3600), ("min", 60))
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")


def build_url(path: str, **query: object) -> str:
    """Return `path` with the parameters of `query` that are not None.

    Ids and names go in the query, because a browser would resolve the id `..` in a path.
    """
    query_string = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{path}?{query_string}" if query_string else path


def format_integer(number: float) -> str:
    """Format `number` with thousands separators and no decimals."""
    return f"{number:,.0f}"


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, which takes an "s" unless the count is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_score(score: float | None) -> str:
    """Format `score` without trailing zeros, or None as a dash."""
    return _MISSING_VALUE if score is None else f"{score:z.10g}"


def format_number(number: float | None, format_spec: str = "z.2f") -> str:
    """Format `number` by `format_spec`, or None as a dash."""
    return _MISSING_VALUE if number is None else format(number, format_spec)


def format_timestamp(timestamp: float, time_format: str = "%H:%M") -> Markup:
    """Format `timestamp` as a `<time>` element in UTC, with `time_format` after the date."""
    utc_time = datetime.fromtimestamp(timestamp, UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        utc_time.isoformat(timespec="seconds"), f"{utc_time:%Y-%m-%d {time_format}} UTC"
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that gives a value of at least 2, or else in seconds."""
    for unit, unit_seconds in _DURATION_UNITS:
        if seconds >= 2 * unit_seconds:
            return f"{seconds // unit_seconds:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def format_identifier(identifier: str) -> str:
    """Replace the underscores and dots of `identifier` by spaces."""
    return identifier.replace("_", " ").replace(".", " ")


def format_condition_code(code: str) -> str:
    """Format `code` as a label, such as "Non-English" for `non_english`."""
    label = format_identifier(code).capitalize()
    return label.replace("english", "English").replace("Non ", "Non-")


def split_paragraphs(text: str) -> list[str]:
    """Split `text` at blank lines, removing markup but keeping spelling and line breaks."""
    visible_text = read_markup(text, normalize=str).replace("\r\n", "\n")
    return [block.strip("\n") for block in _BLANK_LINE.split(visible_text) if block.strip()]


def list_unclear_runs(text: str) -> list[TextRun]:
    """Return the visible and excluded runs of `text`, or none if its reading is not in doubt."""
    source = read_markup(text, normalize=str)
    return list(source.iter_runs()) if is_unclear(source) else []


TEMPLATE_FILTERS = frozendict(
    integer=format_integer,
    count_of=format_count,
    score=format_score,
    number=format_number,
    timestamp=format_timestamp,
    duration=format_duration,
    words=format_identifier,
    code_label=format_condition_code,
    paragraphs=split_paragraphs,
    unclear_runs=list_unclear_runs,
)
"""The Jinja filters, by the names that the templates use."""
