"""The overview page: its notifications, its totals, and the order and filter of its prompts."""

import re

import pytest

from tests.support.browsers import PageClient
from tests.support.ratings import submit_with_machine_scores
from tests.support.servers import wait_until
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model

PROMPT_NAMES = [f"Prompt-{number:02}" for number in range(12)]


@pytest.fixture
def populated_api(stages, tmp_path):
    """Prompt n, from 5 to 11, has n held essays. Prompt 0 has two scored and one erased."""
    with serve_in_process(tmp_path, build_toy_model(*PROMPT_NAMES)) as api:
        for number, name in enumerate(PROMPT_NAMES[5:], start=5):
            api.submit_batch({f"{name}-{index}": "HOLD it" for index in range(number)}, name)
        essay_ids = submit_with_machine_scores(api, [2, 3, 4], prompt=PROMPT_NAMES[0])
        api.request_json("DELETE", f"/v1/essays/{essay_ids[0]}")
        yield api


def list_prompt_numbers(browser, **query):
    table_text = browser.get_page("/", **query).text.partition(" Prompts ")[2]
    return [int(number) for number in re.findall(r"Prompt-(\d+)", table_text)]


def test_notifications_precede_the_totals(populated_api):
    unaccepted_model, models = (
        build_toy_model("weak", passes_acceptance=False),
        populated_api.coordinator.models,
    )
    models.add_model(unaccepted_model, actor="test")
    models.activate_held_model("weak", unaccepted_model.version, actor="test")
    page_text = PageClient(populated_api).get_page("/").text
    notifications, _, totals = page_text.partition("Essays 58 on 13 prompts")
    assert "Readers are needed for 56 essays" in notifications
    assert "fails acceptance on 1 prompt" in notifications
    assert "Prompt-11 (11)" in notifications and "and 2 more" in notifications
    assert "Prompt-05" not in notifications
    assert totals.startswith(", besides 1 erased Scored 2 ") and "No final score 56 " in totals

    limited_text = (
        PageClient(populated_api.create_role_client("monitor", PROMPT_NAMES[:2])).get_page("/").text
    )
    assert "Nothing needs attention" in limited_text and "Essays 2 on 2 prompts" in limited_text


def test_prompts_are_sorted_and_filtered(populated_api):
    browser = PageClient(populated_api)
    assert list_prompt_numbers(browser) == [11, 10, 9, 8, 7, 6, 5, 0, 1, 2, 3, 4]
    assert list_prompt_numbers(browser, sort="name", reverse=1) == list(range(11, -1, -1))
    assert list_prompt_numbers(browser, sort="scored")[0] == 0
    query = {"find": " prompt-0", "attention": 1, "sort": "name"}
    assert list_prompt_numbers(browser, **query) == [5, 6, 7, 8, 9]
    assert "No prompt matches" in browser.get_page("/", find="<none>").text
    for link in browser.get_page("/").links:
        if "sort=" in link:
            assert browser.get(link).status_code == 200


def test_the_command_for_a_missing_worker_uses_the_redis_url_file_of_corater_up(
    tmp_path, redis_server
):
    (tmp_path / "redis").mkdir(exist_ok=True)
    (tmp_path / "redis" / "url").write_text(f"{redis_server.url}\n")
    with serve_in_process(tmp_path, build_toy_model(), redis_url=redis_server.url) as api:
        browser = PageClient(api)
        wait_until(lambda: "No worker" in browser.get_page("/").text)
        notifications = browser.get_page("/").text.partition("Stages")[0]
    assert f"CORATER_REDIS_URL=$(cat {tmp_path}/redis/url) corater worker parse" in notifications
    assert redis_server.url not in notifications
