"""Matching of rules against sentences.

Two prefilters leave few rules to run on any sentence. The coarse filter tests each rule's required
words. For the rules that pass, the fine filter tests the alternatives of each required element.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import chain
from operator import or_

from corater.referrals.welfare.patterns import SENTENCE_BOUNDARY, NormalizeWord, RulePattern
from corater.referrals.welfare.prefilter import BitsetPrefilter
from corater.referrals.welfare.rules import Concern, WelfareRule
from corater.referrals.words import SentenceWords

MAX_CHUNK_WORDS = 40
"""The maximum number of words that are matched together."""
_BOUNDARY_WORD = SENTENCE_BOUNDARY.encode()

type WordChunk = tuple[int, SentenceWords]
"""The index in the text of a chunk's first word, and its words."""


class RuleMatcher:
    def __init__(self, rules: Iterable[WelfareRule], normalize_word: NormalizeWord) -> None:
        """Index `rules` in the prefilters. `normalize_word` maps a typed word to its tokens."""
        self._normalize_word = normalize_word
        self._coarse_filter = BitsetPrefilter(normalize_word, max_sets=5, cache_size=40_000)
        self._fine_filter = BitsetPrefilter(normalize_word, max_sets=3, cache_size=5000)

        @cache  # many rules share the elements that named classes define
        def add_element(element: RulePattern) -> int:
            conditions = element.list_alternative_requirements()
            return reduce(or_, map(self._fine_filter.add_condition, conditions))

        self._rules_by_guard: dict[int, list[tuple[WelfareRule, list[int]]]] = defaultdict(list)
        """Maps a coarse guard's bit length to its rules, each with its elements' fine guards."""
        self._all_guards = self._multipart_guards = 0
        for rule in rules:
            guard = self._coarse_filter.add_condition(
                [word_set for pattern in rule.patterns for word_set in pattern.required_words]
            )
            element_guards = [
                add_element(element)
                for pattern in rule.patterns
                for element in pattern.list_required_elements()
            ]
            self._rules_by_guard[guard.bit_length()].append((rule, element_guards))
            self._all_guards |= guard
            if len(rule.patterns) > 1:
                self._multipart_guards |= guard

    def iter_matches(self, chunks: Iterable[WordChunk]) -> Iterator[tuple[Concern, WordChunk]]:
        """Yield each of `chunks` that a rule matches, with that rule's concern.

        A rule with several patterns is also tried on two adjacent chunks, if neither has matched
        and together they have at most `MAX_CHUNK_WORDS`.
        """
        # The methods are bound once, outside the loop.
        encode, evaluate = self._coarse_filter.encode_words, self._coarse_filter.evaluate_conditions
        previous_words: SentenceWords = []
        previous_end = previous_bits = 0
        for start, words in chunks:
            bits = encode(words)
            guards = evaluate(bits) & self._all_guards
            if guards and (concern := self._find_concern(guards, words)):
                yield concern, (start, words)
                words = []  # a matched chunk is not paired with the next chunk
            elif (
                previous_words
                and previous_end == start
                and len(previous_words) + len(words) <= MAX_CHUNK_WORDS
            ):
                guards = evaluate(bits | previous_bits) & self._multipart_guards
                if guards and (
                    concern := self._find_concern(guards, [*previous_words, _BOUNDARY_WORD, *words])
                ):
                    yield concern, (start - len(previous_words), previous_words + words)
            previous_words, previous_end, previous_bits = words, start + len(words), bits

    def _find_concern(self, guards: int, words: SentenceWords) -> Concern | None:
        """Return the concern of the first rule that matches, from the highest of `guards` down."""
        fine_filter = self._fine_filter
        has_any_guard = fine_filter.evaluate_conditions(fine_filter.encode_words(words)).__and__
        while guards:
            bit_length = guards.bit_length()
            guards ^= 1 << bit_length - 1
            for rule, element_guards in self._rules_by_guard[bit_length]:
                if all(map(has_any_guard, element_guards)):
                    bounded_words = [_BOUNDARY_WORD, *words, _BOUNDARY_WORD]
                    tokens = chain.from_iterable(map(self._normalize_word, bounded_words))
                    if rule.matches(list(tokens)):
                        return rule.concern
        return None
