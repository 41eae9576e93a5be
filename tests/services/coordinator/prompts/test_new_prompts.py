"""A prompt whose essays are rated before it has a model."""

import csv

from corater.schema.scale import Scale
from tests.support.browsers import PageClient
from tests.support.ratings import (
    build_rated_model,
    claim_next_essay,
    get_decision,
    post_rating,
    set_policy,
    submit_to_sitting,
)
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY

SIX_POINTS, FOUR_POINTS = {"min": 1, "max": 6}, {"min": 1, "max": 4}
DESCRIPTION = {
    "question": "Why?",
    "rubric": "6: Good.",
    "scale": SIX_POINTS,
    "traits": {"voice": FOUR_POINTS},
}


def describe_new_prompt(api, **changes):
    return api.request_json("PUT", "/v1/prompts/new", json=DESCRIPTION | changes)


def test_raters_score_a_new_prompt_until_an_activated_model_scores_the_remaining_essays(api):
    assert api.submit("early", prompt="new").json()["code"] == "unknown_prompt"
    assert api.put("/v1/prompts/new", json={"question": "Why?"}).status_code == 422
    assert describe_new_prompt(api)["active"] is None
    set_policy(api, "new", double_rate=1, audit_rate=1)
    outcome = api.submit("twice", prompt="new", sitting="s").json()
    assert (outcome["status"], outcome["model_version"]) == ("needs_review", None)
    assert api.read_feed() == [outcome]
    set_policy(api, "new", double_rate=0)
    texts = {"once": "one", "claimed": "one", "unrated": "one two", "blank": "<p> </p>"}
    submit_to_sitting(api, texts, prompt="new")
    assert get_decision(api, "blank") == (None, "blank", "engine")
    assert api.get("/v1/essays/once/explanation").is_client_error
    assert api.get_metric("corater_essays", prompt="new") == 5

    for essay_id in ("twice", "once"):
        assert claim_next_essay(api, "ann") == essay_id
        post_rating(api, essay_id, 4, traits={"voice": 2})
    assert (claim_next_essay(api, "ann"), claim_next_essay(api, "bob")) == ("claimed", "twice")
    assert post_rating(api, "twice", 5, "bob")["purpose"] == "double"
    assert get_decision(api, "twice") == (4, None, "reader")
    rows = api.request_json("GET", "/v1/prompts/new/export")["essays"]
    assert [(row["score"], row["score2"], row["traits"]) for row in rows] == [
        (4, 5, {"voice": 2}),
        (4, None, {"voice": 2}),
    ]

    other_scale_model = build_rated_model("new", scale=Scale(min=0, max=6))
    same_scale_model = build_rated_model("new")
    for model in (other_scale_model, same_scale_model):
        api.coordinator.models.add_model(model, actor="test")
    rejection = api.post("/v1/prompts/new/activate", json={"version": other_scale_model.version})
    assert "--scale 1,6,1" in rejection.json()["detail"]
    api.request_json("POST", "/v1/prompts/new/activate", json={"version": same_scale_model.version})
    assert get_decision(api, "unrated") == (2, None, "engine")
    assert post_rating(api, "claimed", 3)["final_score"] == 3
    assignment = api.request_json("POST", "/v1/reviews/next", json={"rater": "cy"})
    assert assignment["rubric"] == DESCRIPTION["rubric"]

    api.request_json("POST", "/v1/prompts/new/rescore")
    assert get_decision(api, "once") == (4, None, "reader")
    assert api.get_outcome("once")["traits"] == {"voice": 2}
    # The earlier ratings are not audit ratings, since the model may have been trained on them.
    assert api.get_metric("corater_agreement_reads") == 0


def test_the_model_scores_an_essay_whose_claim_is_released_after_the_activation(sqlite_api):
    api = sqlite_api
    describe_new_prompt(api)
    submit_to_sitting(api, {"a": "one"}, prompt="new")
    assert claim_next_essay(api, "ann") == "a"
    api.install_model(build_rated_model("new"))
    api.post("/v1/reviews/release", json={"rater": "ann", "id": "a"})
    wait_until(lambda: get_decision(api, "a") == (1, None, "engine"), timeout_seconds=30)


def test_a_scale_cannot_change_once_it_has_ratings_or_a_model(sqlite_api):
    api = sqlite_api
    describe_new_prompt(api, scale=FOUR_POINTS)
    submit_to_sitting(api, {"a": "one"}, prompt="new")
    describe_new_prompt(api)
    post_rating(api, "a", 6)
    for change in ({"scale": FOUR_POINTS}, {"traits": {"voice": SIX_POINTS}}, {"traits": {}}):
        assert api.put("/v1/prompts/new", json=DESCRIPTION | change).status_code == 409
    assert describe_new_prompt(api, rubric="New.")["rubric"] == "New."
    assert api.put("/v1/prompts/p", json={"scale": FOUR_POINTS}).status_code == 409
    assert api.request_json("PUT", "/v1/prompts/p", json={"rubric": "Late."})["question"] == "Why?"


def test_a_scale_cannot_change_once_it_has_an_override(api):
    describe_new_prompt(api)
    submit_to_sitting(api, {"a": "one"}, prompt="new")
    api.request_json("POST", "/v1/essays/a/override", json={"score": 6, "reason": "r"})
    assert api.put("/v1/prompts/new", json=DESCRIPTION | {"scale": FOUR_POINTS}).status_code == 409


def test_retention_applies_to_a_prompt_without_a_model(api):
    describe_new_prompt(api)
    submit_to_sitting(api, {"a": "one"}, prompt="new")
    post_rating(api, "a", 3, note="It says one.")
    api.coordinator.erasure._retention_seconds = 1e-3
    wait_until(lambda: api.get_outcome("a")["status"] == "erased")
    assert get_decision(api, "a") == (3, None, "reader")
    assert "says one" not in api.get("/v1/essays/a/reads").text


def test_the_cli_opens_a_prompt_from_a_file_and_submits_and_exports_its_ratings(
    sqlite_api, cli, tmp_path
):
    def run_command(*arguments):
        result = cli(*arguments, "--url", sqlite_api.base_url, "--key", ADMIN_KEY)
        assert result.exit_code == 0, result.stderr

    prompts_path, ratings_path = tmp_path / "p.toml", tmp_path / "reads.csv"
    prompts_path.write_text(
        '[new]\nmodel_answer = "Hidden."\nrubric = "6: Good."\n'
        "scale = {min = 2, max = 12, readers_summed = 2}\ntraits.voice = {min = 1, max = 4}\n"
    )
    ratings_path.write_text("id,rater,score,voice\na,ann,4,2\na,bob,5,\n")
    run_command("prompts", "open", prompts_path)
    run_command("prompts", "policy", "new", "second-reader")
    submit_to_sitting(sqlite_api, {"a": "one"}, prompt="new")
    run_command("reads", "submit", ratings_path, "--trait-column", "voice", "--scale", "1,6")
    run_command("reads", "export", "new", "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["score"] for row in csv.DictReader(file)] == ["9"]
    outcome = sqlite_api.get_outcome("a")
    assert (outcome["final_score"], outcome["traits"]) == (9, {"voice": 2})
    assert "Hidden" not in sqlite_api.get("/v1/prompts").text


def test_the_pages_open_a_prompt_and_set_its_policy(sqlite_api):
    browser = PageClient(sqlite_api)
    form = {name: value or "" for name, value in browser.get_page("/prompt/setup").fields.items()}
    form |= {"name": "new", "rubric": "6: Good.", "scale:min": "1", "scale:max": "6"}
    form |= {"trait-1": "voice", "1:min": "0", "1:max": "2", "1:step": "0,5"}
    assert browser.submit("/prompt/describe", **form).status_code == 303
    assert browser.submit("/prompt/describe", **form).status_code == 409
    form = {"policy": "engine", "audit_rate": "0", "automatic:copied": "on", "worth:blank": "0"}
    assert browser.submit("/prompt/policy", name="new", **form).status_code == 303
    policy = sqlite_api.request_json("GET", "/v1/prompts/new/policy")
    assert (policy["automatic_codes"], policy["code_scores"]) == (["copied"], {"blank": 0})
    submit_to_sitting(sqlite_api, {"a": "one"}, prompt="new")
    assert "voice 0 to 2 in steps of 0.5" in browser.get_page("/read/next").text
    for path in ("/", "/prompt?name=new", "/essay?id=a"):
        assert "no model" in browser.get_page(path).text.lower()
