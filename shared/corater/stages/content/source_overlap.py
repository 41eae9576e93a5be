"""Features of an essay's overlap with its prompt's question, passage and model answer.

Overlap is counted in distinct stems, each weighted by its rarity. The `passage_` and `answer_own_`
features exclude stems that occur in the question.
"""

from collections.abc import Callable, Mapping

import numpy as np

from corater.numerics.hashing import SortedHashSet, hash_ngrams
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Bools, Floats
from corater.screening.prompt_hashes import PromptHashes, match_prompt_hashes, to_rarity_weight
from corater.screening.word_attributes import WordAttributes


def compute_source_features(
    words: WordAttributes, prompt_hashes: Mapping[str, PromptHashes]
) -> dict[str, Floats]:
    """Compare the counted `words` of each essay with its prompt's entry in `prompt_hashes`."""
    batch = words.batch
    is_counted_word = batch.is_counted & words.is_word
    first_uses = np.flatnonzero(batch.mark_first_occurrences(batch.stem_hash, is_counted_word))
    stems, weights = batch.stem_hash[first_uses], to_rarity_weight(words.zipf[first_uses])

    def match_stems(select_set: Callable[[PromptHashes], SortedHashSet]) -> Bools:
        return match_prompt_hashes(prompt_hashes, select_set, batch, stems, first_uses)

    def sum_weights(stem_mask: Bools) -> Floats:
        return np.bincount(
            batch.essay_index[first_uses], weights * stem_mask, batch.essay_count
        ).astype(float)

    in_question = match_stems(lambda prompt: prompt.question)
    in_answer = match_stems(lambda prompt: prompt.answer)
    essay_weight = sum_weights(weights > 0)
    question_overlap = sum_weights(in_question)
    passage_overlap = sum_weights(match_stems(lambda prompt: prompt.passage) & ~in_question)
    answer_overlap = sum_weights(in_answer)
    answer_only_overlap = sum_weights(in_answer & ~in_question)

    word_indices = np.flatnonzero(is_counted_word)
    bigram_starts = word_indices[:-1]
    is_answer_bigram = match_prompt_hashes(
        prompt_hashes,
        lambda prompt: prompt.answer_bigrams,
        batch,
        hash_ngrams(batch.stem_hash[word_indices], 2),
        bigram_starts,
    )
    is_answer_bigram &= np.diff(batch.essay_index[word_indices]) == 0
    bigram_count = batch.count_per_essay(bigram_starts[is_answer_bigram])

    prompts = [prompt_hashes[payload.prompt] for payload in batch.payloads]
    answer_word_count = np.array([prompt.answer_words for prompt in prompts])
    answer_weight = np.array([prompt.answer_weight for prompt in prompts])
    answer_only_weight = np.array([prompt.answer_only_weight for prompt in prompts])
    return {
        "question_words": np.sqrt(question_overlap),
        "question_share": divide_or_zero(question_overlap, essay_weight),
        "passage_words": np.sqrt(passage_overlap),
        "passage_share": divide_or_zero(passage_overlap, essay_weight),
        "answer_recall": np.minimum(divide_or_zero(answer_overlap, answer_weight), 1),
        "answer_precision": divide_or_zero(answer_overlap, essay_weight),
        "answer_own_recall": np.minimum(divide_or_zero(answer_only_overlap, answer_only_weight), 1),
        "answer_own_precision": divide_or_zero(answer_only_overlap, sum_weights(~in_question)),
        "answer_own_words": np.sqrt(answer_only_overlap),
        "answer_phrases": np.minimum(divide_or_zero(bigram_count, answer_word_count), 1),
        "answer_size": np.log1p(answer_word_count),
    }
