"""A small pattern language over words. `data/words.txt` documents its syntax.

Matching simulates a nondeterministic automaton: it tracks the set of positions reached, and never
backtracks. Its time grows with the number of words, not with the number of ways to match them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, cached_property
from typing import override

from corater.text.lexicon import list_frequent_words

type TokenForms = frozenset[str]
"""One token, as the words that it may stand for: several, if it is misspelled."""
type NormalizeWord = Callable[[bytes], Sequence[TokenForms]]
"""Maps a typed word to its tokens: several for a contraction, and none for a skipped word."""
type Positions = Collection[int]
type RequiredWords = Sequence[frozenset[str]]
"""A condition that holds if the text contains a word from each of these sets."""

SENTENCE_BOUNDARY = "."
"""The pseudo-word before, between and after sentences."""
_RANKED_WORD_COUNT = 5000
_UNRANKED_WORD_RANK = 10 * _RANKED_WORD_COUNT
_LEXEME_PATTERN = re.compile(r"[][(),!]|[^][(),!\s]+")
"""One of the operators `[](),!`, or a run of other non-space characters."""


class RulePattern:
    """A node of a parsed pattern."""

    first_words: frozenset[str] | None = None
    """A match starts with one of these words. None if it can start with any word, or be empty."""
    required_words: RequiredWords = ()
    """A necessary condition for a match."""

    def list_required_elements(self) -> Sequence[RulePattern]:
        """Return subpatterns that must each match somewhere within a match of this pattern."""
        return [self] if self.required_words else []

    def list_alternative_requirements(self) -> Sequence[RequiredWords]:
        """Return one `RequiredWords` per alternative; every match satisfies at least one."""
        return [self.required_words]

    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        """Return the end positions in `tokens` of all matches that begin at any of `starts`."""
        raise NotImplementedError

    def iter_spans(self, tokens: Sequence[TokenForms]) -> Iterator[range]:
        """Yield the span of every match in `tokens`, ordered by start and then by end."""
        starts: Positions = range(len(tokens))
        if first_words := self.first_words:
            starts = [
                index for index, token in enumerate(tokens) if not first_words.isdisjoint(token)
            ]
        # One pass from all starts rejects most sentences, before any start is tried by itself.
        if self.find_ends(tokens, starts):
            for start in starts:
                yield from (range(start, end) for end in sorted(self.find_ends(tokens, [start])))


class WordSet(RulePattern):
    def __init__(self, words: frozenset[str]) -> None:
        """Match one token that is any of `words`."""
        self.words = self.first_words = words
        self.required_words = [words]

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        is_disjoint, token_count = self.words.isdisjoint, len(tokens)
        return [
            start + 1 for start in starts if start < token_count and not is_disjoint(tokens[start])
        ]


class WordGap(RulePattern):
    def __init__(self, max_length: int, excluded_words: frozenset[str]) -> None:
        """Match up to `max_length` tokens, none of which is in `excluded_words`."""
        self._max_length, self._excluded_words = max_length, excluded_words

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        ends = set(starts)
        for start in starts:
            for index in range(start, min(start + self._max_length, len(tokens))):
                if not self._excluded_words.isdisjoint(tokens[index]):
                    break
                ends.add(index + 1)
        return ends


class OptionalGroup(RulePattern):
    def __init__(self, pattern: RulePattern) -> None:
        """Match `pattern`, or no tokens."""
        self.pattern = pattern

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        return {*starts, *self.pattern.find_ends(tokens, starts)}


class NegativeLookahead(RulePattern):
    def __init__(self, pattern: RulePattern) -> None:
        """Match no tokens, at a position where no match of `pattern` begins."""
        self._pattern = pattern

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        return [start for start in starts if not self._pattern.find_ends(tokens, [start])]


class Concatenation(RulePattern):
    def __init__(self, patterns: Sequence[RulePattern]) -> None:
        """Match each of `patterns` in turn."""
        self._patterns = patterns
        self.required_words = [words for pattern in patterns for words in pattern.required_words]
        optional_words: frozenset[str] = frozenset()
        for pattern in patterns:
            if isinstance(pattern, OptionalGroup) and pattern.pattern.first_words:
                optional_words |= pattern.pattern.first_words
            else:
                # With no optional prefix, the pattern's set is shared and not copied.
                self.first_words = pattern.first_words and (
                    optional_words | pattern.first_words if optional_words else pattern.first_words
                )
                break

    @override
    def list_required_elements(self) -> Sequence[RulePattern]:
        return [
            element for pattern in self._patterns for element in pattern.list_required_elements()
        ]

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        for pattern in self._patterns:
            if not (starts := pattern.find_ends(tokens, starts)):
                break
        return starts


class Alternation(RulePattern):
    def __init__(self, alternatives: Sequence[RulePattern]) -> None:
        """Match any of `alternatives`, each of which must start with a literal word."""
        for number, pattern in enumerate(alternatives, 1):
            if not pattern.first_words:
                raise ValueError(
                    f"alternative {number} of {len(alternatives)} must start with a literal word"
                )
        self._alternatives = alternatives
        self.first_words = frozenset[str]().union(
            *(pattern.first_words or () for pattern in alternatives)
        )
        # A match has a word from some alternative's rarest set, and from its second rarest, if any.
        rarest_sets = [
            sorted(pattern.required_words, key=estimate_frequency)[:2] for pattern in alternatives
        ]
        self.required_words = [
            frozenset[str]().union(*(word_sets[0] for word_sets in rarest_sets)),
            frozenset[str]().union(*(word_sets[-1] for word_sets in rarest_sets)),
        ]

    @override
    def list_alternative_requirements(self) -> Sequence[RequiredWords]:
        return [
            condition
            for pattern in self._alternatives
            for condition in pattern.list_alternative_requirements()
        ]

    @cached_property
    def _alternatives_by_first_word(self) -> dict[str, list[RulePattern]]:
        """Maps a word to the alternatives that can start with that word."""
        index = defaultdict(list)
        for pattern in self._alternatives:
            for word in pattern.first_words or ():
                index[word].append(pattern)
        return dict(index)

    @override
    def find_ends(self, tokens: Sequence[TokenForms], starts: Positions) -> Positions:
        return {
            end
            for start in starts
            if start < len(tokens)
            for word in tokens[start]
            for pattern in self._alternatives_by_first_word.get(word, ())
            for end in pattern.find_ends(tokens, [start])
        }


@cache
def estimate_frequency(words: frozenset[str]) -> float:
    """Estimate the total frequency of `words`, up to a constant factor, by Zipf's law."""
    ranks = _load_word_ranks()
    return sum(1 / ranks.get(word, _UNRANKED_WORD_RANK) for word in words)


@cache
def _load_word_ranks() -> dict[str, int]:
    words = [SENTENCE_BOUNDARY, *list_frequent_words(_RANKED_WORD_COUNT)]
    return {word: rank for rank, word in enumerate(words, 1)}


class RulePatternParser:
    """A recursive descent parser of patterns."""

    def __init__(
        self, inflect_word: Callable[[str], Collection[str]], gap_excluded_words: frozenset[str]
    ) -> None:
        """Start with no named classes.

        Args:
            inflect_word: Returns the forms that `word+` matches.
            gap_excluded_words: The words that a `~` gap cannot contain.
        """
        self._inflect_word = inflect_word
        self._excluded_by_gap_symbol = {
            "~": gap_excluded_words | {SENTENCE_BOUNDARY},
            "*": frozenset([SENTENCE_BOUNDARY]),
        }
        self._patterns_by_lexeme: dict[str, RulePattern] = {}
        """The named classes, and a cache of the atoms parsed so far."""
        self.words: set[str] = set()
        """Every word of every pattern parsed so far."""

    def define_class(self, name: str, source: str) -> None:
        """Parse `source`, and let later patterns refer to it as `name`."""
        self._patterns_by_lexeme[name] = self.parse(source)

    def parse(self, source: str) -> RulePattern:
        """Parse `source`, which may be several alternatives separated by commas."""
        return self._parse_group(iter([*_LEXEME_PATTERN.findall(source), ")"]))

    def _parse_group(self, lexemes: Iterator[str]) -> RulePattern:
        """Parse comma-separated alternatives, and consume the closing bracket."""
        sequences: list[list[RulePattern]] = [[]]
        while (lexeme := next(lexemes)) not in ")]":
            if lexeme == ",":
                sequences.append([])
            else:
                sequences[-1].append(self._parse_element(lexeme, lexemes))
        return _combine_alternatives(
            [
                patterns[0] if len(patterns) == 1 else Concatenation(patterns)
                for patterns in sequences
                if patterns
            ]
        )

    def _parse_element(self, lexeme: str, lexemes: Iterator[str]) -> RulePattern:
        if lexeme == "(":
            return self._parse_group(lexemes)
        if lexeme == "[":
            return OptionalGroup(self._parse_group(lexemes))
        if lexeme == "!":
            return NegativeLookahead(self._parse_element(next(lexemes), lexemes))
        if lexeme not in self._patterns_by_lexeme:
            self._patterns_by_lexeme[lexeme] = self._parse_atom(lexeme)
        return self._patterns_by_lexeme[lexeme]

    def _parse_atom(self, lexeme: str) -> RulePattern:
        if lexeme[0] in self._excluded_by_gap_symbol:
            return WordGap(int(lexeme[1:]), self._excluded_by_gap_symbol[lexeme[0]])
        if "/" in lexeme:
            return _combine_alternatives(
                [self._parse_element(atom, iter(())) for atom in lexeme.split("/")]
            )
        if lexeme.isupper():
            raise ValueError(f"the class {lexeme} is used before it is defined")
        words = frozenset(self._inflect_word(lexeme[:-1]) if lexeme[-1] == "+" else [lexeme])
        self.words |= words
        return WordSet(words)


def _combine_alternatives(alternatives: list[RulePattern]) -> RulePattern:
    """Build an alternation, merging its single words into one `WordSet` to test them at once."""
    word_sets = [pattern.words for pattern in alternatives if isinstance(pattern, WordSet)]
    if len(word_sets) > 1:
        phrases = [pattern for pattern in alternatives if not isinstance(pattern, WordSet)]
        alternatives = [WordSet(frozenset[str]().union(*word_sets)), *phrases]
    return alternatives[0] if len(alternatives) == 1 else Alternation(alternatives)
