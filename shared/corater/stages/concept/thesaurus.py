"""Loading of Roget's or a user's thesaurus, for training. A model stores only `WordSenses`."""

import contextlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

lazy from roget import RogetBuilder

from corater.documents.encoding import detect_encoding, read_lines
from corater.errors import InputError, format_list

type Thesaurus = dict[str, tuple[str, ...]]
"""The words of each concept, by the concept's name."""

_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")


@cache
def load_roget_thesaurus() -> Thesaurus:
    """Load the 1,044 heads of Roget's Thesaurus (1911), with their one-word entries."""
    with contextlib.redirect_stdout(io.StringIO()):  # the lazy import prints a message
        builder_class = RogetBuilder

    def iter_words(node: Any) -> Iterator[str]:
        if _WORD.fullmatch(node.key):
            yield node.key.lower()
        for child in node.child:
            yield from iter_words(child)

    return {
        f"{head.key} ({number})": tuple(iter_words(head))
        for number, head in builder_class().parse().headWordIndex.items()
    }


def read_thesaurus(path: Path) -> Thesaurus:
    """Read the file at `path`, whose lines are like `size: little, small, minor` or start with #.

    Raises:
        InputError: A line is malformed, or the file has no concept.
    """
    concepts = defaultdict[str, tuple[str, ...]](tuple)
    invalid_line_numbers = []
    for line_number, line in enumerate(read_lines(path, detect_encoding(path), str(path)), 1):
        cells = [cell.strip().strip('"').strip() for cell in re.split(r"[:,;\t|]", line)]
        name, *words = [cell for cell in cells if cell] or ["#"]
        if name.startswith("#"):
            continue
        if not words or not all(_WORD.fullmatch(word) for word in words):
            invalid_line_numbers.append(line_number)
        concepts[name] += tuple(word.lower() for word in words)
    if invalid_line_numbers or not concepts:
        cause = (
            f"line {format_list(invalid_line_numbers)} cannot be read"
            if invalid_line_numbers
            else "it holds no concept"
        )
        raise InputError(
            f"{path}: {cause}. Give each concept a line with its name and then single words, "
            "such as `size: little, small, minor`; start any other line with #."
        )
    return dict(concepts)
