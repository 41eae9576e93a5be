"""Rule-based findings.

The parse stage's usage errors are narrowed to the words that must change, and get corrections, by
`data/corrections.txt`. `data/rules.txt` adds errors that no score counts.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from corater.data_files import iter_sections, read_data_file, read_word_pairs
from corater.proofreading.corrections import build_finding
from corater.proofreading.edits import Edit
from corater.proofreading.exceptions import remove_exceptions
from corater.proofreading.matching import SpanMatcher
from corater.proofreading.types import Finding, ProofreadText, match_case
from corater.schema.payload import SpanArray
from corater.schema.record import Floats
from corater.schema.syntax import Usage

_MIN_CONFIRMING_PROBABILITY = 0.3
"""If the edit tagger gives a rule's edit at least this probability, the finding is certain."""
_MAX_JUNCTION_TOKENS = 6
"""A run-on span of at most this length starts where the two sentences meet."""
_LOW_PRECISION_KINDS = (Usage.FRAGMENT, Usage.RUN_ON)


class _CorrectionRule(NamedTuple):
    kind: str
    pattern: str
    replacement: str
    """Text or a directive, as `data/corrections.txt` documents."""


class _RuleMatch(NamedTuple):
    kind: str
    start: int
    end: int
    replacement: str


class _RuleSet:
    """The rules of `data/<name>.txt`."""

    def __init__(self, name: str) -> None:
        self._rules = [
            _CorrectionRule(kind.lower(), *line.split(" => "))
            for kind, lines in iter_sections(read_data_file(__package__, name))
            for line in lines
        ]
        self._matcher = SpanMatcher(rule.pattern for rule in self._rules)

    def find_matches(self, text: ProofreadText, start: int, end: int) -> list[_RuleMatch]:
        """Return, in rule order, the matches within the tokens of `text` from `start` to `end`."""
        return [
            _RuleMatch(
                self._rules[index].kind, span.start, span.stop, self._rules[index].replacement
            )
            for index, span in self._matcher.find_matches(text, start, end)
            if start <= span.start and span.stop <= end
        ]


_load_rule_set = cache(_RuleSet)


def find_rule_errors(
    text: ProofreadText, usage_spans: SpanArray, edit_probabilities: Floats
) -> Iterator[Finding]:
    """Return the findings for the parse stage's errors, and then those from `data/rules.txt`.

    Args:
        text: The essay.
        usage_spans: The errors that the parse stage found in `text`.
        edit_probabilities: The edit tagger's output, of shape (tokens, edits). Some rules are
            certain only if the tagger confirms them.
    """
    return remove_exceptions(_iter_findings(text, usage_spans, edit_probabilities), text)


def _iter_findings(
    text: ProofreadText, usage_spans: SpanArray, edit_probabilities: Floats
) -> Iterator[Finding]:
    sentences_with_doubled_word: set[int] = set()
    for usage, start, end in zip(
        usage_spans.kinds, usage_spans.starts, usage_spans.ends, strict=True
    ):
        kind = Usage(usage).name.lower()
        matches = _load_rule_set("corrections").find_matches(text, start, end)
        first_match = next((match for match in matches if match.kind == kind), None)
        if usage == Usage.DOUBLED_WORD:
            # One finding per sentence is enough, even if every word in it is doubled.
            sentence = bisect_right(text.tokens.sentences, start)
            if sentence not in sentences_with_doubled_word:
                sentences_with_doubled_word.add(sentence)
                yield Finding(end - 1, end, kind, "")
        elif usage == Usage.RUN_ON and end - start <= _MAX_JUNCTION_TOKENS:
            edit = Edit.SPLICE if text.words[start] == "," else Edit.RUN_ON
            is_confirmed = bool(edit_probabilities[start, edit] >= _MIN_CONFIRMING_PROBABILITY)
            yield build_finding(edit, text, start)._replace(is_certain=is_confirmed)
        elif first_match:
            yield _apply_replacement(first_match, text, edit_probabilities)
        elif usage == Usage.PUNCTUATION and end - start == 1 and text.words[start].isalpha():
            yield Finding(start, end, kind, message_key="unended")
        else:
            yield Finding(start, end, kind, is_certain=usage not in _LOW_PRECISION_KINDS)
    for match in _load_rule_set("rules").find_matches(text, 0, len(text.scored_words)):
        yield _apply_replacement(match, text, edit_probabilities)


def _apply_replacement(
    match: _RuleMatch, text: ProofreadText, edit_probabilities: Floats
) -> Finding:
    """Return the finding for a match, with the correction that its replacement specifies."""
    words, directive = text.words[match.start : match.end], match.replacement.removeprefix("@")
    finding = Finding(match.start, match.end, match.kind)
    if directive.upper() in Edit.__members__ and directive != match.replacement:
        edit = Edit[directive.upper()]
        # A lower-case directive always applies. Any other needs the tagger's confirmation.
        if (
            directive.islower()
            or edit_probabilities[match.start, edit] >= _MIN_CONFIRMING_PROBABILITY
        ):
            finding = build_finding(edit, text, match.start)
            return finding._replace(kind=match.kind) if finding.is_certain else finding
        return finding._replace(is_certain=False)
    if match.replacement == "@dropped":
        return build_finding(Edit.DROP, text, match.start)._replace(kind=match.kind)
    template = {
        "?": None,
        "@listed": read_word_pairs(__package__, "forms", "meant").get("".join(words).lower()),
        "@joined": "".join(words),
        "@capital": words[0][0].upper() + words[0][1:],
    }.get(match.replacement, match.replacement)
    if template is None:
        return finding
    if template == "$1,":
        finding = finding._replace(message_key="comma_after")
    correction = re.sub(r"\$(\d)", lambda reference: words[int(reference[1]) - 1], template)
    correction = re.sub(r"^i(?=')", "I", correction)
    return finding._replace(
        correction=correction if "$" in template else match_case(words[0], correction)
    )
