"""A sitting's report, against hand calculations."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corater_services.coordinator.sittings.report_statistics import compute_distribution
from tests.support.browsers import PageClient, ParsedPage
from tests.support.ratings import open_unmodelled_prompt, post_rating, post_ratings, set_policy
from tests.support.service import ADMIN_KEY
from tests.support.sittings import set_form, submit_candidates


@given(st.lists(st.integers(0, 400).map(lambda count: count / 4), min_size=1, max_size=80))
def test_a_histogram_has_few_bins_which_count_each_value_once(values):
    bins = compute_distribution(values).bins
    assert len(bins) <= 21 and sum(bin.n for bin in bins) == len(values)
    for bin in bins:
        assert bin.n == sum(bin.low <= value <= bin.high for value in values)


def test_a_report_has_distributions_agreement_groups_raters_and_a_comparison(api, cli, tmp_path):
    form = {"weights": {"p": 2}, "levels": {"fail": 0, "<pass>": 7}}
    submit_candidates(api, {"a": [("p", 2)], "b": [("p", 4)]}, sitting="autumn")
    set_form(api, "autumn", **form)
    open_unmodelled_prompt(api, "q", double_rate=1)
    open_unmodelled_prompt(api, "other")
    submit_candidates(api, {"a": [("other", 1)]}, sitting="unrelated")
    set_policy(api, audit_rate=1)
    scores = {f"c{index}": 2 if index < 30 else 4 for index in range(40)}
    groups = {name: {"school": "big" if score == 2 else "tiny"} for name, score in scores.items()}
    essays = {name: [("p", score)] for name, score in scores.items()}
    essays["c0"].append(("q", 1))
    submit_candidates(api, essays, groups=groups)
    set_form(api, **form)
    post_ratings(api, [f"s-{name}-0" for name in scores], [2] * 30 + [5] * 10)
    post_rating(api, "s-c0-1", 3)
    post_rating(api, "s-c0-1", 4, "bob")

    report = api.create_role_client("monitor").request_json("GET", "/v1/sittings/s/report")
    prompt, unmodelled_prompt = report["prompts"]
    assert [(bin["low"], bin["n"]) for bin in prompt["scores"]["bins"]] == [(2, 30), (4, 10)]
    assert (prompt["decided_by"], unmodelled_prompt["decided_by"]) == (
        {"engine": 40},
        {"reader": 1},
    )
    assert prompt["audit_agreement"]["exact"]["value"] == 0.75
    # The variances are 3/4 and 27/16, the covariance is 9/8, and the means differ by 1/4.
    assert prompt["audit_agreement"]["qwk"]["value"] == pytest.approx(0.9)
    assert unmodelled_prompt["rater_agreement"]["adjacent"]["value"] == 1
    (group,) = prompt["groups"]
    assert (group["name"], group["mean"], group["audit_reads"]) == ("big", 2, 30)
    assert group["smd"] == pytest.approx(-0.5 / math.sqrt(30 / 39))
    assert report["candidates"]["levels"] == {"fail": 30, "<pass>": 10}
    assert report["candidates"]["groups"][0]["levels"] == {"fail": 30, "<pass>": 0}
    assert {(row["prompt"], row["rater"]): row["reads"] for row in report["raters"]} == {
        ("p", "ann"): 40,
        ("q", "ann"): 1,
        ("q", "bob"): 1,
    }
    assert report["earlier"]["name"] == "autumn"

    path = tmp_path / "report.html"
    options = "--compare", "autumn", "--out", path, "--url", api.base_url, "--key", ADMIN_KEY
    assert cli("sittings", "report", "s", *options).exit_code == 0
    page = PageClient(api).get("/sitting/report", params={"name": "s", "compare": "autumn"})
    for html in (path.read_text(), page.text):
        assert "Level &lt;pass&gt;" in html and "tiny" not in html and "c17" not in html
    assert "Mean total 6.00 5.00 -1.00 Level <pass> 50.0% 25.0% -25.0%" in ParsedPage(page).text

    api.request_json("POST", "/v1/raters/ann/invalidate", json={"reason": "Careless."})
    limited_api = api.create_role_client("monitor", sittings=["s"])
    report = limited_api.request_json("GET", "/v1/sittings/s/report")
    assert report["prompts"][0]["overall_agreement"] is None and report["earlier"] is None
    assert limited_api.get("/v1/sittings/s/report?compare=autumn").status_code == 404
