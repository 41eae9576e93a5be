"""The neural method, from training to the workers, on real encoders."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import corater
from corater import sample
from corater.agreement.statistics import compute_pearson_r
from corater.evaluation.inspection import inspect_model
from corater.features.encoder_names import is_embedding
from corater.proofreading import proofread_essay
from corater.schema.payload import build_payloads
from corater.schema.stage import Stage
from corater.stages import encoder
from corater.stages.encoder.checkpoint import DEFAULT_ENCODER, SMALL_ENCODER, identify_checkpoint
from tests.support.neural import (
    TRAINING_ESSAY_COUNT,
    get_neural_model,
    take_first_sentences,
    train_neural_model,
    use_short_tuning,
)
from tests.support.ratings import post_ratings
from tests.support.servers import wait_until
from tests.support.service import WorkerSubprocess, serve_in_process
from tests.support.texts import STRONG, WEAK

PROMPT = sample.PROMPT_NAME
TEXTS = [STRONG, WEAK, "", "Yes.", f"{WEAK} {WEAK}"]
SCORING_TIMEOUT_SECONDS = 150
STORED_MODEL_PATH = Path(__file__).parents[2] / "golden/format-2-neural.corater"


@pytest.fixture(scope="module")
def model():
    return get_neural_model()


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    return model.save(tmp_path_factory.mktemp("neural"))


def run_pipeline(model, text):
    """Return the payload of `text` after every stage of `model`."""
    return model.run(build_payloads([text], None, PROMPT))[0]


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def score_in_service(api):
    """Return the service's machine scores for `TEXTS`."""
    text_by_id = {str(index): text for index, text in enumerate(TEXTS)}
    api.submit_batch(text_by_id, prompt=PROMPT)
    api.wait_until_drained(SCORING_TIMEOUT_SECONDS)
    return [api.get_outcome(essay_id)["machine_score"] for essay_id in text_by_id]


def test_scores_correlate_with_human_scores_on_new_essays(model, sample_essays):
    essays = sample_essays[TRAINING_ESSAY_COUNT : TRAINING_ESSAY_COUNT + 20]
    texts = [take_first_sentences(essay.text) for essay in essays]
    payloads = model.run(build_payloads(texts, None, PROMPT))
    human_scores = [essay.score for essay in essays]
    holistic_scores = [payload.verdict.unrounded_score for payload in payloads]
    tuned_scores = [payload.features["tuned_score"] for payload in payloads]
    trait_scores = [payload.verdict.traits["halved"] for payload in payloads]
    assert compute_pearson_r(human_scores, holistic_scores) > 0.75
    assert compute_pearson_r(human_scores, tuned_scores) > 0.6
    assert compute_pearson_r(human_scores, trait_scores) > 0.6


def test_progress_increments_sum_to_one():
    _, progress_increments = train_neural_model()
    assert sum(progress_increments) == pytest.approx(1)


def test_a_score_does_not_depend_on_the_batch_or_on_reloading_the_model(model, model_path):
    batch_outcomes = model.score(TEXTS, ids=["x"] * len(TEXTS))
    reloaded_model = corater.load(model_path)
    for text, expected in zip(TEXTS, batch_outcomes, strict=True):
        (outcome,) = reloaded_model.score([text], ids=["x"])
        assert (outcome.machine_score, outcome.status) == (expected.machine_score, expected.status)
        assert outcome.unrounded_score == pytest.approx(expected.unrounded_score, abs=2e-4)


def test_names_spelling_variants_and_headings_do_not_change_the_embedding(model):
    def compute_embedding(person_name, noun, heading=""):
        sentence = f"My friend {person_name} thinks that the {noun} of the roses would cheer us."
        features = run_pipeline(model, f"{heading}{STRONG} {sentence}").features
        return [value for name, value in features.items() if is_embedding(name)]

    reference_embedding = compute_embedding("Emily Smith", "color")
    heading = "Name: Li Wei\nDate: 3 May 2024\n\n"
    assert compute_embedding("Oluwaseun Adeyemi", "colour", heading) == reference_embedding
    assert compute_embedding("Emily Smith", "scent") != reference_embedding


def test_uncredited_text_does_not_change_the_encoders_features(model):
    original_payload = run_pipeline(model, STRONG)
    doubled_payload = run_pipeline(model, f"{STRONG}\n\n{STRONG}")
    assert doubled_payload.token_labels.startswith(original_payload.token_labels)
    assert "." not in doubled_payload.token_labels.removeprefix(original_payload.token_labels)

    encoder_model = model.file.load_part(Stage.ENCODER, encoder.EncoderModel)
    input_payload = doubled_payload.model_copy(update={"features": {}, "unscreened_features": {}})
    features = encoder.run([input_payload], encoder_model)[0].features
    assert features == {name: original_payload.features[name] for name in features}


def test_an_off_topic_sentence_lowers_the_score(sample_essays):
    essays = sample_essays[:TRAINING_ESSAY_COUNT]
    texts, scores = [essay.text for essay in essays], [essay.score for essay in essays]
    frozen_model = corater.train(
        texts, scores, method="neural", encoder=SMALL_ENCODER, prompt=PROMPT
    )
    sentence = "The goalkeeper dived left and saved the penalty in extra time."
    padded_text = STRONG.replace("\n\nSecond,", f" {sentence} Second,")
    original_payload = run_pipeline(frozen_model, STRONG)
    padded_payload = run_pipeline(frozen_model, padded_text)
    assert padded_payload.features["stray_rate"] > original_payload.features["stray_rate"] + 0.2
    assert padded_payload.verdict.unrounded_score < original_payload.verdict.unrounded_score


def test_a_short_answer_model_has_no_off_topic_sentence_feature(model):
    assert "stray_rate" not in run_pipeline(model, WEAK).features


def test_proofreading_with_a_neural_model_uses_the_encoder(sample_model):
    identify_checkpoint(DEFAULT_ENCODER)
    model = corater.load(STORED_MODEL_PATH)
    text = "Many of my friend want a quiet place to eat."
    neural_result = proofread_essay(model.file, run_pipeline(model, text))
    default_result = proofread_essay(sample_model.file, run_pipeline(sample_model, text))
    assert neural_result.text.words[neural_result.error_probabilities.argmax()] == "friend"
    assert neural_result.error_probabilities.tolist() != default_result.error_probabilities.tolist()


def test_explanations_show_the_encoder_as_one_family_without_embedding_dimensions(
    model, sample_essays
):
    best_essay = max(sample_essays[:TRAINING_ESSAY_COUNT], key=lambda essay: essay.score)
    explanation = model.explain(take_first_sentences(best_essay.text))
    inspection = inspect_model(model)
    contributions = {
        contribution.family: contribution for contribution in explanation.contributions
    }
    assert contributions["encoder"].points > 0
    assert "tuned_score" in {feature.name for feature in contributions["encoder"].features}
    family_total = sum(contribution.points for contribution in contributions.values())
    assert explanation.typical_score + family_total == pytest.approx(
        explanation.outcome.unrounded_score, abs=2e-3
    )
    assert "embedding" not in explanation.model_dump_json() + inspection.model_dump_json()
    assert inspection.encoder.name == SMALL_ENCODER
    assert inspection.fine_tuned is True


@use_short_tuning()
def test_random_scores_give_no_held_out_agreement_after_fine_tuning(sample_essays, cli, tmp_path):
    """Also covers pooled training, and the options of the command line."""
    rng = np.random.default_rng(0)
    rows = [
        f"{'ab'[index % 2]}\t{rng.integers(3)}\t{' '.join(essay.text.split()[:15])}"
        for index, essay in enumerate(sample_essays)
    ]
    training_path = tmp_path / "a.tsv"
    training_path.write_text("\n".join(["prompt\tscore\ttext", *rows]).replace('"', ""))
    options = ["--pool", "--method", "neural", "--fine-tune"]
    options += ["--encoder", SMALL_ENCODER, "--device", "cpu"]
    assert cli("train", training_path, "--out", tmp_path, *options).exit_code == 0
    pooled_model = corater.load(tmp_path)
    baseline = pooled_model.manifest.baseline
    assert compute_pearson_r(baseline.human, baseline.unrounded) < 0.2
    assert f"encoder {SMALL_ENCODER}, fine-tuned" in cli("inspect", tmp_path).stdout

    new_prompt = corater.Prompt(question="A garden, or a car park?")
    extended_model = pooled_model.with_prompts({"new": new_prompt})
    assert extended_model.score([WEAK], prompt="new")[0].machine_score is not None


@use_short_tuning()
def test_a_frozen_model_trains_a_head_for_short_answers_on_a_flat_sample(sample_essays):
    words_by_essay = [essay.text.split() for essay in sample_essays]
    texts = [
        " ".join(words[start : start + 4]) for words in words_by_essay for start in (0, 4, 8, 12)
    ]
    scores = [min(essay.score, 3) for essay in sample_essays for _ in range(4)]
    frozen_model = corater.train(texts, scores, method="neural", sample="flat", prompt=PROMPT)
    inspection = inspect_model(frozen_model)
    assert (inspection.sample, inspection.fine_tuned) == ("flat", False)
    assert inspection.essay_count + inspection.held_out_count == len(texts)
    assert "tuned_score" in run_pipeline(frozen_model, texts[0]).features


def test_encoder_options_are_rejected_for_other_methods():
    with pytest.raises(corater.InputError, match="--method neural"):
        corater.train([], [], fine_tune=True)


def test_a_model_without_an_encoder_does_not_import_torch(sample_models):
    code = """import sys, corater, corater_services.cli.train, corater_services.cli.up
model = corater.load(sys.argv[1])
model.explain("The garden is better.")
print({"spacy", "torch", "transformers"} & set(sys.modules))
import torch"""
    result = run_python(code, sample_models)
    assert (result.stdout, result.returncode) == ("set()\n", 0)


def test_without_torch_each_command_names_the_extra_to_install(model_path, tmp_path):
    commands = [
        ["train", sample.ESSAYS, "--method", "neural", "--out", tmp_path],
        ["score", sample.ESSAYS, "--models", model_path, "--out", tmp_path / "o.csv"],
        ["serve", "--models", model_path, "--state-dir", tmp_path, "--port", "0"],
        ["worker", "encoder", "--redis-url", f"unix://{tmp_path}/absent.sock"],
    ]
    code = """import contextlib, io, json, sys
sys.modules["torch"] = None
from corater_services.cli.main import main
for sys.argv[1:] in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        try:
            main()
        except SystemExit as error:
            print(sys.argv[1], error.code, '".[neural]"' in stderr.getvalue())"""
    result = run_python(code, json.dumps(commands, default=str))
    assert result.stdout.splitlines() == [f"{command[0]} 2 True" for command in commands]


def test_a_server_without_the_encoder_weights_rejects_the_model_and_downloads_nothing(
    model_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    with serve_in_process(tmp_path / "state") as api:
        response = api.post("/v1/models", content=model_path.read_bytes())
    assert response.status_code == 422 and "CORATER_ENCODER" in response.text
    assert not (tmp_path / "hub").exists()


def test_an_uploaded_model_scores_in_the_embedded_coordinator(model, model_path, tmp_path):
    with serve_in_process(tmp_path) as api:
        api.request_json("POST", "/v1/models", content=model_path.read_bytes())
        api.install_model(model.file)
        assert score_in_service(api) == [outcome.machine_score for outcome in model.score(TEXTS)]
        assert '"encoder"' in api.get("/v1/essays/0/explanation").text


def test_evaluation_scores_new_essays_and_uses_the_baseline_for_training_essays(
    model, sample_essays
):
    essays = sample_essays[: TRAINING_ESSAY_COUNT + 10]
    texts = [take_first_sentences(essay.text) for essay in essays]
    human_scores = [essay.score for essay in essays]
    new_scores = [outcome.unrounded_score for outcome in model.score(texts[TRAINING_ESSAY_COUNT:])]
    errors = np.subtract(human_scores, [*model.manifest.baseline.unrounded, *new_scores])
    (section,) = corater.evaluate(human_scores, texts=texts, model=model).prompts
    assert section.unrounded.mse.value == pytest.approx(np.square(errors).mean())


def test_a_bias_alarm_is_raised_if_raters_score_higher_than_a_neural_model(
    model, sample_essays, tmp_path
):
    text_by_id = {essay.id: " ".join(essay.text.split()[:12]) for essay in sample_essays}
    with serve_in_process(tmp_path, model.file, audit_rate=1) as api:
        api.submit_batch(text_by_id, prompt=PROMPT)
        api.wait_until_drained(SCORING_TIMEOUT_SECONDS)
        score_by_id = {
            essay_id: machine_score
            for essay_id in text_by_id
            if (machine_score := api.get_outcome(essay_id)["machine_score"])
        }
        post_ratings(api, score_by_id, [min(score + 2, 6) for score in score_by_id.values()])
        alarms = {alarm["kind"]: alarm for alarm in api.request_json("GET", "/v1/alarms")["alarms"]}
    assert "lower" in alarms["bias"]["detail"]


def test_a_neural_model_can_shadow_a_model_without_an_encoder(model, sample_model, tmp_path):
    shadow_url = f"/v1/prompts/{PROMPT}/shadow"
    with serve_in_process(tmp_path, sample_model.file) as api:
        api.coordinator.models.add_model(model.file, actor="test")
        api.request_json("PUT", shadow_url, json={"version": model.version})
        outcome = api.submit("1", WEAK, PROMPT, wait=60).json()
        assert outcome["model_version"] == sample_model.version
        wait_until(
            lambda: api.request_json("GET", shadow_url)["essays"] == 1, SCORING_TIMEOUT_SECONDS
        )


def test_only_neural_models_require_an_encoder_worker(model, sample_model, tmp_path, redis_url):
    with (
        serve_in_process(tmp_path, model.file, redis_url=redis_url) as api,
        WorkerSubprocess("all", redis_url),
    ):
        assert api.submit("early", WEAK, PROMPT, wait=0).json()["status"] == "queued"
        api.install_model(sample_model.file)
        assert api.submit("plain", WEAK, PROMPT, wait=60).json()["machine_score"]
        assert api.get_outcome("early", wait=0)["status"] == "queued"

        api.install_model(model.file)
        with WorkerSubprocess("encoder", redis_url):
            expected_scores = [outcome.machine_score for outcome in model.score(TEXTS)]
            assert score_in_service(api) == expected_scores
            wait_until(lambda: api.get_metric("corater_stage_workers", stage="encoder") == 1)
            assert api.get_metric("corater_stage_essays_total", stage="encoder") == len(TEXTS) + 1
