"""Tokenization and sentence splitting of normalized text, by Penn conventions, in linear time.

spaCy's tokenizer is not used: it is quadratic on runs of punctuation, leaves "end.next" whole, and
may change between releases, which would change a stored model's scores.
"""

import re
from functools import reduce
from itertools import chain
from operator import iadd

from corater.numerics.cache import BoundedCache
from corater.schema.document import TokenizedText
from corater.schema.tags import PLACEHOLDER_PATTERN

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Gov|Sen|Rep|Gen|Capt|Lt|Sgt|Rev|mr|mrs|dr|vs|pp"
_ABBREVIATIONS = (
    "etc|ect|Inc|Corp|Ltd|Co|Jr|Sr|Ave|Ft|Jan|Feb|Aug|Sept|Oct|Nov|Dec|approx|al|Ph\\.D|[A-HJ-Z]"
)
_PREFIXES = "e|non|anti|co|re|pre|post|mid|semi|ex|multi|sub|un|inter|de|pro|vice|counter|mis"
LETTER = r"(?:[^\W_]|[\u0900-\u0dff\u0e31-\u0e4e\u064b-\u0652\u05b0-\u05c7])"
"""A letter or digit, or a combining mark of an Indic script, Thai, Arabic or Hebrew."""
_TOKEN = re.compile(
    rf"""
      (?P<mask>{PLACEHOLDER_PATTERN.pattern})
    | (?P<address>(?:https?://|www\.)[^\s"<>()]{{0,120}}[\w/]
        | [\w.]{{1,30}}@[a-z]{{1,30}}(?:\.[a-z]{{2,20}}){{1,3}}
        | \w{{1,30}}\.(?:com|org|edu|gov|net|doc|pdf|xls|txt|jpg|html?)\b
        | (?:\d{{3}}-){{1,2}}\d{{4}}\b)
    | (?P<emoticon>^[:;=]-?[()DP]$)
    | (?P<title>(?:{_TITLES}|e\.g|i\.e)\.)
    | (?P<abbreviation>(?:[A-Za-z]\.){{2,6}}(?:[A-Z]\b)? | [A-Za-z]\.[A-Za-z]\b(?!')
        | (?:{_ABBREVIATIONS})\.(?!\.))
    | (?P<number>\d{{1,20}}(?:[.,:/]\d{{1,20}}){{0,5}}(?:(?:st|nd|rd|th|'?s)\b)?)
    | (?P<word>[bw]/[co]?$ | [A-Z]{{1,2}}&[A-Z]\b
        | (?:(?i:{_PREFIXES})-)?{LETTER}{{1,60}}(?:'{LETTER}{{1,20}}){{0,2}}
        | (?<=\w)'(?i:s|ll|d|ve|re)\b)
    | (?P<ellipsis>\.{{3,60}})
    | (?P<stop>[.?!\u3002\u0964\u061f]{{1,60}})
    | (?P<quote>''|["'])
    | (?P<close>[)\]}}])
    | (?P<pause>[,;:])
    | (?P<other>(?P<repeated>[-*_=+~#$<>])(?P=repeated){{0,60}}|\S)
    """,
    re.VERBOSE,
)
_CONTRACTION = re.compile(
    r"""(.+?)(n't|'(?:s|m|d|ll|re|ve))
    | (do|does|did|is|are|was|were|has|have|had|ca|wo|could|should|would|must|ai)(n'?t|'nt)
    | (that|what|there|he|she|who|here)(s) | (i)(m|ve) | (you|they)(re|ve|ll|d)
    | (we|would|could|should)(ve) | (can)(not) | (gon|wan)(na) | (got)(ta)""",
    re.VERBOSE | re.IGNORECASE,
)
"""Splits a contraction into two groups, even without its apostrophe: "dont" is "do" and "nt"."""
_SENTENCE_OPENER = re.compile(
    "The|This|That|These|They|There|It|I|We|You|He|She|In|If|But|So|When|A|My"
)

# Sentence ends are found by a pattern over a string with one shape character per token:
# `a` or `A` for a word by its case, `T` for a word that often starts a sentence,
# `.` for a period, `?` for a question or exclamation mark, `e` for an ellipsis, `b` for an
# abbreviation, `)` for a closing quote or bracket, `,` for a pause, and `-` for the rest.
_SHAPE_BY_GROUP = {"mask": "A", "abbreviation": "b", "ellipsis": "e", "close": ")", "pause": ","}
_SENTENCE_END = re.compile(r"(?:\.\)*+|\?(?:\)++(?!a)|(?!\)))|e\)*+(?=[AT])|b(?=T))(?=[^,.?])")
"""Matches a period; a `?`, unless it closes a quotation before a lower-case word; an ellipsis
before a capital; or an abbreviation before a `T`. No match precedes a pause, a period or a `?`."""


def tokenize(text: str) -> TokenizedText:
    """Split the normalized `text`, in which a blank line separates paragraphs.

    >>> tokenize("Dr. Lee dont know.she left").words
    ['Dr.', 'Lee', 'do', 'nt', 'know', '.', 'she', 'left']
    """
    words: list[str] = []
    spaces: list[str] = []
    sentences: list[int] = []
    paragraphs: list[int] = []
    for paragraph in filter(str.strip, text.split("\n\n")):
        # Each whitespace-delimited chunk is tokenized once and cached. The cached tuples are
        # concatenated and sliced into columns, so no bytecode runs per token.
        chunk_fields = map(_FIELDS_BY_CHUNK.__getitem__, paragraph.split())
        fields: list[str] = reduce(iadd, chunk_fields, [])
        # `fields` has three entries per token: its text, its space flag and its shape.
        sentence_ends = _SENTENCE_END.finditer("".join(fields[2::3]))
        paragraphs.append(len(sentences))
        sentences.append(len(words))
        sentences += [len(words) + match.end() for match in sentence_ends]
        words += fields[::3]
        spaces += fields[1::3]
    # No space follows the last token.
    return TokenizedText(words, "".join(spaces)[:-1] + "0" * bool(words), sentences, paragraphs)


def _compute_fields(chunk: str) -> tuple[str, ...]:
    """Return the text, space flag and shape of each token of a chunk, as one flat tuple."""
    tokens, shapes = _tokenize_chunk(chunk)
    spaces = "0" * (len(tokens) - 1) + "1"
    return tuple(chain.from_iterable(zip(tokens, spaces, shapes, strict=True)))


_FIELDS_BY_CHUNK = BoundedCache(_compute_fields, 100_000)


def _tokenize_chunk(chunk: str) -> tuple[list[str], list[str]]:
    """Return the tokens of a string without whitespace, and their shapes."""
    tokens: list[str] = []
    shapes: list[str] = []
    for match in _TOKEN.finditer(chunk):
        token, group_name = match[0], match.lastgroup or ""
        if group_name == "word":
            contraction = _CONTRACTION.fullmatch(token)
            for word in filter(None, contraction.groups()) if contraction else [token]:
                tokens.append(word)
                shapes.append("T" if _SENTENCE_OPENER.fullmatch(word) else "Aa"[word[0].islower()])
            continue
        tokens.append(token)
        if group_name == "stop":
            shapes.append("." if token[0] == "." else "?")
        elif group_name == "quote":
            shapes.append(")" if match.start() else "-")
        else:
            shapes.append(_SHAPE_BY_GROUP.get(group_name, "-"))
    return tokens, shapes
