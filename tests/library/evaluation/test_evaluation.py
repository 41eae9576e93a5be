"""`corater.evaluate` and the `evaluate` command, on machine scores that the caller supplies."""

import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest

import corater
from corater import InputError, Prompt, Scale
from corater.agreement import statistics
from tests.support.input_files import write_csv
from tests.support.ratings import SIX_POINT_SCALE, simulate_scores

HUMAN_SCORES, MACHINE_SCORES = simulate_scores(400)


def test_continuous_machine_scores_are_evaluated_both_rounded_and_unrounded():
    (section,) = corater.evaluate([1, 2, 3, 3], [0.4, 2.5, 2.6, 3.9]).prompts
    assert section.scale == Scale(min=1, max=3)
    assert section.agreement.exact.value == 0.75
    assert section.unrounded.mse.value == pytest.approx((0.36 + 0.25 + 0.16 + 0.81) / 4)
    assert (section.commonest.score, section.commonest.adjacent.value) == (3, 0.75)


def test_machine_score_above_the_human_range_is_not_clipped():
    (section,) = corater.evaluate([1, 2, 3, 3], [1, 2, 3, 5]).prompts
    assert section.agreement.adjacent.value == 0.75


def test_unscored_essay_counts_as_the_minimum_score_and_zero_is_a_score():
    (section,) = corater.evaluate([0, 1, 2, 3], [0, 1, 2, None]).prompts
    assert (section.agreement.n, section.unscored, section.agreement.mse.value) == (4, 1, 9 / 4)


def test_one_failing_prompt_fails_the_evaluation_and_scales_are_not_pooled():
    human = np.append(HUMAN_SCORES, HUMAN_SCORES * 10)
    machine = np.append(MACHINE_SCORES, MACHINE_SCORES[::-1] * 10)
    evaluation = corater.evaluate(human, machine, prompt=["good"] * 400 + ["bad"] * 400)
    assert {section.prompt: section.acceptance.passed for section in evaluation.prompts} == {
        "good": True,
        "bad": False,
    }
    assert (evaluation.passed, evaluation.together) == (False, None)
    assert evaluation.mean.qwk == pytest.approx(
        np.mean([section.agreement.qwk.value for section in evaluation.prompts])
    )


def test_group_too_small_per_prompt_is_evaluated_across_prompts():
    machine = MACHINE_SCORES.copy()
    machine[::10] = SIX_POINT_SCALE.round_to_point(machine[::10] - 1)
    evaluation = corater.evaluate(
        HUMAN_SCORES,
        machine,
        prompt=["a"] * 200 + ["b"] * 200,
        groups={"language": ["Thai", *["English"] * 8, float("nan")] * 40},
    )
    small_group = evaluation.prompts[0].studies[0].groups[1]
    assert small_group.name == "Thai"
    assert small_group.n == 20
    assert small_group.suppressed is True
    assert small_group.agreement is None
    assert any("All prompts: SMD for language = Thai" in failure for failure in evaluation.failures)
    (study,) = evaluation.together.studies
    assert study.ungrouped == 40
    assert {effect.name: effect.p for effect in study.anova}["Reader x Group"] < 0.001


def test_summed_scores_are_converted_to_the_single_rater_scale():
    second_ratings = simulate_scores(400, noise=0.7)[0]
    options = {"machine": MACHINE_SCORES * 2, "scores2": second_ratings, "readers_summed": 2}
    for human_scores in (HUMAN_SCORES, HUMAN_SCORES + second_ratings):
        evaluation = corater.evaluate(human_scores, **options)
        assert evaluation.prompts[0].scale == SIX_POINT_SCALE
        assert evaluation.prompts[0].agreement.qwk.value == pytest.approx(
            statistics.compute_qwk(HUMAN_SCORES, MACHINE_SCORES)
        )
        rater_agreement = evaluation.prompts[0].second_reader.human_human
        assert rater_agreement.qwk.value == pytest.approx(
            statistics.compute_qwk(HUMAN_SCORES, second_ratings)
        )
        assert "divided by 2" in evaluation.notes[0]
    with pytest.raises(InputError, match="--readers-summed 2"):
        corater.evaluate(HUMAN_SCORES + second_ratings, MACHINE_SCORES * 2, scores2=second_ratings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [], "machine": []}, "no essays"),
        ({"scores": [1, 2], "machine": [1, 2], "groups": {"age": [None, ""]}}, "value for age"),
        ({"scores": [1, 2]}, "either machine scores, or texts"),
        ({"scores": [1, 2], "machine": [1]}, "2 essays but 1 values of machine score"),
        ({"scores": [1, None], "machine": [1, 2], "ids": ["a", "b"]}, "missing for b"),
        ({"scores": [1, 2], "machine": [1, "two"]}, "machine score is not a number for 2"),
        ({"scores": [1, 2], "texts": ["a"]}, "1 values of text"),
        ({"scores": [1, 2], "machine": [1, 2], "prompt": ["a", None]}, "prompt is missing for 2"),
        ({"scores": [1, 2], "machine": [1, 2], "method": "lsa"}, "leave out method"),
        (
            {"scores": [1, 7], "machine": [1, 2], "prompts": {"p": Prompt(scale=SIX_POINT_SCALE)}},
            "for 2: 7",
        ),
    ],
)
def test_invalid_arguments_are_rejected_with_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        corater.evaluate(**arguments)


def test_exit_code_reports_acceptance(cli, tmp_path):
    path = write_csv(
        tmp_path / "scores.csv", score=HUMAN_SCORES, good=MACHINE_SCORES, bad=MACHINE_SCORES[::-1]
    )
    passing_run = cli("evaluate", path, "--machine-column", "good", "--json")
    assert (passing_run.exit_code, json.loads(passing_run.stdout)["passed"]) == (0, True)
    failing_run = cli("evaluate", path, "--machine-column", "bad")
    assert failing_run.exit_code == 1
    assert "QWK must be at least 0.70, but is" in failing_run.stdout
    assert cli("evaluate", path, "--machine-column", "absent").exit_code == 2


def test_html_report_is_self_contained_and_group_names_are_escaped(cli, tmp_path):
    group_names = ["<script>x</script>", "$\\oops$ 日本語", "a\x1b[2Jb"] * 133 + ["rare"]
    path = write_csv(
        tmp_path / "scores.csv", score=HUMAN_SCORES, engine=MACHINE_SCORES, origin=group_names
    )
    options = "--machine-column", "engine", "--group-column", "origin"
    stdout = cli("evaluate", path, *options, "--html", tmp_path / "report.html").stdout
    assert re.search(r"rare +1 +suppressed", stdout)
    assert "\x1b" not in stdout
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;x" in page
    assert "://" not in page
    encoded_plots = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    plot_texts = [
        "".join(ElementTree.fromstring(b64decode(svg)).itertext()) for svg in encoded_plots
    ]
    assert len(plot_texts) == 3
    assert "$\\oops$ 日本語" in plot_texts[2]


def run_evaluate(cli, directory, *options, **columns):
    """Run `corater evaluate` on `columns`. Return its JSON, or its stderr on an input error."""
    path = write_csv(directory / "scores.csv", **columns)
    result = cli("evaluate", path, "--machine-column", "m", "--json", *options)
    return result.stderr if result.exit_code == 2 else json.loads(result.stdout)


def simulate_noise_on_three_scales(essays_per_scale):
    """Return independent random human and machine scores on the scales 0-3, 2-12 and 10-40."""
    rng = np.random.default_rng(0)
    min_scores, max_scores = np.repeat([[0, 2, 10], [3, 12, 40]], essays_per_scale, axis=1)
    return {name: rng.integers(min_scores, max_scores + 1) for name in ("score", "m")}


@pytest.mark.parametrize(
    ("column", "values"),
    [("essay_set", "123"), ("Aufgabe", "123"), ("x", "abc"), ("Item ID", "987")],
)
def test_random_scores_do_not_pass_on_scale_differences_between_prompts(
    cli, tmp_path, column, values
):
    columns = simulate_noise_on_three_scales(40) | {column: np.repeat(list(values), 40)}
    assert statistics.compute_qwk(columns["score"], columns["m"]) > 0.7
    assert f"--prompt-column '{column}'" in run_evaluate(cli, tmp_path, **columns)
    assert not run_evaluate(cli, tmp_path, "--prompt-column", column, **columns)["passed"]


def test_random_scores_do_not_pass_in_a_pool_of_small_prompts():
    columns = simulate_noise_on_three_scales(200)
    prompts = [str(index // 20) for index in range(600)]
    evaluation = corater.evaluate(columns["score"], columns["m"], prompt=prompts, pool=True)
    assert ["the small ones together" in failure for failure in evaluation.failures] == [True]


@pytest.mark.parametrize("multiplier", [1, 10])
def test_column_correlated_with_scores_is_not_detected_as_the_prompt(cli, tmp_path, multiplier):
    rng = np.random.default_rng(0)
    quality = rng.normal(3.5, 1, 2000)
    first_ratings, second_ratings, machine = np.clip(
        (rng.normal(quality, 0.4, (3, 2000)) * multiplier).round(), 0, 70
    )
    columns = {
        "score": first_ratings,
        "m": machine,
        "other": second_ratings,
        "sum": first_ratings + second_ratings,
    }
    columns |= {
        "band": np.where(first_ratings > 3.5 * multiplier, "high", "low"),
        "set": ["dev", "test"] * 1000,
    }
    assert run_evaluate(cli, tmp_path, **columns)["passed"]


@pytest.mark.parametrize("code", [-9, -1, 9, 99])
@pytest.mark.parametrize("scale_options", [(), ("--scale", "1,6")])
def test_numeric_condition_code_is_reported_and_does_not_extend_the_scale(
    cli, tmp_path, code, scale_options
):
    columns = {"score": HUMAN_SCORES, "m": [*MACHINE_SCORES[:-1], code]}
    assert f"row 401: {code}." in run_evaluate(cli, tmp_path, *scale_options, **columns)
    (section,) = run_evaluate(cli, tmp_path, *scale_options, "--code", code, **columns)["prompts"]
    assert section["agreement"]["n"] == 399
    assert section["scale"]["min"] == 1
    assert section["scale"]["max"] == 6


def test_essays_with_condition_codes_are_excluded_from_metrics(cli, tmp_path):
    without_codes = run_evaluate(cli, tmp_path, score=HUMAN_SCORES, m=MACHINE_SCORES)
    with_codes = run_evaluate(
        cli,
        tmp_path,
        *("--code", "ot"),
        score=[*HUMAN_SCORES, "Off topic", "OT", 6, 0, ""],
        score2=["unreadable"] * 405,
        m=[*MACHINE_SCORES, 6, 6, "blank", 6, 6],
        condition_code=[*[""] * 403, "copied", "copied"],
    )
    assert with_codes["prompts"] == without_codes["prompts"]
    assert "copied (2), off_topic (1), ot (1), blank (1)" in with_codes["notes"][0]


def test_empty_or_missing_machine_column_is_rejected(cli, tmp_path):
    assert "machine scores is empty" in run_evaluate(
        cli, tmp_path, score=HUMAN_SCORES, m=[""] * 400
    )
    assert "--machine-column NAME" in run_evaluate(
        cli, tmp_path, score=HUMAN_SCORES, engine=MACHINE_SCORES
    )


def test_missing_value_markers_in_a_group_column_count_as_ungrouped(cli, tmp_path):
    groups = ["NA", "n/a", "none", "extra time"] * 100
    evaluation = run_evaluate(
        cli, tmp_path, "--group-column", "g", score=HUMAN_SCORES, m=MACHINE_SCORES, g=groups
    )
    (study,) = evaluation["prompts"][0]["studies"]
    assert [group["name"] for group in study["groups"]] == ["extra time", "none"]
    assert study["ungrouped"] == 200


@pytest.mark.parametrize("scale_options", [(), ("--scale", "1,3,1/3")])
def test_means_of_three_ratings_give_a_scale_step_of_one_third(cli, tmp_path, scale_options):
    thirds = np.arange(3, 10).repeat(5) / 3
    (section,) = run_evaluate(
        cli, tmp_path, *scale_options, score=thirds.round(2), m=thirds.round(3)
    )["prompts"]
    assert section["scale"]["step"] == pytest.approx(1 / 3)
    assert section["agreement"]["mse"]["value"] == 0


def test_inferred_scale_includes_scores_of_the_second_rater():
    evaluation = corater.evaluate([1, 2, 3, 5], [1, 2, 3, 5], scores2=[1, 2, 3, 6])
    assert evaluation.prompts[0].scale == SIX_POINT_SCALE


def test_continuous_human_scores_are_compared_unrounded():
    human, machine = np.linspace(1, 6, 40), np.linspace(1, 6, 40) + np.tile([0.3, -0.1], 20)
    (section,) = corater.evaluate(human, machine, scale=SIX_POINT_SCALE).prompts
    assert section.unrounded.mse.value == pytest.approx(0.05)
    assert section.agreement.exact.value == np.mean(human.round() == machine.round())
    with pytest.raises(InputError, match=r"off the scale of 1 to 6 for 400: 3\.5"):
        corater.evaluate([*HUMAN_SCORES[1:], 3.5], MACHINE_SCORES, scale=SIX_POINT_SCALE)


def test_each_trait_is_evaluated_on_the_essays_rated_for_it(cli, tmp_path):
    evaluation = run_evaluate(
        cli,
        tmp_path,
        *("--trait-column", "style", "--trait-column", "ideas"),
        score=HUMAN_SCORES,
        m=MACHINE_SCORES,
        style=[*HUMAN_SCORES[:300] * 2, *[""] * 100],
        trait_style=MACHINE_SCORES * 2,
        ideas=HUMAN_SCORES,
        trait_ideas=MACHINE_SCORES[::-1],
    )
    style, ideas = evaluation["traits"].values()
    assert (evaluation["prompts"][0]["acceptance"]["passed"], style["passed"]) == (True, True)
    assert (ideas["passed"], evaluation["passed"]) == (False, False)
    assert all(failure.startswith("Trait ideas: ") for failure in evaluation["failures"])
    expected = statistics.compute_qwk(HUMAN_SCORES[:300], MACHINE_SCORES[:300])
    assert style["prompts"][0]["agreement"]["qwk"]["value"] == pytest.approx(expected)
