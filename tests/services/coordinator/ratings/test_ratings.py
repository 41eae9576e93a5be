"""Ratings through the HTTP API: the final score, the rating queue, the audit and the export."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from corater.schema.scale import Scale
from corater_services.coordinator.ratings import queue_repository
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_status_and_score,
    post_rating,
    post_ratings,
    set_policy,
    submit_with_machine_scores,
)
from tests.support.servers import wait_until
from tests.support.service import serve_in_process


def test_the_first_rating_decides_an_unreleased_essay_and_can_be_corrected(api):
    api.submit_batch({"a/b": "HOLD this one", "blank": "", "failed": "RAISE", "scored": "one two"})
    api.wait_until_drained()
    for essay_id in ("a/b", "blank", "failed"):
        assert post_rating(api, essay_id, 4)["purpose"] == "review"
        assert get_status_and_score(api, essay_id) == ("scored", 4)
    assert post_rating(api, "a/b", 1, rater="bob")["purpose"] == "volunteered"
    assert post_rating(api, "scored", 6)["purpose"] == "volunteered"
    assert get_status_and_score(api, "scored") == ("scored", 2)

    revision = api.get_outcome("a/b")["revision"]
    assert not post_rating(api, "a/b", 4)["corrected"]
    assert api.get_outcome("a/b")["revision"] == revision
    assert post_rating(api, "a/b", 5)["corrected"]
    last_change = api.read_feed()[-1]
    assert last_change == api.get_outcome("a/b")
    assert (last_change["final_score"], last_change["machine_score"]) == (5, 3)
    ratings = api.request_json("GET", "/v1/essays/a%2Fb/reads")["reads"]
    assert [(rating["rater"], rating["score"]) for rating in ratings] == [("ann", 5), ("bob", 1)]
    audit_entries = api.request_json("GET", "/v1/essays/a%2Fb/history")["trail"]
    actions = [entry["action"] for entry in audit_entries]
    assert actions == ["read.added", "read.added", "read.corrected"]
    assert api.get_metric("corater_reviews_waiting") == 0


def test_the_second_reader_policy_averages_close_scores_and_adjudicates_distant_ones(api):
    assert set_policy(api, policy="second-reader") == {
        "policy": "second-reader",
        "tolerance": 1,
        "audit_rate": 0,
        "double_rate": 0.2,
        "automatic_codes": [],
        "code_scores": {},
        "validity_rate": 0.1,
        "qualification_count": 0,
    }
    agreed_id, disputed_id = submit_with_machine_scores(api, [4, 4])
    assert [outcome["final_score"] for outcome in api.read_feed()] == [None, None]
    set_policy(api, policy="engine")  # the essays keep the policy that they were scored under
    post_rating(api, agreed_id, 3)
    assert get_status_and_score(api, agreed_id) == ("scored", 3.5)
    post_rating(api, disputed_id, 1)
    assert get_status_and_score(api, disputed_id) == ("needs_review", None)
    assert (claim_next_essay(api, "ann"), claim_next_essay(api, "bob")) == (None, disputed_id)
    post_rating(api, disputed_id, 2, rater="bob")
    assert get_status_and_score(api, disputed_id) == ("scored", 1.5)
    post_rating(api, agreed_id, 1)
    assert get_status_and_score(api, agreed_id) == ("needs_review", None)
    assert claim_next_essay(api, "bob") == agreed_id


def test_a_rating_may_arrive_before_the_machine_score(sqlite_api, stages):
    set_policy(sqlite_api, policy="second-reader", audit_rate=1)
    stages.unblocked.clear()
    sqlite_api.submit("e", wait=0)
    assert post_rating(sqlite_api, "e", 4)["status"] == "queued"
    stages.unblocked.set()
    assert get_status_and_score(sqlite_api, "e") == ("scored", 3.5)
    assert sqlite_api.get_metric("corater_agreement_reads") == 1


def test_a_close_audit_changes_no_score_and_counts_only_the_first_blind_rating(api):
    set_policy(api, audit_rate=1)
    (essay_id,) = submit_with_machine_scores(api, [3])
    initial_outcome = api.get_outcome(essay_id)
    assert post_rating(api, essay_id, 3, rater="not-blind", blind=False)["purpose"] == "volunteered"
    assert post_rating(api, essay_id, 4)["purpose"] == "audit"
    post_rating(api, essay_id, 1, rater="bob")
    assert api.get_outcome(essay_id) == initial_outcome
    assert api.request_json("GET", f"/v1/essays/{essay_id}/reads")["audit_probability"] == 1
    confusion = api.request_json("GET", "/v1/prompts/p/quality")["confusion"]
    assert confusion == [{"human": 4, "machine": 3, "n": 1}]


def test_the_audit_samples_at_its_rate_regardless_of_advisories(sqlite_api):
    set_policy(sqlite_api, audit_rate=0.3)
    for prefix, word in (("released", "word"), ("held", "HOLD")):
        essay_ids = submit_with_machine_scores(sqlite_api, [3] * 400, prefix=prefix, word=word)
        receipts = post_ratings(sqlite_api, essay_ids, [3] * 400)
        audit_count = sum(receipt["purpose"] == "audit" for receipt in receipts)
        assert 70 < audit_count < 170  # the mean is 120, and the standard deviation 9


def test_concurrent_raters_claim_different_essays_and_see_no_score(api):
    set_policy(api, audit_rate=1)
    essay_ids = submit_with_machine_scores(api, [3] * 8)
    raters = [f"r{index}" for index in range(9)]
    with api.create_role_client("rate") as rater_api:
        with ThreadPoolExecutor(8) as pool:
            claimed_ids = list(pool.map(lambda rater: claim_next_essay(rater_api, rater), raters))
        assert sorted(filter(None, claimed_ids)) == essay_ids
        rater = raters[claimed_ids.index("e0")]
        assignment = rater_api.request_json("POST", "/v1/reviews/next", json={"rater": rater})
        instruction_fields = {"prompt", "question", "passage", "rubric", "scale", "traits"}
        assert set(assignment) == {"id", "text", "claimed_until", *instruction_fields}
        assert (assignment["id"], assignment["text"]) == ("e0", "word word word")
        assert rater_api.get("/v1/essays/e0").status_code == 403
        assert post_rating(rater_api, "e0", 4, rater=rater)["final_score"] is None
        assert rater_api.request_json("GET", "/v1/reviews")["prompts"][0]["waiting"] == 7


def test_a_claim_ends_when_its_rater_releases_it_or_it_expires(sqlite_api, monkeypatch):
    api = sqlite_api
    first_id, second_id = submit_with_machine_scores(api, [2, 2], word="HOLD")
    assert claim_next_essay(api, "ann") == first_id
    assert api.post("/v1/reviews/release", json={"rater": "bob", "id": first_id}).status_code == 409
    assert api.post("/v1/reviews/release", json={"rater": "ann", "id": first_id}).status_code == 204
    assert claim_next_essay(api, "ann") == second_id
    monkeypatch.setattr(queue_repository, "CLAIM_SECONDS", -1)
    assert (claim_next_essay(api, "bob"), claim_next_essay(api, "cy")) == (first_id, first_id)


def test_a_batch_of_ratings_rejects_only_its_invalid_rows(sqlite_api):
    api = sqlite_api
    submit_with_machine_scores(api, [2, 2], word="HOLD")
    rows = [("e0", 7), ("e0", 2.5), ("unknown", 2), ("e0", True), ("e0", None), ("e1", 2)]
    ratings = [{"id": essay_id, "rater": "ann", "score": score} for essay_id, score in rows]
    results = api.request_json("POST", "/v1/reads", json={"reads": [*ratings, 5]})["results"]
    assert [result["accepted"] for result in results] == [False] * 5 + [True, False]
    assert "from 1 to 6" in results[0]["error"]
    assert get_status_and_score(api, "e0") == ("needs_review", None)
    assert api.post("/v1/reads", json={"reads": ratings * 200}).status_code == 413


def test_ratings_for_a_summed_scale_are_on_the_single_rater_scale(stages, tmp_path):
    model = build_rated_model(scale=Scale(min=2, max=6, readers_summed=2))
    with serve_in_process(tmp_path, model, audit_rate=1) as api:
        (essay_id,) = submit_with_machine_scores(api, [4], word="HOLD")
        scale = api.request_json("POST", "/v1/reviews/next", json={"rater": "ann"})["scale"]
        assert (scale["min"], scale["max"]) == (1, 3)
        response = api.post(f"/v1/essays/{essay_id}/reads", json={"rater": "ann", "score": 4})
        assert response.status_code == 422
        assert post_rating(api, essay_id, 2)["final_score"] == 4
        assert api.get_metric("corater_agreement_exact") == 1
        post_rating(api, essay_id, 3, rater="bob")
        assert api.request_json("GET", "/v1/prompts/p/export")["essays"][0]["score"] == 5


def test_a_limited_key_rates_and_monitors_only_its_prompts(stages, tmp_path):
    with (
        serve_in_process(tmp_path, build_rated_model("p", "q")) as api,
        api.create_role_client("admin", ["q"]) as limited_api,
    ):
        submit_with_machine_scores(api, [2], word="HOLD")
        submit_with_machine_scores(api, [2], word="HOLD", prompt="q", prefix="q")
        assert claim_next_essay(limited_api, "ann") == "q0"
        assert claim_next_essay(limited_api, "bob") is None
        response = limited_api.post("/v1/essays/e0/reads", json={"rater": "ann", "score": 2})
        assert response.status_code == 404
        response = limited_api.post("/v1/reviews/next", json={"rater": "x", "prompt": "p"})
        assert response.is_client_error
        for resource in ("policy", "quality", "history", "export"):
            assert limited_api.get(f"/v1/prompts/p/{resource}").status_code == 403
        assert limited_api.get_metric("corater_reviews_waiting") == 1


def test_a_rescore_keeps_a_raters_score_and_moves_a_pending_audit_to_the_new_model(api):
    set_policy(api, audit_rate=1)
    api.submit_batch({"rated": "HOLD it", "unrated": "one two"})
    api.wait_until_drained()
    post_rating(api, "rated", 6)
    old_version, new_model = api.get_outcome("rated")["model_version"], build_rated_model(bonus=1)
    api.coordinator.models.add_model(new_model, actor="test")
    api.request_json("POST", "/v1/prompts/p/activate", json={"version": new_model.version})
    api.request_json("POST", "/v1/prompts/p/rescore", json={})
    api.wait_until_drained()
    assert get_status_and_score(api, "rated") == ("scored", 6)
    post_rating(api, "unrated", 3)
    for version, expected_cell in ((old_version, (6, 2)), (new_model.version, (3, 3))):
        query = {"model_version": version}
        confusion = api.request_json("GET", "/v1/prompts/p/quality", params=query)["confusion"]
        assert [(cell["human"], cell["machine"]) for cell in confusion] == [expected_cell]


def test_the_training_export_paginates_the_rated_essays(api):
    essay_ids = submit_with_machine_scores(api, [2, 3, 4, 5], groups=[{"language": "Thai"}] * 4)
    post_ratings(api, essay_ids[:3], [1, 2, 3])
    post_ratings(api, essay_ids[:1], [2], rater="bob")
    path = "/v1/prompts/p/export"
    first_page = api.request_json("GET", path, params={"limit": 2})
    second_page = api.request_json("GET", path, params={"after": first_page["next"]})
    rows = first_page["essays"] + second_page["essays"]
    assert [(row["score"], row["score2"]) for row in rows] == [(1, 2), (2, None), (3, None)]
    assert (rows[0]["text"], rows[0]["groups"]) == ("word word", {"language": "Thai"})
    assert second_page["next"] is None


@pytest.mark.parametrize("is_erased_by_retention", [False, True])
def test_an_erased_essay_is_removed_from_the_queue_and_the_export(api, is_erased_by_retention):
    set_policy(api, audit_rate=1)
    rated_id, unrated_id = submit_with_machine_scores(api, [2, 3], groups=[{"school": "Tiny"}] * 2)
    post_rating(api, rated_id, 2)
    if is_erased_by_retention:
        api.coordinator.erasure._retention_seconds = 1e-3
        wait_until(lambda: api.get_outcome(unrated_id)["status"] == "erased")
    else:
        for essay_id in (rated_id, unrated_id):
            api.request_json("DELETE", f"/v1/essays/{essay_id}")
    assert claim_next_essay(api, "bob") is None
    assert api.get_metric("corater_reviews_waiting") == 0
    assert api.request_json("GET", "/v1/prompts/p/export")["essays"] == []
    response = api.post(f"/v1/essays/{unrated_id}/reads", json={"rater": "ann", "score": 2})
    assert response.status_code == 409
    # Retention keeps scores, and an erasure on request does not.
    assert api.get_metric("corater_agreement_reads") == is_erased_by_retention
    assert ("Tiny" in api.get("/v1/prompts/p/quality").text) == is_erased_by_retention


def test_receipts_do_not_reveal_which_scores_agree_with_the_machine_score(sqlite_api):
    set_policy(sqlite_api, policy="second-reader")
    (essay_id,) = submit_with_machine_scores(sqlite_api, [5])
    rater_api = sqlite_api.create_role_client("rate")
    assert {post_rating(rater_api, essay_id, score)["status"] for score in range(1, 7)} == {None}


def test_a_rating_that_is_no_longer_blind_never_updates_the_audit_again(sqlite_api):
    set_policy(sqlite_api, audit_rate=1)
    (essay_id,) = submit_with_machine_scores(sqlite_api, [5])
    post_rating(sqlite_api, essay_id, 1)
    post_rating(sqlite_api, essay_id, 2, blind=False)
    post_rating(sqlite_api, essay_id, 5)
    agreement = sqlite_api.request_json("GET", "/v1/prompts/p/quality")["agreement"]
    assert agreement["exact"]["value"] == 0


def test_another_rate_key_cannot_correct_a_rating_even_with_a_variant_of_the_name(api):
    api.submit("a", "HOLD this one")
    ann_api, bob_api = (
        api.create_role_client("rate", name="ann"),
        api.create_role_client("rate", name="bob"),
    )
    post_rating(ann_api, "a", 2, "Ann")
    assert bob_api.post("/v1/essays/a/reads", json={"rater": "ann", "score": 6}).status_code == 403
    assert get_status_and_score(api, "a") == ("scored", 2)
    assert post_rating(ann_api, "a", 3, "ANN ")["corrected"]
    assert get_status_and_score(api, "a") == ("scored", 3)


def test_an_admin_can_correct_a_rating_that_another_key_entered(sqlite_api):
    sqlite_api.submit("a", "HOLD this one")
    post_rating(sqlite_api.create_role_client("rate"), "a", 2)
    assert post_rating(sqlite_api, "a", 5)["corrected"]
    assert get_status_and_score(sqlite_api, "a") == ("scored", 5)


def test_an_essay_keeps_the_tolerance_that_it_was_scored_under(sqlite_api):
    set_policy(sqlite_api, policy="second-reader", tolerance=2)
    (essay_id,) = submit_with_machine_scores(sqlite_api, [4])
    set_policy(sqlite_api, tolerance=1)
    post_rating(sqlite_api, essay_id, 2)
    assert get_status_and_score(sqlite_api, essay_id) == ("scored", 3)
