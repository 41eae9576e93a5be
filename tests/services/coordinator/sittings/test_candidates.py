"""A sitting's form, its candidates' totals and levels, and the margin around a cut."""

import csv
import io
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from corater_services.coordinator.sittings.totals import CandidateEssay, TotalCalculator
from corater_services.schemas.candidates import SittingForm
from tests.support.browsers import PageClient
from tests.support.ratings import claim_next_essay, post_rating, set_policy
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY
from tests.support.sittings import get_candidates, set_form, submit_candidates
from tests.support.toy import build_toy_model

FORM = {"weights": {"p": 2, "q": 0.5}, "levels": {"merit": 12, "fail": 0, "pass": 8}}


def get_totals_and_levels(api):
    return {name: (row["total"], row["level"]) for name, row in get_candidates(api).items()}


def list_waiting_ids(api):
    return sorted(essay["id"] for essay in api.request_json("GET", "/v1/sittings/s")["oldest"])


@given(
    terms=st.lists(st.tuples(st.integers(1, 99), st.integers(1, 12)), min_size=1, max_size=6),
    offset=st.integers(-4, 4),
)
def test_levels_and_margins_agree_with_exact_arithmetic(terms, offset):
    """Weights are in hundredths, scores in halves, and the cut is `offset` / 200 from the total."""
    total = sum(Fraction(weight, 100) * Fraction(score, 2) for weight, score in terms)
    weights = {str(index): weight / 100 for index, (weight, _) in enumerate(terms)}
    levels = {"fail": -2, "pass": float(total + Fraction(offset, 200))}
    form = SittingForm(weights=weights, levels=levels, margin=0.01)
    essays = [
        CandidateEssay(index, "id", str(index), "scored", score / 2, None, "engine", None)
        for index, (_, score) in enumerate(terms)
    ]
    min_scores = dict.fromkeys(weights, 0)
    result = TotalCalculator(form, min_scores, is_closed=True).compute("c", essays)
    assert (result.total, result.level) == (float(total), "pass" if offset <= 0 else "fail")
    open_calculator = TotalCalculator(form, min_scores, is_closed=False)
    assert open_calculator.select_near_cut_essays(essays) == (essays if abs(offset) <= 2 else [])
    assert (open_calculator.compute("c", essays).total is None) == (abs(offset) <= 2)


def test_each_candidate_has_a_total_and_a_level_or_the_reason_for_none(api):
    api.install_model(build_toy_model("q", "trial"))
    submit_candidates(
        api,
        {
            "top": [("p", 6), ("q", 5), ("trial", 1)],
            "at cut": [("q", 4), ("p", 3)],
            "low": [("p", 3), ("q", 3)],
            "twice": [("p", 4), ("p", 5), ("q", 4)],
            "absent": [("p", 6)],
            "held": [("p", "HOLD"), ("q", 2)],
            "blank": [("p", 2), ("q", "")],
        },
    )
    submit_candidates(api, {"absent": [("q", 6)]}, sitting="other")
    api.submit("anonymous", sitting="s")
    assert api.get("/v1/sittings/s/candidates").status_code == 409
    set_form(api, **FORM)

    results = get_candidates(api, limit=2)
    assert [(name, row["total"], row["level"], row["status"]) for name, row in results.items()] == [
        ("top", 14.5, "merit", "complete"),
        ("at cut", 8, "pass", "complete"),
        ("low", 7.5, "fail", "complete"),
        ("twice", None, None, "duplicate_essays"),
        ("absent", None, None, "missing_essay"),
        ("held", None, None, "undecided"),
        ("blank", None, None, "no_score"),
    ]
    assert results["twice"]["scores"] == {"p": None, "q": 4}
    assert "'s-twice-0', 's-twice-1'" in results["twice"]["reason"]
    assert list(get_candidates(api, incomplete=True, limit=3)) == list(results)[3:]
    warnings = " ".join(api.request_json("GET", "/v1/sittings/s")["warnings"])
    for phrase in (
        "1 candidate has a missing essay",
        "1 candidate has several essays",
        "1 essay has no candidate",
        "no weight for 'trial'",
    ):
        assert phrase in warnings

    set_policy(api, "q", code_scores={"blank": 0})
    api.request_json("DELETE", "/v1/essays/s-twice-0")
    api.request_json("POST", "/v1/essays/s-low-0/appeal", json={"reason": "Too low."})
    for essay_id in ("s-top-0", "s-top-1", "s-top-2"):
        api.request_json("DELETE", f"/v1/essays/{essay_id}")
    results = get_candidates(api)
    assert (results["blank"]["total"], results["twice"]["total"]) == (4, 12)
    assert [name for name, row in results.items() if row["provisional"]] == ["low"]
    assert "top" not in results


def test_a_margin_sends_the_machine_scored_essays_near_a_cut_to_raters(api):
    api.install_model(build_toy_model("q"))
    form = {"weights": {"p": 1, "q": 1}, "levels": {"fail": 2, "pass": 8}}
    submit_candidates(
        api,
        {
            "below": [("p", 4), ("q", 3)],
            "rated": [("p", 5), ("q", "HOLD")],
            "lowest": [("p", 1), ("q", 1)],
            "far": [("p", 5), ("q", 5)],
            "twice": [("p", 4), ("q", 4), ("q", 6)],
        },
    )
    set_form(api, **form, margin=1)
    assert list_waiting_ids(api) == ["s-below-0", "s-below-1", "s-rated-1"]
    assert api.get_outcome("s-below-0")["final_score"] is None
    assert claim_next_essay(api, "ann") in list_waiting_ids(api)
    for essay_id, score in (("s-below-0", 4), ("s-below-1", 4), ("s-rated-1", 4)):
        post_rating(api, essay_id, score)
    wait_until(lambda: list_waiting_ids(api) == ["s-rated-0"])
    post_rating(api, "s-rated-0", 3)

    api.request_json("DELETE", "/v1/essays/s-twice-2")
    assert api.post("/v1/sittings/s/close").status_code == 409
    assert list_waiting_ids(api) == ["s-twice-0", "s-twice-1"]
    for essay_id in list_waiting_ids(api):
        post_rating(api, essay_id, 5)
    api.request_json("POST", "/v1/sittings/s/close")
    assert get_totals_and_levels(api) == {
        "below": (8, "pass"),
        "rated": (7, "fail"),
        "lowest": (2, "fail"),
        "far": (10, "pass"),
        "twice": (10, "pass"),
    }
    assert api.put("/v1/sittings/s/form", json=form).json()["code"] == "sitting_closed"
    set_form(api, **form, margin=1)
    actions = [entry["action"] for entry in api.request_json("GET", "/v1/trail")["entries"]]
    assert (actions.count("sitting.form_set"), actions.count("review.requested")) == (1, 5)


def test_the_cli_and_the_pages_set_a_form_and_export_the_same_totals(sqlite_api, cli, tmp_path):
    def run_command(*arguments, exit_code=0):
        result = cli("sittings", *arguments, "--url", api.base_url, "--key", ADMIN_KEY)
        assert result.exit_code == exit_code, result.stderr
        return result.stdout + result.stderr

    api, path = sqlite_api, tmp_path / "candidates.csv"
    for options, message in (
        ((), "has no form"),
        (("--weight", "p"), "NAME=NUMBER"),
        (("--weight", "typo=1"), "'typo', and the prompts are 'p'"),
        (("--weight", "p=0"), "greater than 0"),
        (("--weight", "p=1", "--margin", 1), "needs levels"),
        (("--weight", "p=1", "--level", "a=1", "--level", "b=1"), "the same lowest total"),
    ):
        assert message in run_command("form", "s", *options, exit_code=2)
    run_command("form", "s", "--weight", "p=2")
    assert "weight  p" in run_command("form", "s", "--level", "pass=6")
    submit_candidates(api, {"=1+1": [("p", 3)], "<b>": [("p", 2)], "held": [("p", "HOLD")]})
    assert get_totals_and_levels(api)["=1+1"] == (6, "pass")

    browser = PageClient(api)
    fields = browser.get_page("/sitting", name="s").fields
    assert (fields["weight:p"], fields["level:1"], fields["cut:1"]) == ("2", "pass", "6")
    fields = {"name": "s", "weight:p": "1,5", "level:1": "pass", "level:2": ""}
    assert browser.submit("/sitting/form", **fields).status_code == 422
    assert browser.submit("/sitting/form", **fields | {"cut:1": "4"}).status_code == 303
    assert "<b> 3 p 2 The total is below" in browser.get_page("/sitting/candidates", name="s").text
    assert "3 candidates, 1 with no total" in run_command("candidates", "s", "--out", path)
    download = browser.get("/sitting/totals", params={"name": "s"})
    assert download.content == path.read_bytes()
    columns = "candidate", "total", "level", "score_p"
    assert [
        [row[name] for name in columns] for row in csv.DictReader(io.StringIO(download.text))
    ] == [
        ["'=1+1", "4.5", "pass", "3"],
        ["<b>", "3", "", "2"],
        ["held", "", "", ""],
    ]
