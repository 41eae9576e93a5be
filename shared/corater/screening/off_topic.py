"""Detection of off-topic text: digressions, single sentences, and text added at either end."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from corater.schema.record import Bools, Floats, Ints, Record
from corater.screening.change_points import NO_CHANGE_POINT, TopicalWords, score_change_points
from corater.screening.parameters import ScreeningParameters
from corater.screening.segments import Segments
from corater.screening.word_attributes import WordAttributes

_UNREACHABLE_THRESHOLD = 99.0
"""Disables a change-point test. A model cannot store infinity."""


class ChangePoint(NamedTuple):
    """Each essay's most probable change point, for text added at one of its ends."""

    score: Floats
    """For each essay."""
    is_beyond: Bools
    """For each token: whether it lies between the change point and that end."""


class TopicEvidence:
    """The evidence that each token, segment and end of an essay is off topic."""

    def __init__(
        self,
        words: WordAttributes,
        segments: Segments,
        is_scored: Bools,
        keyness: Floats,
        probability: Floats,
        parameters: ScreeningParameters,
    ) -> None:
        """Compute the evidence and the change points.

        Args:
            words: The batch, with its dictionary attributes.
            segments: The segmentation of `words.batch`.
            is_scored: A mask of the tokens that give evidence: topical words with no other label.
            keyness: Each token's log ratio of frequency on the prompt to frequency in English.
            probability: Each token's probability among the topical words of the prompt's essays.
            parameters: The `off_topic` and `change_points` sections are used.
        """
        self.words, self.segments, self.parameters = words, segments, parameters
        self.is_scored, self._probability = is_scored, probability
        curve = parameters.off_topic.keyness_points, parameters.off_topic.evidence_points
        self.token_evidence = np.interp(keyness, *curve) * is_scored
        self.segment_evidence = segments.broadcast_sums(self.token_evidence)
        """For each token: the total evidence of its segment."""
        self.previous_use = words.batch.find_previous_occurrences(words.batch.stem_hash, is_scored)
        """For a scored word: the index of its stem's previous use in the essay. Otherwise -1."""
        scored_indices = np.flatnonzero(is_scored)
        self.change_points = {
            "ending": self._find_change_point(scored_indices, 1),
            "opening": self._find_change_point(scored_indices[::-1], -1),
        }

    def find_digressions(self, discount: float) -> Bools:
        """Mask the off-topic spans, with `discount` subtracted from each word's evidence."""
        evidence = self.token_evidence - discount * self.is_scored
        return self.segments.flag_tokens(evidence, self.parameters.off_topic.switch_cost)

    def compute_fraction(self, token_mask: Bools) -> Floats:
        """Return the fraction of each essay's words that are in `token_mask`."""
        return self.words.batch.compute_essay_means(token_mask, self.words.is_word)

    def compute_mean_evidence(self, token_mask: Bools | bool = True) -> Floats:
        """Return each essay's mean evidence per scored word in `token_mask`, shrunk towards -1."""
        batch, prior = self.words.batch, self.parameters.off_topic.on_topic_prior
        total = batch.sum_per_essay(self.token_evidence * token_mask)
        mean: Floats = (total - prior) / (
            batch.count_per_essay(self.is_scored & token_mask) + prior
        )
        return mean

    def count_weighted_words(self) -> Floats:
        """Count each essay's scored words, each with a weight of 1 plus its evidence."""
        evidence = np.maximum(self.token_evidence, self.parameters.off_topic.min_word_evidence)
        return self.words.batch.sum_per_essay(self.is_scored + evidence)

    def broadcast_change_point_score(self, end: str) -> Floats:
        """Give the score of the change point at `end` ("opening" or "ending") to tokens beyond it.

        All other tokens get `NO_CHANGE_POINT`.
        """
        score, is_beyond = self.change_points[end]
        return np.where(is_beyond, score[self.words.batch.essay_index], NO_CHANGE_POINT)

    def _find_change_point(self, token_indices: Ints, direction: int) -> ChangePoint:
        """Return each essay's highest-scoring change point among `token_indices`.

        `direction` is 1 if the indices ascend (the ending), and -1 if they descend (the opening).
        """
        batch, segment_index = self.words.batch, self.segments.token_segment
        essay_index = batch.essay_index[token_indices]
        words = TopicalWords(
            essay_index if direction > 0 else batch.essay_count - essay_index,
            segment_index[token_indices],
            batch.lemma_hash[token_indices],
            self.token_evidence[token_indices],
            self._probability[token_indices],
        )
        scores = score_change_points(words, self.parameters.change_points)
        best_scores = np.full(batch.essay_count, NO_CHANGE_POINT)
        np.maximum.at(best_scores, essay_index, scores)
        is_best = (scores == best_scores[essay_index]) & (scores > NO_CHANGE_POINT)
        # Segment numbers are multiplied by `direction`, so that one comparison serves both ends.
        boundaries = np.full(batch.essay_count, np.inf)
        np.minimum.at(
            boundaries, essay_index[is_best], direction * segment_index[token_indices[is_best]]
        )
        return ChangePoint(best_scores, direction * segment_index >= boundaries[batch.essay_index])


class OffTopicThresholds(Record):
    """Thresholds fitted to a prompt: high for a free narrative, low for a question on a passage."""

    discount: float
    """Subtracted from each word's evidence in the search for digressions."""
    sentence: float
    """The evidence above which a single segment is off topic."""
    change_points: dict[str, tuple[float, float]]
    """For each end: the scores above which a change point is suspect, for a short span and for a
    long span beyond the change point."""

    @classmethod
    def fit(
        cls, folds: Sequence[tuple[TopicEvidence, Bools]], parameters: ScreeningParameters
    ) -> Self:
        """Find the lowest thresholds that flag genuine essays at no more than the target rates.

        Args:
            folds: Each fold's out-of-fold evidence, with a mask of its genuine essays.
            parameters: The `calibration` section has the target rates.
        """
        calibration = parameters.calibration
        change_points = {}
        for end, rate in calibration.change_point_rates.items():
            scores = np.concatenate(
                [topic.change_points[end].score[is_genuine] for topic, is_genuine in folds]
            )
            scores = scores[scores > NO_CHANGE_POINT]
            # Short answers have too few words for a change point, and give no quantile.
            short_threshold = long_threshold = _UNREACHABLE_THRESHOLD
            if len(scores) >= calibration.min_change_points:
                short_threshold, long_threshold = np.quantile(scores, [1 - rate, 1 - rate / 2])
            change_points[end] = short_threshold, long_threshold
        segment_evidence = np.concatenate(
            [
                topic.segment_evidence[is_genuine[topic.words.batch.essay_index]]
                for topic, is_genuine in folds
            ]
        )
        sentence_threshold = float(np.quantile(segment_evidence, 1 - calibration.sentence_rate))
        return cls(
            discount=_fit_discount(folds, parameters),
            sentence=max(sentence_threshold, calibration.min_sentence_evidence),
            change_points=change_points,
        )

    def apply(self, topic: TopicEvidence) -> tuple[Bools, dict[str, Floats]]:
        """Return a mask of the off-topic tokens in `topic`, and each essay's advisory features.

        A long span needs stronger evidence, since it may be a genuine essay's unusual example.
        """
        essay_index, parameters = topic.words.batch.essay_index, topic.parameters.off_topic
        long_fraction = parameters.long_span_fraction
        is_off_topic = topic.find_digressions(self.discount)
        features = {"digression_share": topic.compute_fraction(is_off_topic)}
        if (is_long := features["digression_share"] > long_fraction).any():
            strict_discount = self.discount + parameters.long_span_margin
            is_off_topic &= ~is_long[essay_index] | topic.find_digressions(strict_discount)
        for end, (score, is_beyond) in topic.change_points.items():
            short_threshold, long_threshold = self.change_points[end]
            fraction = topic.compute_fraction(is_beyond)
            # Both scans can find the same change point. The added text is the more off-topic side.
            is_added = topic.compute_mean_evidence(is_beyond) > topic.compute_mean_evidence(
                ~is_beyond
            )
            is_added &= fraction <= parameters.max_added_fraction
            is_suspect = np.where(
                fraction <= long_fraction,
                score > short_threshold,
                is_added & (score > long_threshold),
            )
            is_off_topic |= is_beyond & is_suspect[essay_index]
            features[f"{end}_change_point"] = score
        in_sentence = topic.segment_evidence > self.sentence
        is_off_topic |= (
            in_sentence & (topic.compute_fraction(in_sentence) <= long_fraction)[essay_index]
        )
        return is_off_topic, features


def _fit_discount(
    folds: Sequence[tuple[TopicEvidence, Bools]], parameters: ScreeningParameters
) -> float:
    """Bisect for the lowest discount that meets both digression rates, and add a margin."""
    calibration, long_fraction = parameters.calibration, parameters.off_topic.long_span_fraction
    low, high = calibration.discount_range
    while high - low > calibration.discount_tolerance:
        midpoint = (low + high) / 2
        fractions = np.concatenate(
            [
                topic.compute_fraction(topic.find_digressions(midpoint))[is_genuine]
                for topic, is_genuine in folds
            ]
        )
        if (
            np.mean(fractions > long_fraction) > calibration.long_digression_rate
            or np.mean(fractions > 0) > calibration.digression_rate
        ):
            low = midpoint
        else:
            high = midpoint
    return high + calibration.small_sample_margin / len(fractions)
