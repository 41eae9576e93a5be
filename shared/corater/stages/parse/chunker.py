"""Chunking and clause detection, by a cascade of regular expressions in the style of Abney's CASS.

Level 0 refines each token's tag to a one-character code, using its word class. Level 1 groups the
codes into chunks, and gives each chunk a one-character symbol. Level 2 finds clauses in the string
of symbols. Every repetition is bounded, so the time is linear. At every level `^` separates
sentences and no rule matches across it, so a whole batch is parsed as one string.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from corater.numerics.cache import BoundedCache
from corater.schema import tags
from corater.schema.payload import SpanArray
from corater.schema.record import Ints
from corater.schema.syntax import Syntax
from corater.schema.tags import Tag

BOUNDARY = "^"

# Level 0. A code is the tag itself, except for:
#   verbs, as base, finite, -ing and participle:  v u g h ordinary;  V U G H saying;
#       1 2 3 4 telling;  B E I J be;  A F 5 6 have;  m modal or do;  M subjunctive modal
#   P subject pronoun    Q object pronoun    f "fact"    z "way"    k "sure"    c "because"
#   b "after"    T "that"    w "which", "who"    W "what"    x "how"    R "when"    L "where"
#   e "if"    S "so"    Y "as"    : a pause longer than a comma    ? a question mark
_VERB_FORM_INDICES = {Tag.VB: 0, Tag.VBP: 1, Tag.VBZ: 1, Tag.VBD: 1, Tag.VBG: 2, Tag.VBN: 3}
_CODE_BY_WORD = {
    "?": "?",
    "that": "T",
    "if": "e",
    "so": "S",
    "as": "Y",
    "when": "R",
    "where": "L",
    "whether": "x",
}
_MERGED_TAGS = str.maketrans("SklbcUx", "NjjaaXP")


def encode_token(
    word: str, lemma: str, tag: str, word_classes: Mapping[str, frozenset[str]]
) -> str:
    """Return a token's level 0 code.

    Args:
        word: The token in lower case.
        lemma: The token's lemma.
        tag: The token's `Tag` character.
        word_classes: The word lists of `data/classes.txt`, by name.
    """
    if tag in tags.VERB:
        form = _VERB_FORM_INDICES[Tag(tag)]
        if lemma in ("be", "have"):
            return ("BEIJ" if lemma == "be" else "AF56")[form]
        if lemma == "do" and form == 1:
            return "m"
        if lemma in word_classes["telling"]:
            return "1234"[form]
        return ("VUGH" if lemma in word_classes["saying"] else "vugh")[form]
    if tag in (Tag.COMMA, Tag.COLON, Tag.SYMBOL) and word[0] in ";:-.":
        return ":"
    if tag == Tag.MD:
        return "M" if word in word_classes["subjunctive"] else "m"
    if word in _CODE_BY_WORD and not (word == "that" and tag == Tag.DT):
        return _CODE_BY_WORD[word]
    if tag in tags.WH_WORD and word not in word_classes["subordinator"]:
        return "w" if word in ("which", "who", "whom", "whose") else "x" if tag == Tag.WRB else "W"
    for class_name, required_tags, code in _REFINEMENTS:
        if tag in required_tags and lemma in word_classes[class_name]:
            return code
    return tag.translate(_MERGED_TAGS)


_REFINEMENTS = (
    ("subject_pronoun", Tag.PRP, "P"),
    ("object_pronoun", Tag.PRP, "Q"),
    ("factual", tags.COMMON_NOUN, "f"),
    ("bare_head", tags.COMMON_NOUN, "z"),
    ("certain", tags.ADJECTIVE, "k"),
    ("subordinator", Tag.IN + Tag.WRB, "c"),
    ("two_way", Tag.IN, "b"),
)
"""A word class, the tags with which it applies, and the resulting code."""


def validate_word_classes(word_classes: Mapping[str, frozenset[str]]) -> None:
    """Raise `ValueError` if `word_classes` lacks a class, before an essay needs that class."""
    required_names = {
        "saying",
        "telling",
        "subjunctive",
        *(class_name for class_name, _, _ in _REFINEMENTS),
    }
    if missing_names := required_names - word_classes.keys():
        raise ValueError(f"word_classes lacks the classes {sorted(missing_names)}")


# Level 1. The symbols of chunks:
#   nouns:  N;  F headed by "fact";  Z by "way";  D a bare determiner or number;  P p Q pronouns
#   verbs, as ordinary, saying and telling:  V S K finite (B be);  I J M infinitive;
#       v s k the rest (u a bare verb, h a participle)
#   O "so";  A "sure";  any other code stands for itself
_NOUN = "[nsNfz]"
_VERB = "[vughVUGH1234BEIJAF56]"
_MODIFIER = (
    rf"[nNf](?={_NOUN})|[aS]{{0,2}}[jk](?:[,C](?=j))?|q|{_NOUN}y|\w=|(?<=[doj=])[ghGH]|z(?=n)"
)
_CHUNK = re.compile(
    rf"""(?=[DdonsNfzjkqaS])(?:D?[do]?(?:{_MODIFIER}){{0,8}}{_NOUN}|D?[do]a?[jq]{{1,3}})
    | (?=[mMt]|{_VERB})
      (?:[mMt]a{{0,3}})?                        # will, to
      (?:[AF5]a{{0,3}}(?=[hH4J6]))?             # have
      (?:[BEIJ]a{{0,3}}(?=[gG35IhH4])){{0,2}}  # been, being
      {_VERB}r?
    | .""",
    re.VERBOSE,
)
_PASSIVE = re.compile("[BEIJ]a{0,3}[hH4]")


def _compute_symbol(chunk: str) -> str:
    """Return the level 1 symbol of `chunk`, a string of level 0 codes."""
    head = chunk.removesuffix("r")[-1:]
    if re.fullmatch(f"{_VERB}|[mM]", head):
        return _compute_verb_symbol(chunk, head)
    if head in ("f", "z"):
        return head.upper()
    if head in ("n", "s", "N"):
        return "N"
    return "D" if chunk in "dDq" or len(chunk) > 1 else {"S": "O", "k": "A"}.get(chunk, chunk)


def _compute_verb_symbol(chunk: str, head: str) -> str:
    first_code, passive = chunk[0], _PASSIVE.search(chunk)
    if head in "VUG" or head == ("4" if passive else "H"):  # "was told that" needs no object
        finite, infinitive, non_finite = "SJs"
    elif head in "1234":
        finite, infinitive, non_finite = "KMk"
    else:
        finite, infinitive = "B" if head in "BEJ" else "V", "I"
        non_finite = "u" if first_code in "vBA" else "h" if first_code == "h" else "v"
    return infinitive if first_code == "t" else finite if first_code in "mMuU2EF" else non_finite


_SYMBOLS = BoundedCache(_compute_symbol, 10_000)


def _build_ascii_table(values: Mapping[str, int]) -> Ints:
    """Return a table by ASCII code: each character of a key maps to its value, and others to 0."""
    table = np.zeros(128, int)
    for characters, value in values.items():
        table[_to_ascii_codes(characters)] = value
    return table


def _to_ascii_codes(characters: str) -> Ints:
    return np.frombuffer(characters.encode(), np.uint8)


_CHUNK_KINDS = _build_ascii_table({"NFZDPpQ": Syntax.NOUN_CHUNK, "VSKBIJMvskuh": Syntax.VERB_CHUNK})
_IS_PREPOSITION, _IS_OBJECT = _build_ascii_table({"ibY": 1}), _build_ascii_table({"NFZDpQ": 1})

# Level 2. A rule's capture group is where a clause starts. If several rules match at one start, the
# first takes precedence.
FINITE = "[VSKB]"
_OBJECT = "[NFZDpQ]"
SUBJECT = f"(?:[NFZDPp](?:[iC][NFZDPpQ]){{0,3}}|v{_OBJECT}?(?:i{_OBJECT}){{0,2}})"
_MISTAGGED = "[Pp]a?[uhsk]"  # after a pronoun, a verb is finite whatever its tag
_CLAUSE = f"(?:a{{0,2}}{SUBJECT}a{{0,2}}{FINITE}|{_MISTAGGED})"
_BARE_CLAUSE = f"(?:a?(?:[NFZDPp]|v{_OBJECT}?)(?:i{_OBJECT}){{0,2}}a{{0,2}}{FINITE}|{_MISTAGGED})"
_LONG_CLAUSE = f"(?:[^VSKB^]{{1,12}}{FINITE}|{_MISTAGGED})"
_SAYING = f"[SJsAKMk](?:(?<=[KMk]){_OBJECT})?"

_CLAUSE_RULES = (
    # the fact that it works: matched here, so that no later rule counts it as a clause
    (None, f"F(T)(?={_CLAUSE})"),
    # so that it works; as if it works; after it works
    (Syntax.SUBORDINATE_CLAUSE, f"(O)(?:T|(?<![,^C]O))(?={_CLAUSE})"),
    (Syntax.SUBORDINATE_CLAUSE, f"([bY])e?(?={_CLAUSE})"),
    # says that it works; asks how it works
    (Syntax.COMPLEMENT_CLAUSE, f"{_SAYING}(?:a|,a,)?(T(?={_LONG_CLAUSE})|[Wxe](?=j?{_CLAUSE}))"),
    # because it works
    (Syntax.SUBORDINATE_CLAUSE, f"([ceR])(?=[^VSKB^,ceRwW]{{1,8}}{FINITE}|{_MISTAGGED})"),
    # a car that works; a car which we drive; the reason why it works
    (Syntax.RELATIVE_CLAUSE, f"[NFZDpQ,](i?w|(?:L|(?<=Z)x)(?={_CLAUSE}))"),
    (Syntax.RELATIVE_CLAUSE, f"{_OBJECT}(T)(?=a?{FINITE}|{_CLAUSE})"),
    # the point is that it works; thinks it works; said, "It works"
    (Syntax.COMPLEMENT_CLAUSE, f"[VBIvuhj]a?(T)(?={_CLAUSE})"),
    (Syntax.COMPLEMENT_CLAUSE, f"{_SAYING}(?:[,:]?`(?={_LONG_CLAUSE})|(?={_BARE_CLAUSE}))()"),
    # "It works," she said
    (Syntax.COMPLEMENT_CLAUSE, r"\^`()(?=[^^`]{2,40}`(?:[NP]S|SN))"),
    # the way it works; a car we drive, whose verb lacks its object
    (Syntax.RELATIVE_CLAUSE, f"Z()(?={_BARE_CLAUSE})"),
    (Syntax.RELATIVE_CLAUSE, f"[NFD](?<![,^][ibY].)([Pp])(?=a?{FINITE}(?![NFZDPpQjT]))"),
    # do what works
    (Syntax.RELATIVE_CLAUSE, f"[VBIvuhi^](W)(?={_CLAUSE}|(?<!\\^W){FINITE})"),
    (Syntax.INFINITIVE_CLAUSE, "([IJM])"),
)
_COMPILED_CLAUSE_RULES = [(int(kind or 0), re.compile(rule)) for kind, rule in _CLAUSE_RULES]
_CLAUSE_EXTENT = re.compile(
    f"(?>[IJM]|[^VSKB^]{{0,14}}{FINITE}|[^uhsk^]{{0,4}}[uhsk])"  # up to its verb
    # Then up to a pause or the next main verb, including a conjoined verb or an embedded clause.
    rf"(?:Ca?{FINITE}|[TwWxLRceb][^VSKB^.,:]{{0,8}}{FINITE}|(?<=[SJsAKMk]){_CLAUSE}"
    rf"|(?![Pp]a?{FINITE}|C{_CLAUSE})[^VSKB^.?,:)]){{0,40}}"
)


class Chunking(NamedTuple):
    """The level 0 and level 1 analyses of a batch."""

    codes: str
    """One character per token or sentence boundary."""
    symbols: str
    """One character per chunk."""
    chunk_offsets: Ints
    """The index in `codes` at which each chunk starts, followed by the length of `codes`."""
    token_indices: Ints
    """For each index in `codes`, and for its end, the number of tokens before it."""


def chunk_codes(codes: str) -> Chunking:
    """Group the level 0 `codes` of a batch into chunks."""
    chunks = _CHUNK.findall(codes)
    symbols = "".join(map(_SYMBOLS.__getitem__, chunks))
    # A chunk has fewer than 256 codes, and `bytes` is the fastest route from lengths to an array.
    chunk_offsets = np.cumsum(np.frombuffer(b"\0" + bytes(map(len, chunks)), np.uint8), dtype=int)
    token_indices = np.cumsum(_to_ascii_codes(BOUNDARY + codes) != ord(BOUNDARY))
    return Chunking(codes, symbols, chunk_offsets, token_indices)


def _find_clauses(symbols: str) -> list[int]:
    """Return each clause's start chunk, end chunk (exclusive) and kind, in one flat list."""
    claimed_indices: set[int] = set()
    clause_fields: list[int] = []
    for kind, pattern in _COMPILED_CLAUSE_RULES:
        for match in pattern.finditer(symbols):
            start = match.start(1)
            if start not in claimed_indices:
                claimed_indices.update(range(start, match.end()), (start,))
                if kind and (clause := _CLAUSE_EXTENT.match(symbols, start)):
                    clause_fields += start, clause.end(), kind
    return clause_fields


def find_syntax_spans(chunking: Chunking, essay_bounds: Ints) -> list[SpanArray]:
    """Return the spans of each essay's chunks, clauses, passives and subjunctive auxiliaries.

    Args:
        chunking: The result of `chunk_codes` for the batch.
        essay_bounds: The index of each essay's first token, followed by the batch's token count.
    """
    symbols, token_indices = _to_ascii_codes(chunking.symbols), chunking.token_indices
    chunk_starts, kinds = token_indices[chunking.chunk_offsets], _CHUNK_KINDS[symbols]
    (chunks,) = kinds.nonzero()
    (prepositions,) = (_IS_PREPOSITION[symbols[:-1]] & _IS_OBJECT[symbols[1:]]).nonzero()
    clauses = np.array(_find_clauses(chunking.symbols), int).reshape(-1, 3)
    passive_spans = [match.span() for match in _PASSIVE.finditer(chunking.codes)]
    passives = np.array(passive_spans, int).reshape(-1, 2)
    modals = token_indices[:-1][_to_ascii_codes(chunking.codes) == ord("M")]
    return SpanArray.from_batch_spans(
        essay_bounds,
        (chunk_starts[chunks], chunk_starts[chunks + 1], kinds[chunks]),
        (
            chunk_starts[prepositions],
            chunk_starts[prepositions + 2],
            Syntax.PREPOSITIONAL_CHUNK.value,
        ),
        (chunk_starts[clauses[:, 0]], chunk_starts[clauses[:, 1]], clauses[:, 2]),
        (token_indices[passives[:, 0]], token_indices[passives[:, 1]], Syntax.PASSIVE.value),
        (modals, modals + 1, Syntax.SUBJUNCTIVE_AUXILIARY.value),
    )
