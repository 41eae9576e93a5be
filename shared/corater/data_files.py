"""Reading and parsing of the text files in a package's `data` directory."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files


def read_data_file(package: str, name: str) -> str:
    """Return `data/NAME.txt` for `name` in `package`, without its blank and `#` comment lines."""
    text = (files(package) / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return "\n".join(line for line in text.splitlines() if line and not line.startswith("#"))


@cache
def read_word_pairs(package: str, name: str, heading: str) -> frozendict[str, str]:
    """Return the `key=value` entries under `heading` of the data file `name` in `package`.

    An underscore in an entry stands for a space.
    """
    entries = parse_word_lists(read_data_file(package, name))[heading]
    pairs = (entry.replace("_", " ").split("=") for entry in entries)
    return frozendict((key, value) for key, value in pairs)


def iter_sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and the lines of each section of `text`.

    A section is an unindented `heading:`, the rest of that line, and the indented lines below.
    """
    for section in text.replace("\n ", "\0").splitlines():
        heading, _, body = section.partition(":")
        yield heading, [line.strip() for line in body.split("\0") if line.strip()]


def parse_word_lists(text: str) -> dict[str, list[str]]:
    """Return the whitespace-separated words of each section of `text`, by heading."""
    return {heading: " ".join(lines).split() for heading, lines in iter_sections(text)}
