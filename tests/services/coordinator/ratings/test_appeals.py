"""Appeals, overrides and condition codes in the service."""

import pytest

from corater.schema.scale import Scale
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_decision,
    get_status_and_score,
    post_rating,
    rescore_with_model,
    set_policy,
    submit_to_sitting,
)
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model


def open_appeal(api, essay_id):
    return api.post(f"/v1/essays/{essay_id}/appeal", json={"reason": "It quotes the essay."})


def override_result(api, essay_id, **body):
    return api.request_json("POST", f"/v1/essays/{essay_id}/override", json=body)


def post_condition_code(api, essay_id, code, rater="ann"):
    return post_rating(api, essay_id, None, rater, code=code)


def test_an_appeal_is_decided_by_a_blind_rater_who_has_not_seen_the_essay(api):
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"a": "one two"})
    rater_api = api.create_role_client("rate")
    assert claim_next_essay(rater_api, "skipper") == "a"
    rater_api.post("/v1/reviews/release", json={"rater": "skipper", "id": "a"})
    assert claim_next_essay(rater_api, "claimant") == "a"
    post_rating(rater_api, "a", 2, "auditor")
    appealed_outcome = open_appeal(api.create_role_client("submit"), "a").json()
    assert (appealed_outcome["final_score"], appealed_outcome["appeal_open"]) == (2, True)
    assert appealed_outcome == api.read_feed()[-1]
    assert open_appeal(api, "a").status_code == 409

    for rater in ("skipper", "claimant", "AUDITOR"):
        assert claim_next_essay(rater_api, rater) is None
    assert claim_next_essay(api, "admin") is None
    assert post_rating(rater_api, "a", 6, "claimant")["final_score"] is None
    post_rating(rater_api, "a", 6, "not-blind", blind=False)
    correction = {"rater": "auditor", "score": 6}
    assert rater_api.post("/v1/essays/a/reads", json=correction).status_code == 409
    assert api.get_outcome("a") == appealed_outcome
    assert "quotes" not in rater_api.post("/v1/reviews/next", json={"rater": "new"}).text
    assert post_rating(rater_api, "a", 1, "new")["purpose"] == "appeal"
    decided_outcome = api.read_feed()[-1]
    assert get_decision(api, "a") == (1, None, "appeal") and not decided_outcome["appeal_open"]
    assert (decided_outcome["machine_score"], decided_outcome["traits"]) == (2, {})
    audit_entries = api.request_json("GET", "/v1/essays/a/history")["trail"]
    appeal_actions = [entry["action"] for entry in audit_entries if "appeal" in entry["action"]]
    assert appeal_actions == ["appeal.opened", "appeal.decided"]
    assert "quotes" in str(audit_entries)

    open_appeal(api, "a")
    assert claim_next_essay(rater_api, "new") is None
    assert get_decision(api, "a") == (1, None, "appeal")
    post_rating(rater_api, "a", 4, "newer")
    assert get_decision(api, "a") == (4, None, "appeal")
    api.request_json("DELETE", "/v1/essays/a")
    assert "quotes" not in api.get("/v1/trail").text
    assert open_appeal(api, "a").status_code == 409


def test_an_appeal_under_the_second_reader_policy_needs_two_raters_and_ignores_the_engine(
    sqlite_api,
):
    api = sqlite_api
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"a": "one two"})
    assert open_appeal(api, "a").status_code == 409
    post_rating(api, "a", 2)
    open_appeal(api, "a")
    for rater, score in (("bob", 3), ("cy", 6)):
        post_rating(api, "a", score, rater)
        assert api.get_outcome("a")["appeal_open"]
        assert get_decision(api, "a") == (2, None, "reader")
    post_rating(api, "a", 5, "di")
    assert get_decision(api, "a") == (5.5, None, "appeal")


def test_an_override_requires_a_reason_and_a_valid_score_and_ends_an_appeal(sqlite_api):
    api = sqlite_api
    submit_to_sitting(api, {"a": "one two"})
    open_appeal(api, "a")
    for invalid_body in (
        {"score": 3},
        {"score": 3, "reason": " "},
        {"score": 7, "reason": "r"},
        {"reason": "r"},
    ):
        assert api.post("/v1/essays/a/override", json=invalid_body).status_code == 422
    outcome = override_result(api, "a", score=5, reason="A page was lost.")
    assert outcome == api.read_feed()[-1] and not outcome["appeal_open"]
    assert claim_next_essay(api, "ann") is None
    assert post_rating(api.create_role_client("rate"), "a", 1)["final_score"] is None
    assert get_decision(api, "a") == (5, None, "override")
    audit_entry = api.request_json("GET", "/v1/essays/a/history")["trail"][1]
    assert audit_entry["action"] == "essay.overridden"
    assert audit_entry["detail"] == {"reason": "A page was lost."}


def test_appeals_and_overrides_survive_a_rescore_and_keep_their_scale(api):
    essay_ids = ("appealed", "open", "overridden", "plain")

    def get_final_scores():
        return [api.get_outcome(essay_id)["final_score"] for essay_id in essay_ids]

    submit_to_sitting(api, dict.fromkeys(essay_ids, "one two"))
    open_appeal(api, "appealed")
    open_appeal(api, "open")
    post_rating(api, "appealed", 6)
    override_result(api, "overridden", score=1, reason="r")
    assert rescore_with_model(api, build_rated_model(bonus=1)) == 4
    assert get_final_scores() == [6, 2, 1, 3]
    assert claim_next_essay(api, "bob") == "open"
    assert rescore_with_model(api, build_rated_model(bonus=2, scale=Scale(min=0, max=30))) == 1
    assert api.post("/v1/essays/overridden/rescore").status_code == 409
    assert get_final_scores() == [6, 2, 1, 4]


def test_retention_skips_open_appeals_and_the_undecided_essays_of_an_open_sitting(api):
    submit_to_sitting(api, {"appealed": "one two", "held": "HOLD", "decided": "one"})
    open_appeal(api, "appealed")
    api.coordinator.erasure._retention_seconds = 1e-3
    wait_until(lambda: api.get_outcome("decided")["status"] == "erased")
    assert api.request_json("GET", "/v1/sittings/s")["undecided"] == 2

    api.request_json("POST", "/v1/sittings/s/close", json={"force": True, "reason": "r"})
    wait_until(lambda: api.get_outcome("held")["status"] == "erased")
    post_rating(api, "appealed", 5)
    wait_until(lambda: api.get_outcome("appealed")["status"] == "erased")
    assert get_decision(api, "appealed") == (5, None, "appeal")


def test_an_overrides_code_gets_the_first_score_that_the_policy_later_assigns_to_it(sqlite_api):
    api = sqlite_api
    for sitting in ("open", "closed"):
        submit_to_sitting(api, {sitting: "one two"}, sitting)
        override_result(api, sitting, code="copied", reason="r")
    api.request_json("POST", "/v1/sittings/closed/close")
    set_policy(api, code_scores={"copied": 0})
    set_policy(api, code_scores={"copied": 1})
    open_appeal(api, "closed")
    rescore_with_model(api, build_rated_model(bonus=1))
    assert get_decision(api, "open") == (0, "copied", "override")
    assert get_decision(api, "closed") == (None, "copied", "override")


def test_a_blank_essay_needs_no_rater_but_an_image_does(api):
    set_policy(api, audit_rate=1, policy="second-reader")
    submit_to_sitting(api, {"blank": "", "photograph": '<img src="page-1.jpg">'})
    assert get_decision(api, "blank") == (None, "blank", "engine")
    assert get_decision(api, "photograph") == (None, None, None)
    assert (claim_next_essay(api, "ann"), claim_next_essay(api, "bob")) == ("photograph", None)


def test_the_policy_sets_the_automatic_codes_and_the_score_of_each_code(api):
    submit_to_sitting(api, {"blank": "", "off-topic": "STRAY", "rated": "STRAY"})
    assert get_decision(api, "off-topic") == (None, "off_topic", None)
    post_rating(api, "rated", 3)
    assert api.put("/v1/prompts/p/policy", json={"code_scores": {"blank": 7}}).status_code == 422
    set_policy(api, automatic_codes=["off_topic"], code_scores={"blank": 0})
    assert get_status_and_score(api, "blank") == ("scored", 0)
    assert get_status_and_score(api, "off-topic") == ("unscorable", None)
    assert claim_next_essay(api, "ann") is None
    assert get_decision(api, "rated") == (3, None, "reader")

    set_policy(api, code_scores={"blank": 1, "off_topic": 1})
    submit_to_sitting(api, {"later": ""})
    assert get_decision(api, "blank") == (0, "blank", "engine")
    assert get_decision(api, "later") == (1, "blank", "engine")
    assert get_decision(api, "off-topic") == (1, "off_topic", "engine")
    assert api.get_outcome("off-topic")["traits"] == {}
    assert set_policy(api, code_scores=None)["code_scores"] == {}


def test_a_held_model_cannot_settle_an_automatic_code(stages, tmp_path):
    with serve_in_process(tmp_path) as api:
        unaccepted_model = build_toy_model(passes_acceptance=False)
        api.coordinator.models.add_model(unaccepted_model, actor="test")
        api.coordinator.models.activate_held_model("p", unaccepted_model.version, actor="test")
        set_policy(api, automatic_codes=["off_topic"])
        submit_to_sitting(api, {"off-topic": "STRAY"})
        assert get_decision(api, "off-topic") == (None, "off_topic", None)


@pytest.mark.parametrize(
    "invalid_values",
    [{}, {"score": 2, "code": "blank"}, {"code": "rude"}, {"code": "blank", "traits": {"a": 1}}],
)
def test_a_rating_must_be_either_a_score_or_a_known_code(sqlite_api, invalid_values):
    submit_to_sitting(sqlite_api, {"a": "HOLD"})
    body = {"rater": "ann", **invalid_values}
    assert sqlite_api.post("/v1/essays/a/reads", json=body).status_code == 422


def test_codes_are_excluded_from_agreement_metrics_and_the_training_export(api):
    set_policy(api, audit_rate=1, automatic_codes=["off_topic"])
    submit_to_sitting(
        api, {"coded": "HOLD", "corrected": "one", "scored": "one two", "automatic": "STRAY"}
    )
    post_condition_code(api, "coded", "copied")
    post_rating(api, "corrected", 1)
    post_rating(api, "scored", 2)
    assert get_decision(api, "coded") == (None, "copied", "reader")
    assert api.get_metric("corater_agreement_reads") == 2
    post_condition_code(api, "corrected", "unreadable")
    quality = api.request_json("GET", "/v1/prompts/p/quality")
    assert quality["confusion"] == [{"human": 2, "machine": 2, "n": 1}] and quality["drawn"] == 2
    exported_rows = api.request_json("GET", "/v1/prompts/p/export")["essays"]
    assert [row["id"] for row in exported_rows] == ["scored"]
    assert (claim_next_essay(api, "bob"), claim_next_essay(api, "cy")) == ("corrected", None)
    post_rating(api, "scored", 3)
    assert api.get_metric("corater_agreement_reads") == 1
