"""The parse stage's steps: preprocess, tag, lemmatize, chunk, and check grammar."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice, pairwise
from operator import getitem, iadd
from typing import Any, NamedTuple

from corater.data_files import parse_word_lists
from corater.errors import ModelError
from corater.numerics.cache import BoundedCache
from corater.schema.document import TokenizedText
from corater.schema.payload import Payload, Tokens, fit_to_length_limit
from corater.schema.tags import PUNCTUATION, Tag, is_placeholder
from corater.stages.parse import chunker
from corater.stages.parse.chunker import BOUNDARY
from corater.stages.parse.grammar_rules import BatchText, GrammarChecker
from corater.stages.parse.lexicon import Lexicon
from corater.stages.parse.preprocessing import Preprocessor
from corater.text.lemmatizer import Lemmatizer
lazy from corater.stages.parse.tagger import Tagger

_PUNCTUATION_TAGS = frozendict(
    {
        **dict.fromkeys(".?!\u3002\u0964\u061f", Tag.STOP),
        **dict.fromkeys("([{", Tag.OPEN),
        **dict.fromkeys(")]}", Tag.CLOSE),
        ",": Tag.COMMA,
        '"': Tag.QUOTE,
    }
)
_SURROGATES_BY_MASK_PREFIX = frozendict(
    {"@NUM": "12", "@MON": "June", "@LOC": "Texas", "@DAT": "Friday"}
)
"""The word that the tagger receives instead of a mask, by the mask's first four characters."""
_DEFAULT_SURROGATE = "Smith"
_MAX_CACHED_WORDS_PER_TAG = 8_000
_WITHOUT_TEXT = frozendict[str, object](text="", excluded_spans=())
_OVERSIZE = frozendict[str, object](oversize=True)

type _TokenAnalysis = tuple[str, str, str, int]
"""A token's tag, lemma, chunker code, and mask of the grammar pattern slots that it matches."""


class _TaggedEssay(NamedTuple):
    """An essay's tokens. `codes` and `slot_masks` also have an entry per sentence boundary."""

    tokens: Tokens
    codes: str
    slot_masks: list[int]


class EssayParser:
    """Parses essays by the word lists and rules of `lexicon`.

    Raises:
        ModelError: The lexicon is malformed.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        try:
            word_classes = parse_word_lists(lexicon.classes)
            self._word_classes = {name: frozenset(words) for name, words in word_classes.items()}
            self._lemmatize = Lemmatizer(lexicon.lemmas, lexicon.known_words.split())
            self._checker = GrammarChecker(lexicon.usage, word_classes)
            chunker.validate_word_classes(self._word_classes)
        except LookupError, ValueError:
            raise ModelError("The model's word lists are damaged. Train it again.") from None
        # One cache per tag, so that a lookup needs no tuple as its key.
        self._analyses_by_tag = {
            tag.value: BoundedCache(
                partial(self._analyze_token, tag.value), _MAX_CACHED_WORDS_PER_TAG
            )
            for tag in Tag
        }
        self._boundary = ("", "", BOUNDARY, self._checker.compute_slot_mask(BOUNDARY, BOUNDARY))

    def __call__(
        self, payloads: Sequence[Payload], preprocessor: Preprocessor, tagger: Tagger
    ) -> list[Payload]:
        """Return parsed copies of `payloads`, tokenized by `preprocessor` and tagged by `tagger`.

        Each step processes the whole batch, so that the step's tables stay in the CPU's cache.
        """
        texts = [fit_to_length_limit(payload.source_text) for payload in payloads]
        documents = [
            preprocessor.build_document("" if text is None else text, payload.prompt)
            for text, payload in zip(texts, payloads, strict=True)
        ]
        tokenized_texts = [preprocessor.respell(document.tokens) for document in documents]
        word_sequences = [tokenized_text.words for tokenized_text in tokenized_texts]
        predicted_tags = tagger(list(map(_replace_masks, word_sequences)))
        essays = list(map(self._analyze_essay, tokenized_texts, predicted_tags, strict=True))
        batch_text = BatchText.from_essays([essay.tokens for essay in essays], word_sequences)
        chunking = chunker.chunk_codes("".join(essay.codes for essay in essays))
        syntax_spans = chunker.find_syntax_spans(chunking, batch_text.essay_bounds)
        error_spans = self._checker.find_errors(
            batch_text, [essay.slot_masks for essay in essays], chunking
        )
        return [
            payload.model_copy(
                update={
                    **(_OVERSIZE if texts[index] is None else _WITHOUT_TEXT),
                    "document": documents[index],
                    "tokens": essays[index].tokens,
                    "syntax_spans": syntax_spans[index],
                    "error_spans": error_spans[index],
                }
            )
            for index, payload in enumerate(payloads)
        ]

    def _analyze_essay(self, text: TokenizedText, predicted_tags: str) -> _TaggedEssay:
        # No bytecode runs per token: `map` looks up the cached analyses, `reduce` concatenates
        # them into one flat list, and slices separate the four columns.
        caches = map(self._analyses_by_tag.__getitem__, predicted_tags)
        analyses = map(getitem, caches, text.words, strict=False)
        fields: list[Any] = [*self._boundary]
        for start, end in pairwise((*text.sentences, len(predicted_tags))):
            reduce(iadd, islice(analyses, end - start), fields)
            fields += self._boundary
        tags, lemmas, codes, slot_masks = (fields[column::4] for column in range(4))

        tokens = Tokens(
            words=" ".join(text.words),
            lemmas=" ".join(filter(None, lemmas)),
            tags="".join(tags),
            spaces=text.spaces,
            sentences=tuple(text.sentences),
            paragraphs=tuple(text.paragraphs),
        )
        return _TaggedEssay(tokens, "".join(codes), slot_masks)

    def _analyze_token(self, predicted_tag: str, word: str) -> _TokenAnalysis:
        tag, lower_word = _correct_tag(word, predicted_tag), word.lower()
        lemma = self._lemmatize(lower_word, tag)
        code = chunker.encode_token(lower_word, lemma, tag, self._word_classes)
        return tag, lemma, code, self._checker.compute_slot_mask(word, tag)


def _correct_tag(word: str, predicted_tag: str) -> str:
    """Return `predicted_tag`, corrected for masks and for words confused with punctuation."""
    if is_placeholder(word):
        return Tag.NNP.value
    if any(map(str.isalnum, word)):
        return Tag.OTHER.value if predicted_tag in PUNCTUATION else predicted_tag
    if word in _PUNCTUATION_TAGS:
        return _PUNCTUATION_TAGS[word].value
    # A few symbols can be words: "&" a conjunction, "'" a possessive, and "%" and "#" nouns.
    if predicted_tag in PUNCTUATION or word + predicted_tag in ("&C", "'y", "%n", "#n"):
        return predicted_tag
    return Tag.QUOTE.value if word == "'" else Tag.SYMBOL.value


def _replace_masks(words: list[str]) -> list[str]:
    """Replace each anonymization mask by a real word, since the tagger was not trained on masks."""
    text = "".join(words)  # one search lets an essay without masks skip the lookups
    return list(map(_SURROGATES.__getitem__, words)) if "@" in text or "_" in text else words


def _choose_surrogate(word: str) -> str:
    return (
        _SURROGATES_BY_MASK_PREFIX.get(word[:4], _DEFAULT_SURROGATE)
        if is_placeholder(word)
        else word
    )


_SURROGATES = BoundedCache(_choose_surrogate)
