"""The bundled base model, and the models that build on a base."""

import csv
import json
import random
from importlib.resources import files

import numpy as np
import pytest

import corater
from corater import InputError, Scale, sample
from corater.agreement.statistics import compute_qwk
from corater.schema.payload import build_payloads
from corater.serialization.manifest import Method
from corater.serialization.model_file import ModelFile
from corater.stages.concept.thesaurus import load_roget_thesaurus
from corater.stages.regression import RegressionModel, compute_features
from corater.training.base import extract_base_essays, validate_base
from corater.training.dataset import TrainingSet
from corater.training.trainer import Trainer
from tests.golden import GOLDEN_DIRECTORY
from tests.support.short_answers import CORRECT_ANSWER, generate_answer

ESSAYS = [essay for essay in sample.essays() if len(essay.text.split()) > 130]
TEXTS, SCORES = [essay.text for essay in ESSAYS], [essay.score for essay in ESSAYS]


@pytest.fixture(scope="module")
def small_trainer():
    """Ten essays, with scores on a scale of 0 to 60, and a trait that reverses their order."""
    scores = [10 * score for score in SCORES[:10]]
    training_set = TrainingSet.from_columns(
        TEXTS[:10],
        scores,
        scale=Scale(min=0, max=60),
        traits={"reversed": [7 - score for score in SCORES[:10]]},
    )
    return Trainer.fit(training_set, thesaurus=load_roget_thesaurus())


@pytest.fixture(scope="module")
def small_model(small_trainer):
    return small_trainer.with_base().build_model(Method.ENSEMBLE)


def test_the_base_model_ranks_essays_on_a_new_subject_and_does_not_call_them_off_topic():
    model = corater.load_base_model()
    outcomes = model.score(TEXTS, force=True)
    assert np.corrcoef(SCORES, [outcome.unrounded_score for outcome in outcomes])[0, 1] > 0.6
    assert np.mean(["off_topic" in outcome.advisories for outcome in outcomes]) < 0.05
    # Some of these polished, model-written essays are `unusual` beside students' essays.
    assert np.mean([outcome.status == "scored" for outcome in outcomes]) > 0.7
    assert all("unvalidated" in outcome.advisories for outcome in model.score(TEXTS[:5]))
    assert len((files("corater_en") / "base.corater").read_bytes()) < 15e6


def test_the_base_model_gives_a_short_answer_no_score_even_if_forced():
    answer, blank = corater.load_base_model().score([CORRECT_ANSWER, ""], force=True)
    assert (answer.status, answer.machine_score) == ("unscorable", None)
    assert (answer.advisories, blank.advisories) == (("too_brief",), ("blank",))


def test_commands_use_the_base_model_for_any_prompt_without_models(cli, tmp_path):
    path = tmp_path / "essays.jsonl"
    rows = [{"id": name, "prompt": name, "text": TEXTS[0]} for name in ("a", "b")]
    path.write_text("\n".join(map(json.dumps, rows)))
    expected_score = corater.load_base_model().score(TEXTS[:1])[0].machine_score
    result = cli("score", path)
    assert [
        (row["prompt"], float(row["machine_score"]), row["final_score"])
        for row in csv.DictReader(result.stdout.splitlines())
    ] == [("a", expected_score, ""), ("b", expected_score, "")]
    assert "ASAP 2.0" in result.stderr and "corater train" in result.stderr
    cli("feedback", path, "--out", tmp_path, "--force")
    assert json.loads((tmp_path / "a-a.json").read_text())["final_score"] == expected_score
    assert f"Machine score {expected_score:g}" in cli("explain", path, "--id", "b").stdout


def test_ten_essays_on_any_scale_give_a_useful_model_that_is_not_validated(small_model):
    outcomes = small_model.score(TEXTS[10:])
    machine_scores = [outcome.machine_score for outcome in outcomes]
    assert compute_qwk([10 * score for score in SCORES[10:]], machine_scores) > 0.7
    assert all(outcome.final_score is None for outcome in outcomes)
    assert small_model.manifest.base_version == corater.load_base_model().version


def test_scores_that_contradict_the_base_model_outweigh_it(small_model):
    trait_scores = [outcome.traits["reversed"] for outcome in small_model.score(TEXTS[10:])]
    assert np.corrcoef(trait_scores, SCORES[10:])[0, 1] < -0.3


def test_a_model_stores_little_of_its_base(small_trainer, small_model):
    plain_model = small_trainer.build_model(Method.ENSEMBLE)
    assert plain_model.manifest.base_version is None
    assert 0 < len(small_model.file.data) - len(plain_model.file.data) < 200_000


def test_coalitions_include_the_base_so_that_explanations_add_up(small_model):
    regression_model = small_model.file.load_part("regression", RegressionModel)
    feature_set, learner = regression_model.feature_set, regression_model.learner
    payloads = small_model.run(build_payloads(TEXTS[20:21], None, "default"))
    (values,) = feature_set.to_matrix(compute_features(payloads))
    family_indices = np.arange(len(values)) % 3
    matrix = np.where(np.arange(8)[:, None] >> family_indices & 1, values, feature_set.means)
    assert learner.predict_coalitions(values, feature_set.means, family_indices) == pytest.approx(
        learner.predict(matrix)[:, 0]
    )
    explanation = small_model.explain(TEXTS[20])
    total = explanation.typical_score + sum(item.points for item in explanation.contributions)
    assert total == pytest.approx(explanation.outcome.unrounded_score, abs=0.01)


def test_a_base_contributes_none_of_the_new_models_own_essays(sample_model, sample_essays):
    texts = [essay.text for essay in sample_essays]
    all_essays = extract_base_essays(sample_model, [])
    essays = extract_base_essays(sample_model, [f" {text}\n" for text in texts[:30]])
    assert essays.scores.tolist() == [essay.score for essay in sample_essays[30:]]
    name = "distinct_words"
    assert essays.features[name].tolist() == all_essays.features[name][30:].tolist()
    assert np.corrcoef(essays.features[name], essays.scores)[0, 1] > 0.7
    assert extract_base_essays(sample_model, texts) is None


@pytest.mark.parametrize("kind", ["1-ensemble", "1-pooled", "2-neural", "2-pooled", "2-trees"])
def test_a_stored_model_of_any_scale_or_subject_can_be_a_base(small_trainer, kind):
    base = corater.load(GOLDEN_DIRECTORY / f"format-{kind}.corater")
    validate_base(base)
    trainer = small_trainer.with_base(base)
    assert len(trainer.base_essays.scores) >= base.manifest.essays * 0.7
    assert trainer.build_model(Method.ENSEMBLE).manifest.base_version == base.version


def test_a_base_pairs_features_with_scores_although_some_essays_were_unscorable():
    texts, scores = ["", *TEXTS[:6], " ", *TEXTS[6:12]], [1, *SCORES[:6], 1, *SCORES[6:12]]
    essays = extract_base_essays(corater.train(texts, scores, base=False), [TEXTS[7]])
    assert essays.scores.tolist() == [*SCORES[:7], *SCORES[8:12]]
    word_counts = [len(set(text.lower().split())) for text in (*TEXTS[:7], *TEXTS[8:12])]
    assert np.corrcoef(essays.features["distinct_words"], word_counts)[0, 1] > 0.9


def test_an_older_base_whose_rows_do_not_match_its_scores_is_rejected():
    model_file = corater.load(GOLDEN_DIRECTORY / "format-2-pooled.corater").file
    baseline = model_file.manifest.baseline
    baseline = baseline.model_copy(update={"human": tuple(score + 1 for score in baseline.human)})
    manifest = model_file.manifest.model_copy(update={"baseline": baseline})
    with pytest.raises(InputError, match="cannot be a base"):
        extract_base_essays(corater.Model(ModelFile.build(manifest, {}, model_file)), [])


def test_short_answers_do_not_build_on_the_bundled_model():
    rng = random.Random(0)
    model = corater.train(*zip(*(generate_answer(rng) for _ in range(12)), strict=True))
    assert model.manifest.base_version is None


def test_train_takes_another_base_or_none(cli, tmp_path, sample_model, sample_models):
    path = tmp_path / "essays.jsonl"
    rows = [{"text": text, "score": score} for text, score in zip(TEXTS[:10], SCORES, strict=False)]
    path.write_text("\n".join(map(json.dumps, rows)))
    for options, expected_version in (
        (["--base", sample_models], sample_model.version),
        (["--no-base"], None),
    ):
        assert "fails acceptance" in cli("train", path, "--out", tmp_path, *options).stdout
        assert corater.load(tmp_path).manifest.base_version == expected_version
    result = cli("train", path, "--out", tmp_path, "--base", sample_models, "--no-base")
    assert "contradict" in result.stderr
    with pytest.raises(InputError, match="builds on no base"):
        corater.train(TEXTS, SCORES, method="lsa", base=sample_model)
