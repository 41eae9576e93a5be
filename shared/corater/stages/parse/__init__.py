"""The parse stage: from text to tokens, tags, lemmas, chunks, clauses and usage errors.

spaCy is imported only for a pipeline other than the packaged one.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from pydantic import Field

from corater.schema.payload import Payload, fit_to_length_limit
from corater.schema.prompt import Prompt
from corater.schema.record import Record
from corater.schema.syntax import Syntax, Usage
from corater.serialization.manifest import SpacyPipeline
from corater.stages.parse.lexicon import Lexicon
from corater.stages.parse.preprocessing import Preprocessor
from corater.stages.parse.spacy_loader import DEFAULT_PIPELINE, identify_pipeline, locate_pipeline
from corater.stages.parse.topic_learning import extract_prompt_words, fit_topic_vocabulary
from corater.stages.parse.topic_vocabulary import TopicVocabulary
lazy from corater.stages.parse.parser import EssayParser
lazy from corater.stages.parse.tagger import Tagger, load_tagger

__all__ = ["DEFAULT_PIPELINE", "ParseModel", "Syntax", "Usage", "fit", "run"]


class ParseModel(Record):
    """What a model stores for the parse stage."""

    pipeline: SpacyPipeline
    lexicon: Lexicon
    topic_vocabulary: TopicVocabulary = Field(alias="subject")

    @cached_property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(self.topic_vocabulary)

    def with_prompts(self, prompts: Mapping[str, Prompt]) -> ParseModel:
        """Return a copy whose topic vocabulary includes the words of `prompts`, keyed by name."""
        words_by_prompt = {name: extract_prompt_words(prompt) for name, prompt in prompts.items()}
        topic_vocabulary = self.topic_vocabulary.with_prompt_words(words_by_prompt)
        return ParseModel(
            pipeline=self.pipeline, lexicon=self.lexicon, topic_vocabulary=topic_vocabulary
        )


def fit(pipeline: str = DEFAULT_PIPELINE, essays: Iterable[Payload] = ()) -> ParseModel:
    """Pin a spaCy pipeline and the packaged word lists, and learn the topic vocabulary.

    Args:
        pipeline: The name of an installed spaCy pipeline, or the path of its directory.
        essays: The training essays, which show which names belong to the topic.
    """
    topic_vocabulary = fit_topic_vocabulary(
        fit_to_length_limit(essay.text) or "" for essay in essays
    )
    return ParseModel(
        pipeline=identify_pipeline(pipeline),
        lexicon=Lexicon.from_package(),
        topic_vocabulary=topic_vocabulary,
    )


def run(payloads: Sequence[Payload], stage_model: ParseModel) -> list[Payload]:
    """Return copies of `payloads` in which `stage_model` has replaced the text by its parse."""
    return _get_parser(stage_model.lexicon)(
        payloads, stage_model.preprocessor, _get_tagger(stage_model.pipeline)
    )


# Models with the same word lists or pipeline share one parser or tagger, and its caches.


@lru_cache(maxsize=2)
def _get_parser(lexicon: Lexicon) -> EssayParser:
    return EssayParser(lexicon)


@lru_cache(maxsize=3)
def _get_tagger(pipeline: SpacyPipeline) -> Tagger:
    return load_tagger(locate_pipeline(pipeline))
