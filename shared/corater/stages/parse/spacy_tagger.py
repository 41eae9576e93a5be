"""Part-of-speech tagging with any spaCy pipeline. This is the only module that imports spaCy."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from corater.errors import ModelError
from corater.schema.tags import encode_penn_tag
from corater.stages.parse.without_torch import block_torch_import

with block_torch_import():
    import spacy
    from spacy.language import Language
    from spacy.tokenizer import Tokenizer  # type: ignore[import-not-found]
    from spacy.tokens import Doc
    from spacy.util import registry

_UNUSED_COMPONENTS = [
    "parser",
    "senter",
    "ner",
    "lemmatizer",
    "attribute_ruler",
    "textcat",
    "entity_ruler",
]
_EMPTY_TOKENIZER_NAME = "corater.no_tokeniser"
_BLOCK_TOKENS = 2_000
"""The number of tokens tagged at a time, which bounds the memory for a very long text."""


def _create_empty_tokenizer_factory() -> Callable[[Language], Tokenizer]:
    """Return a factory of rule-less tokenizers: input is pretokenized, and rules load slowly."""
    return lambda nlp: Tokenizer(nlp.vocab)


def load_pipeline_tagger(directory: Path) -> PipelineTagger:
    """Load the tagger of the spaCy pipeline in `directory`.

    Raises:
        ModelError: The pipeline cannot be loaded, or has no tagger with Penn Treebank tags.
    """
    registry.tokenizers.register(_EMPTY_TOKENIZER_NAME, func=_create_empty_tokenizer_factory)
    config = {"nlp": {"tokenizer": {"@tokenizers": _EMPTY_TOKENIZER_NAME}}}
    try:
        nlp = spacy.load(directory, exclude=["tokenizer", *_UNUSED_COMPONENTS], config=config)
    except MemoryError:
        raise
    except Exception as error:  # a pipeline's components may raise anything
        raise ModelError(
            f"spaCy cannot load the pipeline in {directory} ({type(error).__name__}: {error}). "
            "Install what it needs, or copy it again."
        ) from error
    if not {"NN", "VBZ", "DT"} <= set(nlp.pipe_labels.get("tagger", ())):
        raise ModelError(
            f"The pipeline in {directory} has no tagger with Penn Treebank tags. Use one that has."
        )
    return PipelineTagger(nlp)


class PipelineTagger:
    """A `Tagger` that runs any pipeline `nlp` through spaCy."""

    def __init__(self, nlp: Language) -> None:
        self._nlp = nlp
        self._lock = threading.Lock()  # a memory zone belongs to the whole vocabulary

    def __call__(self, texts: Sequence[Sequence[str]]) -> list[str]:
        return list(map(self._tag_text, texts))

    def _tag_text(self, words: Sequence[str]) -> str:
        tags: list[str] = []
        with self._lock, self._nlp.memory_zone():
            for start in range(0, len(words), _BLOCK_TOKENS):
                doc = self._nlp(Doc(self._nlp.vocab, list(words[start : start + _BLOCK_TOKENS])))
                tags += [encode_penn_tag(token.tag_) for token in doc]
        return "".join(tags)
