"""Gradient-boosted regression trees on the presence of n-grams and word pairs in a short answer.

A short answer earns points by making particular claims, in any of several wordings. Trees can learn
such alternatives and combinations, which a weighted sum of n-grams cannot.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array
lazy from scipy import sparse
lazy from sklearn.ensemble import GradientBoostingRegressor  # only training needs it

from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.hashing import SortedHashSet, hash_pair
from corater.numerics.token_batch import TokenBatch, build_count_matrix
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints, Record

MIN_TRAINING_ANSWERS = 100
_MAX_TRAINING_ANSWERS = 4000
_MIN_DOCUMENT_FREQUENCY = 8
_MAX_DEPTH, _TREE_COUNT = 6, 250
_BOOSTER_OPTIONS = frozendict(
    learning_rate=0.05, max_features=0.02, min_samples_leaf=4, subsample=0.8
)
_PAIR_BUCKET_BITS = 18
_MAX_CONTENT_GAP, _MAX_WORD_GAP = 10, 3
_CONTENT_TAGS = tags.CONTENT + tags.Tag.CD
_LENGTH_THRESHOLDS = 20 * 1.08 ** np.arange(64)
"""Each threshold on an answer's n-gram count is a binary feature."""

# Limits on an untrusted model, all well above what training produces.
_MAX_STORED_TREES = 10 * _TREE_COUNT
_MAX_STORED_COLUMNS = _MAX_STORED_TREES * 2**_MAX_DEPTH
_MAX_VIEW_WIDTH = 4 << _PAIR_BUCKET_BITS

type FeatureView = Sequence[csr_array]
"""Column blocks of one binary matrix, with a row for each answer. A stored entry means true."""


def build_feature_views(batch: TokenBatch, ngram_matrix: csr_array) -> list[FeatureView]:
    """Return two views of the answers in `batch`: their `ngram_matrix`, and their stem pairs.

    Ensembles fitted to the two views make different errors, so their mean is more accurate than
    one ensemble fitted to both. Each view ends with the length threshold features.
    """
    is_content = batch.is_counted & batch.match_tags(_CONTENT_TAGS)
    is_word = batch.is_counted & batch.match_tags(tags.WORD)
    content_pairs = _count_stem_pairs(batch, is_content, _MAX_CONTENT_GAP, is_ordered=False)
    word_pairs = _count_stem_pairs(batch, is_word, _MAX_WORD_GAP, is_ordered=True)
    lengths = csr_array(np.diff(ngram_matrix.indptr)[:, None] > _LENGTH_THRESHOLDS)
    return [[ngram_matrix, lengths], [content_pairs, word_pairs, lengths]]


def _count_stem_pairs(
    batch: TokenBatch, mask: Bools, max_gap: int, *, is_ordered: bool
) -> csr_array:
    """Count, by hash bucket, the masked stems and their pairs within `max_gap` in a sentence."""
    essay_index, sentence_index = batch.essay_index[mask], batch.sentence_index[mask]
    stem_hash = batch.stem_hash[mask]
    rows, hashes = [essay_index], [stem_hash]
    for gap in range(1, max_gap + 1):
        starts = np.flatnonzero(sentence_index[gap:] == sentence_index[:-gap])
        left, right = stem_hash[starts], stem_hash[starts + gap]
        if not is_ordered:
            left, right = np.minimum(left, right), np.maximum(left, right)
        rows.append(essay_index[starts])
        hashes.append(hash_pair(left, right))
    buckets = (np.concatenate(hashes) >> 32 - _PAIR_BUCKET_BITS).astype(int)
    return build_count_matrix(
        np.concatenate(rows), buckets, (batch.essay_count, 2**_PAIR_BUCKET_BITS)
    )


class BoostedTrees(Record):
    """The nodes of all trees in flat arrays.

    A leaf is its own child, so prediction takes `_MAX_DEPTH` steps in every tree without branching.
    """

    columns: SortedHashSet
    """The columns of the view that any node splits on."""
    split_features: Ints = Field(alias="tests")
    """For each node: the index in `columns` of the feature that it splits on."""
    children: Ints
    """Of shape (node_count, 2): the next node if the feature is absent, and if it is present."""
    values: Floats
    """Each node's prediction, multiplied by the learning rate."""
    roots: Ints
    intercept: float

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        node_count = self.split_features.size
        for stored_name, array, expected in (
            ("tests", self.split_features, (node_count,)),
            ("values", self.values, (node_count,)),
            ("children", self.children, (node_count, 2)),
            ("roots", self.roots, (self.roots.size,)),
        ):
            if array.shape != expected:
                raise ValueError(f"{stored_name} has shape {array.shape}; expected {expected}")
        for stored_name, size, max_size in (
            ("roots", len(self.roots), _MAX_STORED_TREES),
            ("columns", len(self.columns), _MAX_STORED_COLUMNS),
        ):
            if size > max_size:
                raise ValueError(f"{stored_name} has {size} entries; expected at most {max_size}")
        if (max_column := self.columns.keys.max()) >= _MAX_VIEW_WIDTH:
            raise ValueError(f"columns contains {max_column}; expected less than {_MAX_VIEW_WIDTH}")
        return self

    @classmethod
    def fit(cls, view: FeatureView, targets: TrainingTargets) -> tuple[BoostedTrees, Floats]:
        """Fit `view` to the holistic scores in `targets`; also return out-of-fold predictions."""
        features = csr_array(sparse.hstack(view, "csr", np.float32).sign())

        def fit_sample(indices: Ints) -> BoostedTrees:
            sample = np.random.default_rng(targets.seed).permutation(indices)
            sample = sample[:_MAX_TRAINING_ANSWERS]
            return cls._fit_booster(features[sample], targets.scores[sample, 0], targets.seed)

        predictions = np.zeros(len(targets))
        for train_indices, test_indices in targets.iter_splits():
            predictions[test_indices] = fit_sample(train_indices).predict([features[test_indices]])
        return fit_sample(np.flatnonzero(targets.is_genuine)), predictions

    @classmethod
    def _fit_booster(cls, features: csr_array, scores: Floats, seed: int) -> Self:
        """Fit scikit-learn's booster to the frequent columns, and flatten its trees."""
        document_frequency = np.bincount(features.indices, minlength=features.shape[1])
        min_frequency = min(_MIN_DOCUMENT_FREQUENCY, int(document_frequency.max()))
        frequent_columns = np.flatnonzero(document_frequency >= min_frequency)
        inputs = features[:, frequent_columns].tocsc()
        # scikit-learn's trees require 32-bit indices.
        inputs.indices, inputs.indptr = sparse.safely_cast_index_arrays(inputs)
        booster = GradientBoostingRegressor(
            n_estimators=_TREE_COUNT,
            max_depth=_MAX_DEPTH,
            random_state=seed % 2**32,
            **_BOOSTER_OPTIONS,
        ).fit(inputs, scores)

        trees: list[Any] = [estimator.tree_ for estimator in booster.estimators_[:, 0]]
        node_counts = np.array([tree.node_count for tree in trees])
        roots = np.cumsum(node_counts) - node_counts
        # scikit-learn numbers nodes within each tree. A leaf's children and feature are negative.
        children = np.concatenate(
            [np.c_[tree.children_left, tree.children_right] for tree in trees]
        )
        children = np.where(
            children < 0,
            np.arange(len(children))[:, None],
            children + roots.repeat(node_counts)[:, None],
        )
        node_features = np.maximum(np.concatenate([tree.feature for tree in trees]), 0)
        columns, split_features = np.unique(frequent_columns[node_features], return_inverse=True)
        values = np.concatenate([tree.value.ravel() for tree in trees]) * booster.learning_rate
        return cls(
            columns=SortedHashSet.from_hashes(columns),
            split_features=split_features.astype(np.int32),
            children=children.astype(np.int32),
            values=values.astype(np.float32),
            roots=roots.astype(np.int32),
            intercept=scores.mean(),
        )

    def predict(self, view: FeatureView) -> Floats:
        """Return the predicted score of each row of `view`."""
        # Only the columns that the trees use are densified. Unused columns map to an extra column.
        row_width = len(self.columns) + 1
        row_offsets = np.arange(view[0].shape[0]) * row_width
        is_present = np.zeros(len(row_offsets) * row_width, dtype=bool)
        block_offset = 0
        for block in view:
            features = self._feature_by_column.take(block_offset + block.indices, mode="clip")
            is_present[row_offsets.repeat(np.diff(block.indptr)) + features] = True
            block_offset += block.shape[1]
        # Each step advances every (tree, answer) by one level. `take` indexes the flattened arrays,
        # which is faster than two-dimensional indexing.
        split_features, children = self._native_indices
        nodes = self.roots[:, None]
        for _ in range(_MAX_DEPTH):
            branches = is_present.take(split_features.take(nodes) + row_offsets)
            nodes = children.take(2 * nodes + branches)
        scores: Floats = self.values.take(nodes.T).sum(axis=1, dtype=float) + self.intercept
        return scores

    @cached_property
    def _native_indices(self) -> tuple[Ints, Ints]:
        """`split_features` and `children` in the type to which `take` converts its indices."""
        return self.split_features.astype(np.intp), self.children.astype(np.intp)

    @cached_property
    def _feature_by_column(self) -> Ints:
        """A direct lookup of each view column's index in `columns`; `len(columns)` if unused."""
        features = np.full(int(self.columns.keys.max()) + 2, len(self.columns), np.int32)
        features[self.columns.keys] = np.arange(len(self.columns))
        return features
