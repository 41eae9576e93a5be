"""A rater's identity, what a rater is shown, and when a rating counts as blind."""

import pytest

from corater.schema.scale import Scale
from corater.serialization.manifest import Trait
from corater_services.coordinator.ratings import queue_repository
from tests.support.browsers import PageClient, ParsedPage
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_decision,
    post_rating,
    rescore_with_model,
    set_policy,
    submit_to_sitting,
)
from tests.support.service import ApiClient, serve_in_process


def sign_in_rater(api, name):
    return PageClient(api.create_role_client("rate", name=name))


def claim_on_page(browser):
    """Open the rating page, and return the id of its essay, or None if it has none."""
    return browser.get_page("/read/next").fields.get("id")


def list_ratings(api, essay_id):
    ratings = api.request_json("GET", f"/v1/essays/{essay_id}/reads")["reads"]
    return [(rating["rater"], rating["score"], rating["blind"]) for rating in ratings]


def test_a_rater_sees_the_models_passage_and_rubric_and_scores_its_traits(stages, tmp_path):
    traits = {"style": Trait(scale=Scale(min=1, max=4), qwk=None)}
    model = build_rated_model(passages={"p": "Long ago."}, rubrics={"p": "6: Good."}, traits=traits)
    with serve_in_process(tmp_path, model) as api:
        submit_to_sitting(api, {"a": "HOLD it", "b": "HOLD it"})
        ann = sign_in_rater(api, "ann")
        page = ann.get_page("/read/next")
        assert "Long ago." in page.text and "6: Good." in page.text and "trait:style" in page.fields
        for invalid_fields in ({"trait:style": 5}, {"trait:voice": 1}):
            assert ann.submit("/read/score", id="a", score=5, **invalid_fields).status_code == 422
        ann.submit("/read/score", id="a", score=5, note="Vivid.", **{"trait:style": 4})
        post_rating(api, "b", 5)
        assert [api.get_outcome(essay_id)["traits"] for essay_id in "ab"] == [{"style": 4}, {}]
        page = ann.get_page("/read/again", id="a")
        assert (page.fields["score"], page.fields["trait:style"]) == ("5", "4")
        assert "Vivid." in page.text and "Vivid." in api.get("/v1/essays/a/reads").text
        assert "Vivid." not in api.create_role_client("monitor").get("/v1/essays/a/reads").text


def test_the_pages_identify_a_rater_by_the_name_of_their_key(sqlite_api):
    api = sqlite_api
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"a": "HOLD a", "b": "HOLD b"})
    ann_api = api.create_role_client("rate", name="Ann")
    ann, bob = PageClient(ann_api), sign_in_rater(api, "Bob")
    assert claim_on_page(ann) == "a"
    assert claim_on_page(PageClient(ann_api)) == "a"
    assert claim_on_page(bob) == "b"
    assert claim_next_essay(api.create_role_client("rate"), "Ann") is None
    ann.submit("/read", rater="Someone else")
    for score in (2, 3):
        ann.submit("/read/score", id="a", score=score, rater=f"Reader {score}")
    assert list_ratings(api, "a") == [("Ann", 3, True)] and claim_on_page(ann) is None
    assert bob.get("/read/again?id=a").status_code == 404


def test_a_new_key_inherits_the_ratings_of_a_revoked_key_with_the_same_name(sqlite_api):
    api = sqlite_api
    submit_to_sitting(api, {"a": "HOLD a"})
    old_key = api.request_json("POST", "/v1/keys", json={"name": "ann", "role": "rate"})
    old_browser = PageClient(ApiClient(api.base_url, old_key["key"]))
    old_browser.submit("/read/score", id=claim_on_page(old_browser), score=2)
    api.request_json("DELETE", f"/v1/keys/{old_key['id']}")
    sign_in_rater(api, "ann").submit("/read/score", id="a", again=1, score=3)
    assert list_ratings(api, "a") == [("ann", 3, True)]


@pytest.mark.parametrize("name_variant", ["émile", "E\u0301MILE"])
def test_rater_names_match_regardless_of_case_and_unicode_normalization(api, name_variant):
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"a": "HOLD a", "b": "HOLD b", "c": "HOLD c"})
    post_rating(api, claim_next_essay(api, "Émile"), 2, "Émile")
    assert claim_next_essay(api, name_variant) == claim_next_essay(api, "Émile") == "b"
    api.post("/v1/reviews/release", json={"rater": "Émile", "id": "b"})
    assert claim_next_essay(api, name_variant) == "c"
    ratings = api.request_json("GET", "/v1/reviews/recent", params={"rater": name_variant})["reads"]
    assert [rating["id"] for rating in ratings] == ["a"]


def test_an_html_essay_is_shown_as_plain_paragraphs_with_its_original_characters(sqlite_api):
    essay_html = "<p>HOLD the caf\u00e9\u2019s <b>door</b>.</p><p>1 &lt; 2</p><img src=x>"
    submit_to_sitting(sqlite_api, {"a": essay_html})
    response = sign_in_rater(sqlite_api, "ann").get("/read/next")
    article = response.text.partition("<article")[2].partition("</article>")[0]
    assert article.endswith(
        '><p dir="auto">HOLD the caf\u00e9\u2019s door.</p><p dir="auto">1 &lt; 2</p>'
    )
    assert "holds an image" in response.text


def test_an_invalid_correction_redisplays_its_form_and_a_decimal_comma_is_accepted(
    stages, tmp_path
):
    with serve_in_process(tmp_path, build_rated_model(scale=Scale(min=1, max=6, step=0.5))) as api:
        submit_to_sitting(api, {"a": "HOLD first", "b": "HOLD second"})
        ann = sign_in_rater(api, "ann")
        ann.submit("/read/score", id=claim_on_page(ann), score=2)
        assert claim_on_page(ann) == "b"
        page = ParsedPage(ann.submit("/read/score", id="a", again=1, score="5,7", note="Kept"))
        assert page.fields["id"] == "a" and "Not recorded" in page.text and "Kept" in page.text
        ann.submit("/read/score", id="a", again=1, score="5,5")
        assert (list_ratings(api, "a"), list_ratings(api, "b")) == ([("ann", 5.5, True)], [])
        assert "/read/again?id=a" in ann.get_page("/read").links


def test_a_score_on_the_scale_from_before_a_rescore_is_rejected(api):
    submit_to_sitting(api, {"page": "HOLD a", "api": "HOLD b", "file": "HOLD c"})
    ann = sign_in_rater(api, "ann")
    stale_fields = ann.get_page("/read/next").fields
    assert claim_next_essay(api, "bob") == "api"
    post_rating(api, "file", 6, "cy")
    rescore_with_model(api, build_rated_model(scale=Scale(min=0, max=30)))
    assert claim_on_page(ann) == "page"  # as if a second tab had been shown the new scale
    form = {name: value for name, value in stale_fields.items() if name.startswith(("id", "scale"))}
    response = ann.submit("/read/score", **form, score=6)
    assert response.status_code == 409 and "Score 0 to 30" in ParsedPage(response).text
    for essay_id, rater in (("api", "bob"), ("file", "cy")):
        response = api.post(f"/v1/essays/{essay_id}/reads", json={"rater": rater, "score": 6})
        assert response.json()["code"] == "scale_changed"
    assert {get_decision(api, essay_id)[0] for essay_id in ("page", "api", "file")} == {None}
    assert post_rating(api, "api", 28, "bob", scale={"min": 0, "max": 30})["final_score"] == 28


def test_a_correction_is_not_blind_if_its_rater_could_know_another_score(sqlite_api):
    rater_api = sqlite_api.create_role_client("rate")
    submit_to_sitting(sqlite_api, {"held": "HOLD a"})
    set_policy(sqlite_api, policy="second-reader", audit_rate=1)
    submit_to_sitting(sqlite_api, {"released": "one two"})
    post_rating(rater_api, "held", 2)
    assert post_rating(rater_api, "held", 5, "bob")["final_score"] is None
    post_rating(rater_api, "released", 5)
    assert post_rating(rater_api, "held", 2, "bob")["blind"]
    assert not post_rating(rater_api, "released", 2)["blind"]
    assert post_rating(rater_api, "held", 3)["blind"]
    confusion = sqlite_api.request_json("GET", "/v1/prompts/p/quality")["confusion"]
    assert confusion == [{"human": 5, "machine": 2, "n": 1}]


@pytest.mark.parametrize("is_appealed", [False, True])
def test_the_first_of_two_raters_can_correct_blind_only_until_they_disagree(
    sqlite_api, is_appealed
):
    api, rater_api = sqlite_api, sqlite_api.create_role_client("rate")
    set_policy(api, policy="second-reader")
    submit_to_sitting(api, {"a": "HOLD a"})
    if is_appealed:
        for rater in ("cy", "di"):
            post_rating(rater_api, "a", 6, rater)
        api.request_json("POST", "/v1/essays/a/appeal", json={"reason": "Too high."})
    post_rating(rater_api, "a", 2, "ann")
    assert post_rating(rater_api, "a", 3, "ann")["blind"]
    post_rating(rater_api, "a", 4, "bob")
    assert post_rating(rater_api, "a", 1, "ann")["blind"]
    assert not post_rating(rater_api, "a", 4, "ann")["blind"]


def test_a_rescore_drops_a_raters_trait_score_if_the_traits_scale_changes(stages, tmp_path):
    four_point_trait = Trait(scale=Scale(min=1, max=4), qwk=None)
    ten_point_trait = Trait(scale=Scale(min=1, max=10), qwk=None)
    old_model = build_rated_model(traits={"style": four_point_trait, "voice": four_point_trait})
    new_model = build_rated_model(traits={"style": four_point_trait, "voice": ten_point_trait})
    with serve_in_process(tmp_path, old_model) as api:
        api.submit("a", "HOLD it")
        post_rating(api, "a", 5, traits={"style": 3, "voice": 4})
        assert rescore_with_model(api, new_model) == 1
        outcome = api.get_outcome("a")
        assert (outcome["final_score"], outcome["traits"]) == (5, {"style": 3})


def test_a_late_correction_does_not_discard_the_adjudicators_score(sqlite_api):
    set_policy(sqlite_api, policy="second-reader")
    submit_to_sitting(sqlite_api, {"a": "one two"})
    post_rating(sqlite_api, "a", 6)
    post_rating(sqlite_api, "a", 4, "adjudicator")
    post_rating(sqlite_api, "a", 2)
    assert get_decision(sqlite_api, "a") == (4, None, "reader")
    assert "adjudicated" in sqlite_api.get_outcome("a")["reason"]


def test_skipping_an_essay_is_confirmed_and_recorded_even_after_the_claim_expired(api, monkeypatch):
    submit_to_sitting(api, {"a": "HOLD a"})
    monkeypatch.setattr(queue_repository, "CLAIM_SECONDS", -1)
    ann, bob = sign_in_rater(api, "ann"), sign_in_rater(api, "bob")
    assert claim_on_page(ann) == claim_on_page(bob) == "a"
    ann.submit("/read/skip", id="a", reason="I teach them.")
    assert "Passed on Essay a" in ann.get_page("/read/next").text and claim_on_page(ann) is None
    assert "I teach them." in PageClient(api).get_page("/essay", id="a").text
    assert "Passed on by 1" in PageClient(api).get_page("/sitting", name="s").text


def test_a_claim_is_released_on_key_revocation_and_on_sign_out(api):
    submit_to_sitting(api, {"a": "HOLD a"})
    key = api.request_json("POST", "/v1/keys", json={"name": "revoked", "role": "rate"})
    ann, bob = sign_in_rater(api, "ann"), sign_in_rater(api, "bob")
    revoked_rater = PageClient(ApiClient(api.base_url, key["key"]))
    assert (claim_on_page(revoked_rater), claim_on_page(ann)) == ("a", None)
    api.request_json("DELETE", f"/v1/keys/{key['id']}")
    assert (claim_on_page(ann), claim_on_page(bob)) == ("a", None)
    ann.submit("/sign-out")
    assert claim_on_page(bob) == "a"


def test_a_volunteered_rating_does_not_give_its_rater_access_to_the_text(sqlite_api):
    sqlite_api.submit("a", "secret words")
    rater_api = sqlite_api.create_role_client("rate", name="ann")
    post_rating(rater_api, "a", 2)
    response = PageClient(rater_api).get("/read/again?id=a")
    assert response.status_code == 403 and "secret" not in response.text
