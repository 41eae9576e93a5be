"""The choice of essays to have marked."""

import csv

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corater.training.selection import draw_systematic_sample


@given(st.integers(1, 500), st.integers(0, 500), st.integers(0, 1000))
def test_a_sample_has_distinct_indices_in_range(count, surplus, seed):
    indices = draw_systematic_sample(count + surplus, count, seed).tolist()
    assert len(set(indices)) == count and set(indices) <= set(range(count + surplus))


def test_every_index_is_equally_likely():
    samples = [draw_systematic_sample(7, 3, seed) for seed in range(2000)]
    assert np.allclose(np.bincount(np.concatenate(samples)) / 2000, 3 / 7, atol=0.04)


def test_select_writes_a_weak_and_a_strong_essay_to_mark(cli, tmp_path, sample_essays):
    essays = [essay for essay in sample_essays if essay.score == 1][:4]
    essays += [essay for essay in sample_essays if essay.score == 6][:4]
    essays = essays[::2] + essays[1::2]
    path = tmp_path / "essays.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *((essay.id, essay.text) for essay in essays)])
    scores = {essay.id: essay.score for essay in essays}
    for seed in range(4):
        result = cli("select", path, "--count", 2, "--out", "-", "--seed", seed)
        rows = list(csv.DictReader(result.stdout.splitlines(keepends=True)))
        assert sorted((scores[row["id"]], row["score"]) for row in rows) == [(1, ""), (6, "")]
    assert "to the 8 essays, got 9" in cli("select", path, "--count", 9, "--out", "-").stderr
