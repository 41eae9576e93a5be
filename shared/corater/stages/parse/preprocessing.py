"""The two steps of tokenizing that depend on a model: masking names, and respelling."""

from collections.abc import Mapping
from functools import lru_cache, partial

from corater.numerics.cache import BoundedCache
from corater.schema.document import Document, TokenizedText
from corater.stages.parse.names.finder import NameFinder
from corater.stages.parse.topic_vocabulary import TopicVocabulary
from corater.text.document_builder import build_document
from corater.text.spelling import (
    find_british_spellings,
    respell_token,
    to_american_spelling,
)

_AMERICAN_TOKENS = BoundedCache(respell_token)


class Preprocessor:
    """Prepares essays for a model with the given `topic_vocabulary`."""

    def __init__(self, topic_vocabulary: TopicVocabulary) -> None:
        self._get_name_finder = lru_cache(maxsize=64)(partial(NameFinder, topic_vocabulary))
        self._respelled_tokens = _AMERICAN_TOKENS
        # A model that learned a topic word in British spelling must receive that spelling.
        if topic_vocabulary.preserves_spelling and (
            british_forms := find_british_spellings(topic_vocabulary.has_form)
        ):
            choose_spelling = partial(_choose_spelling, british_forms)
            self._respelled_tokens = BoundedCache(lambda word: respell_token(word, choose_spelling))

    def build_document(self, text: str, prompt: str) -> Document:
        """Build the document of `text`, and mask the names that do not belong to `prompt`."""
        return build_document(text, self._get_name_finder(prompt))

    def respell(self, tokens: TokenizedText) -> TokenizedText:
        """Return `tokens` in the spelling that the model learned."""
        return tokens._replace(words=list(map(self._respelled_tokens.__getitem__, tokens.words)))


def _choose_spelling(british_forms: Mapping[str, str], word: str) -> str:
    """Return the British form of `word` if `british_forms` has one, or else the American form."""
    word = to_american_spelling(word)
    return british_forms.get(word, word)
