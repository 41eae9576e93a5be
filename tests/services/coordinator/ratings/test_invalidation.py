"""Invalidating a rater's work."""

from datetime import UTC, datetime

from tests.support.browsers import PageClient, ParsedPage
from tests.support.ratings import (
    claim_next_essay,
    get_decision,
    get_raters,
    post_rating,
    post_ratings,
    set_policy,
    submit_to_sitting,
    submit_with_machine_scores,
)

UNDECIDED = (None, None, None)


def invalidate(api, rater="ann", **fields):
    return api.request_json("POST", f"/v1/raters/{rater}/invalidate", json={"reason": "r"} | fields)


def test_invalidated_ratings_leave_scores_figures_and_exports_and_are_made_again(api):
    submit_to_sitting(api, {"held": "HOLD", "overridden": "HOLD", "appealed": "one two"})
    set_policy(api, audit_rate=1)
    submit_to_sitting(api, {"audited": "one two", "adjudicated": "a b c d", "coded": "one two"})
    api.request_json("POST", "/v1/essays/appealed/appeal", json={"reason": "r"})
    essay_ids = ["held", "overridden", "appealed", "audited", "adjudicated"]
    post_ratings(api, essay_ids, [1] * 5)
    post_rating(api, "coded", None, code="off_topic")
    post_rating(api, "adjudicated", 3, "bob")
    api.request_json("POST", "/v1/essays/overridden/override", json={"score": 5, "reason": "r"})

    expected = {"rater": "ANN", "invalidated": 6, "requeued": 4, "unchanged_ids": []}
    assert invalidate(api, "ANN", reason="Zanzibar") == expected
    assert [get_decision(api, id) for id in (*essay_ids, "coded")] == [
        UNDECIDED,
        (5, None, "override"),
        (2, None, "engine"),
        (2, None, "engine"),
        (4, None, "engine"),
        (2, None, "engine"),
    ]
    quality = api.request_json("GET", "/v1/prompts/p/quality")
    assert (quality["drawn"], quality["confusion"]) == (3, [{"human": 3, "machine": 4, "n": 1}])
    rows = api.request_json("GET", "/v1/prompts/p/export")["essays"]
    assert [(row["id"], row["score"]) for row in rows] == [("adjudicated", 3)]
    ann = get_raters(api)["ann"]
    assert (ann["reads"], ann["invalidated_reads"], ann["compared_reads"]) == (0, 6, 0)
    assert invalidate(api)["invalidated"] == 0

    assert claim_next_essay(api, "ann") is None
    assert api.post("/v1/essays/held/reads", json={"rater": "ann", "score": 1}).status_code == 409
    for _ in range(4):
        post_rating(api, claim_next_essay(api, "cy"), 3, "cy")
    assert get_decision(api, "held") == (3, None, "reader")
    assert get_decision(api, "appealed") == (3, None, "appeal")
    assert api.get_metric("corater_agreement_reads") == 3

    ratings = api.request_json("GET", "/v1/essays/held/reads")
    assert [[rating["score"] for rating in ratings[name]] for name in ("reads", "invalidated")] == [
        [3],
        [1],
    ]
    assert "Zanzibar" in api.get("/v1/essays/held/history").text
    api.request_json("DELETE", "/v1/essays/held")
    assert "Zanzibar" not in api.get("/v1/essays/held/history").text
    assert get_raters(api)["ann"]["invalidated_reads"] == 5


def test_only_the_ratings_in_the_period_are_invalidated(sqlite_api):
    api = sqlite_api
    submit_to_sitting(api, dict.fromkeys("abcd", "HOLD"))
    for essay_id, score in (("a", 2), ("b", 2), ("c", 2), ("a", 1), ("d", 2)):
        post_rating(api, essay_id, score)
    page = api.request_json("GET", "/v1/raters/ann/reads", params={"limit": 3})
    rest = api.request_json("GET", "/v1/raters/ann/reads", params={"after": page["next"]})
    d, _, b, a = page["reads"] + rest["reads"]
    since = datetime.fromtimestamp(b["at"] + 1e-4, UTC).replace(tzinfo=None).isoformat()
    assert invalidate(api, prompt="p", since=since, until=a["corrected_at"])["invalidated"] == 2
    assert [get_decision(api, id)[0] for id in "abcd"] == [None, 2, None, 2]
    for rater, fields, status_code in (
        ("ann", {"since": d["at"], "until": b["at"]}, 422),
        ("ann", {"since": "yesterday"}, 422),
        ("ann", {"prompt": "unknown"}, 404),
        ("anne", {}, 404),
    ):
        response = api.post(f"/v1/raters/{rater}/invalidate", json={"reason": "r"} | fields)
        assert response.status_code == status_code


def test_a_closed_sitting_keeps_its_results_and_the_page_lists_them_for_appeal(sqlite_api):
    api = sqlite_api
    submit_to_sitting(api, {"a": "HOLD"})
    post_rating(api, "a", 1)
    api.request_json("POST", "/v1/sittings/s/close")
    outcome = api.get_outcome("a")
    page = ParsedPage(PageClient(api).submit("/rater/invalidate", name="ann", reason="Harsh."))
    assert "Results kept" in page.text and api.get_outcome("a") == outcome
    assert api.request_json("GET", "/v1/prompts/p/export")["essays"] == []
    api.request_json("POST", "/v1/essays/a/appeal", json={"reason": "r"})
    assert (claim_next_essay(api, "ann"), claim_next_essay(api, "bob")) == (None, "a")
    post_rating(api, "a", 4, "bob")
    assert get_decision(api, "a") == (4, None, "appeal")


def test_the_replacements_for_held_essays_count_towards_the_audit(sqlite_api):
    set_policy(sqlite_api, audit_rate=1)
    essay_ids = submit_with_machine_scores(sqlite_api, [3] * 40, word="HOLD")
    post_ratings(sqlite_api, essay_ids, [1] * 40)
    invalidate(sqlite_api)
    post_ratings(sqlite_api, essay_ids, [3] * 40, "bob")
    confusion = sqlite_api.request_json("GET", "/v1/prompts/p/quality")["confusion"]
    assert confusion == [{"human": 3, "machine": 3, "n": 40}]
