"""One sitting, from its first rating to its candidates' totals.

It runs on PostgreSQL, Redis and workers with the real stages. People act in a browser, and files
are submitted and models trained on the command line.
"""

import csv

from playwright.sync_api import expect

from corater import sample
from corater.tables import write_table
from tests.support.browsers import type_and_submit
from tests.support.ratings import (
    add_validity_essays,
    get_raters,
    open_unmodelled_prompt,
    post_ratings,
    rate_next_essay,
)
from tests.support.service import ADMIN_KEY, CoordinatorProcess, WorkerSubprocess
from tests.support.texts import OFF_TOPIC, STRONG

TRAINING_ESSAY_COUNT = 48


def read_rows_by_id(path, id_column="id"):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[id_column]: row for row in csv.DictReader(file)}


def get_claimed_essay_id(page):
    """Return the id of the essay on a rater's `page`, or None."""
    field = page.locator("#scoring [name=id]")
    return field.input_value() if field.count() else None


def submit_rating(page, score):
    type_and_submit(page, score)
    assert page.url.endswith("/read/next"), page.inner_text("main")[:300]


def test_a_sitting_runs_from_the_first_rating_to_the_candidates_totals(
    sign_in, cli, tmp_path, postgres_url, redis_url, sample_essays
):
    human_scores = {essay.id: essay.score for essay in sample_essays}
    texts = {essay.id: essay.text for essay in sample_essays}
    texts |= {"blank": "<p><br></p>", "astray": OFF_TOPIC, "thrice": STRONG * 3}
    with write_table(tmp_path / "essays.csv", ("id", "candidate", "text")) as write_row:
        for id, text in texts.items():
            write_row((id, f"candidate of {id}", text))

    coordinator = CoordinatorProcess(
        database_url=postgres_url, redis_url=redis_url, state_dir=".", audit_rate=0
    )
    with WorkerSubprocess("all", redis_url, concurrency=1), coordinator:
        api = coordinator.api

        def run_client_command(*arguments):
            result = cli(*arguments, "--url", coordinator.url, "--key", ADMIN_KEY)
            assert result.exit_code == 0, result.stderr

        # The admin opens a prompt with no model, and the essays arrive.
        run_client_command("prompts", "open", sample.PROMPTS)
        admin = sign_in(api)
        admin.get_by_role("link", name="garden").click()
        admin.get_by_role("link", name="Set up").click()
        admin.get_by_label("The share read twice").fill("0.15")
        admin.get_by_label("Blank is worth").fill("0")
        admin.get_by_role("button", name="Save the policy").click()
        expect(admin.get_by_text("15% read twice")).to_be_visible()
        run_client_command(
            "submit", tmp_path / "essays.csv", "--sitting", "spring", "--out", tmp_path / "in.csv"
        )
        assert {row["machine_score"] for row in read_rows_by_id(tmp_path / "in.csv").values()} == {
            ""
        }

        # Two raters rate the first essays, some of them twice.
        ann_api, bob_api, cy_api = (
            api.create_role_client("rate", name=name, sittings=["spring"])
            for name in ("Ann", "Bob", "Cy")
        )
        ann, bob = sign_in(ann_api), sign_in(bob_api)
        expect(ann.locator(".rubric")).to_contain_text("6: A clear position")
        rated_ids = set()
        while len(rated_ids) < TRAINING_ESSAY_COUNT:
            for page in (ann, bob):
                rated_ids.add(id := get_claimed_essay_id(page))
                submit_rating(page, human_scores[id])

        # The admin exports their ratings and trains a model, and the engine scores the rest.
        with admin.expect_download() as download:
            admin.get_by_role("button", name="Download the marked essays").click()
        training_rows = read_rows_by_id(download.value.path())
        assert training_rows.keys() == rated_ids and any(
            row["score2"] for row in training_rows.values()
        )
        download.value.save_as(tmp_path / "marked.csv")
        models_directory = tmp_path / "models"
        training_result = cli(
            "train", tmp_path / "marked.csv", "--prompts", sample.PROMPTS, "--out", models_directory
        )
        assert "passes acceptance" in training_result.stdout
        run_client_command("models", "upload", models_directory, "--activate")
        api.wait_until_drained(300)

        admin.get_by_role("link", name="Sittings").click()
        admin.get_by_role("link", name="spring").click()
        expect(admin.get_by_role("region", name="Undecided essays")).to_contain_text(
            "repeats itself"
        )
        expect(admin.get_by_text("It is not finished")).to_be_visible()
        assert api.post("/v1/sittings/spring/close").status_code == 409

        # The raters score the essays that the engine held. The blank essay never reaches them.
        for page in (ann, bob, ann):
            page.goto("/read/next")
            while id := get_claimed_essay_id(page):
                rated_ids.add(id)
                if id == "astray":
                    page.get_by_text("Give a code in place of a score").click()
                    page.get_by_label("The code", exact=True).select_option("off_topic")
                    with page.expect_navigation():
                        page.get_by_role("button", name="Give this code").click()
                    assert get_claimed_essay_id(page) != id
                else:
                    submit_rating(page, human_scores.get(id, 3))
        assert "blank" not in rated_ids

        # One result is appealed, and goes to the rater who has not seen it.
        admin.goto("/essay?id=thrice")
        admin.get_by_text("Appeal this result").click()
        admin.get_by_label("The reason for the appeal").fill("It was pasted by mistake.")
        admin.get_by_role("button", name="Open the appeal").click()
        expect(admin.get_by_role("heading", level=1)).to_contain_text("Under appeal")
        admin.get_by_role("link", name="spring").click()
        expect(admin.get_by_text("1 essay waits for an appeal's readers")).to_be_visible()
        ann.reload()
        assert get_claimed_essay_id(ann) is None
        cy = sign_in(cy_api, viewport={"width": 320, "height": 568})
        expect(cy.locator("article p").first).to_be_in_viewport()
        assert get_claimed_essay_id(cy) == "thrice" and "mistake" not in cy.content()
        submit_rating(cy, 5)

        # All but one candidate answer a second prompt, which has no model. Its word count is an
        # essay's true score. The validity essays expose Hal, who rates them all two points lower.
        open_unmodelled_prompt(api, "rivers", double_rate=0, validity_rate=0.5)
        add_validity_essays(api, [3, 4, 5, 6] * 3, "rivers")
        absent_id, *present_ids = texts
        river_scores = {id: 3 + index % 4 for index, id in enumerate(present_ids)}
        river_essays = [
            {"id": f"rivers {id}", "prompt": "rivers", "text": "rain " * score}
            | {"sitting": "spring", "candidate": f"candidate of {id}"}
            for id, score in river_scores.items()
        ]
        api.request_json("POST", "/v1/batches", json={"essays": river_essays})
        river_api = api.create_role_client("rate", prompts=["rivers"])
        while rate_next_essay(river_api, "Hal", shift=-2):
            pass
        assert get_raters(api, prompt="rivers")["Hal"]["finding"] == "harsh"
        assert api.request_json("GET", "/v1/sittings/spring")["undecided"] == 0
        run_client_command("raters", "invalidate", "Hal", "--reason", "Harsh.")
        assert api.request_json("GET", "/v1/sittings/spring")["undecided"] == len(river_scores)
        post_ratings(
            river_api, [f"rivers {id}" for id in river_scores], river_scores.values(), "Di"
        )

        # The admin sets the pass mark half a point above one machine-scored candidate's total.
        # Bob replaces the machine scores within the margin, and that candidate passes.
        machine_scores = {
            id: api.get_outcome(id)["final_score"]
            for id in present_ids
            if id not in {*rated_ids, "blank"}
        }
        borderline_id = next(id for id, score in machine_scores.items() if score < 6)
        cut = 2 * machine_scores[borderline_id] + river_scores[borderline_id] + 0.5
        admin.goto("/sitting?name=spring")
        admin.get_by_text("Set the form").click()
        admin.get_by_label("garden").fill("2")
        for index, (level, lowest_total) in enumerate((("fail", 0), ("pass", cut)), 1):
            admin.get_by_label(f"Name of level {index}").fill(level)
            admin.get_by_label(f"Lowest total of level {index}").fill(str(lowest_total))
        admin.get_by_label("Margin").fill("0.5")
        admin.get_by_role("button", name="Save the form").click()
        expect(admin.get_by_text(f"pass from {cut:g}")).to_be_visible()
        near_cut_scores = {
            id: score + (id == borderline_id)
            for id, score in machine_scores.items()
            if abs(2 * score + river_scores[id] - cut) <= 0.5
        }
        assert api.request_json("GET", "/v1/sittings/spring")["undecided"] == len(near_cut_scores)
        assert api.post("/v1/sittings/spring/close").status_code == 409
        post_ratings(bob_api, near_cut_scores, near_cut_scores.values(), "Bob")

        # The admin resolves any referral, closes the sitting, and downloads its results.
        for referral in api.request_json("GET", "/v1/referrals")["results"]:
            api.request_json(
                "POST", f"/v1/referrals/{referral['id']}/resolve", json={"note": "No concern."}
            )
        admin.reload()
        admin.get_by_text("Everything is decided").click()
        admin.get_by_role("button", name="Close it for good").click()
        expect(admin.get_by_role("heading", level=1)).to_contain_text("Closed")
        with admin.expect_download() as download:
            admin.get_by_role("button", name="Download the results").click()
        with admin.expect_download() as totals_download:
            admin.get_by_role("button", name="Download the totals").click()
        admin.get_by_role("button", name="Show the report").click()
        expect(admin.get_by_role("region", name="Levels")).to_contain_text("pass")
        assert api.submit("late", prompt="garden", sitting="spring").status_code == 409

    results = {id: row for id, row in read_rows_by_id(download.value.path()).items() if id in texts}
    assert [row["candidate"] for row in results.values()] == [f"candidate of {id}" for id in texts]
    fields = "final_score", "condition_code", "decided_by"
    decisions = {id: tuple(row[name] for name in fields) for id, row in results.items()}
    engine_scored_ids = human_scores.keys() - rated_ids - near_cut_scores.keys()
    assert len(engine_scored_ids) > 20
    assert decisions == {
        **{id: (str(human_scores[id]), "", "reader") for id in rated_ids & human_scores.keys()},
        **{id: (results[id]["machine_score"], "", "engine") for id in engine_scored_ids},
        **{id: (f"{score:g}", "", "reader") for id, score in near_cut_scores.items()},
        "blank": ("0", "blank", "engine"),
        "astray": ("", "off_topic", "reader"),
        "thrice": ("5", "", "appeal"),
    }

    garden_scores = human_scores | machine_scores | near_cut_scores | {"blank": 0, "thrice": 5}
    expected_rows = {absent_id: ("", "", "missing_essay"), "astray": ("", "", "no_score")}
    for id in river_scores.keys() - {"astray"}:
        total = 2 * garden_scores[id] + river_scores[id]
        expected_rows[id] = f"{total:g}", "pass" if total >= cut else "fail", "complete"
    assert expected_rows[borderline_id][1] == "pass"
    assert {
        candidate.removeprefix("candidate of "): (row["total"], row["level"], row["status"])
        for candidate, row in read_rows_by_id(totals_download.value.path(), "candidate").items()
    } == expected_rows
