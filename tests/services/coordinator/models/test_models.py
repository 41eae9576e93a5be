"""Uploading, activating, rolling back and shadowing models."""

import io
import zipfile

import pytest

from corater.errors import ModelError
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.models import startup
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model

OLD_MODEL = build_toy_model()
"""The model that the `api` fixtures activate."""
NEW_MODEL = build_toy_model(bonus=1)
UNACCEPTED_MODEL = build_toy_model(passes_acceptance=False)


def add_model(api, model):
    return api.coordinator.models.add_model(model, actor="test")


def list_audit_actions(api):
    return [entry["action"] for entry in api.request_json("GET", "/v1/trail")["entries"]]


def test_a_queued_essay_keeps_its_version_and_rollbacks_undo_activations_in_order(api, stages):
    third_model = build_toy_model(bonus=2)
    add_model(api, NEW_MODEL)
    add_model(api, third_model)
    stages.unblocked.clear()
    api.submit("pinned", "one", wait=0)
    for model in (NEW_MODEL, third_model):
        api.request_json("POST", "/v1/prompts/p/activate", json={"version": model.version})
    stages.unblocked.set()
    assert api.get_outcome("pinned")["final_score"] == 1
    assert api.submit("third", "one").json()["final_score"] == 3

    prompt_info = api.request_json("POST", "/v1/prompts/p/rollback")
    assert prompt_info["active"] == NEW_MODEL.version
    prompt_info = api.request_json("POST", "/v1/prompts/p/rollback", json={"reason": "x"})
    assert prompt_info["active"] == OLD_MODEL.version
    assert api.post("/v1/prompts/p/rollback").status_code == 409
    assert api.get_outcome("third")["model_version"] == third_model.version
    assert list_audit_actions(api).count("model.rolled_back") == 2


def test_activating_an_unaccepted_model_requires_force_and_a_reason(api):
    assert not add_model(api, UNACCEPTED_MODEL).accepted
    body = {"version": UNACCEPTED_MODEL.version}
    error = api.post("/v1/prompts/p/activate", json=body).json()
    assert error["code"] == "not_accepted" and "QWK must be at least 0.70" in error["detail"]
    assert api.post("/v1/prompts/p/activate", json=body | {"force": True}).status_code == 422
    assert api.post("/v1/prompts/other/activate", json=body).status_code == 422
    api.request_json(
        "POST", "/v1/prompts/p/activate", json=body | {"force": True, "reason": "A pilot."}
    )
    last_activation = api.request_json("GET", "/v1/prompts/p/activations")["activations"][0]
    assert (last_activation["forced"], last_activation["reason"]) == (True, "A pilot.")
    assert api.get_metric("corater_model_accepted", model_version=UNACCEPTED_MODEL.version) == 0


def test_installing_the_same_startup_models_again_does_not_undo_a_rollback(sqlite_api):
    registry = sqlite_api.coordinator.models
    startup.install_models(registry, {"p": NEW_MODEL})
    assert registry.get_active_version("p") == NEW_MODEL.version
    registry.roll_back("p", actor="test")
    startup.install_models(registry, {"p": NEW_MODEL})
    assert registry.get_active_version("p") == OLD_MODEL.version


def test_a_model_directory_with_an_unusable_model_fails_to_load(tmp_path, sample_model):
    model_without_stages = ModelFile.build(sample_model.manifest, {})
    for model, expected_message in (
        (OLD_MODEL, "spaCy pipeline 'none'"),
        (model_without_stages, "damaged"),
    ):
        (tmp_path / "one.corater").write_bytes(model.data)
        with pytest.raises(ModelError, match=expected_message):
            startup.load_model_directory(tmp_path)


def test_a_shadow_model_is_compared_and_changes_no_outcome(api):
    add_model(api, NEW_MODEL)
    assert api.get("/v1/prompts/p/shadow").status_code == 404
    api.request_json("PUT", "/v1/prompts/p/shadow", json={"version": NEW_MODEL.version})
    api.submit_batch({"1": "a", "2": "a b", "6": "a b c d e f", "blank": ""})
    api.wait_until_drained()
    api.coordinator.pipeline.dispatcher.drain(30)
    api.request_json("POST", "/v1/essays/1/reads", json={"rater": "r", "score": 2})
    comparison = api.request_json("GET", "/v1/prompts/p/shadow")
    assert (comparison["essays"], comparison["changed"], comparison["held_shadow"]) == (4, 2, 1)
    assert comparison["between"]["exact"]["value"] == pytest.approx(1 / 3)
    assert comparison["active_with_readers"]["exact"]["value"] == 0
    assert comparison["shadow_with_readers"]["exact"]["value"] == 1
    assert [outcome["machine_score"] for outcome in api.read_feed()] == [1, 2, 6, None]
    assert api.request_json("DELETE", "/v1/prompts/p/shadow")["shadow"] is None


def test_a_rescore_supersedes_an_in_flight_verdict(api, stages):
    api.submit_batch({str(n): "one" for n in range(250)})
    api.wait_until_drained()
    api.request_json("DELETE", "/v1/essays/0")
    stages.unblocked.clear()
    stages.batch_started.clear()
    api.submit("running", "one", wait=0)
    stages.batch_started.wait(30)
    body = {"version": add_model(api, NEW_MODEL).version, "reason": "Retrained."}
    assert api.request_json("POST", "/v1/prompts/p/rescore", json=body) == {"queued": 250}
    assert api.request_json("POST", "/v1/prompts/p/rescore", json=body) == {"queued": 0}
    assert api.post("/v1/essays/0/rescore").status_code == 409
    stages.unblocked.set()
    api.wait_until_drained()
    history = api.request_json("GET", "/v1/essays/running/history")
    assert [change["outcome"]["final_score"] for change in history["changes"]] == [None, 2]
    assert history["trail"][0]["detail"] == body | {"was": OLD_MODEL.version}
    assert api.get_metric("corater_essays", status="scored") == 250


def test_a_pooled_model_scores_each_of_its_prompts(stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model("a", "b")) as api:
        assert [api.submit(name, prompt=name).json()["prompt"] for name in "ab"] == ["a", "b"]
        assert "Use one of 'a', 'b'" in api.submit("c", prompt="c").json()["detail"]


def test_an_upload_that_is_not_a_usable_model_is_rejected(sqlite_api):
    zip_bomb = io.BytesIO()
    with (
        zipfile.ZipFile(zip_bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("content/0.npy", "w") as entry,
    ):
        for _ in range(260):
            entry.write(bytes(2**20))
    for content, expected_message in (
        (b"cos\nsystem\n(S'true'\ntR.", "not a corater model"),  # a pickle
        (zip_bomb.getvalue(), "over the limit"),
        (NEW_MODEL.data, "damaged"),  # it has a manifest, but no stage's data
    ):
        response = sqlite_api.post("/v1/models", content=content)
        assert response.status_code == 422 and expected_message in response.json()["detail"]
    stored_models = sqlite_api.request_json("GET", "/v1/models")["models"]
    assert [model["version"] for model in stored_models] == [OLD_MODEL.version]
    assert not list(sqlite_api.coordinator.settings.state_dir.glob("upload*"))


def test_a_real_model_is_uploaded_activated_and_explained(tmp_path, sample_model, sample_essays):
    (prompt,) = sample_model.manifest.prompts
    text = sample_essays[0].text + " <script>x</script>"
    with serve_in_process(tmp_path) as api:
        version = api.request_json("POST", "/v1/models", content=sample_model.file.data)["version"]
        body = {"version": version, "force": True, "reason": "A test."}
        api.request_json("POST", f"/v1/prompts/{prompt}/activate", json=body)
        assert api.get(f"/v1/models/{version}/file").content == sample_model.file.data

        degenerate_texts = {"nul": "a\0b " * 50, "word": "a" * 100_000, "stops": "." * 100_000}
        api.submit_batch({"a": text} | degenerate_texts, prompt)
        api.wait_until_drained()
        expected_score = sample_model.score([text])[0].unrounded_score
        assert api.get_outcome("a")["unrounded_score"] == expected_score
        statuses = {api.get_outcome(essay_id)["status"] for essay_id in degenerate_texts}
        assert statuses <= {"unscorable", "needs_review"}

        explanation = api.request_json("GET", "/v1/essays/a/explanation")
        library_explanation = sample_model.explain(text).model_dump(mode="json")
        # The essay copies a training essay. An explanation omits that referral, because it may be
        # shown to a student.
        expected_outcome = api.get_outcome("a") | {"referrals": []}
        assert explanation == library_explanation | {"outcome": expected_outcome}
        page = api.get("/v1/essays/a/explanation?format=html")
        assert page.headers["content-type"].startswith("text/html") and "<script" not in page.text
        api.request_json("DELETE", "/v1/essays/a")
        assert api.get("/v1/essays/a/explanation").status_code == 409
