"""Parse TOML that a person typed, and explain mistakes with quotation marks and backslashes."""

import logging
import re
import tomllib
from typing import Any

from corater.errors import InputError

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u201a\u00ab\u00bb"
_CURLY_STRING_END_PATTERN = re.compile(
    rf"""(?: ^[^"'\n]*+ (?:"[^"\n]*|'[^'\n]*) [{_CURLY_QUOTES}]\]?
           | ["'{_CURLY_QUOTES}]{{3}} (?<!"{{3}}) (?<!'{{3}})
    ) [ \t]*+$""",
    re.MULTILINE | re.VERBOSE,
)
"""Matches a line whose string seems to end with a curly quotation mark, or with three."""
_STRING_OR_COMMENT_PATTERN = re.compile(
    r"""\#.* | '{3}(?s:.*?)'{3,5} | '[^']*+'
    | (?P<basic> "{3}(?:[^"\\]++|\\(?s:.)|"(?!""))*+"{3,5} | "(?:[^"\\]++|\\.)*+" )""",
    re.VERBOSE,
)
"""Tokenizes valid TOML. Only a basic string, which is in double quotes, has escapes."""
_ESCAPE_PATTERN = re.compile(
    r"""\\(?P<command>
        [bef][A-Za-z]+ | r[a-z]+ | [nt][A-Za-z]+(?=[{^])
        | (?: t(?:imes|ext[a-z]*|heta|anh?|au|op?|frac|ilde|riangle[a-z]*|herefore|iny|binom)
            | n(?:eq|eg|ot|otin|abla|mid|[lg]eq|parallel|subseteq|ewline|oindent|[eu](?![.):]))
        )(?![A-Za-z])
    ) | \\(?P<ambiguous>[nt][a-z]{2}|tt|ni) | \\.""",
    re.VERBOSE,
)
r"""Matches an escape, and captures a LaTeX command that TOML would decode as a control character.

`\t` and `\n` are often intended, so they count only as the start of a known command, or of one
with an argument. Before any other lower-case word they are ambiguous.
"""
_CURLY_QUOTE_MESSAGE = (
    'a curly quotation mark cannot open or close a TOML string. Replace it with a straight one ("),'
    " and turn off smart quotes in the editor."
)
_BACKSLASH_HINT = (
    "To keep backslashes, put the text between three single quotes ('''...'''), or double each "
    "backslash (\\\\)."
)

log = logging.getLogger(__name__)


def parse_toml(source: str, source_name: str) -> dict[str, Any]:
    """Parse `source`, calling it `source_name` in messages.

    Raises:
        InputError: `source` is not valid TOML, or a LaTeX command in it would be read as an escape.
    """
    try:
        tables = tomllib.loads(source)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source_name}{_explain_syntax_error(error)}") from None
    except (ValueError, RecursionError) as error:  # a huge integer, or deep nesting
        raise InputError(f"{source_name} cannot be read as a TOML file: {error}.") from None
    ambiguous_offsets = []
    for token in _STRING_OR_COMMENT_PATTERN.finditer(source):
        for escape in _ESCAPE_PATTERN.finditer(token["basic"] or ""):
            if command := escape["command"]:
                line_number = _get_line_number(source, token.start() + escape.start())
                raise InputError(
                    f"{source_name}, line {line_number}: between double quotes, TOML reads the "
                    f"\\{command[0]} of \\{command[:30]} as a control character. "
                    f"{_BACKSLASH_HINT}"
                )
            if escape["ambiguous"]:
                ambiguous_offsets.append(token.start() + escape.start())
    if ambiguous_offsets:
        log.warning(
            "Warning: %s, line %d: \\n or \\t before a word is read as a line break or a tab, and "
            "not as LaTeX (%d in the file). %s",
            source_name,
            _get_line_number(source, ambiguous_offsets[0]),
            len(ambiguous_offsets),
            _BACKSLASH_HINT,
        )
    return tables


def _explain_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """Return the part of the message that follows the file's name."""
    source, offset = error.doc, error.pos
    if error.msg.startswith(("Unescaped '\\'", "Invalid hex value", "Escaped character")):
        line_number = _get_line_number(source, source.rfind("\\", 0, offset))
        return (
            f", line {line_number}: between double quotes, a backslash starts a TOML escape, and "
            f"this one is not valid. {_BACKSLASH_HINT}"
        )
    if source.startswith(tuple(_CURLY_QUOTES), offset):
        return f", line {error.lineno}: {_CURLY_QUOTE_MESSAGE}"
    # A string that is not closed may fail much later, so its line is only a suggestion.
    message = f" cannot be read as a TOML file: {error}."
    if match := _CURLY_STRING_END_PATTERN.search(source, 0, offset):
        line_number = _get_line_number(source, match.start())
        return f"{message} Check line {line_number}: {_CURLY_QUOTE_MESSAGE}"
    return f'{message} Put text between straight quotes, as in question = """Why?""".'


def _get_line_number(source: str, offset: int) -> int:
    return source.count("\n", 0, offset) + 1
