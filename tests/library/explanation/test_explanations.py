"""Explanations of a score: attributions, the breakdown, feature values and the page."""

import json
import re
from collections import Counter
from itertools import combinations
from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corater
from corater.explanation import page
from corater.explanation.breakdown import round_total
from corater.explanation.shapley import compute_attributions
from corater.features.registry import get_feature
from corater.schema.payload import build_payloads
from corater.schema.scale import Scale
from corater.schema.stage import Stage
from corater.stages import regression
from tests.golden import GOLDEN_DIRECTORY
from tests.support.texts import STRONG, WEAK

FORMAT_1_MODEL_PATHS = sorted(GOLDEN_DIRECTORY.glob("format-1-*.corater"))


def extract_visible_text(explanation):
    """Return the text of the explanation's page, without the technical view."""
    html = page.render(explanation).partition('<details class="technical">')[0]
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.S).split())


def assert_adds_up(explanation, computed_score=None):
    """`computed_score` is the installed code's unrounded score, if the outcome has another."""
    breakdown, outcome, scale = explanation.breakdown, explanation.outcome, explanation.scale
    row_total = sum(row.points for row in breakdown.reasons)
    assert breakdown.start + row_total == pytest.approx(breakdown.total)
    assert scale.min <= breakdown.total <= scale.max
    assert scale.round_to_point(breakdown.total) == outcome.machine_score

    # The balancing rows make the sum above hold whatever the attributions are, so check those too.
    expected_score = outcome.unrounded_score if computed_score is None else computed_score
    family_total = sum(contribution.points for contribution in explanation.contributions)
    assert explanation.typical_score + family_total == pytest.approx(expected_score, abs=1e-3)
    points_by_topic = Counter()
    for contribution in explanation.contributions:
        feature_total = sum(feature.points for feature in contribution.features)
        assert feature_total == pytest.approx(contribution.points, abs=2e-3)
        for feature in contribution.features:
            points_by_topic[get_feature(feature.name).topic] += feature.points
    for row in breakdown.reasons:
        if row.figure:
            assert row.points == pytest.approx(points_by_topic[row.topic], abs=0.0051)
    has_release_row = any(row.topic == "Earlier release" for row in breakdown.reasons)
    assert has_release_row == (computed_score is not None)


def compute_shapley_by_definition(regression_model, values):
    """Score every subset of the families separately, and apply Shapley's formula."""
    feature_set = regression_model.feature_set
    families = list(feature_set.families)
    column_families = [family for family, names in feature_set.families.items() for _ in names]
    subsets = [
        frozenset(subset)
        for size in range(len(families) + 1)
        for subset in combinations(families, size)
    ]
    masks = [[family in subset for family in column_families] for subset in subsets]
    predictions = regression_model.predict(np.where(masks, values, feature_set.means))
    scores = regression_model.calibration.calibrate(predictions).unrounded
    score_by_subset = dict(zip(subsets, scores, strict=True))
    return {
        family: sum(
            factorial(len(subset))
            * factorial(len(families) - len(subset) - 1)
            * (score_by_subset[subset | {family}] - score_by_subset[subset])
            for subset in subsets
            if family not in subset
        )
        / factorial(len(families))
        for family in families
    }


@pytest.fixture(params=["kernel", "linear", "kernel with trees"])
def model_with_learner(request, sample_model, sample_essays):
    if request.param == "kernel":
        return sample_model
    if request.param == "linear":
        return corater.load(GOLDEN_DIRECTORY / "format-1-classic.corater")
    short_answers = [essay.text[:120] for essay in sample_essays]
    model = corater.train(short_answers, [essay.score for essay in sample_essays])
    assert model.file.load_part(Stage.REGRESSION, regression.RegressionModel).adjustments
    return model


def test_each_familys_points_equal_its_shapley_value_by_definition(model_with_learner):
    model = model_with_learner
    regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
    for text in (STRONG, WEAK):
        payloads = model.run(build_payloads([text], None, model.resolve_prompt(None)))
        values = regression_model.feature_set.to_matrix(regression.compute_features(payloads))[0]
        expected = compute_shapley_by_definition(regression_model, values)
        assert max(map(abs, expected.values())) > 0.01
        contributions = model.explain(text).contributions
        points = {contribution.family: contribution.points for contribution in contributions}
        assert dict.fromkeys(expected, 0) | points == pytest.approx(expected, abs=2e-4)


def test_a_linear_model_attributes_to_each_feature_its_weight_times_its_deviation():
    model = corater.load(GOLDEN_DIRECTORY / "format-1-classic.corater")
    regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
    feature_set = regression_model.feature_set
    deviations = 0.2 * feature_set.stds * (-1) ** np.arange(len(feature_set.names))
    weights = regression_model.calibration.holistic.slope * regression_model.learner.weights[:, 0]
    attributions = compute_attributions(feature_set.means + deviations, regression_model)
    assert attributions.points == pytest.approx(weights * deviations, abs=2e-4)


def test_feature_values_are_in_natural_units_with_typical_values(sample_model):
    text = "The town needs a gardn for its peeple. " + " ".join(STRONG.split(". ")[3:5]) + "."
    word_count = len(text.split())
    comparisons = sample_model.explain(text).figures

    def get_comparison(label):
        (comparison,) = (comparison for comparison in comparisons if comparison.label == label)
        return comparison

    misspelling_rate = get_comparison("Misspelled words")
    assert misspelling_rate.unit == "in 100 words"
    assert misspelling_rate.value == pytest.approx(100 * 2 / word_count, abs=0.25)
    distinct_words = get_comparison("Different words")
    assert distinct_words.value == round(distinct_words.value) < word_count
    assert distinct_words.at_score < distinct_words.at_next_score


def test_breakdown_rows_sum_to_the_score_and_their_wording_matches_their_sign(
    sample_model, sample_essays
):
    for essay in sample_essays[:12]:
        explanation = sample_model.explain(essay.text)
        assert_adds_up(explanation)
        for row in explanation.breakdown.reasons:
            if row.topic in ("Spelling", "Grammar", "Punctuation and capitals"):
                assert (row.points > 0) == (row.figure.value < row.figure.average)
                assert row.sentence.startswith("Fewer" if row.points > 0 else "More")
        assert not re.search(r"keyness|n-?gram|var.ratio|lsa", extract_visible_text(explanation))


@given(st.floats(-0.4998, 0.4998), st.integers(0, 8), st.sampled_from([0.5, 1, 2]))
def test_the_displayed_total_rounds_to_the_same_point_as_the_score(offset, point_index, step):
    scale = Scale(min=1, max=1 + 8 * step, step=step)
    unrounded_score = 1 + (point_index + offset) * step
    total = round_total(unrounded_score, scale, 2)
    assert np.floor((total - 1) / step + 0.5) == point_index
    assert total == pytest.approx(np.clip(unrounded_score, scale.min, scale.max), abs=0.011)


@pytest.mark.parametrize("path", FORMAT_1_MODEL_PATHS, ids=lambda path: path.stem)
def test_a_format_1_models_explanation_has_a_breakdown_with_feature_values(path):
    golden_data = json.loads(path.with_suffix(".json").read_text())
    index = [result["verdict"]["status"] for result in golden_data["results"]].index("scored")
    prompt = golden_data["prompts"][index] if golden_data.get("prompts") else None
    explanation = corater.load(path).explain(golden_data["texts"][index], prompt=prompt)
    assert_adds_up(explanation)
    assert f"{explanation.breakdown.total:.2f}" in extract_visible_text(explanation)
    assert any(row.figure for row in explanation.breakdown.reasons)


def test_a_new_linear_models_explanation_shows_typical_values_by_score(sample_essays):
    texts, scores = zip(*((essay.text, essay.score) for essay in sample_essays[:48]), strict=True)
    explanation = corater.train(texts, scores, method="lsa").explain(STRONG)
    assert "Typical at" in extract_visible_text(explanation)


def test_the_json_has_every_published_field(sample_model):
    document = json.loads(sample_model.explain(WEAK).model_dump_json())
    assert {"outcome", "scale", "typical_score", "text", "model_answer_given"} <= document.keys()
    assert {"name", "value", "typical"} <= document["contributions"][0]["features"][0].keys()
    assert {"layer", "label", "start", "end"} <= document["marks"][0].keys()
    assert {"word", "name", "covered"} <= document["concepts"][0].keys()


def test_missing_concepts_are_at_most_four_content_words_absent_from_the_essay(sample_model):
    def list_missing_words(text):
        concepts = sample_model.explain(text).concepts
        return [concept.word for concept in concepts if not concept.covered]

    missing_words = list_missing_words(WEAK)
    assert 0 < len(missing_words) <= 4
    assert not {"just", "so", "get", "also"} & set(missing_words)
    assert missing_words[0] not in list_missing_words(f"{WEAK} and the {missing_words[0]}s")


def test_an_essay_with_a_final_score_is_not_shown_as_held(sample_model):
    text = f"{STRONG}\n\n{STRONG}"
    explanation = sample_model.explain(text)
    assert "Held for a person" in extract_visible_text(explanation)
    final_outcome = explanation.outcome.model_copy(update={"status": "scored", "final_score": 1.0})
    visible_text = extract_visible_text(sample_model.explain(text, outcome=final_outcome))
    assert "The final score is 1" in visible_text and "Held" not in visible_text


def test_the_breakdown_sums_to_a_score_from_an_earlier_release(sample_model):
    current_outcome = sample_model.explain(STRONG).outcome
    earlier_outcome = current_outcome.model_copy(
        update={"unrounded_score": 2.2, "machine_score": 2.0, "final_score": 2.0}
    )
    explanation = sample_model.explain(STRONG, outcome=earlier_outcome)
    assert_adds_up(explanation, computed_score=current_outcome.unrounded_score)
    assert explanation.breakdown.reasons[-1].topic == "Earlier release"
