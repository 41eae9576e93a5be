"""The concept stage: compares an essay's thesaurus concepts with those of a model answer."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.token_batch import TokenBatch, attach_features, build_count_matrix
from corater.schema.payload import Payload
from corater.schema.record import Floats, Ints, Record
from corater.stages.concept.senses import WordSenses, mask_content_words
from corater.stages.concept.thesaurus import Thesaurus
from corater.stages.concept.vectors import compute_cos_theta, compute_coverage, compute_var_ratio
from corater.stages.variants import expand_variants, merge_variants

# Without a supplied model answer, one is derived from the top-scoring training essays.
_TOP_ESSAY_FRACTION = 0.1
_MIN_TOP_ESSAYS = 5
_MIN_CONCEPT_FRACTION = 0.3
"""A derived answer has the concepts that occur in at least this fraction of the top essays."""

_FEATURE_FUNCTIONS = frozendict(
    cos_theta=compute_cos_theta, var_ratio=compute_var_ratio, concept_coverage=compute_coverage
)


class ModelAnswer(Record):
    """A model answer as a sparse vector of concept counts. The three fields are parallel."""

    concepts: Ints
    """Indices into `WordSenses.names`."""
    counts: Floats
    words: tuple[str, ...]
    """Each concept's most frequent lemma, for display: a name like "Plain (344)" says little."""

    @classmethod
    def from_texts(cls, senses: WordSenses, texts: TokenBatch) -> Self:
        """Average the counts of the concepts that are common in `texts`, as `senses` assigns them.

        If there is a single text, all its concepts are common.
        """
        token_concepts = senses.lookup_concepts(texts, mask_content_words(texts))
        counts = build_count_matrix(
            texts.essay_index, token_concepts, (texts.essay_count, len(senses.names))
        )
        min_text_count = max(_MIN_CONCEPT_FRACTION * texts.essay_count, 1)
        common_concepts = np.flatnonzero(counts.sign().sum(axis=0) >= min_text_count)
        token_indices = np.flatnonzero(np.isin(token_concepts, common_concepts))
        _, first_indices, lemma_counts = np.unique(
            texts.lemma_hash[token_indices], return_index=True, return_counts=True
        )
        # One token per lemma, most frequent first, so a concept's first token is its top lemma.
        ranked_tokens = token_indices[first_indices[np.argsort(-lemma_counts, kind="stable")]]
        concepts, top_indices = np.unique(token_concepts[ranked_tokens], return_index=True)
        return cls(
            concepts=concepts,
            counts=counts.sum(axis=0)[concepts] / max(texts.essay_count, 1),
            words=tuple(texts.get_lemmas(ranked_tokens[top_indices])),
        )

    def to_vector(self, concept_count: int) -> Floats:
        """Return the counts as a dense vector of length `concept_count`."""
        vector = np.zeros(concept_count)
        vector[self.concepts] = self.counts
        return vector


class ConceptModel(Record):
    """What a model stores for the concept stage."""

    senses: WordSenses
    supplied_answers: dict[str, ModelAnswer] = Field(alias="given")
    """By prompt name, for the prompts that came with a model answer."""
    derived_answer: ModelAnswer = Field(alias="derived")
    """For the other prompts: the concepts that the top training essays have in common."""

    def get_answer(self, prompt: str) -> ModelAnswer:
        """Return the supplied answer for the prompt named `prompt`, or else the derived answer."""
        return self.supplied_answers.get(prompt, self.derived_answer)

    def with_prompts(self, answers: Mapping[str, Payload]) -> ConceptModel:
        """Return a copy with the parsed model `answers`, replacing any for the same prompts."""
        senses = self.senses.with_answer_words(TokenBatch(list(answers.values())))
        other_answers = {
            name: answer for name, answer in self.supplied_answers.items() if name not in answers
        }
        supplied_answers = other_answers | _build_model_answers(senses, answers)
        return ConceptModel(
            senses=senses, supplied_answers=supplied_answers, derived_answer=self.derived_answer
        )


def run(payloads: Sequence[Payload], stage_model: ConceptModel) -> list[Payload]:
    """Return copies of `payloads` with the concept features that `stage_model` gives."""
    variants, suspect_essay_indices = expand_variants(payloads)
    batch = TokenBatch(variants)
    return merge_variants(
        attach_features(batch, _compute_features(batch, stage_model)), suspect_essay_indices
    )


def fit(
    payloads: Sequence[Payload],
    targets: TrainingTargets,
    answers: Mapping[str, Payload],
    thesaurus: Thesaurus,
) -> tuple[ConceptModel, list[Payload]]:
    """Fit the stage's model.

    Args:
        payloads: The training essays, after the content stage.
        targets: The scores and folds of `payloads`.
        answers: Each prompt's parsed model answer, by prompt name. An answer may be empty.
        thesaurus: The words of each concept.

    Returns:
        The stage's model, and copies of `payloads` with out-of-fold concept features.
    """
    variants, suspect_essay_indices = expand_variants(payloads)
    batch, targets = TokenBatch(variants), targets.with_copies(suspect_essay_indices)
    genuine_indices = np.flatnonzero(targets.is_genuine)
    answer_batch = TokenBatch(list(answers.values()))
    senses = WordSenses.fit(thesaurus, batch.select_essays(genuine_indices), answer_batch)
    supplied_answers = _build_model_answers(senses, answers)

    def fit_model(train_indices: Ints) -> ConceptModel:
        top_count = max(round(_TOP_ESSAY_FRACTION * len(train_indices)), _MIN_TOP_ESSAYS)
        order = np.argsort(-targets.ranks[train_indices], kind="stable")
        top_essays = batch.select_essays(np.sort(train_indices[order[:top_count]]))
        derived_answer = ModelAnswer.from_texts(senses, top_essays)
        return ConceptModel(
            senses=senses, supplied_answers=supplied_answers, derived_answer=derived_answer
        )

    def compute_fold_features(train_indices: Ints, test_indices: Ints) -> dict[str, Floats]:
        return _compute_features(batch.select_essays(test_indices), fit_model(train_indices))

    features = targets.estimate_out_of_fold(compute_fold_features)
    concept_model = fit_model(genuine_indices)
    return concept_model, merge_variants(attach_features(batch, features), suspect_essay_indices)


def _build_model_answers(
    senses: WordSenses, answers: Mapping[str, Payload]
) -> dict[str, ModelAnswer]:
    return {
        name: ModelAnswer.from_texts(senses, TokenBatch([answer]))
        for name, answer in answers.items()
        if answer.tokens.tags
    }


def _count_concepts(batch: TokenBatch, senses: WordSenses) -> csr_array:
    """Count the concepts of the credited content words, in a matrix of shape (essays, concepts)."""
    token_concepts = senses.lookup_concepts(batch, mask_content_words(batch) & batch.is_counted)
    return build_count_matrix(
        batch.essay_index, token_concepts, (batch.essay_count, len(senses.names))
    )


def _compute_features(batch: TokenBatch, concept_model: ConceptModel) -> dict[str, Floats]:
    counts = _count_concepts(batch, concept_model.senses)
    features: dict[str, Floats] = {name: np.zeros(batch.essay_count) for name in _FEATURE_FUNCTIONS}
    for prompt, essay_mask in batch.iter_prompts():
        answer_counts = concept_model.get_answer(prompt).to_vector(counts.shape[1])
        essay_counts = counts if essay_mask.all() else counts[essay_mask]
        for name, compute_feature in _FEATURE_FUNCTIONS.items():
            features[name][essay_mask] = compute_feature(essay_counts, answer_counts)
    return features
