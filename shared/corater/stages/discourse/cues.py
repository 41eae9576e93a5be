"""Cue detection: find the lexicon's terms, and decide from their context whether they are cues."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import compress, count, islice, pairwise, product
from typing import NamedTuple

from corater.data_files import iter_sections
from corater.errors import ModelError
from corater.schema.cues import CueRole, Relation, encode_cue
from corater.schema.payload import Span, Tokens

# The lexicon comes from a model file, so its expansion is bounded.
_MAX_TERMS = 20_000
_MAX_TERM_WORDS = 8

# These patterns match strings of the tag characters in `schema.tags`.
_LEAD_IN = re.compile("[`(%]?(?:[CU],?|a,)?")
"""What may precede a term at the head of a sentence, such as a quotation mark or "and"."""
_CLAUSE = re.compile(
    "(?:[px]|[dDo]?[jklq]{0,3}[nsNS]{1,3}(?:i[do]?j?[nsNSp])?|d|g[nsNS]?)a?[uzemv]"
)
"""The start of a clause: a subject, an optional adverb and a verb."""
_PAUSE_OR_CLAUSE = re.compile(f"[,:]|[pxdo]|[iR][pxd]|(?<=[aU]){_CLAUSE.pattern}|(?<=a)[vz]")
_PAUSE = re.compile("[,:.]")
_CLAIM = re.compile(f"[,:`]|[iwWR]|{_CLAUSE.pattern}")


class CueContext(NamedTuple):
    """The position of a term in its sentence, as indices into the essay's `tags`."""

    tags: str
    sentence_start: int
    start: int
    end: int
    sentence_end: int

    def is_sentence_initial(self) -> bool:
        return bool(_LEAD_IN.fullmatch(self.tags, self.sentence_start, self.start))

    def get_previous_tag(self) -> str:
        """Return the tag before the term, or "" at the start of the sentence."""
        return self.tags[self.start - 1] if self.start > self.sentence_start else ""

    def is_followed_by(self, pattern: re.Pattern[str]) -> bool:
        """Return whether `pattern` matches the tags after the term, within the sentence."""
        return bool(pattern.match(self.tags, self.end, self.sentence_end))


def _is_marker(context: CueContext) -> bool:
    """Return whether the term is a discourse marker.

    True in "First, it has" and "First we"; false in "The first time" and "First prize went".
    """
    previous_tag = context.get_previous_tag()
    if context.is_sentence_initial() or previous_tag in (":", ",", "C"):
        return context.is_followed_by(_PAUSE if previous_tag == "," else _PAUSE_OR_CLAUSE)
    return False


def _is_aside(context: CueContext) -> bool:
    return context.get_previous_tag() in ("", ",", ":", "(") and context.is_followed_by(_PAUSE)


def _is_joining(context: CueContext) -> bool:
    return (
        context.is_sentence_initial()
        or context.get_previous_tag() in (",", ":")
        or context.is_followed_by(_CLAUSE)
    )


type _ContextPredicate = Callable[[CueContext], bool]

_CONTEXT_PREDICATES: frozendict[str, _ContextPredicate] = frozendict(
    anywhere=lambda context: True,
    opening=CueContext.is_sentence_initial,
    marker=_is_marker,
    aside=_is_aside,
    linking=lambda context: context.is_followed_by(_CLAUSE),
    joining=_is_joining,
    claim=lambda context: context.is_followed_by(_CLAIM),
    verb=lambda context: context.tags[context.end - 1] in "vuzeghm",
    adverb=lambda context: context.tags[context.end - 1] in "abc",
)
"""Keyed by the context names that `data/cues.txt` documents and that stored lexicons use."""


class CueRule(NamedTuple):
    """One sense of a term: the context in which the term is a cue, and its relation and role."""

    matches_context: _ContextPredicate
    relation: Relation
    role: CueRole


class CueFinder:
    """Finds the cues of `lexicon`, which has the format of `data/cues.txt`.

    Raises:
        ModelError: The lexicon is malformed.
    """

    def __init__(self, lexicon: str) -> None:
        self._rules_by_term: dict[tuple[str, ...], list[CueRule]] = {}
        try:
            for term, rule in islice(_parse_lexicon(lexicon), _MAX_TERMS):
                self._rules_by_term.setdefault(term, []).append(rule)
        except LookupError, ValueError:
            raise ModelError("The model's cue lexicon is damaged. Train it again.") from None
        self._one_word_terms = {term[0] for term in self._rules_by_term if len(term) == 1}
        self._lengths_by_bigram: dict[tuple[str, ...], list[int]] = {}
        """The lengths of the terms that start with each pair of words, longest first."""
        for term in sorted(self._rules_by_term, key=len, reverse=True):
            if len(term) > 1 and len(term) not in self._lengths_by_bigram.setdefault(term[:2], []):
                self._lengths_by_bigram[term[:2]].append(len(term))

    def __call__(self, tokens: Tokens) -> Iterator[Span]:
        """Yield the cues in `tokens` without overlaps, preferring the longest at each start."""
        words = tuple(tokens.words.lower().split())
        # These scans run in C, so the loop below visits only the few words that can start a term.
        candidate_starts = {
            *compress(count(), map(self._one_word_terms.__contains__, words)),
            *compress(count(), map(self._lengths_by_bigram.__contains__, pairwise(words))),
        }
        sentence_bounds = (*tokens.sentences, len(words))
        previous_end = 0
        for start in sorted(candidate_starts):
            if start < previous_end:
                continue
            next_sentence = bisect_right(sentence_bounds, start)
            sentence_end = sentence_bounds[next_sentence]
            for length in (*self._lengths_by_bigram.get(words[start : start + 2], ()), 1):
                end = start + length
                rules = self._rules_by_term.get(words[start:end])
                if rules and end <= sentence_end:
                    sentence_start = sentence_bounds[next_sentence - 1]
                    context = CueContext(tokens.tags, sentence_start, start, end, sentence_end)
                    if kind := _classify_cue(rules, context):
                        previous_end = end
                        yield start, end, kind
                        break


def _classify_cue(rules: list[CueRule], context: CueContext) -> int | None:
    """Return the span kind from the first rule that matches the context, if any does."""
    for matches_context, relation, role in rules:
        if matches_context(context):
            # A term can start an argument only at the head of a sentence.
            starts_argument = role and context.is_sentence_initial()
            return encode_cue(relation, role if starts_argument else CueRole.DEVELOPMENT)
    return None


def _parse_lexicon(lexicon: str) -> Iterator[tuple[tuple[str, ...], CueRule]]:
    """Yield each term, with its `a|b` alternatives expanded, and its rule."""
    for heading, lines in iter_sections(lexicon):
        relation, role, context_name = heading.split()
        predicate = _CONTEXT_PREDICATES[context_name]
        rule = CueRule(predicate, Relation[relation.upper()], CueRole[role.upper()])
        for entry in filter(str.strip, ";".join(lines).split(";")):
            alternatives = [slot.split("|") for slot in entry.split()[:_MAX_TERM_WORDS]]
            for words in product(*alternatives):
                yield tuple(filter(None, words)) or ("",), rule
