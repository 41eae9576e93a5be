"""Screening: label the tokens that earn no credit, and compute the features that advisories test.

The content stage runs screening first, and stores the `Screening` record in its `ContentModel`.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import Field

from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.token_batch import TokenBatch
from corater.schema.record import Ints, Record
from corater.schema.token_label import TokenLabel
from corater.screening.advisory_features import compute_advisory_features
from corater.screening.evidence import ScreeningEvidence
from corater.screening.known_texts import find_known_text
from corater.screening.language_quality import compute_language_features
from corater.screening.non_answer import compute_non_answer_features
from corater.screening.off_topic import OffTopicThresholds
from corater.screening.padding import (
    PADDING_LABELS,
    PaddingEvidence,
    find_padding,
    score_interleaving,
)
from corater.screening.parameters import ScreeningParameters
from corater.screening.prompt_hashes import PromptHashes, PromptTexts
from corater.screening.prompt_statistics import PromptStatistics
from corater.screening.result import ScreeningResult, TokenScores
from corater.screening.word_attributes import WordAttributes
from corater.screening.word_frequencies import WordFrequencies, load_word_frequencies


class Screening(Record):
    """The parameters, statistics and thresholds with which a model screens essays."""

    parameters: ScreeningParameters
    word_frequencies: WordFrequencies = Field(alias="english")
    prompt_hashes: dict[str, PromptHashes] = Field(alias="references")
    """By prompt name."""
    statistics: PromptStatistics = Field(alias="norms")
    thresholds: OffTopicThresholds
    padding_thresholds: dict[str, float]
    """By kind of padding: the evidence above which an essay's suspect units are labelled."""

    @classmethod
    def fit(
        cls,
        batch: TokenBatch,
        targets: TrainingTargets,
        prompt_texts: Mapping[str, PromptTexts],
        parameters: ScreeningParameters,
    ) -> tuple[Self, ScreeningResult]:
        """Fit the statistics and thresholds to the training essays.

        Args:
            batch: The training essays, after the parse and discourse stages.
            targets: The score and fold of each essay in `batch`.
            prompt_texts: The parsed texts of each prompt, by name.
            parameters: The settings to fit with and to store.

        Returns:
            The fitted record, and the out-of-fold result for `batch`: each essay is screened with
            the statistics of the other folds.
        """
        frequencies = load_word_frequencies()
        prompt_hashes = _hash_prompts(prompt_texts, frequencies, parameters)
        words = WordAttributes.from_batch(batch, frequencies)

        def fit_statistics(indices: Ints) -> PromptStatistics:
            ranks, groups = targets.ranks[indices], targets.groups[indices]
            return PromptStatistics.fit(words.select_essays(indices), ranks, groups, parameters)

        fold_indices, fold_evidence = [], []
        for train_indices, test_indices in targets.iter_splits():
            test_words = words.select_essays(test_indices)
            statistics = fit_statistics(train_indices)
            fold_indices.append(test_indices)
            fold_evidence.append(
                ScreeningEvidence(test_words, statistics, prompt_hashes, parameters)
            )
        fold_padding = [find_padding(evidence) for evidence in fold_evidence]
        padding_evidence = targets.merge_columns(
            (indices, {kind: padding.by_essay for kind, padding in padding_by_kind.items()})
            for indices, padding_by_kind in zip(fold_indices, fold_padding, strict=True)
        )
        topic_folds = [
            (evidence.topic, targets.is_genuine[indices])
            for indices, evidence in zip(fold_indices, fold_evidence, strict=True)
        ]
        screening = cls(
            parameters=parameters,
            word_frequencies=frequencies,
            prompt_hashes=prompt_hashes,
            statistics=fit_statistics(np.flatnonzero(targets.is_genuine)),
            thresholds=OffTopicThresholds.fit(topic_folds, parameters),
            padding_thresholds={
                kind: float(np.quantile(padding_evidence[kind][targets.is_genuine], 1 - rate))
                for kind, rate in parameters.calibration.padding_rates.items()
            },
        )

        fold_results = list(map(screening._label_tokens, fold_evidence, fold_padding, strict=True))
        fold_columns = ((result.batch.token_label, *result.token_scores) for result in fold_results)
        token_order = np.argsort(batch.get_token_indices(np.concatenate(fold_indices)))
        token_labels, *token_scores = (
            np.concatenate(column)[token_order] for column in zip(*fold_columns, strict=True)
        )
        features = targets.merge_columns(
            (indices, result.features)
            for indices, result in zip(fold_indices, fold_results, strict=True)
        )
        labelled_words = words.with_labels(token_labels)
        return screening, ScreeningResult(labelled_words, TokenScores(*token_scores), features)

    def screen(self, batch: TokenBatch) -> ScreeningResult:
        """Label each token of `batch`, and compute each essay's screening features."""
        words = WordAttributes.from_batch(batch, self.word_frequencies)
        evidence = ScreeningEvidence(words, self.statistics, self.prompt_hashes, self.parameters)
        return self._label_tokens(evidence, find_padding(evidence))

    def with_prompts(self, prompt_texts: Mapping[str, PromptTexts]) -> Self:
        """Return a copy that also screens the prompts in `prompt_texts`, keyed by name."""
        new_hashes = _hash_prompts(prompt_texts, self.word_frequencies, self.parameters)
        return self.model_copy(update={"prompt_hashes": self.prompt_hashes | new_hashes})

    def _label_tokens(
        self, evidence: ScreeningEvidence, padding_by_kind: Mapping[str, PaddingEvidence]
    ) -> ScreeningResult:
        """Apply the thresholds. A token in several masks takes the first mask's label."""
        is_off_topic, features = self.thresholds.apply(evidence.topic)
        masks = evidence.label_masks | {TokenLabel.OFF_TOPIC: is_off_topic}
        masks[TokenLabel.PROMPT_TEXT] = masks[TokenLabel.PROMPT_TEXT] | find_known_text(evidence)
        labels = np.select(list(masks.values()), list(masks), TokenLabel.EARNED)
        features |= compute_advisory_features(evidence, labels)
        features |= compute_non_answer_features(evidence, labels)
        features |= compute_language_features(evidence)
        features["interleaving"] = score_interleaving(evidence)
        batch = evidence.words.batch
        for kind, padding in padding_by_kind.items():
            features[f"{kind}_evidence"] = padding.by_essay
            is_credited = labels == TokenLabel.EARNED
            suspect_fraction = batch.compute_essay_means(padding.is_suspect, is_credited)
            is_padded = padding.by_essay > self.padding_thresholds[kind]
            is_padded &= suspect_fraction <= self.parameters.max_padding_fraction
            labels[padding.is_suspect & is_credited & is_padded[batch.essay_index]] = (
                PADDING_LABELS[kind]
            )
        if not self.parameters.enabled:
            labels = np.full_like(labels, TokenLabel.EARNED)
        token_scores = TokenScores(
            evidence.is_unknown,
            evidence.keyness,
            evidence.word_order_pmi,
            **{kind: padding.by_token for kind, padding in padding_by_kind.items()},
            ending=evidence.topic.broadcast_change_point_score("ending"),
            opening=evidence.topic.broadcast_change_point_score("opening"),
        )
        return ScreeningResult(evidence.words.with_labels(labels), token_scores, features)


def _hash_prompts(
    prompt_texts: Mapping[str, PromptTexts],
    frequencies: WordFrequencies,
    parameters: ScreeningParameters,
) -> dict[str, PromptHashes]:
    ngram_length = parameters.copying.source_ngram_length
    return {
        name: PromptHashes.from_texts(texts, frequencies, ngram_length)
        for name, texts in prompt_texts.items()
    }
