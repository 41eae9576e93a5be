"""Score scales, flat sampling, and the prompts file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater.errors import InputError
from corater.schema.scale import Scale
from corater.tables.prompts import read_prompts
from corater.training.scores import draw_flat_sample, resolve_scale


def resolve_scale_from_list(scores, declared_scale=None):
    """Call `resolve_scale` with the essay ids "e0", "e1" and so on."""
    essay_ids = [f"e{index}" for index in range(len(scores))]
    return resolve_scale(np.array(scores, dtype=float), essay_ids, "score", declared_scale)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0, 1, 2, 3], (0, 3, 1)),
        ([2, 4, 5, 8, 12], (2, 12, 1)),
        ([0, 31, 36, 40, 60], (0, 60, 1)),
        ([1, 1.5, 3, 4.5], (1, 4.5, 0.5)),
        ([0, 10, 30, 100], (0, 100, 10)),
        ([1, 3, 5], (1, 5, 1)),
        ([-1, 0, 1], (-1, 1, 1)),
    ],
)
def test_the_scale_is_inferred_from_the_scores(scores, expected):
    scale = resolve_scale_from_list(scores * 10)
    assert (scale.min, scale.max, scale.step) == expected


@pytest.mark.parametrize("invalid_score", [44, 99, -1, 3.5, 2.333, float("nan")])
def test_scale_inference_rejects_a_typo_or_a_missing_value_code(invalid_score):
    with pytest.raises(InputError, match=r"for e60\b"):
        resolve_scale_from_list([1, 2, 3, 4, 5, 6] * 10 + [invalid_score])


@pytest.mark.parametrize("invalid_scores", [[99] * 4, [3.25]])
def test_a_half_point_scale_rejects_a_repeated_code_or_a_single_quarter_point(invalid_scores):
    with pytest.raises(InputError, match=r"for e60\b"):
        resolve_scale_from_list([2, 2.5, 3, 4.5, 5, 6] * 10 + invalid_scores)


def test_scores_outside_a_declared_scale_are_reported_by_essay_id():
    with pytest.raises(InputError, match=r"1 to 6 for e1: 7, e3: 2\.5"):
        resolve_scale_from_list([1, 7, 3, 2.5], Scale(min=1, max=6))


def test_constant_scores_are_rejected():
    with pytest.raises(InputError, match="Every essay has the score 3"):
        resolve_scale_from_list([3] * 30)


@given(
    st.integers(-5, 5),
    st.integers(1, 60),
    st.sampled_from([0.1, 0.25, 0.5, 1, 2]),
    st.floats(-200, 200),
)
def test_any_value_rounds_to_the_nearest_point(minimum, step_count, step, value):
    scale = Scale(min=minimum, max=minimum + step_count * step, step=step)
    point = scale.round_to_point(value)
    assert scale.contains(point)
    assert abs(point - value) <= np.abs(scale.points - value).min() + 1e-6


def test_a_half_step_rounds_up_despite_floating_point_error():
    assert 0.35 / 0.1 < 3.5
    assert Scale(min=0, max=1, step=0.1).round_to_point([0.15, 0.35]).tolist() == [0.2, 0.4]


def test_a_flat_sample_takes_all_rare_scores_and_balances_the_rest():
    ranks = np.repeat([1, 2, 3, 4, 5, 6], [5, 15, 300, 400, 200, 80])
    counts = np.bincount(ranks[draw_flat_sample(ranks, 0)])[1:]
    assert counts[:2].tolist() == [5, 15]
    assert sorted(counts[2:]) == [62, 62, 63, 63]


def test_an_error_in_a_prompts_file_names_the_prompt_and_the_field(tmp_path):
    path = tmp_path / "p.toml"
    path.write_text('["a b"]\nquestoin = "Why?"\n')
    with pytest.raises(InputError, match=r"'a b': questoin"):
        read_prompts(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_prompts_file_is_decoded_from_any_common_encoding(tmp_path, encoding):
    question = "What does \u201ccaf\u00e9 society\u201d mean?"
    path = tmp_path / "p.toml"
    path.write_bytes(f'[one]\r\nquestion = "{question}"\r\n'.encode(encoding))
    assert read_prompts(path)["one"].question == question


def test_an_empty_prompts_file_is_rejected(tmp_path):
    path = tmp_path / "p.toml"
    path.touch()
    with pytest.raises(InputError, match="describes no prompt"):
        read_prompts(path)
