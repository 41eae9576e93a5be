"""Screening may hold an essay for a rater, but never releases it with a lower score."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corater
from benchmarks.fairness import disable_screening
from benchmarks.tricks import split_sentences
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import regression
from tests.golden import GOLDEN_DIRECTORY
from tests.support.texts import OFF_TOPIC, STRONG, WEAK

DIGRESSING_TEXT = f"{WEAK}. {' '.join(split_sentences(OFF_TOPIC)[:2])}"
SENTENCES = split_sentences(f"{STRONG} {OFF_TOPIC}")


@pytest.fixture(scope="module")
def fine_scale_model(sample_essays):
    """A model with so many score points that excluding almost any text lowers the score."""
    essays = sample_essays[:60]
    scores = [10 * essay.score - index % 7 for index, essay in enumerate(essays)]
    return corater.train([essay.text for essay in essays], scores)


@pytest.fixture(scope="module", params=["new", "format 1"])
def model_pair(request, fine_scale_model):
    """A model, and a copy of it with screening disabled."""
    if request.param == "new":
        model = fine_scale_model
    else:
        model = corater.load(GOLDEN_DIRECTORY / "format-1-traits.corater")
    return model, disable_screening(model)


def with_only_rules(model, rule_names):
    """Return a copy of `model` that has only the advisory rules in `rule_names`."""
    regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
    rules = {name: regression_model.rules[name] for name in rule_names}
    stage_models = {Stage.REGRESSION: regression_model.model_copy(update={"rules": rules})}
    return corater.Model(ModelFile.build(model.manifest, stage_models, base=model.file))


def score_without_screening(model, text):
    return disable_screening(model).score([text])[0]


def collect_layers(explanation):
    return {annotation.layer for annotation in explanation.marks}


@settings(max_examples=25)
@given(st.lists(st.sampled_from(SENTENCES), min_size=3, unique=True))
def test_no_released_score_is_below_the_unscreened_score(model_pair, sentences):
    outcome, unscreened_outcome = (model.score([" ".join(sentences)])[0] for model in model_pair)
    if outcome.final_score is not None:
        assert outcome.final_score >= unscreened_outcome.machine_score
        for name, unscreened_score in unscreened_outcome.traits.items():
            assert outcome.traits[name] >= unscreened_score


def test_an_essay_whose_score_depends_on_suspect_text_is_held_with_that_reason(fine_scale_model):
    (outcome,) = fine_scale_model.score([DIGRESSING_TEXT])
    unscreened_outcome = score_without_screening(fine_scale_model, DIGRESSING_TEXT)
    assert outcome.machine_score == unscreened_outcome.machine_score
    assert outcome.final_score is None
    assert "off_topic" in outcome.advisories
    assert "would score lower" in outcome.reason
    layers = collect_layers(fine_scale_model.explain(DIGRESSING_TEXT))
    assert layers & {"suspected", "uncredited"} == {"suspected"}


def test_suspect_text_with_strong_evidence_earns_no_credit(fine_scale_model):
    text = f"{STRONG}\n\n{'garden compost soil harvest beans ' * 30}"
    (outcome,) = fine_scale_model.score([text])
    unscreened_outcome = score_without_screening(fine_scale_model, text)
    assert outcome.final_score is None
    assert outcome.unrounded_score != unscreened_outcome.unrounded_score
    assert "uncredited" in collect_layers(fine_scale_model.explain(text))


def test_suspect_text_earns_credit_if_no_rule_is_violated(fine_scale_model):
    explanation = with_only_rules(fine_scale_model, []).explain(DIGRESSING_TEXT)
    unscreened_outcome = score_without_screening(fine_scale_model, DIGRESSING_TEXT)
    assert explanation.outcome.final_score == unscreened_outcome.machine_score
    assert explanation.outcome.reason is None
    assert "uncredited" not in collect_layers(explanation)
    family_total = sum(contribution.points for contribution in explanation.contributions)
    assert explanation.typical_score + family_total == pytest.approx(
        unscreened_outcome.unrounded_score, abs=0.01
    )


def test_duplicate_sentences_earn_no_credit_even_without_rules(fine_scale_model):
    model = with_only_rules(fine_scale_model, [])
    original_outcome, doubled_outcome = model.score([STRONG, f"{STRONG}\n\n{STRONG}"])
    assert doubled_outcome.unrounded_score == pytest.approx(
        original_outcome.unrounded_score, abs=0.3
    )


def test_the_interleaving_rule_holds_two_interleaved_texts(sample_model):
    sentence_pairs = zip(split_sentences(STRONG), split_sentences(OFF_TOPIC), strict=False)
    interleaved_text = " ".join(sentence for pair in sentence_pairs for sentence in pair)
    outcomes = with_only_rules(sample_model, ["interleaving"]).score([STRONG, interleaved_text])
    assert [outcome.advisories for outcome in outcomes] == [(), ("off_topic",)]
