"""Raters' statistics in the API, the pages and the command line."""

import json

import pytest
from typer.testing import CliRunner

from corater_services.cli.raters import app
from corater_services.schemas.auth import ApiKey
from tests.support.browsers import PageClient
from tests.support.ratings import (
    get_raters,
    open_unmodelled_prompt,
    post_ratings,
    rate_next_essay,
    set_policy,
    submit_to_sitting,
    submit_with_machine_scores,
)
from tests.support.service import ADMIN_KEY

SCORES = [2, 3, 4, 5] * 6


def get_findings(api, **query):
    return {name: row["finding"] for name, row in get_raters(api, **query).items()}


def test_a_harsh_second_rater_is_flagged_everywhere_and_the_honest_one_is_not(api):
    set_policy(api, policy="second-reader")
    for rater, shift in (("ann", 0), ("cy", -1)):
        essay_ids = submit_with_machine_scores(api, SCORES, prefix=rater)
        post_ratings(api, essay_ids, [score + shift for score in SCORES], rater)
    cy = get_raters(api)["cy"]
    assert (cy["reads"], cy["exact"], cy["median_seconds"]) == (24, 0, None)
    assert cy["severity"]["value"] == pytest.approx(1)
    expected = {"ann": "in_line", "cy": "harsh"}
    assert get_findings(api) == expected
    severities = api.request_json("GET", "/v1/prompts/p/quality")["raters"]
    assert {severity["rater"]: severity["finding"] for severity in severities} == expected

    browser = PageClient(api)
    overview_text = browser.get_page("/").text
    assert "(harsh on p)" in overview_text and "All is well" not in overview_text
    for path, name in (("/raters", None), ("/rater", "CY"), ("/prompt", "p")):
        assert "Harsh" in browser.get_page(path, name=name).text
    browser.submit("/rater/invalidate", name="cy", reason="Harsh.")
    assert "harsh" not in browser.get_page("/").text


def test_raters_of_a_prompt_without_a_model_are_compared_with_each_other(api):
    open_unmodelled_prompt(api, "new", double_rate=1)

    def rate_twice(sitting, shifts):
        essay_ids = [f"{sitting}{index}" for index in range(len(SCORES))]
        submit_to_sitting(api, dict.fromkeys(essay_ids, "text"), sitting, "new")
        for rater, shift in shifts.items():
            post_ratings(api, essay_ids, [score + shift for score in SCORES], rater)

    rate_twice("first", {"ann": 0, "cy": -1})
    assert get_findings(api) == {"ann": "unclear", "cy": "unclear"}
    rate_twice("second", {"bob": 0, "ann": 0})
    assert get_findings(api, prompt="new") == {"ann": "in_line", "bob": "in_line", "cy": "harsh"}
    assert "Harsh" in PageClient(api).get_page("/prompt", name="new").text
    key = ApiKey(id="1", name="test", role="admin", created_at=0)
    rows = api.coordinator.monitoring.raters.compute_sitting_statistics(key, "second")
    assert [(row.rater, row.reads, row.exact) for row in rows] == [("ann", 24, 1), ("bob", 24, 1)]


def test_the_commands_add_validity_essays_and_show_and_invalidate_a_rater(sqlite_api, tmp_path):
    api = sqlite_api

    def run_command(*arguments):
        environment = {"CORATER_URL": str(api.base_url), "CORATER_KEY": ADMIN_KEY}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    path = tmp_path / "agreed.csv"
    path.write_text("prompt,text,score,Rationale\np,validity 3,3,Thin.\nq,validity 4,4,\n")
    assert "p has 1." in run_command("add-validity", "p", str(path))
    set_policy(api, validity_rate=1)
    submit_to_sitting(api, {"e1": "HOLD it"})
    assert [rate_next_essay(api, "Ann", shift=-1) for _ in range(2)] == ["validity 3", "HOLD it"]
    assert run_command("list").splitlines()[1].split()[:4] == ["Ann", "p", "too_few_reads", "1"]
    report = json.loads(run_command("show", "ann", "--json"))
    assert [rating["rationale"] for rating in report["reads"]] == [None, "Thin."]
    assert report["raters"][0]["median_seconds"] is not None
    output = run_command("invalidate", "Ann", "--reason", "Harsh.", "--since", "2020-01-01")
    assert output == "Reads invalidated: 2. Essays to mark again: 1.\n"
    run_command("erase-validity", "p", run_command("list-validity", "p").splitlines()[1].split()[0])
    assert run_command("list-validity", "p").split() == ["id", "score", "text"]
