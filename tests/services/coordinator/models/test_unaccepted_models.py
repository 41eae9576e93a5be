"""A model that fails acceptance releases no score until it is forced, however it became active."""

import pytest

import corater
from corater.serialization.model_file import ModelFile
from corater_services.coordinator.models import startup
from corater_services.coordinator.models.tables import activations
from tests.support.ratings import build_routed_model, post_rating, set_policy
from tests.support.service import ADMIN_KEY, CoordinatorProcess, serve_in_process
from tests.support.toy import build_toy_model

ACCEPTED_MODEL, UNACCEPTED_MODEL = build_toy_model(), build_toy_model(passes_acceptance=False)


@pytest.fixture
def api_without_models(stages, tmp_path, database_url):
    with serve_in_process(tmp_path, database_url=database_url) as api:
        yield api


def submit_and_summarize(api, essay_id, **fields):
    """Return the status, machine score and final score of a new essay."""
    outcome = api.submit(essay_id, **fields).json()
    return outcome["status"], outcome["machine_score"], outcome["final_score"]


def activate_by_force(api, model, prompt="p"):
    body = {"version": model.version, "force": True, "reason": "A pilot."}
    api.request_json("POST", f"/v1/prompts/{prompt}/activate", json=body)


def install_at_startup(api, model, prompts=("p",)):
    startup.install_models(api.coordinator.models, dict.fromkeys(prompts, model))


def install_as_release_0_1_0(api, model):
    """Store the activation that 0.1.0's `serve --models` made, as migration 0008 leaves it."""
    models, reason = api.coordinator.models, "It was in the folder given at start."
    models.add_model(model, actor="serve --models")
    models.activate_model("p", model.version, actor="serve --models", force=True, reason=reason)
    with api.coordinator.database.write() as tx:
        tx.connection.execute(activations.update().values(waives_acceptance=False))


@pytest.mark.parametrize("install_model", [install_at_startup, install_as_release_0_1_0])
def test_scores_are_held_until_a_rater_decides_or_the_model_is_forced_and_rescores(
    api_without_models, install_model
):
    api = api_without_models
    install_model(api, UNACCEPTED_MODEL)
    for essay_id in ("rated", "unrated"):
        assert submit_and_summarize(api, essay_id) == ("needs_review", 3, None)
    assert api.get_outcome("unrated")["advisories"] == ["unvalidated"]
    assert api.get_metric("corater_model_held") == 1
    assert api.request_json("GET", "/v1/prompts")["prompts"][0]["held"]
    assert api.request_json("POST", "/v1/reviews/next", json={"rater": "ann"})["id"] == "rated"
    post_rating(api, "rated", 5)
    for path in ("/v1/prompts/p/rescore", "/v1/essays/unrated/rescore"):
        assert api.post(path).json()["code"] == "not_accepted"
    unforced_body = {"version": UNACCEPTED_MODEL.version}
    assert api.post("/v1/prompts/p/activate", json=unforced_body).status_code == 409

    activate_by_force(api, UNACCEPTED_MODEL)
    assert submit_and_summarize(api, "later") == ("scored", 3, 3)
    assert api.request_json("POST", "/v1/prompts/p/rescore") == {"queued": 1}
    assert [api.get_outcome(essay_id)["final_score"] for essay_id in ("unrated", "rated")] == [3, 5]
    assert api.get_metric("corater_model_held") == 0
    assert api.post("/v1/reviews/next", json={"rater": "bob"}).status_code == 204
    assert api.post("/v1/prompts/p/rollback").status_code == 409


def test_a_held_model_does_not_count_as_a_second_rater(api_without_models):
    api = api_without_models
    install_at_startup(api, UNACCEPTED_MODEL)
    set_policy(api, policy="second-reader")
    api.submit("a")
    post_rating(api, "a", 3)
    assert api.get_outcome("a")["final_score"] is None


def test_an_accepted_model_is_not_replaced_at_startup_by_a_shadow_or_by_a_rescore(sqlite_api):
    install_at_startup(sqlite_api, UNACCEPTED_MODEL)
    body = {"version": UNACCEPTED_MODEL.version}
    sqlite_api.request_json("PUT", "/v1/prompts/p/shadow", json=body)
    assert sqlite_api.submit("a").json()["model_version"] == ACCEPTED_MODEL.version
    for path in ("/v1/prompts/p/activate", "/v1/prompts/p/rescore", "/v1/essays/a/rescore"):
        assert sqlite_api.post(path, json=body).json()["code"] == "not_accepted"


def test_scores_are_held_after_a_retry_with_or_a_rollback_to_a_held_model(
    api_without_models, stages
):
    api = api_without_models
    install_as_release_0_1_0(api, UNACCEPTED_MODEL)
    assert submit_and_summarize(api, "failed", text="RAISE it") == ("failed", None, None)
    install_at_startup(api, ACCEPTED_MODEL)
    stages.failure_marker = None
    api.request_json("POST", "/v1/prompts/p/retry")
    assert api.get_outcome("failed")["status"] == "needs_review"
    assert api.request_json("POST", "/v1/prompts/p/rollback")["held"]
    assert submit_and_summarize(api, "a") == ("needs_review", 3, None)


def test_one_rollback_undoes_both_the_held_and_the_forced_activation(sqlite_api):
    install_as_release_0_1_0(sqlite_api, UNACCEPTED_MODEL)
    activate_by_force(sqlite_api, UNACCEPTED_MODEL)
    prompt = sqlite_api.request_json("POST", "/v1/prompts/p/rollback")
    assert prompt["active"] == ACCEPTED_MODEL.version
    assert sqlite_api.post("/v1/prompts/p/rollback").status_code == 409


def test_forcing_a_pooled_model_on_one_prompt_releases_no_score_on_other_prompts(
    api_without_models,
):
    api = api_without_models
    pooled_model = build_toy_model("a", "b", passes_acceptance=False)
    install_at_startup(api, pooled_model, prompts="ab")
    activate_by_force(api, pooled_model, prompt="a")
    install_at_startup(api, build_toy_model("a", "b", "c", passes_acceptance=False), prompts="abc")
    final_scores = [api.submit(prompt, prompt=prompt).json()["final_score"] for prompt in "abc"]
    assert final_scores == [3, None, None]
    assert api.get_outcome("a")["model_version"] == pooled_model.version


def test_an_accepted_pool_is_held_on_a_prompt_without_ratings_until_forced(api_without_models):
    api, manifest = api_without_models, build_toy_model("rated", "new").manifest
    baseline = manifest.baseline.model_copy(update={"prompts": ("rated",) * manifest.essays})
    pooled_model = ModelFile.build(manifest.model_copy(update={"baseline": baseline}), {})
    install_at_startup(api, pooled_model, prompts=("rated", "new"))
    assert submit_and_summarize(api, "a", prompt="rated") == ("scored", 3, 3)
    assert submit_and_summarize(api, "b", prompt="new") == ("needs_review", 3, None)
    outcome = api.submit("c", prompt="new", text="HOLD it").json()
    assert outcome["advisories"] == ["off_topic", "unvalidated"]
    prompts = api.request_json("GET", "/v1/prompts")["prompts"]
    assert {prompt["name"]: prompt["accepted"] for prompt in prompts} == {
        "rated": True,
        "new": False,
    }
    activate_by_force(api, pooled_model, prompt="new")
    assert submit_and_summarize(api, "d", prompt="new") == ("scored", 3, 3)


def test_forcing_one_model_releases_no_score_of_a_later_unaccepted_model(api_without_models):
    api, later_model = api_without_models, build_toy_model(passes_acceptance=False, bonus=1)
    install_at_startup(api, UNACCEPTED_MODEL)
    activate_by_force(api, UNACCEPTED_MODEL)
    api.coordinator.models.add_model(later_model, actor="test")
    api.coordinator.models.activate_held_model("p", later_model.version, actor="test")
    assert submit_and_summarize(api, "a") == ("needs_review", 4, None)


def test_the_cli_activates_accepted_models_and_holds_an_unaccepted_one_until_forced(
    cli, tmp_path, sample_model, sample_essays
):
    texts, scores = zip(*((essay.text, essay.score) for essay in sample_essays[:24]), strict=True)
    model_directory = tmp_path / "models"
    corater.train(texts, scores, prompt="few", method="lsa").save(model_directory)
    settings = {"models": model_directory, "state_dir": tmp_path / "state"}
    essay = {"prompt": "few", "text": sample_essays[30].text}
    with CoordinatorProcess(**settings) as server:
        assert "unvalidated" in server.api.submit("a", **essay).json()["advisories"]
        assert "model.held" in server.log
        sample_model.save(model_directory)  # its file name sorts after the unaccepted model's
        connection_options = "--url", server.url, "--key", ADMIN_KEY
        result = cli("models", "upload", model_directory, "--activate", *connection_options)
        assert result.exit_code == 2 and "--force --reason" in result.stderr
        assert f"garden: {sample_model.version} is active" in result.stdout
    assert "needs --reason" in cli("serve", "--force").stderr
    with CoordinatorProcess("--force", "--reason", "A pilot.", **settings) as server:
        assert server.api.submit("b", **essay).json()["status"] == "scored"
        activation = server.api.request_json("GET", "/v1/prompts/few/activations")["activations"][0]
        assert (activation["forced"], activation["reason"]) == (True, "A pilot.")


def test_a_model_that_passes_acceptance_with_its_routing_needs_no_force(stages, tmp_path):
    with serve_in_process(tmp_path) as api:
        for review_fraction, expected_status_code in ((0.02, 409), (0.5, 200)):
            model = build_routed_model(review_fraction)
            model_info = api.coordinator.models.add_model(model, actor="test")
            response = api.post("/v1/prompts/p/activate", json={"version": model_info.version})
            assert response.status_code == expected_status_code
        assert (model_info.accepted, model_info.to_readers) == (True, 0.5)
        assert api.submit("released").json()["status"] == "scored"
