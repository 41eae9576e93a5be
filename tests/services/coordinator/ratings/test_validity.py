"""Validity essays in the raters' queue, and qualification."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater_services.coordinator.ratings.aliases import generate_alias
from corater_services.schemas.common import validate_name
from tests.support.browsers import PageClient
from tests.support.ratings import (
    add_validity_essays,
    claim_next_essay,
    get_raters,
    post_rating,
    rate_next_essay,
    set_policy,
    submit_to_sitting,
)

VALIDITY_PATH = "/v1/prompts/p/validity-essays"


def record_rater_responses(api, rater):
    """Rate and correct the next essay, and return its id and text, and all else that is shown."""
    rater_api = api.create_role_client("rate", name=rater)
    browser = PageClient(rater_api)
    responses = [rater_api.post("/v1/reviews/next", json={"rater": rater}) for _ in range(2)]
    essay_id, text = (responses[0].json()[name] for name in ("id", "text"))
    path = f"/v1/essays/{essay_id}/reads"
    responses += [
        browser.get("/read/next"),
        rater_api.post("/v1/referrals", json={"essay_id": essay_id, "kind": "similar"}),
        browser.submit("/read/refer", id=essay_id, kind="similar"),
        *(rater_api.post(path, json={"rater": rater, "score": score}) for score in (9, 2, 2, 3)),
        api.create_role_client("rate").post(path, json={"rater": rater, "score": 4}),
        rater_api.get("/v1/reviews/recent", params={"rater": rater}),
        browser.get("/read/again", params={"id": essay_id}),
    ]
    variable_parts = "|".join([essay_id, text, rater, browser.token, r"\d{10}\.\d+"])
    bodies = [(reply.status_code, re.sub(variable_parts, "*", reply.text)) for reply in responses]
    return essay_id, text, bodies


@pytest.mark.parametrize(("live_text", "audit_rate"), [("one two", 1), ("HOLD two", 0)])
def test_a_rater_gets_the_same_responses_for_a_validity_essay_as_for_a_live_one(
    sqlite_api, live_text, audit_rate
):
    api = sqlite_api
    set_policy(api, audit_rate=audit_rate, validity_rate=1)
    submit_to_sitting(api, {"spring-0417": live_text})
    add_validity_essays(api, [2])
    alias, text, validity_responses = record_rater_responses(api, "rater-a")
    assert text == "validity 0 2" and re.fullmatch(r"spring-04\d\d", alias)
    assert api.request_json("GET", "/v1/referrals")["results"] == []
    set_policy(api, validity_rate=0)
    essay_id, _, live_responses = record_rater_responses(api, "rater-b")
    assert essay_id == "spring-0417" != alias
    assert validity_responses == live_responses


def test_validity_essays_come_once_among_live_essays_and_reach_no_result(api):
    set_policy(api, validity_rate=1)
    essay_numbers = add_validity_essays(api, [2, 3, 4])
    assert add_validity_essays(api, [2, 3, 4]) == essay_numbers
    assert claim_next_essay(api, "ann") is None
    submit_to_sitting(api, {"e1": "HOLD"})
    feed = api.read_feed()
    skipped_id = claim_next_essay(api, "ann")
    assert api.post("/v1/reviews/release", json={"rater": "ann", "id": skipped_id}).is_success
    assert len({rate_next_essay(api, "ann", shift=-1) for _ in range(2)} - {"HOLD"}) == 2
    assert api.read_feed() == feed and api.get(f"/v1/essays/{skipped_id}").status_code == 404
    assert [rate_next_essay(api, "ann") for _ in range(2)] == ["HOLD", None]
    assert [row["id"] for row in api.request_json("GET", "/v1/prompts/p/export")["essays"]] == [
        "e1"
    ]
    assert api.request_json("GET", "/v1/sittings/s")["essays"] == 1
    pages = [
        api.request_json("GET", "/v1/raters/ann/reads", params={"after": after, "limit": 1})
        for after in range(3)
    ]
    assert [(page["reads"][0]["purpose"], page["next"]) for page in pages] == [
        ("review", 1),
        ("validity", 2),
        ("validity", None),
    ]
    ann = get_raters(api)["ann"]
    assert (ann["reads"], ann["validity_reads"], ann["validity_gap"]) == (1, 2, 1)


def test_a_live_essay_that_takes_an_alias_as_its_id_gets_only_ratings_of_its_own_text(sqlite_api):
    api = sqlite_api
    set_policy(api, validity_rate=1)
    add_validity_essays(api, [5])
    submit_to_sitting(api, {"e1": "HOLD"})
    alias = claim_next_essay(api, "ann")
    submit_to_sitting(api, {alias: "HOLD it"})
    post_rating(api, alias, 5)
    assert api.get_outcome(alias)["final_score"] is None
    assert [rate_next_essay(api, "ann") for _ in range(2)] == ["HOLD", "HOLD it"]
    assert (api.get_outcome(alias)["final_score"], get_raters(api)["ann"]["validity_gap"]) == (2, 0)


def test_only_a_rater_who_passes_a_set_may_rate_live_essays(api):
    set_policy(api, qualification_count=3, validity_rate=0)
    submit_to_sitting(api, {"e1": "HOLD"})
    assert claim_next_essay(api, "ann") is None
    assert "No new reader can qualify" in PageClient(api).get_page("/").text
    add_validity_essays(api, [2, 3, 4, 5, 3, 4])
    assert api.post("/v1/essays/e1/reads", json={"rater": "ann", "score": 2}).status_code == 403

    texts = [rate_next_essay(api, "harsh", shift=-1) for _ in range(7)]
    assert "HOLD" not in texts and texts[-1] is None
    for rating in api.request_json("GET", "/v1/raters/harsh/reads")["reads"]:
        post_rating(api, rating["id"], rating["agreed_score"], "harsh")
    assert claim_next_essay(api, "harsh") is None
    harsh_browser = PageClient(api.create_role_client("rate", name="Harsh"))
    assert "You have yet to qualify on p" in harsh_browser.get_page("/read").text

    # Ann's first set has a mean gap of 2/3, and her second of 1/3.
    texts = [rate_next_essay(api, "ann", shift) for shift in (1, 1, 0, 0, 1, 0, 0)]
    assert texts.index("HOLD") == 6
    qualifications = {name: row["qualification"] for name, row in get_raters(api).items()}
    assert qualifications == {"ann": "qualified", "harsh": "failed"}
    api.request_json("POST", "/v1/raters/ann/invalidate", json={"reason": "r"})
    assert get_raters(api)["ann"]["qualification"] == "in_progress"


def test_an_erased_validity_essay_leaves_no_text_in_the_ledger(sqlite_api, tmp_path):
    api, secret = sqlite_api, "Zanzibar"
    set_policy(api, qualification_count=1)
    browser = PageClient(api)
    assert browser.submit("/prompt/validity", name="p", text="t", score=7).status_code == 422
    browser.submit("/prompt/validity", name="p", text=secret, score=3, rationale=secret)
    post_rating(api, claim_next_essay(api, "ann"), 3, note=secret)
    assert secret in browser.get_page("/prompt/validity", name="p").text
    assert secret not in api.create_role_client("monitor").get("/v1/raters/ann/reads").text
    (essay,) = api.request_json("GET", VALIDITY_PATH)["essays"]
    browser.submit("/prompt/validity/erase", name="p", id=essay["id"])
    assert api.delete(f"{VALIDITY_PATH}/{essay['id']}").status_code == 404
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.glob("ledger*"))
    assert get_raters(api)["ann"]["qualification"] == "qualified"


@given(
    st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=200), st.integers(0, 3)
)
def test_an_alias_is_a_valid_id_and_varies(live_id, attempt):
    rng = random.Random(0)
    aliases = {generate_alias(live_id, rng, attempt) for _ in range(10)}
    assert len(aliases) > 1
    for alias in aliases:
        validate_name(alias, "An alias")


@given(st.uuids(version=4))
def test_the_alias_of_a_uuid_is_a_uuid_of_the_same_version(live_id):
    alias = generate_alias(str(live_id), random.Random(0), 0)
    assert re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f-]{16}", alias)
