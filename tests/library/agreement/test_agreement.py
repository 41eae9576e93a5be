"""Agreement metrics, their confidence intervals, significance tests and acceptance criteria."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from corater.agreement import metrics, statistics
from corater.agreement.acceptance import evaluate_model_acceptance
from corater.agreement.intervals import Jackknife, compute_wilson_interval
from corater.agreement.rater_scales import to_single_rater_scale
from corater.agreement.significance import compute_chi_square, compute_mixed_anova
from corater.schema.scale import Scale
from corater.serialization.manifest import Baseline
from tests.support.ratings import SIX_POINT_SCALE, simulate_scores
from tests.support.toy import build_toy_model

SCORE_PAIRS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=40
).filter(lambda score_pairs: all(len(set(column)) > 1 for column in zip(*score_pairs, strict=True)))


@given(SCORE_PAIRS)
def test_kappas_and_r_match_sklearn_and_scipy_even_with_unused_score_points(score_pairs):
    human, machine = zip(*score_pairs, strict=True)
    expected_qwk = cohen_kappa_score(human, machine, weights="quadratic", labels=range(6))
    assert statistics.compute_qwk(human, machine) == pytest.approx(expected_qwk)
    assert statistics.compute_kappa(human, machine) == pytest.approx(
        cohen_kappa_score(human, machine)
    )
    assert statistics.compute_pearson_r(human, machine) == pytest.approx(
        stats.pearsonr(human, machine)[0]
    )


@given(SCORE_PAIRS)
def test_weighted_confusion_cells_give_the_same_metrics_as_individual_essays(score_pairs):
    human, machine = zip(*score_pairs, strict=True)
    cells = metrics.compute_confusion_cells(human, machine)
    cell_human, cell_machine, counts = zip(
        *((cell.human, cell.machine, cell.n) for cell in cells), strict=True
    )
    from_essays = metrics.compute_agreement(human, machine, SIX_POINT_SCALE)
    from_cells = metrics.compute_agreement(cell_human, cell_machine, SIX_POINT_SCALE, counts)
    for name in ("qwk", "r", "smd", "mse", "kappa", "exact", "adjacent"):
        assert dict(getattr(from_cells, name)) == pytest.approx(dict(getattr(from_essays, name)))


def build_correlated_scores(essay_count, means, stds, correlation):
    """Return two arrays with exactly these means, sample standard deviations and correlation."""
    orthonormal_basis, _ = np.linalg.qr(np.vander(np.linspace(0, 1, essay_count), 3, True))
    x, y = stats.zscore(orthonormal_basis[:, 1:], ddof=1).T
    correlated = correlation * x + np.sqrt(1 - correlation**2) * y
    return means[0] + stds[0] * x, means[1] + stds[1] * correlated


def test_metrics_match_rsmtool_on_the_moments_of_asap_set_1():
    human, machine = build_correlated_scores(
        1783, (4.260796, 4.307237), (0.842119, 0.904283), 0.737346
    )
    values = [
        compute_metric(human, machine)
        for compute_metric in (
            statistics.compute_qwk,
            statistics.compute_smd,
            statistics.compute_mse,
            statistics.compute_r2,
        )
    ]
    assert values == pytest.approx([0.734441, 0.055147, 0.405825, 0.427421], abs=3e-6)

    human, second_ratings = build_correlated_scores(
        1783, (4.260796, 4.267527), (0.842119, 0.816287), 0.721327
    )
    pooled_smd = statistics.compute_smd(human, second_ratings, pooled=True)
    assert pooled_smd == pytest.approx(0.008116, abs=3e-6)
    true_score_estimates = statistics.estimate_true_scores(human, second_ratings, machine)
    assert true_score_estimates[:2] == pytest.approx((0.191812, 0.49589), abs=3e-6)


def test_prmse_matches_a_hand_calculation_with_one_single_rated_essay():
    # Error variance (1 + 0) / 2 / 2; true variance (10.3 - 2 * 0.25) / (5 - 9 / 5);
    # true MSE (2 * 0.25 + 0 + 1 - 3 * 0.25) / 5.
    prmse = statistics.compute_prmse([0, 3, 4], [1, 3, np.nan], [1, 3, 3])
    assert prmse == pytest.approx(1 - 0.15 / (9.8 / 3.2))


def test_dsm_ignores_a_bias_common_to_all_groups():
    human = np.array([1, 2, 3, 4, 5])
    population = statistics.compute_moments(human, 2 * human + 1)
    assert statistics.compute_dsm([1, 2], [3, 5], population=population) == pytest.approx(0)
    assert statistics.compute_dsm([1, 2], [5, 7], population=population) == pytest.approx(
        2 / 10**0.5
    )


def test_adjacent_agreement_allows_one_scale_step():
    agreement = metrics.compute_agreement(
        [1, 1, 1, 1], [1, 1.5, 2, 2], Scale(min=1, max=5, step=0.5)
    )
    assert (agreement.exact.value, agreement.adjacent.value) == (0.25, 0.5)


@pytest.mark.parametrize("scores", [[], [3], [0.1] * 7])
def test_undefined_metrics_are_none(scores):
    agreement = metrics.compute_agreement(scores, scores, SIX_POINT_SCALE)
    estimates = agreement.qwk, agreement.r, agreement.kappa, agreement.smd
    assert [estimate.value for estimate in estimates] == [None] * 4


def test_wilson_interval_matches_scipy():
    expected = stats.binomtest(130, 146).proportion_ci(method="wilson")
    interval = compute_wilson_interval(130 / 146, 146)
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_qwk_intervals_have_about_95_percent_coverage():
    true_qwk = statistics.compute_qwk(*simulate_scores(200_000))
    samples = (Jackknife(*simulate_scores(80, seed)) for seed in range(1, 301))
    intervals = [sample.estimate(statistics.compute_qwk, "correlation") for sample in samples]
    coverage = np.mean([interval.low <= true_qwk <= interval.high for interval in intervals])
    assert 0.92 <= coverage <= 0.98


def test_jackknife_interval_of_a_mean_equals_the_t_interval():
    differences = [0.3, -1.2, 0.8, 2.5, 0.1, -0.4]
    mean = Jackknife(differences).estimate(
        lambda differences, counts: np.average(differences, weights=counts)
    )
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert (mean.low, mean.high) == pytest.approx(tuple(expected))


def test_jackknife_interval_of_many_distinct_values_has_the_normal_width():
    differences = np.random.default_rng(0).normal(size=2500)
    mean = Jackknife(differences).estimate(
        lambda differences, counts: np.average(differences, weights=counts)
    )
    assert mean.high - mean.low == pytest.approx(2 * 1.96 / 50, rel=0.15)


def test_chi_square_matches_the_published_value_for_arabic_speakers():
    chi_square = compute_chi_square([130, 146], [146, 151])
    assert (round(chi_square.value, 3), chi_square.df, round(chi_square.p, 4)) == (6.607, 1, 0.0102)
    assert compute_chi_square([10, 20], [10, 20]) is None


def test_mixed_anova_of_one_prompt_equals_one_way_anovas_of_sums_and_differences():
    human, machine = simulate_scores(90)
    groups = np.repeat(["a", "b", "c"], [20, 30, 40])
    effects = {
        effect.name: effect for effect in compute_mixed_anova(human, machine, groups, ["p"] * 90)
    }
    assert list(effects) == ["Reader", "Reader x Group", "Group"]
    for name, response in (("Group", human + machine), ("Reader x Group", human - machine)):
        expected = stats.f_oneway(*(response[groups == group] for group in "abc"))
        assert (effects[name].f, effects[name].p) == pytest.approx(tuple(expected))


def test_mixed_anova_has_the_published_degrees_of_freedom_and_type_3_tests():
    cell_sizes = np.array([146, 153, 131, 97, 35, 151, 139, 138, 103, 45])
    cell_indices = np.repeat(range(10), cell_sizes)
    human, machine = simulate_scores(len(cell_indices))
    anova = compute_mixed_anova(
        human, machine, (cell_indices % 5).astype(str), (cell_indices // 5).astype(str)
    )
    effects = {effect.name: effect for effect in anova}
    assert (effects["Reader"].df, effects["Reader x Group"].df) == (1, 4)
    assert {effect.df_error for effect in anova} == {1128}
    # Type III tests a contrast of the unweighted cell means.
    differences = machine - human
    cell_means = np.bincount(cell_indices, differences) / cell_sizes
    error_variance = ((differences - cell_means[cell_indices]) ** 2).sum() / 1128
    contrast_variance = error_variance * (1 / cell_sizes).sum()
    assert effects["Reader"].f == pytest.approx(cell_means.sum() ** 2 / contrast_variance)
    contrast = cell_means[:5].sum() - cell_means[5:].sum()
    assert effects["Reader x Prompt"].f == pytest.approx(contrast**2 / contrast_variance)


def get_failed_criteria(human, machine, **baseline_fields):
    """Return the names of the acceptance criteria that a model with this baseline fails."""
    baseline = Baseline(human=human, machine=machine, unrounded=machine, **baseline_fields)
    manifest = build_toy_model().manifest.model_copy(update={"baseline": baseline})
    acceptance = evaluate_model_acceptance(manifest)
    names = {criterion.name for criterion in acceptance.criteria if criterion.result == "fail"}
    assert acceptance.passed == (not names)
    return names


def test_each_acceptance_criterion_can_fail():
    human, machine = simulate_scores(2000)
    assert get_failed_criteria(human, machine) == set()
    assert get_failed_criteria(human[:29], human[:29]) == {"essays"}
    assert get_failed_criteria(*simulate_scores(2000, noise=1.4)) == {"qwk", "r"}
    assert get_failed_criteria(*simulate_scores(2000, shift=0.25)) == {"smd"}
    assert get_failed_criteria(human, machine, human2=human) == {"qwk_drop", "r_drop"}
    assert get_failed_criteria(human, np.full(2000, 3.5)) == {"qwk", "r"}

    machine[:100] = SIX_POINT_SCALE.round_to_point(machine[:100] + 1)
    labels = ["tiny"] * 20 + ["hit"] * 80 + ["rest"] * 1900
    assert get_failed_criteria(human, machine, groups={"g": labels}) == {"smd:g=hit"}
    assert get_failed_criteria(human, machine, prompts=["a", "b"] * 1000) == set()
    machine[20:100] = 7 - machine[20:100]
    assert get_failed_criteria(human, machine, prompts=labels) == {"prompt_qwk"}


def test_single_rater_scale_covers_an_inferred_summed_scale():
    assert to_single_rater_scale(Scale(min=3, max=11, readers_summed=2)) == SIX_POINT_SCALE
