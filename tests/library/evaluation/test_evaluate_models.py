"""Evaluation of a trained model, and of a training method by cross-validation."""

import json

import pytest

import corater
from corater import sample
from corater.agreement import statistics
from corater.tables import write_table

TEXTS = [essay.text for essay in sample.essays()]
SCORES = [essay.score for essay in sample.essays()]


def test_evaluate_reports_the_agreement_of_the_models_scores(
    cli, tmp_path, sample_essays, sample_model, sample_models
):
    rows = [(f"{essay.text} Thanks.", essay.score) for essay in sample_essays[::3]] + [("", 1)]
    with write_table(tmp_path / "essays.csv", ["text", "score"]) as write_row:
        for row in rows:
            write_row(row)
    result = cli("evaluate", tmp_path / "essays.csv", "--models", sample_models, "--json")
    (section,) = json.loads(result.stdout)["prompts"]
    assert (section["model_version"], section["unscored"]) == (sample_model.version, 1)

    texts, human_scores = zip(*rows, strict=True)
    machine_scores = [outcome.machine_score or 1 for outcome in sample_model.score(texts)]
    expected_qwk = statistics.compute_qwk(human_scores, machine_scores)
    assert section["agreement"]["qwk"]["value"] == pytest.approx(expected_qwk)


def test_training_essays_are_evaluated_on_their_held_out_scores(sample_model):
    texts, scores = TEXTS[:59:-1], SCORES[:59:-1]
    evaluation = corater.evaluate(scores, texts=texts, model=sample_model)
    baseline = sample_model.manifest.baseline
    expected_mse = statistics.compute_mse(baseline.human[60:], baseline.unrounded[60:])
    assert evaluation.prompts[0].unrounded.mse.value == pytest.approx(expected_mse)
    assert "trained on 60" in evaluation.notes[0]
    with pytest.raises(corater.InputError, match="no model for the prompts 'other'"):
        corater.evaluate(scores, texts=texts, model=sample_model, prompt="other")


def test_cross_validated_agreement_is_high_for_real_scores_and_low_for_shuffled_scores():
    essay_count = len(TEXTS)
    prompts = ["ab"[index % 2] for index in range(essay_count)]
    evaluation = corater.evaluate(
        SCORES, texts=TEXTS, method="lsa", prompt=prompts, pool=True, traits={"ideas": SCORES}
    )
    assert evaluation.traits["ideas"].together.agreement.qwk.value > 0.85
    assert evaluation.together.agreement.qwk.value > 0.85  # length alone reaches .82
    assert [section.acceptance for section in evaluation.prompts] == [None, None]

    shuffled_scores = [SCORES[index * 37 % essay_count] for index in range(essay_count)]
    assert corater.evaluate(shuffled_scores, texts=TEXTS, method="lsa").mean.qwk < 0.3


def test_evaluate_reports_the_routing_and_trait_agreement_of_a_trained_model():
    # The second rater differs on few essays, so the raters agree far better than the model does.
    second_scores = [score if index % 20 else 3 for index, score in enumerate(SCORES)]
    traits = {"ideas": SCORES, "luck": [1 + index * 7 % 4 for index in range(len(SCORES))]}
    ratings = {"scores2": second_scores, "traits": traits}
    model = corater.train(TEXTS, SCORES, method="lsa", review_share=0.3, **ratings)
    evaluation = corater.evaluate(SCORES, texts=TEXTS, model=model, **ratings)
    routing_curve = evaluation.prompts[0].routing.curve
    routing_point = next(point for point in routing_curve if point.review_share == 0.3)
    is_held = [bool(advisories) for advisories in model.manifest.baseline.advisories]
    held_fraction = sum(is_held) / len(is_held)
    # The baseline's scores are rounded, so essays that tie at the threshold may go either way.
    assert routing_point.to_readers == pytest.approx(held_fraction, abs=0.02)
    assert held_fraction > 0.25
    for name, trait in model.manifest.traits.items():
        assert evaluation.traits[name].prompts[0].agreement.qwk.value == pytest.approx(trait.qwk)
    assert (evaluation.traits["ideas"].passed, evaluation.traits["luck"].passed) == (True, False)

    new_texts = [f"{text} Thanks." for text in TEXTS[:40]]
    trait_scores = [outcome.traits["ideas"] for outcome in model.score(new_texts)]
    evaluation = corater.evaluate(
        SCORES[:40], texts=new_texts, model=model, traits={"ideas": trait_scores}
    )
    assert evaluation.traits["ideas"].prompts[0].agreement.exact.value == 1
    with pytest.raises(corater.InputError, match="gives no trait 'voice'"):
        corater.evaluate(SCORES[:40], texts=new_texts, model=model, traits={"voice": trait_scores})
