"""A rescore may change machine scores, but must not discard ratings or starve new essays."""

import pytest

from corater.schema.scale import Scale
from tests.support.ratings import build_rated_model, post_ratings, submit_with_machine_scores
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model


def store_model(api, model):
    """Store `model` without activating it, and return a request body that selects it."""
    api.coordinator.models.add_model(model, actor="test")
    return {"version": model.version}


def rescore_essay(api, essay_id):
    """Rescore the essay, and return its new status and final score."""
    api.request_json("POST", f"/v1/essays/{essay_id}/rescore")
    api.wait_until_drained()
    outcome = api.get_outcome(essay_id)
    return outcome["status"], outcome["final_score"]


def test_a_model_on_another_scale_requires_force_and_never_replaces_a_rating(api, stages):
    api.submit("a", "RAISE one two three four five")
    post_ratings(api, ["a"], [2])
    stages.failure_marker = None
    body = store_model(api, build_rated_model(scale=Scale(min=2, max=6)))
    for method, route in (("POST", "activate"), ("POST", "rescore"), ("PUT", "shadow")):
        response = api.request(method, f"/v1/prompts/p/{route}", json=body)
        assert response.is_client_error and "--scale 1,6,1" in response.json()["detail"]

    api.request_json("POST", "/v1/prompts/p/activate", json=body | {"force": True, "reason": "New"})
    assert rescore_essay(api, "a") == ("needs_review", None)
    api.request_json("POST", "/v1/prompts/p/rollback")
    assert rescore_essay(api, "a") == ("scored", 2)


def test_an_unaccepted_model_rescores_only_after_a_forced_activation(sqlite_api):
    sqlite_api.submit("a")
    body = store_model(sqlite_api, build_toy_model(bonus=3, passes_acceptance=False))
    assert sqlite_api.post("/v1/prompts/p/rescore", json=body).status_code == 409
    assert sqlite_api.post("/v1/essays/a/rescore", json=body).status_code == 409
    sqlite_api.request_json(
        "POST", "/v1/prompts/p/activate", json=body | {"force": True, "reason": "Trial"}
    )
    assert sqlite_api.request_json("POST", "/v1/prompts/p/rescore", json=body)["queued"] == 1


def test_an_adjudication_survives_a_policy_change_and_a_rescore(api):
    api.request_json("PUT", "/v1/prompts/p/policy", json={"policy": "second-reader"})
    essay_ids = submit_with_machine_scores(api, [6])
    post_ratings(api, essay_ids, [2])
    post_ratings(api, essay_ids, [2], rater="bob")
    api.request_json("PUT", "/v1/prompts/p/policy", json={"policy": "engine"})
    assert rescore_essay(api, essay_ids[0]) == ("scored", 2)


def test_an_essay_is_in_the_audit_sample_once_and_leaves_it_on_erasure(api):
    api.request_json("PUT", "/v1/prompts/p/policy", json={"audit_rate": 1})
    api.submit("a")
    for _ in range(2):
        rescore_essay(api, "a")
    assert api.request_json("GET", "/v1/prompts/p/quality")["drawn"] == 1
    api.request_json("DELETE", "/v1/essays/a")
    assert api.request_json("GET", "/v1/prompts/p/quality")["drawn"] == 0


def test_a_large_rescore_reserves_half_the_backlog_for_new_essays(stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model(), max_backlog=10) as api:
        essay_ids = submit_with_machine_scores(api, [3] * 8)
        body = store_model(api, build_toy_model(bonus=1))
        api.request_json("POST", "/v1/prompts/p/activate", json=body)
        stages.unblocked.clear()
        assert api.post("/v1/prompts/p/rescore").status_code == 429
        assert api.submit("live", wait=0).status_code == 202
        stages.unblocked.set()
        api.wait_until_drained()
        assert api.request_json("POST", "/v1/prompts/p/rescore")["queued"] == 3
        api.wait_until_drained()
        assert {api.get_outcome(essay_id)["machine_score"] for essay_id in essay_ids} == {4}


@pytest.mark.parametrize(
    ("route", "agreement_key"), [("quality", "agreement"), ("shadow", "active_with_readers")]
)
def test_a_score_on_a_summed_scale_agrees_with_a_single_rating(
    stages, tmp_path, route, agreement_key
):
    summed_scale = Scale(min=2, max=12, readers_summed=2)
    with serve_in_process(tmp_path, build_rated_model(scale=summed_scale), audit_rate=1) as api:
        body = store_model(api, build_rated_model(bonus=1, scale=summed_scale))
        api.request_json("PUT", "/v1/prompts/p/shadow", json=body)
        post_ratings(api, submit_with_machine_scores(api, [3, 5]), [2, 3])
        wait_until(lambda: api.request_json("GET", "/v1/prompts/p/shadow")["reads"] == 2)
        report = api.request_json("GET", f"/v1/prompts/p/{route}")
        assert report[agreement_key]["exact"]["value"] == 1


def test_a_released_result_stands_until_the_rescore_gives_its_verdict(sqlite_api, stages):
    api, texts = sqlite_api, {"engine": "one two", "reader": "HOLD", "blank": "", "held": "HOLD"}
    api.submit_batch(texts)
    api.wait_until_drained()
    post_ratings(api, ["reader"], [5])
    stages.unblocked.clear()
    api.install_model(build_toy_model(bonus=1))
    api.request_json("POST", "/v1/prompts/p/rescore")
    fields = "status", "final_score", "condition_code", "decided_by"
    assert [tuple(map(api.get_outcome(id, wait=0).get, fields)) for id in texts] == [
        ("queued", 2, None, "engine"),
        ("queued", 5, None, "reader"),
        ("queued", None, "blank", "engine"),
        ("queued", None, None, None),
    ]
    stages.unblocked.set()
    api.wait_until_drained()
    scores = [change["final_score"] for change in api.read_feed() if change["id"] == "engine"]
    assert scores == [2, 2, 3]
