"""Reads a submitted text, which may be HTML, escaped HTML or Open edX's JSON."""

from collections.abc import Callable, Iterator

from corater.schema.source_text import SourceText, TextRun
from corater.text.characters import normalize_characters
from corater.text.html import has_escaped_markup, unescape_entities, unwrap_edx_json
from corater.text.mojibake import repair_mojibake
lazy from corater.text.html_text import extract_html_runs

_MAX_ESCAPE_DEPTH = 2
"""How many times HTML may have been escaped and still be parsed as markup."""


def read_markup(text: str, normalize: Callable[[str], str] = normalize_characters) -> SourceText:
    """Return the visible part of `text`, with the spans that its markup excludes.

    Args:
        text: The submitted text. If it is a `SourceText`, its spans keep their positions.
        normalize: Applied to the text and its spans, at the start and after each round of
            unescaping. Mojibake is repaired first.

    >>> text = read_markup("<p>A <s>bad </s>dog &amp; a cat.</p>")
    >>> text.strip(), text.restore_spans().strip()
    ('A dog & a cat.', 'A bad dog & a cat.')
    """

    def clean_text(text: str) -> str:
        return normalize(repair_mojibake(text))

    if isinstance(text, SourceText) and text.excluded_spans:
        runs = [run._replace(text=clean_text(run.text)) for run in text.iter_runs()]
    else:
        text = clean_text(unwrap_edx_json(text))
        if "<" not in text and "&" not in text:
            return SourceText(text)
        runs = [TextRun(text)]
    return SourceText.from_runs(
        decoded_run for run in runs for decoded_run in _decode_run(run, clean_text)
    )


def _decode_run(
    source_run: TextRun, clean_text: Callable[[str], str], escape_depth: int = 0
) -> Iterator[TextRun]:
    """Parse the tags of `source_run` if it is visible, and decode its character references."""
    has_tags = source_run.kind is None and "<" in source_run.text
    for run in extract_html_runs(source_run.text) if has_tags else [source_run]:
        if "&" not in run.text:
            yield run
            continue
        unescaped_run = run._replace(text=clean_text(unescape_entities(run.text)))
        if escape_depth < _MAX_ESCAPE_DEPTH and has_escaped_markup(run.text):
            yield from _decode_run(unescaped_run, clean_text, escape_depth + 1)
        else:
            yield unescaped_run
