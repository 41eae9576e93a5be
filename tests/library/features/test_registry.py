"""The registry of features and the features that the stages compute agree with each other."""

import pytest

import corater
from corater.explanation import HEADLINE_FEATURES
from corater.features.encoder_names import (
    STRAY_RATE,
    get_embedding_feature_names,
    get_tuned_feature_names,
)
from corater.features.registry import get_feature, list_features
from corater.schema.payload import build_payloads
from corater.schema.stage import Stage
from corater.serialization.manifest import Method
from corater.stages import regression
from corater.stages.regression.feature_sets import select_feature_families
from corater.stages.regression.verdicts import attach_verdicts
from tests.support.texts import STRONG

# The encoder stage names its output with these, so no neural model has to be trained here.
ENCODER_FEATURES = (STRAY_RATE, *get_tuned_feature_names(3), *get_embedding_feature_names(4))


@pytest.fixture(scope="module")
def short_answer_model(sample_essays):
    scores = [essay.score for essay in sample_essays]
    texts = [essay.text[:120] for essay in sample_essays]
    return corater.train(texts, scores, traits={"style": scores})


@pytest.fixture
def computed_names(sample_model, short_answer_model, monkeypatch):
    """The name of every feature that reaches the last step of scoring."""
    names = set(ENCODER_FEATURES)

    def record_names(variants, suspect_essay_indices, features, *arguments):
        names.update(features)
        return attach_verdicts(variants, suspect_essay_indices, features, *arguments)

    monkeypatch.setattr(regression, "attach_verdicts", record_names)
    for model in (sample_model, short_answer_model):
        model.run(build_payloads([STRONG], None, model.resolve_prompt(None)))
    return names


def test_every_computed_feature_is_registered_and_every_entry_is_computed(computed_names):
    matched_entries = [get_feature(name).name for name in computed_names]
    assert sorted(set(matched_entries)) == sorted(feature.name for feature in list_features())


def test_an_unregistered_feature_is_reported_with_the_file_to_add_it_to():
    with pytest.raises(KeyError, match=r"'shouting'.*features\.toml"):
        get_feature("shouting")


@pytest.mark.parametrize("method", Method)
def test_every_learner_input_has_a_family_a_topic_and_a_plain_description(method):
    families = select_feature_families(
        method,
        pooled=False,
        trait_count=2,
        has_trees=True,
        encoder_features=(STRAY_RATE, *get_tuned_feature_names(3)),
    )
    for family, names in families.items():
        for feature in map(get_feature, names):
            assert feature.family == family
            assert feature.topic, feature.name
            assert "_" not in feature.label


def test_rules_drift_and_explanations_refer_only_to_registered_features(
    sample_model, short_answer_model
):
    names = set(HEADLINE_FEATURES)
    for model in (sample_model, short_answer_model):
        names.update(model.manifest.baseline.indicators)
        regression_model = model.file.load_part(Stage.REGRESSION, regression.RegressionModel)
        for rule in regression_model.rules.values():
            names.update([rule.feature, *rule.preconditions])
    assert names <= {feature.name for feature in list_features()}
