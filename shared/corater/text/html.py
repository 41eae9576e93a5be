"""The encodings that submitted HTML arrives in: character references, and Open edX's JSON."""

import html
import json
import re
from html.entities import html5

TAG_NAME = r"[a-z][\w:-]{0,60}+"
_ESCAPED_MARKUP = re.compile(rf"&(?:amp;)?(?:lt|#60|#x3c);(?:/{TAG_NAME}|br ?/?)(?:&|>)", re.I)
_ENTITY = re.compile(r"&(?:amp;){0,2}([A-Za-z]\w{1,30}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")


def unwrap_edx_json(text: str) -> str:
    """Join the answers if `text` is Open edX's `{"parts": [{"text": ...}]}`; else return it."""
    if not text.lstrip().startswith("{"):
        return text
    try:
        return "\n\n".join(part["text"] for part in json.loads(text, strict=False)["parts"])
    except ValueError, LookupError, TypeError, RecursionError:
        return text


def has_escaped_markup(text: str) -> bool:
    """Return whether `text` has an escaped end tag or `<br>`, so that whole elements were escaped.

    An escaped start tag alone is taken to be the student's own text.
    """
    return _ESCAPED_MARKUP.search(text) is not None


def unescape_entities(text: str) -> str:
    """Decode the HTML character references in `text`, even if their `&` is itself escaped."""
    return _ENTITY.sub(_unescape_entity, text)


def _unescape_entity(entity: re.Match[str]) -> str:
    """Decode `entity` by its whole name; `html.unescape` would find `&not` in `&nothing;`."""
    name = entity[1]
    reference = f"&{name};"
    return html.unescape(reference) if name[0] == "#" else html5.get(f"{name};", reference)
