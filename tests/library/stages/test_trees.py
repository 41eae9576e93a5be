"""The boosted trees that score short answers, and conditional advisory thresholds."""

import numpy as np
import pytest
from scipy import sparse

from corater.advisories.thresholds import estimate_conditional_threshold
from corater.numerics.cross_validation import TrainingTargets
from corater.numerics.hashing import SortedHashSet
from corater.stages.content.trees import BoostedTrees

ROW_COUNT = 240


def generate_binary_matrix(seed, column_count):
    bits = np.random.default_rng(seed).random((ROW_COUNT, column_count)) < 0.5
    return sparse.csr_array(bits.astype(np.float32))


def fit_trees(matrix, scores):
    group_names = list(map(str, range(ROW_COUNT)))
    targets = TrainingTargets.from_scores(scores[:, None], np.ones(ROW_COUNT, int), group_names, 0)
    return BoostedTrees.fit([matrix], targets)


def test_trees_learn_exclusive_or():
    matrix = generate_binary_matrix(0, 3)
    bits = matrix.toarray()
    scores = (bits[:, 0] != bits[:, 1]).astype(float)
    trees, held_out_predictions = fit_trees(matrix, scores)
    assert trees.predict([matrix[:, :1], matrix[:, 1:]]) == pytest.approx(scores, abs=0.05)
    assert held_out_predictions == pytest.approx(scores, abs=0.1)


def test_trees_that_overfit_noise_do_not_leak_it_into_held_out_predictions():
    matrix, noise = generate_binary_matrix(2, 60), np.random.default_rng(1).random(ROW_COUNT)
    trees, held_out_predictions = fit_trees(matrix, noise)
    assert np.corrcoef(trees.predict([matrix]), noise)[0, 1] > 0.8
    assert abs(np.corrcoef(held_out_predictions, noise)[0, 1]) < 0.2


@pytest.mark.parametrize("probability", [0.25, 0.5, 1])
def test_a_conditional_threshold_has_the_requested_exceedance_rate(probability):
    samples = np.random.default_rng(0).exponential(size=(300, 500))
    probabilities = np.full(500, probability)
    thresholds = np.array(
        [estimate_conditional_threshold(values, probabilities, 0.005) for values in samples]
    )
    # An exponential value exceeds x with probability exp(-x).
    assert probability * np.exp(-thresholds).mean() == pytest.approx(0.005, rel=0.1)


def test_tree_arrays_that_would_need_excessive_memory_to_predict_are_rejected():
    single_leaf_fields = {
        "roots": np.zeros(1, int),
        "split_features": np.zeros(1, int),
        "values": np.zeros(1),
        "children": np.zeros((1, 2), int),
        "columns": SortedHashSet.from_hashes(np.zeros(1)),
        "intercept": 0,
    }
    BoostedTrees(**single_leaf_fields)
    with pytest.raises(ValueError, match=r"roots has shape \(1, 100000\)"):
        BoostedTrees(**single_leaf_fields | {"roots": np.zeros((1, 10**5), int)})
    with pytest.raises(ValueError, match="columns contains 2147483648"):
        BoostedTrees(
            **single_leaf_fields | {"columns": SortedHashSet.from_hashes(np.array([2**31]))}
        )
