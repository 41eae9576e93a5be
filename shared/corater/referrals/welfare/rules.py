"""The welfare rules, and their loading from `data/`."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from corater.data_files import iter_sections, parse_word_lists, read_data_file
from corater.referrals.welfare.patterns import (
    SENTENCE_BOUNDARY,
    Concatenation,
    RulePattern,
    RulePatternParser,
    TokenForms,
    WordSet,
)
from corater.referrals.welfare.token_normalization import TokenNormalizer
from corater.referrals.words import extract_visible_text, split_words
from corater.text.inflection import generate_inflections

_MAX_MATCH_TOKENS = 32
"""The matches of all of a rule's patterns must lie within this many tokens."""
_MAX_SPANS_PER_PATTERN = 8
"""Bounds the combinations of spans that are tried for one rule."""


class Concern(StrEnum):
    SUICIDE = "suicide"
    SELF_HARM = "self-harm"
    ABUSE = "abuse"
    NEGLECT = "neglect"
    THREAT = "threat"
    PHRASE = "phrase"
    """One of the operator's custom phrases."""


class WelfareRule(NamedTuple):
    """One line of a rule file, with the exceptions of its group."""

    concern: Concern
    patterns: Sequence[RulePattern]
    """All must match, on disjoint spans, in any order."""
    exceptions: Sequence[RulePattern] = ()
    """An exception's match cancels any match of `patterns` that it overlaps and extends beyond."""

    def matches(self, tokens: Sequence[TokenForms]) -> bool:
        """Return whether the rule matches `tokens`."""
        spans_by_pattern = []
        for pattern in self.patterns:
            if not (spans := list(pattern.iter_spans(tokens))):
                return False
            spans_by_pattern.append(spans)
        exception_spans = [
            span for exception in self.exceptions for span in exception.iter_spans(tokens)
        ]
        valid_spans = (
            [span for span in spans if not _is_cancelled(span, exception_spans)]
            for spans in spans_by_pattern
        )
        for combination in product(*(spans[:_MAX_SPANS_PER_PATTERN] for spans in valid_spans)):
            positions = set[int]().union(*combination)
            is_disjoint = len(positions) == sum(map(len, combination))
            if is_disjoint and max(positions) - min(positions) < _MAX_MATCH_TOKENS:
                return True
        return False


def _is_cancelled(span: range, exception_spans: Sequence[range]) -> bool:
    for exception in exception_spans:
        overlaps = exception.start < span.stop and span.start < exception.stop
        if overlaps and (exception.start < span.start or exception.stop > span.stop):
            return True
    return False


def load_rules(phrases: Sequence[str]) -> tuple[list[WelfareRule], TokenNormalizer]:
    """Return the packaged rules plus one for each of `phrases`, and their words' normalizer."""
    lists = parse_word_lists(read_data_file(__package__, "words"))
    replacements = _parse_mapping(lists["rewritten"]) | dict.fromkeys(lists["skipped"], ())
    parser = RulePatternParser(generate_inflections, frozenset(lists["gap breakers"]))
    for name, lines in iter_sections(read_data_file(__package__, "classes")):
        parser.define_class(name, " ".join(lines))
    rules = [
        rule
        for concern in Concern
        if concern is not Concern.PHRASE
        for rule in _read_rule_file(concern, parser)
    ]

    for phrase in phrases:
        typed_words = [word.decode() for word in split_words(extract_visible_text(phrase))]
        phrase_words = [
            word
            for typed_word in typed_words
            for word in replacements.get(typed_word, [typed_word])
        ]
        if phrase_words:
            pattern = Concatenation([WordSet(frozenset([word])) for word in phrase_words])
            rules.append(WelfareRule(Concern.PHRASE, [pattern]))
            parser.words.update(phrase_words)
    confusions = _parse_mapping(lists["confused"])
    return rules, TokenNormalizer(parser.words - {SENTENCE_BOUNDARY}, replacements, confusions)


def _read_rule_file(concern: Concern, parser: RulePatternParser) -> Iterator[WelfareRule]:
    exceptions: list[RulePattern] = []
    for heading, lines in iter_sections(read_data_file(__package__, concern)):
        if heading == "unless":
            # The rules of the previous group hold this list, so extending it in place updates them.
            exceptions += map(parser.parse, lines)
        else:
            exceptions = [parser.parse("NOT_MEANT")]
            for line in lines:
                yield WelfareRule(concern, list(map(parser.parse, line.split("&"))), exceptions)


def _parse_mapping(entries: Sequence[str]) -> dict[str, Sequence[str]]:
    """Parse entries such as `a,b=c,d`, which maps both "a" and "b" to ["c", "d"]."""
    pairs = (entry.split("=") for entry in entries)
    return {key: values.split(",") for keys, values in pairs for key in keys.split(",")}


def load_watched_words() -> frozenset[bytes]:
    """Return the watched words. A sentence is scored only if it contains at least one."""
    return frozenset(
        map(str.encode, parse_word_lists(read_data_file(__package__, "words"))["watched"])
    )
