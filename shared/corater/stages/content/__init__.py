"""The content stage: screening, followed by features of the words that earn credit."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.token_batch import TokenBatch, attach_features
from corater.schema.payload import Payload
from corater.schema.record import Floats, Ints, Record
from corater.schema.token_label import TokenLabel
from corater.screening import Screening
from corater.screening.parameters import ScreeningParameters
from corater.screening.prompt_hashes import PromptTexts
from corater.screening.result import ScreeningResult
from corater.screening.word_attributes import WordAttributes
from corater.stages.content.contradiction import ContradictionModel
from corater.stages.content.familiarity import FamiliarityModel
from corater.stages.content.ngrams import NgramModel
from corater.stages.content.padding import compute_padding_features
from corater.stages.content.similarity import SimilarityModel
from corater.stages.content.source_overlap import compute_source_features
from corater.stages.content.vocabulary import compute_vocabulary_features
from corater.stages.variants import merge_variants


class ContentModel(Record):
    """What the content stage learns from the training essays."""

    screening: Screening
    similarity: SimilarityModel = Field(alias="spaces")
    ngrams: NgramModel | None
    contradiction: ContradictionModel | None = Field(default=None, alias="claims")
    """Present only for short answers."""
    familiarity: FamiliarityModel | None = None
    """Present only for short answers to one prompt."""

    def with_prompts(self, prompt_texts: Mapping[str, PromptTexts]) -> Self:
        """Return a copy that also scores the prompts in `prompt_texts`, keyed by name."""
        contradiction = self.contradiction and _add_model_answers(
            self.contradiction, prompt_texts, self.screening
        )
        screening = self.screening.with_prompts(prompt_texts)
        return self.model_copy(update={"screening": screening, "contradiction": contradiction})


def run(payloads: Sequence[Payload], content_model: ContentModel) -> list[Payload]:
    """Return copies of `payloads` with the token labels and features from `content_model`."""
    if not payloads:
        return []
    screening = content_model.screening
    variants, suspect_essay_indices = screening.screen(TokenBatch(payloads)).expand_variants()
    features = _compute_word_features(variants, screening)
    features |= content_model.similarity.compute_features(variants.batch)
    if content_model.ngrams:
        features |= content_model.ngrams.compute_features(variants.batch)
    if content_model.contradiction:
        features |= content_model.contradiction.compute_features(variants.words)
    if content_model.familiarity:
        features |= content_model.familiarity.compute_features(variants.words)
    return merge_variants(attach_features(variants.batch, features), suspect_essay_indices)


def fit(
    payloads: Sequence[Payload],
    targets: TrainingTargets,
    prompt_texts: Mapping[str, PromptTexts],
    parameters: ScreeningParameters,
    *,
    use_ngrams: bool,
) -> tuple[ContentModel, list[Payload]]:
    """Fit the content stage.

    Args:
        payloads: The training essays, after the parse and discourse stages.
        targets: The scores and fold of each payload.
        prompt_texts: The parsed texts of each prompt, by name.
        parameters: The settings of screening.
        use_ngrams: Whether to fit an `NgramModel`, which only the ensemble methods use.

    Returns:
        The stage's model, and copies of `payloads` with out-of-fold token labels and features.
    """
    screening, result = Screening.fit(TokenBatch(payloads), targets, prompt_texts, parameters)
    variants, suspect_essay_indices = result.expand_variants()
    batch, words, targets = (
        variants.batch,
        variants.words,
        targets.with_copies(suspect_essay_indices),
    )
    genuine_indices = np.flatnonzero(targets.is_genuine)
    has_short_answers = screening.statistics.has_short_answers(parameters)
    # The correct claims for one prompt do not transfer to another, so pooled models learn none.
    has_one_prompt = len(prompt_texts) == 1

    def fit_similarity(train_indices: Ints) -> SimilarityModel:
        return SimilarityModel.fit(batch, train_indices, targets.ranks, targets.seed)

    def fit_contradiction(train_indices: Ints) -> ContradictionModel:
        is_correct = (targets.ranks[train_indices] > targets.ranks.min()) & has_one_prompt
        answers = words.select_essays(train_indices[is_correct])
        return initial_contradiction.with_answers(answers, are_model_answers=False)

    features = _compute_word_features(variants, screening)
    features |= targets.estimate_out_of_fold(
        lambda train_indices, test_indices: fit_similarity(train_indices).compute_features(
            batch.select_essays(test_indices)
        )
    )
    if has_short_answers:
        initial_contradiction = _add_model_answers(ContradictionModel(), prompt_texts, screening)
        features |= targets.estimate_out_of_fold(
            lambda train_indices, test_indices: fit_contradiction(train_indices).compute_features(
                words.select_essays(test_indices)
            )
        )
    familiarity_model = None
    if has_short_answers and has_one_prompt:
        familiarity_model = FamiliarityModel.fit(words.select_essays(genuine_indices))
        features |= familiarity_model.compute_features(words, leave_one_out=True)
    ngram_model = None
    if use_ngrams:
        ngram_model, ngram_features = NgramModel.fit(
            batch, targets, use_trees=has_short_answers and has_one_prompt
        )
        features |= ngram_features
    content_model = ContentModel(
        screening=screening,
        similarity=fit_similarity(genuine_indices),
        ngrams=ngram_model,
        contradiction=fit_contradiction(genuine_indices) if has_short_answers else None,
        familiarity=familiarity_model,
    )
    return content_model, merge_variants(attach_features(batch, features), suspect_essay_indices)


def _add_model_answers(
    contradiction: ContradictionModel, prompt_texts: Mapping[str, PromptTexts], screening: Screening
) -> ContradictionModel:
    answers = TokenBatch([texts.model_answer for texts in prompt_texts.values()])
    return contradiction.with_answers(
        WordAttributes.from_batch(answers, screening.word_frequencies), are_model_answers=True
    )


def _compute_word_features(result: ScreeningResult, screening: Screening) -> dict[str, Floats]:
    """Compute the features that need no fitted model other than `screening`."""
    is_credited_word = result.words.is_word & (result.batch.token_label == TokenLabel.EARNED)
    return (
        result.features
        | {"credited_words": result.batch.count_per_essay(is_credited_word)}
        | compute_vocabulary_features(result)
        | compute_padding_features(result)
        | compute_source_features(result.words, screening.prompt_hashes)
    )
