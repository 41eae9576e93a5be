"""`Payload`, the record that carries an essay through the stages, and its component types."""

import re
import struct
from collections.abc import Iterable
from itertools import pairwise, starmap
from operator import add
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, InstanceOf

from corater.errors import InputError, format_list
from corater.schema.document import Document
from corater.schema.outcome import Verdict
from corater.schema.record import Ints, Record
from corater.schema.referral import Referral
from corater.schema.source_text import (
    ExcludedSpan,
    SourceText,
    count_characters,
    get_excluded_spans,
)

MAX_CHARACTERS = 100_000
"""About 17,000 words. A longer text is not parsed, and is unscorable."""
MAX_RAW_CHARACTERS = 8_000_000
"""The limit on a text including its inline image data, which `MAX_CHARACTERS` excludes."""
# A base64 data URI, including line breaks and the JSON escapes for "/", CR and LF.
_DATA_URI = re.compile(r"""data:[\w/+.;=-]{0,100};base64,(?:[\w+/=%\r\n]++|\\[/rn])*+""")


def fit_to_length_limit(text: str) -> str | None:
    """Fit `text` to `MAX_CHARACTERS`, stripping inline images if needed, or else return None.

    Its excluded spans count toward the limit.
    """
    if MAX_CHARACTERS < count_characters(text) <= MAX_RAW_CHARACTERS:
        runs = SourceText(text, get_excluded_spans(text)).iter_runs()
        text = SourceText.from_runs(
            run._replace(text=_DATA_URI.sub("data:,", run.text)) for run in runs
        )
    return text if count_characters(text) <= MAX_CHARACTERS else None


class Tokens(Record):
    """A parsed text, in columns with one entry for each token."""

    words: str = ""
    """The normalized tokens, joined by single spaces."""
    lemmas: str = ""
    """The tokens' lower-case lemmas, joined by single spaces."""
    tags: str = ""
    """One ASCII character for each token's part of speech; see `schema.tags`."""
    spaces: str = ""
    """`1` for a token that white space follows, else `0`."""
    sentences: tuple[int, ...] = ()
    """The index of each sentence's first token."""
    paragraphs: tuple[int, ...] = ()
    """The index of each paragraph's first sentence."""

    def to_text(self) -> str:
        """Join the tokens into running text, with a blank line between paragraphs."""
        separators = [" " * int(space) for space in self.spaces]
        for sentence in self.paragraphs[1:]:
            separators[self.sentences[sentence] - 1] = "\n\n"
        return "".join(map(add, self.words.split(), separators, strict=False)).rstrip()


type Span = tuple[int, int, int]
"""The start token, the exclusive end token, and a kind from the producing stage's IntEnum."""
SPAN_DTYPE = np.dtype([("start", "<u4"), ("end", "<u4"), ("kind", "u1")])
_pack_span = struct.Struct("<IIB").pack


class SpanArray(Record):
    """Token spans, packed as bytes: as JSON numbers they would make up most of a message."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    packed: bytes = b""
    """An array of `SPAN_DTYPE`, in text order."""

    @classmethod
    def from_spans(cls, spans: Iterable[Span]) -> Self:
        """Sort and pack `spans`."""
        return cls(packed=b"".join(starmap(_pack_span, sorted(spans))))

    @classmethod
    def from_batch_spans(cls, bounds: Ints, *groups: tuple[Ints, Ints, Ints | int]) -> list[Self]:
        """Split the spans of a whole batch into one array for each essay.

        Args:
            bounds: The index in the batch of each essay's first token, then the token count.
            groups: Tuples of starts, ends and kinds, with tokens indexed across the batch.
        """
        # One sortable integer for each span: the start, 24 bits of length and 8 bits of kind.
        keys = np.concatenate(
            [start << 32 | (end - start) << 8 | kind for start, end, kind in groups]
        )
        keys.sort()
        first_span_indices = np.searchsorted(keys, bounds << 32)
        starts = (keys >> 32) - np.repeat(bounds[:-1], np.diff(first_span_indices))
        spans = np.empty(len(keys), SPAN_DTYPE)
        spans["start"], spans["end"] = starts, starts + (keys >> 8 & 0xFFFFFF)
        spans["kind"] = keys & 0xFF
        packed, byte_offsets = spans.tobytes(), (first_span_indices * SPAN_DTYPE.itemsize).tolist()
        return [cls(packed=packed[start:end]) for start, end in pairwise(byte_offsets)]

    @property
    def kinds(self) -> tuple[int, ...]:
        return self._unpack_column("kind")

    @property
    def starts(self) -> tuple[int, ...]:
        return self._unpack_column("start")

    @property
    def ends(self) -> tuple[int, ...]:
        return self._unpack_column("end")

    def _unpack_column(self, name: str) -> tuple[int, ...]:
        return tuple(np.frombuffer(self.packed, SPAN_DTYPE)[name].tolist())


_NO_TOKENS, _NO_SPANS = Tokens.model_construct(), SpanArray.model_construct()


class Payload(Record):
    """One essay in the pipeline. Each stage returns a copy with its own fields filled in."""

    version: Literal[1] = 1
    id: str
    prompt: str
    text: str = Field(default="", repr=False)
    """Cleared by the parse stage, unless it is oversize: the document replaces it."""
    excluded_spans: tuple[ExcludedSpan, ...] = Field(default=(), repr=False)
    """What a file reader set aside from `text`. Cleared with it."""
    referrals: tuple[Referral, ...] = Field(default=(), repr=False)
    """Detected in the document. No stage reads them."""

    # parse
    oversize: bool = False
    """Whether the text exceeded `MAX_CHARACTERS`, and so was not parsed."""
    document: InstanceOf[Document] | None = Field(default=None, repr=False, exclude=True)
    """Never serialized, since only the process that parsed the essay needs it."""
    is_largely_excluded: bool = False
    """Whether so much of the text was set aside that a rater must see it."""
    restored: Payload | None = Field(default=None, repr=False)
    """The same essay with its doubtful text put back, if it has any."""
    tokens: Tokens = Field(default=_NO_TOKENS, repr=False)
    syntax_spans: SpanArray = Field(alias="syntax", default=_NO_SPANS, repr=False)
    """Clauses and chunks. Each kind is a `Syntax`."""
    error_spans: SpanArray = Field(alias="usage", default=_NO_SPANS, repr=False)
    """Matches of the grammar rules. Each kind is a `Usage`."""

    # discourse
    cue_spans: SpanArray = Field(alias="cues", default=_NO_SPANS, repr=False)
    """Discourse cues. `decode_cue` turns a kind into its relation and role."""
    arguments: tuple[int, ...] = ()
    """The index of each argument's first sentence."""

    # content and concept
    token_labels: str = Field(alias="credit", default="", repr=False)
    """One `TokenLabel` character for each token, which says whether the token earns credit."""
    features: dict[str, float] = Field(default_factory=dict, repr=False)

    unscreened_features: dict[str, float] = Field(
        alias="unscreened", default_factory=dict, repr=False
    )
    """The features with suspect text counted. Empty unless screening suspects some text."""

    # regression
    verdict: Verdict | None = None
    screened_token_labels: str = Field(alias="suspected", default="", repr=False)
    """The screened variant's labels, if the essay is held for suspect text that was counted."""
    indicators: dict[str, float] = Field(default_factory=dict, repr=False)
    """The features that are monitored for population drift. The model's baseline names them."""

    @property
    def source_text(self) -> SourceText:
        return SourceText(self.text, self.excluded_spans)


def build_payloads(
    texts: Iterable[str], ids: Iterable[str] | None, prompt: str | Iterable[str]
) -> list[Payload]:
    """Build an unparsed payload for each text.

    Args:
        texts: The essays, as plain text or HTML.
        ids: One id for each essay, or None for "1", "2" and so on.
        prompt: One prompt name, or one for each essay.

    Raises:
        InputError: If `texts` is one string, the lengths differ, or an essay is not a string.
    """
    if isinstance(texts, str):
        raise InputError("Give a list of essays, not one string: [text] holds a single essay.")
    texts = list(texts)
    essay_ids = list(map(str, range(1, len(texts) + 1) if ids is None else ids))
    prompts = [prompt] * len(texts) if isinstance(prompt, str) else [str(name) for name in prompt]
    for column_name, column in (("ids", essay_ids), ("prompts", prompts)):
        if len(column) != len(texts):
            raise InputError(f"There are {len(texts)} essays but {len(column)} {column_name}.")
    invalid_ids = [
        id for id, text in zip(essay_ids, texts, strict=True) if not isinstance(text, str)
    ]
    if invalid_ids:
        raise InputError(
            f'Essay {format_list(invalid_ids)} is not text. Give "" for a missing essay.'
        )
    # Validation would reject a lone surrogate, which the parse stage simply drops.
    return [
        Payload(id=id, prompt=name).model_copy(
            update={"text": text, "excluded_spans": get_excluded_spans(text)}
        )
        for id, name, text in zip(essay_ids, prompts, texts, strict=True)
    ]
