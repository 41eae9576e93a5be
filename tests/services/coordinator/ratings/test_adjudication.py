"""Discrepant ratings under the default policy, review requests, and what a rater may learn."""

import pytest

from corater.schema.scale import Scale
from corater_services.coordinator.essays.repository import load_by_ids
from corater_services.coordinator.ratings.review_requests import send_to_raters
from corater_services.coordinator.ratings.tables import cases
from corater_services.schemas.ratings import ReviewCause
from tests.support.browsers import PageClient
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_decision,
    open_unmodelled_prompt,
    post_rating,
    rescore_with_model,
    set_policy,
    submit_to_sitting,
)
from tests.support.servers import wait_until
from tests.support.service import serve_in_process


def export_labels(api, prompt="p"):
    rows = api.request_json("GET", f"/v1/prompts/{prompt}/export")["essays"]
    return {row["id"]: (row["score"], row["score2"]) for row in rows}


def test_a_discrepant_audit_is_adjudicated_before_the_sitting_can_close(api):
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"far": "one two", "coded": "a b c d", "near": "one two"})
    post_rating(api, "far", 6)
    post_rating(api, "coded", None, code="off_topic")
    post_rating(api, "near", 3)
    assert api.request_json("GET", "/v1/sittings/s")["waiting_for"]["adjudicator"] == 2
    assert api.post("/v1/sittings/s/close").status_code == 409
    assert (claim_next_essay(api, "ann"), claim_next_essay(api, "bob")) == (None, "far")
    post_rating(api, "far", 5, "bob")
    post_rating(api, "coded", 4, "bob")
    expected = [(5.5, None, "reader"), (4, None, "reader"), (2, None, "engine")]
    assert [get_decision(api, id) for id in ("far", "coded", "near")] == expected
    assert export_labels(api) == {"far": (5, None), "coded": (4, None), "near": (3, None)}
    assert api.get_metric("corater_agreement_reads") == 2

    rescore_with_model(api, build_rated_model(bonus=1))
    assert [get_decision(api, id) for id in ("far", "coded")] == expected[:2]
    assert api.post("/v1/sittings/s/close").is_success


def test_correcting_a_mistyped_audit_restores_the_machine_score(sqlite_api):
    set_policy(sqlite_api, audit_rate=1)
    submit_to_sitting(sqlite_api, {"a": "one two"})
    rater_api = sqlite_api.create_role_client("rate")
    receipts = [post_rating(rater_api, "a", score) for score in (6, 2)]
    assert {(receipt["status"], receipt["final_score"]) for receipt in receipts} == {(None, None)}
    assert get_decision(sqlite_api, "a") == (2, None, "engine")
    assert claim_next_essay(sqlite_api, "bob") is None


def test_a_rating_from_before_the_check_reopens_no_result_until_it_is_corrected(sqlite_api):
    api = sqlite_api
    set_policy(api, audit_rate=1, tolerance=5)
    submit_to_sitting(api, {"a": "one two"})
    post_rating(api, "a", 6)
    with api.coordinator.database.write() as tx:
        tx.connection.execute(cases.update().values(unchecked=True, tolerance=None))
    post_rating(api, "a", 2, "bob")
    assert get_decision(api, "a") == (2, None, "engine")
    post_rating(api, "a", 5)
    assert get_decision(api, "a") == (None, None, None)


def test_the_default_tolerance_grows_with_the_scale_and_the_policy_can_set_it(stages, tmp_path):
    model = build_rated_model(scale=Scale(min=0, max=30))
    with serve_in_process(tmp_path, model, audit_rate=1) as api:
        assert api.request_json("GET", "/v1/prompts/p/policy")["tolerance"] == 6
        submit_to_sitting(api, {"within": "one two", "beyond": "one two"})
        set_policy(api, tolerance=30)
        submit_to_sitting(api, {"unlimited": "one two"})
        for essay_id, score in (("within", 8), ("beyond", 9), ("unlimited", 30)):
            post_rating(api, essay_id, score)
        scores = [get_decision(api, id)[0] for id in ("within", "beyond", "unlimited")]
        assert scores == [2, None, 2]


def request_review(api, essay_ids, cause):
    coordinator = api.coordinator
    with coordinator.database.write() as tx:
        essays = list(load_by_ids(tx.connection, essay_ids).values())
        sent_essays = send_to_raters(tx, coordinator.ratings.scores, essays, cause, actor="test")
    return {essay.id for essay in sent_essays}


def test_a_near_cut_request_has_a_rater_replace_only_a_machine_score(sqlite_api):
    api = sqlite_api
    submit_to_sitting(api, {"machine": "one two", "held": "HOLD", "blank": ""})
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"audited": "one two"})
    for essay_id in ("held", "audited"):
        post_rating(api, essay_id, 3)
    essay_ids = ["machine", "held", "blank", "audited"]
    assert request_review(api, essay_ids, ReviewCause.NEAR_CUT) == {"machine", "audited"}
    assert request_review(api, essay_ids, ReviewCause.NEAR_CUT) == set()
    rescore_with_model(api, build_rated_model(bonus=1))
    assert "near a cut score" in api.get_outcome("machine")["reason"]
    assert claim_next_essay(api, "ann") == "machine"
    post_rating(api, "machine", 1)
    assert [get_decision(api, id) for id in ("machine", "audited")] == [
        (1, None, "reader"),
        (3, None, "reader"),
    ]


def test_a_shared_text_request_needs_a_new_rater_who_is_shown_the_shared_text(
    sqlite_api, sample_essays
):
    api, text = sqlite_api, sample_essays[0].text
    submit_to_sitting(api, {"source": text, "copy": f"HOLD my own <i>start</i>. {text}"})
    wait_until(lambda: api.get_outcome("copy")["referrals"])
    post_rating(api, "copy", 5)
    assert request_review(api, ["copy"], ReviewCause.SHARED_TEXT) == {"copy"}
    assert (get_decision(api, "copy"), claim_next_essay(api, "ann")) == ((None, None, None), None)
    bob = PageClient(api.create_role_client("rate", name="bob"))
    own_text, _, shared_text = bob.get("/read/next").text.partition("<mark>")
    assert "my own" in own_text and text.split()[-2] in shared_text.rpartition("</mark>")[0]
    bob.submit("/read/score", id="copy", code="copied")
    assert get_decision(api, "copy") == (None, "copied", "reader")
    api.request_json("DELETE", "/v1/essays/copy")
    assert "shared_text" not in api.get("/v1/trail").text


def test_a_second_rater_is_not_shown_the_first_score_and_may_correct_theirs(sqlite_api):
    api = sqlite_api
    open_unmodelled_prompt(api, "new", double_rate=1)
    submit_to_sitting(api, {"a": "one", "b": "two"}, prompt="new")
    rater_api = api.create_role_client("rate")
    assert post_rating(rater_api, "a", 2)["final_score"] == 2
    assert post_rating(rater_api, "a", 1, "bob")["final_score"] is None
    assert post_rating(rater_api, "a", 3, "bob")["blind"]
    assert export_labels(api, "new") == {"a": (2, 3)}

    post_rating(rater_api, "b", 2)
    post_rating(rater_api, "b", 6, "bob")
    assert get_decision(api, "b") == (None, None, None)
    assert post_rating(rater_api, "b", 6, "cy")["final_score"] is None
    assert get_decision(api, "b") == (6, None, "reader")


def test_an_average_is_not_shown_to_either_of_its_raters(sqlite_api):
    set_policy(sqlite_api, policy="second-reader")
    submit_to_sitting(sqlite_api, {"a": "HOLD"})
    rater_api = sqlite_api.create_role_client("rate")
    ratings = (("ann", 2), ("bob", 3), ("ann", 2))
    receipts = [post_rating(rater_api, "a", score, rater) for rater, score in ratings]
    assert [receipt["final_score"] for receipt in receipts] == [None] * 3


def test_a_replacement_key_is_not_given_the_appeal_against_its_holders_rating(sqlite_api):
    submit_to_sitting(sqlite_api, {"a": "HOLD"})
    old_browser = PageClient(sqlite_api.create_role_client("rate", name="Ann"))
    old_browser.submit("/read/score", id=old_browser.get_page("/read/next").fields["id"], score=2)
    new_browser = PageClient(sqlite_api.create_role_client("rate", name="Ann"))
    sqlite_api.request_json("POST", "/v1/essays/a/appeal", json={"reason": "Too low."})
    assert "id" not in new_browser.get_page("/read/next").fields
    assert claim_next_essay(sqlite_api, "bob") == "a"


@pytest.mark.parametrize("raters_summed", [1, 2])
def test_an_overruled_rating_is_not_a_training_label(stages, tmp_path, raters_summed):
    scale = Scale(min=raters_summed, max=6 * raters_summed, readers_summed=raters_summed)
    with serve_in_process(tmp_path, build_rated_model(scale=scale)) as api:
        set_policy(api, policy="second-reader")
        essay_ids = ("overridden", "coded", "appealed", "adjudicated")
        submit_to_sitting(api, dict.fromkeys(essay_ids, "HOLD it"))
        for essay_id in essay_ids:
            post_rating(api, essay_id, 1)
            post_rating(api, essay_id, 5 if essay_id == "adjudicated" else 1, "bob")
        override = {"score": 5 * raters_summed, "reason": "r"}
        api.request_json("POST", "/v1/essays/overridden/override", json=override)
        api.request_json(
            "POST", "/v1/essays/coded/override", json={"code": "copied", "reason": "r"}
        )
        api.request_json("POST", "/v1/essays/appealed/appeal", json={"reason": "r"})
        for essay_id, rater in (("appealed", "cy"), ("appealed", "di"), ("adjudicated", "cy")):
            post_rating(api, essay_id, 5, rater)
        label = 5 * raters_summed
        assert export_labels(api) == {
            "overridden": (label, None),
            "appealed": (label, None),
            # `score2` measures agreement between raters, so it keeps the disagreement.
            "adjudicated": (label, 1 if raters_summed == 1 else None),
        }
