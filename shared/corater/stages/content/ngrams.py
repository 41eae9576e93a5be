"""Score predictions from hashed character and word n-grams.

Ridge regression predicts for all essays. Boosted trees add a prediction for short answers.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.hashing import hash_pair, mark_run_starts
from corater.numerics.ridge import fit_kernel_ridge
from corater.numerics.token_batch import TokenBatch
from corater.schema.record import Floats, Ints, Record
from corater.stages.content.trees import MIN_TRAINING_ANSWERS, BoostedTrees, build_feature_views

_BUCKET_BITS = 18
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
"""The 32-bit golden ratio constant of multiplicative hashing."""
_RIDGE_PENALTY = 1.0
_NGRAM_COUNT_UNIT = 1000
"""Divides the n-gram count, to keep the quadratic fit to length well conditioned."""


class NgramModel(Record):
    """The ridge regression's weights, and for short answers the boosted trees."""

    weights: Floats
    """A row for each hash bucket, and columns for the holistic score, its surplus and each trait.
    The surplus is the score's residual after a quadratic fit to the root of the n-gram count."""
    trees: tuple[BoostedTrees, BoostedTrees] | None = None
    """One ensemble for each view from `build_feature_views`."""

    @classmethod
    def fit(
        cls, batch: TokenBatch, targets: TrainingTargets, *, use_trees: bool
    ) -> tuple[Self, dict[str, Floats]]:
        """Fit the model, and return it with the training essays' held-out features.

        Args:
            batch: The training essays, with their token labels.
            targets: The scores and cross-validation group of each essay.
            use_trees: Whether to fit trees too, given at least `MIN_TRAINING_ANSWERS` essays.
        """
        matrix, is_genuine = _build_ngram_matrix(batch), targets.is_genuine
        scores = targets.scores - targets.scores[is_genuine].mean(axis=0)
        length_terms = np.vander(np.sqrt(np.diff(matrix.indptr) / _NGRAM_COUNT_UNIT), 3)
        length_coefficients = np.linalg.lstsq(length_terms[is_genuine], scores[is_genuine, 0])[0]
        surplus = scores[:, 0] - length_terms @ length_coefficients
        outputs = np.insert(scores, 1, surplus, axis=1)
        ridge = fit_kernel_ridge(
            lambda rows, columns: _compute_gram_matrix(matrix[rows], matrix[columns]),
            lambda rows, duals: matrix @ (matrix[rows].T @ duals),
            np.column_stack([outputs, np.ones(len(outputs))]),
            targets.groups,
            [_RIDGE_PENALTY],
            is_genuine,
        )
        # The other essays' mean is low where an essay's score is high, and would leak that score.
        # The prediction for the column of ones gives that mean's weight, so it can be subtracted.
        leakage = ridge.held_out[:, -1:] * _compute_out_of_group_means(outputs, targets)
        features, trees = _label_columns(ridge.held_out[:, :-1] - leakage), None
        if use_trees and is_genuine.sum() >= MIN_TRAINING_ANSWERS:
            fits = [BoostedTrees.fit(view, targets) for view in build_feature_views(batch, matrix)]
            trees, predictions = zip(*fits, strict=True)
            features["tree_score"] = np.mean(predictions, axis=0)
        weights = (matrix.T @ ridge.duals[:, :-1]).astype(np.float16)
        return cls(weights=weights, trees=trees), features

    def compute_features(self, batch: TokenBatch) -> dict[str, Floats]:
        """Return the predictions for each essay in `batch`, by feature name."""
        matrix = _build_ngram_matrix(batch)
        features = _label_columns(matrix @ self._float32_weights)
        if self.trees:
            views = zip(self.trees, build_feature_views(batch, matrix), strict=True)
            features["tree_score"] = np.mean([trees.predict(view) for trees, view in views], axis=0)
        return features

    @cached_property
    def _float32_weights(self) -> Floats:
        """`weights` as float32, cached to avoid a conversion from float16 for each batch."""
        return self.weights.astype(np.float32)


def _compute_out_of_group_means(centered_outputs: Floats, targets: TrainingTargets) -> Floats:
    """Return, for each row, the mean of the genuine essays outside its cross-validation group."""
    groups, is_genuine = targets.groups, targets.is_genuine
    group_sums = np.column_stack(
        [np.bincount(groups, column * is_genuine) for column in centered_outputs.T]
    )
    outside_count = is_genuine.sum() - np.bincount(groups, is_genuine)[groups, None]
    # Each column sums to 0, so the sum outside a group is minus the sum inside it.
    means: Floats = -group_sums[groups] / outside_count
    return means


def _label_columns(predictions: Floats) -> dict[str, Floats]:
    trait_names = (f"ngram_trait_{number}" for number in range(1, predictions.shape[1] - 1))
    return dict(zip(("ngram_score", "ngram_surplus", *trait_names), predictions.T, strict=True))


def _build_ngram_matrix(batch: TokenBatch) -> csr_array:
    """Return a unit row for each essay, over the hash buckets of its counted tokens' n-grams.

    The n-grams are character 3- to 5-grams, words and word bigrams. Entries are binary before
    normalization, so repetition adds nothing.
    """
    is_counted = batch.is_counted
    token_bytes = batch.byte_length + 1  # each token has a trailing space
    text = np.frombuffer(batch.lower_text, np.uint8)[np.repeat(is_counted, token_bytes)]
    text_ends = np.cumsum(batch.sum_per_essay(token_bytes * is_counted), dtype=int)
    word_ends = np.cumsum(batch.count_per_essay(is_counted), dtype=int)
    essay_buckets = list(
        map(
            _hash_to_buckets,
            np.split(text, text_ends[:-1]),
            np.split(batch.word_hash[is_counted], word_ends[:-1]),
            strict=True,
        )
    )
    # The buckets are already sorted and distinct, so the CSR arrays are built directly.
    row_sizes = np.array([len(buckets) for buckets in essay_buckets])
    values = np.repeat((1 / np.sqrt(np.maximum(row_sizes, 1))).astype(np.float32), row_sizes)
    row_starts = np.concatenate([[0], np.cumsum(row_sizes)]).astype(np.int32)
    columns = np.concatenate(essay_buckets).view(np.int32)
    return csr_array((values, columns, row_starts), (batch.essay_count, 2**_BUCKET_BITS))


def _hash_to_buckets(text: Ints, word_hashes: Ints) -> Ints:
    """Return the sorted, distinct buckets of one essay's n-grams."""
    # Up to four bytes pack into a uint32, so only longer n-grams need `hash_pair`.
    characters = text.astype(np.uint32)
    trigrams = characters[:-2] << 16 | characters[1:-1] << 8 | characters[2:]
    four_grams = trigrams[:-1] << 8 | characters[3:]
    five_grams = hash_pair(four_grams[:-1], characters[4:])
    word_bigrams = hash_pair(word_hashes[:-1], word_hashes[1:])
    buckets = np.concatenate([trigrams, four_grams, five_grams, word_hashes, word_bigrams])
    # Hashing and sorting are in place, to avoid copies of the array.
    buckets *= _HASH_MULTIPLIER
    buckets >>= 32 - _BUCKET_BITS
    buckets.sort()
    return buckets.compress(mark_run_starts(buckets))


def _compute_gram_matrix(left: csr_array, right: csr_array) -> Floats:
    """Return `left @ right.T` as a dense array."""
    # N-grams in over 5% of the essays are most of the work, which a dense product does far faster.
    is_common = np.bincount(right.indices, minlength=right.shape[1]) > right.shape[0] / 20
    products: Floats = left[:, is_common].toarray() @ right[:, is_common].toarray().T
    products += (left[:, ~is_common] @ right[:, ~is_common].T).toarray()
    return products
