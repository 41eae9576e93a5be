"""Removal of the findings that mark a correct construction of `data/exceptions.txt`."""

from collections.abc import Iterable, Iterator
from functools import cache

from corater.data_files import iter_sections, read_data_file
from corater.proofreading.matching import SpanMatcher
from corater.proofreading.types import Finding, ProofreadText


def remove_exceptions(findings: Iterable[Finding], text: ProofreadText) -> Iterator[Finding]:
    """Yield those of `findings` that no exception for their kind overlaps in `text`."""
    matcher, kinds_by_pattern = _load_exceptions()
    for finding in findings:
        matches = matcher.find_matches(text, finding.start, finding.end)
        if not any(finding.kind in kinds_by_pattern[index] for index, _ in matches):
            yield finding


@cache
def _load_exceptions() -> tuple[SpanMatcher, list[list[str]]]:
    """Return the patterns' matcher, and the kinds of finding that each pattern cancels."""
    sections = dict(iter_sections(read_data_file(__package__, "exceptions")))
    definitions = (line.split("=") for line in sections.pop("classes"))
    word_classes = {name: words.split("|") for name, words in definitions}
    patterns = [pattern for lines in sections.values() for pattern in lines]
    kinds = [heading.lower().split() for heading, lines in sections.items() for _ in lines]
    return SpanMatcher(patterns, word_classes), kinds
