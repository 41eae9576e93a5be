"""The n-grams of a prompt's texts, which essays may share without copying from each other."""

from collections.abc import Iterable
from typing import NamedTuple

from corater.numerics.hashing import SortedHashSet, hash_byte_strings, hash_ngrams
from corater.referrals.words import extract_visible_text, split_words
from corater.schema.prompt import Prompt
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
lazy from corater.stages import content  # slow to import, and the coordinator seldom needs it

_NGRAM_LENGTH = 4


class PromptNgrams(NamedTuple):
    """The hashes of a prompt's n-grams of `ngram_length` words."""

    ngram_length: int
    hashes: SortedHashSet


def hash_prompt_texts(prompts: Iterable[Prompt]) -> list[PromptNgrams]:
    """Hash the n-grams of the questions, passages, model answers and known texts of `prompts`."""
    texts = (
        text
        for prompt in prompts
        for text in (prompt.question, prompt.passage, prompt.model_answer, *prompt.known_texts)
    )
    word_hashes = hash_byte_strings(
        word for text in texts for word in split_words(extract_visible_text(text))
    )
    return [
        PromptNgrams(
            _NGRAM_LENGTH, SortedHashSet.from_hashes(hash_ngrams(word_hashes, _NGRAM_LENGTH))
        )
    ]


def load_prompt_ngrams(model_file: ModelFile, prompt_name: str) -> list[PromptNgrams]:
    """Return the n-grams of the texts that `model_file` stores for `prompt_name`.

    If the manifest has no passages, the n-gram hashes that screening stores are added.
    """
    manifest = model_file.manifest
    question = manifest.prompts.get(prompt_name, "")
    passage = manifest.passages.get(prompt_name, "")
    ngram_sets = hash_prompt_texts([Prompt(question=question, passage=passage)])
    if not manifest.has_passages:
        screening = model_file.load_part(Stage.CONTENT, content.ContentModel).screening
        copying = screening.parameters.copying
        ngram_sets.append(
            PromptNgrams(copying.shared_ngram_length, screening.statistics.shared_ngrams)
        )
        if prompt_hashes := screening.prompt_hashes.get(prompt_name):
            ngram_sets.append(PromptNgrams(copying.source_ngram_length, prompt_hashes.ngrams))
    return ngram_sets
