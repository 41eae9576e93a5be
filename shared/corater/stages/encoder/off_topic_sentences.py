"""Detection of sentences whose topic differs from the prompt's and from their neighbours'.

The evidence on one sentence is too weak to deny it credit. Instead the regression stage deducts a
small amount for each sentence, which grows with the probability that the sentence is off topic.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.special import expit
lazy from wordfreq import get_frequency_dict  # only training needs it

from corater.numerics.cross_validation import FOLD_COUNT
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Bools, Floats, Ints, Record
from corater.stages.encoder.embedding import Embedder, EncodedEssay
from corater.stages.encoder.parameters import OffTopicSentenceParameters


class OffTopicSentenceDetector(Record):
    """Estimates the probability that each sentence is off topic, from three kinds of evidence."""

    parameters: OffTopicSentenceParameters
    vector_mean: Floats = Field(alias="centre")
    vector_std: Floats = Field(alias="spread")
    """With `vector_mean`, standardizes sentence vectors as in the training essays."""
    keyness: Floats
    """For each token ID: log(frequency on the prompt / frequency in English), smoothed."""
    discriminant: Floats = Field(alias="direction")
    """The linear discriminant from the training sentences to sentences on other topics."""
    evidence_mean: Floats = Field(alias="typical")
    evidence_std: Floats = Field(alias="deviation")
    """With `evidence_mean`, standardizes each kind of evidence as in out-of-fold sentences."""

    @classmethod
    def fit(
        cls,
        essays: Sequence[EncodedEssay],
        folds: Ints,
        off_topic_vectors: Floats,
        english_frequencies: Floats,
        parameters: OffTopicSentenceParameters,
    ) -> tuple[OffTopicSentenceDetector, list[OffTopicSentenceDetector]]:
        """Return a detector fitted to all `essays`, and an out-of-fold detector for each fold.

        Args:
            essays: The genuine training essays.
            folds: The fold of each essay.
            off_topic_vectors: The vectors of sentences on many other topics, one in each row.
            english_frequencies: Each token ID's frequency in English, or 0 if it is not a word.
            parameters: The smoothing and shrinkage to fit with, which the detectors store.
        """
        vectors = np.concatenate([essay.sentence_vectors for essay in essays])
        vector_mean, vector_std = vectors.mean(axis=0), vectors.std(axis=0)
        unit_vectors = _standardize_rows(vectors, vector_mean, vector_std)
        off_topic_mean = _standardize_rows(off_topic_vectors, vector_mean, vector_std).mean(axis=0)
        width, english_weight = len(off_topic_mean), parameters.english_weight
        sentence_folds = np.repeat(folds, [len(essay.sentences) for essay in essays])
        token_ids = np.concatenate([sentence for essay in essays for sentence in essay.sentences])
        sentence_lengths = np.concatenate([essay.sentence_lengths for essay in essays])

        def fit_sentences(mask: Bools) -> OffTopicSentenceDetector:
            token_mask = mask.repeat(sentence_lengths)
            counts = np.bincount(token_ids[token_mask], minlength=len(english_frequencies))
            frequency_ratios = divide_or_zero(
                counts / max(int(counts.sum()), 1), english_frequencies
            )
            keyness = np.log(english_weight + (1 - english_weight) * frequency_ratios)
            keyness = keyness * (english_frequencies > 0)
            covariance = unit_vectors[mask].T @ unit_vectors[mask] / max(mask.sum(), 1)
            covariance += np.eye(width) * parameters.shrinkage / width
            return cls(
                parameters=parameters,
                vector_mean=vector_mean,
                vector_std=vector_std,
                keyness=keyness.astype(np.float16),
                discriminant=np.linalg.solve(covariance, off_topic_mean),
                evidence_mean=np.zeros(0),
                evidence_std=np.zeros(0),
            )

        fold_detectors = [fit_sentences(sentence_folds != fold) for fold in range(FOLD_COUNT)]
        essay_evidence = [
            fold_detectors[fold]._compute_evidence(essay)
            for essay, fold in zip(essays, folds, strict=True)
        ]
        evidence = np.ma.masked_invalid(np.concatenate(essay_evidence))
        moments = {
            "evidence_mean": evidence.mean(0).filled(0),
            "evidence_std": evidence.std(0).filled(0),
        }
        detector = fit_sentences(np.ones(len(sentence_folds), bool))
        return detector.model_copy(update=moments), [
            fold_detector.model_copy(update=moments) for fold_detector in fold_detectors
        ]

    def predict_probabilities(self, essay: EncodedEssay) -> Floats:
        """Return the probability that each sentence of `essay` is off topic."""
        deviations = np.nan_to_num(self._compute_evidence(essay) - self.evidence_mean)
        z_scores, parameters = divide_or_zero(deviations, self.evidence_std), self.parameters
        probabilities: Floats = expit(z_scores @ parameters.weights + parameters.intercept)
        return probabilities

    def compute_rate(self, essay: EncodedEssay) -> float:
        """Sum each token's squared probability in `essay`, and divide by the root of its length.

        The division approximates the rate at which added text raises a score.
        """
        lengths, probabilities = essay.sentence_lengths, self.predict_probabilities(essay)
        smoothed_length = lengths.sum() + self.parameters.length_prior
        return float(np.square(probabilities) @ lengths / np.sqrt(smoothed_length))

    def _compute_evidence(self, essay: EncodedEssay) -> Floats:
        """Return an array of shape (sentence_count, 3).

        The columns are a sentence's keyness, its projection on the discriminant, and its cosine
        with the sum of its neighbours, which is NaN if it has none.
        """
        keyness = [self.keyness[list(sentence)].sum(dtype=float) for sentence in essay.sentences]
        unit_vectors = _standardize_rows(essay.sentence_vectors, self.vector_mean, self.vector_std)
        neighbour_sums = np.zeros(unit_vectors.shape)
        for gap in range(1, self.parameters.neighbour_count + 1):
            neighbour_sums[gap:] += unit_vectors[:-gap]
            neighbour_sums[:-gap] += unit_vectors[gap:]
        cosines: Floats | float = np.nan
        if len(unit_vectors) > 1:
            cosines = (unit_vectors * _normalize_rows(neighbour_sums)).sum(axis=1)
        scaled_keyness = keyness / np.sqrt(essay.sentence_lengths)
        projections = unit_vectors @ self.discriminant
        return np.column_stack(np.broadcast_arrays(scaled_keyness, projections, cosines))


def embed_inserted_sentences(
    embedder: Embedder, essays: Sequence[EncodedEssay], sentences: Sequence[str], seed: int
) -> Floats:
    """Insert off-topic sentences into essays, and return their vectors in that context.

    Args:
        embedder: Encodes the augmented essays. Its parameters set `insertions_per_essay`.
        essays: The host essays. Insertion stops when `essays` or `sentences` is exhausted.
        sentences: Sentences on other topics, each inserted at most once.
        seed: The random state of the insertion positions.
    """
    rng, step = np.random.default_rng(seed), embedder.parameters.off_topic.insertions_per_essay
    insertions, augmented_essays = list(map(embedder.network.tokenize, sentences)), []
    for essay, start in zip(essays, range(0, len(insertions), step), strict=False):
        essay_sentences = list(essay.sentences)
        for insertion in insertions[start : start + step]:
            essay_sentences.insert(rng.integers(1, len(essay_sentences) + 1), insertion)
        augmented_essays.append(embedder.split_into_windows(essay_sentences))
    return np.concatenate(
        [
            essay.sentence_vectors[[sentence in insertions for sentence in essay.sentences]]
            for essay in embedder.encode_essays(augmented_essays, {})
        ]
    )


def get_english_frequencies(vocabulary: Sequence[str]) -> Floats:
    """Return the English frequency of each token in `vocabulary`, or 0 if it is not a word."""
    frequencies, words = get_frequency_dict("en"), (token.strip().lower() for token in vocabulary)
    return np.array([frequencies.get(word, 0.0) * word.isalpha() for word in words])


def _standardize_rows(vectors: Floats, mean: Floats, std: Floats) -> Floats:
    """Convert each dimension to z-scores, and then scale each row to unit norm."""
    return _normalize_rows(divide_or_zero(vectors - mean, std))


def _normalize_rows(vectors: Floats) -> Floats:
    return divide_or_zero(vectors, np.linalg.norm(vectors, axis=1, keepdims=True))
