"""A comparison of two models names both versions, and outlasts changes of the active model."""

from tests.support.browsers import PageClient
from tests.support.ratings import post_ratings, submit_with_machine_scores
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY
from tests.support.toy import build_toy_model

FIRST, SECOND, THIRD = (build_toy_model(bonus=bonus) for bonus in range(3))
"""The `api` fixtures activate `FIRST`."""


def get_comparison(api, **query):
    return api.request_json("GET", "/v1/prompts/p/shadow", params=query)


def start_shadow(api, model):
    api.coordinator.models.add_model(model, actor="test")
    api.request_json("PUT", "/v1/prompts/p/shadow", json={"version": model.version})


def test_a_comparison_names_the_better_model_after_an_activation_and_a_rescore(api, cli):
    start_shadow(api, SECOND)
    scores = [1 + index % 5 for index in range(40)]
    essay_ids = submit_with_machine_scores(api, scores)
    wait_until(lambda: get_comparison(api)["essays"] == 40)
    post_ratings(api, essay_ids[:10], [score + 1 for score in scores[:10]])
    assert get_comparison(api)["better"] is None
    post_ratings(api, essay_ids[10:], [score + 1 for score in scores[10:]])
    expected_comparison = get_comparison(api) | {"active": SECOND.version}
    assert expected_comparison["better"] == SECOND.version
    # With a variance of 2 and a constant gap of 1, QWK is 2 * 2 / (2 + 2 + 1).
    assert round(expected_comparison["qwk_gain"]["value"], 9) == 0.2

    api.request_json("POST", "/v1/prompts/p/activate", json={"version": SECOND.version})
    assert get_comparison(api) == expected_comparison
    api.request_json("POST", "/v1/prompts/p/rescore")
    api.wait_until_drained()
    assert get_comparison(api) == expected_comparison
    assert get_comparison(api, version=FIRST.version)["better"] == SECOND.version
    assert f"Model {SECOND.version} is better" in PageClient(api).get_page("/prompt", name="p").text
    result = cli("models", "compare", "p", "--url", api.base_url, "--key", ADMIN_KEY)
    assert f"Model {SECOND.version} is better" in result.stdout

    api.request_json("DELETE", f"/v1/essays/{essay_ids[0]}")
    assert get_comparison(api)["essays"] == 39


def test_a_rolled_back_model_is_not_presented_as_the_one_in_service(sqlite_api):
    api = sqlite_api
    api.install_model(SECOND)
    start_shadow(api, THIRD)
    submit_with_machine_scores(api, [1, 2, 3])
    wait_until(lambda: get_comparison(api)["essays"] == 3)
    api.request_json("POST", "/v1/prompts/p/rollback")
    submit_with_machine_scores(api, [1], prefix="later")
    wait_until(lambda: get_comparison(api)["essays"] > 0)

    comparison = get_comparison(api)
    assert (comparison["against"], comparison["essays"]) == (FIRST.version, 1)
    assert comparison["other_versions"] == [SECOND.version]
    assert get_comparison(api, against=SECOND.version)["essays"] == 3
    assert api.get("/v1/prompts/p/shadow", params={"against": THIRD.version}).status_code == 422
    page_text = PageClient(api).get_page("/prompt", name="p", version=SECOND.version).text
    assert f"{SECOND.version} not in service" in page_text
