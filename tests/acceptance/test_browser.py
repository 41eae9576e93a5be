"""The raters' pages in Chromium."""

import pytest
from playwright.sync_api import expect

from corater import sample
from corater.schema.scale import Scale
from corater_services import simulation
from corater_services.client import Client
from tests.support.browsers import type_and_submit
from tests.support.ratings import build_rated_model
from tests.support.service import ADMIN_KEY, serve_in_process
from tests.support.toy import ToyStages

SCRIPT_INJECTION = (
    """<script>document.title = "taken"</script><img src=x onerror="document.title = 1">"""
)


@pytest.fixture
def api(monkeypatch, tmp_path, scale):
    """A coordinator with three essays held for review, whose prompt uses `scale`."""
    ToyStages().install(monkeypatch)
    with serve_in_process(tmp_path, build_rated_model(scale=scale)) as api:
        api.submit_batch({id: f"HOLD essay {id}" + "\nmore" * 100 for id in "abc"})
        api.wait_until_drained()
        yield api


def get_final_scores(api):
    return [api.get_outcome(id)["final_score"] for id in "abc"]


def test_a_rater_scores_a_held_essay_and_the_agreement_changes(
    sign_in, tmp_path, sample_model, sample_essays
):
    prompt = sample.PROMPT_NAME
    with serve_in_process(tmp_path, sample_model.file, audit_rate=1) as api:
        rated_essays = sample_essays[:8]
        api.submit_batch({essay.id: essay.text for essay in rated_essays}, prompt)
        with Client(str(api.base_url), ADMIN_KEY) as client:
            simulation.simulate_ratings(client, rated_essays)
        best_essay = max(sample_essays, key=lambda essay: essay.score)
        text = (
            "\n\n".join([best_essay.text] * 3)
            + SCRIPT_INJECTION
            + " We store it in a vector<int> here."
        )
        held_outcome = api.submit("a/b", text, prompt).json()
        assert held_outcome["status"] == "needs_review" and held_outcome["machine_score"] > 3

        operator = sign_in(api)
        operator.get_by_role("link", name=prompt).first.click()
        expect(operator.locator("#reads")).to_have_text("8")
        initial_qwk = float(operator.inner_text("#qwk"))

        rater = sign_in(api.create_role_client("rate"))
        expect(rater.locator(".question")).to_have_text(sample.prompt().question)
        expect(rater.locator("article p")).to_have_count(text.count("\n\n") + 1)
        expect(rater.locator("article")).to_contain_text("We store it in a vector<int> here.")
        type_and_submit(rater, "1")
        expect(rater.locator("#final")).to_have_text("1")
        expect(rater.get_by_role("heading")).to_have_text("Nothing to read")

        operator.reload()
        expect(operator.locator("#reads")).to_have_text("9")
        assert float(operator.inner_text("#qwk")) < initial_qwk

        operator.get_by_role("link", name="Essays", exact=True).click()
        operator.get_by_label("An essay's id").focus()
        type_and_submit(operator, "a/b")
        expect(operator.locator("#final")).to_have_text("1")
        expect(operator.locator("#machine")).to_have_text(f"{held_outcome['machine_score']:g}")
        expect(operator.locator(".explanation .essay")).to_have_css("white-space", "pre-wrap")
        expect(operator.locator(".explanation .essay")).to_contain_text("vector<int>")
        expect(operator.locator("main img, main script")).to_have_count(0)
        expect(operator.get_by_role("region", name="History")).to_contain_text("Read added")

        operator.set_viewport_size({"width": 320, "height": 640})
        api.submit("w" * 200, "w" * 2000, prompt)
        for path in ("/", f"/prompt?name={prompt}", "/essay", f"/essay?id={'w' * 200}", "/read"):
            operator.goto(path)
            assert operator.evaluate("document.documentElement.scrollWidth") == 320, path
        operator.get_by_role("button", name="Start reading").click()
        operator.wait_for_url("**/read/next")
        assert operator.evaluate("document.documentElement.scrollWidth") == 320

        operator.get_by_role("button", name="Sign out").click()
        expect(operator.get_by_label("Your key")).to_be_visible()


@pytest.mark.parametrize(
    ("scale", "invalid_score", "typed_scores", "expected_scores"),
    [
        (Scale(min=1, max=6), "3.5", ("44", "6"), [4, 6, None]),
        (Scale(min=0, max=60), "66", ("44", "0"), [44, 0, None]),
        (Scale(min=1, max=6, step=0.5), "3.7", ("3.55", "2,5"), [3.5, 2.5, None]),
    ],
)
def test_a_rater_can_score_with_the_keyboard_alone(
    sign_in, api, invalid_score, typed_scores, expected_scores
):
    page = sign_in(api.create_role_client("rate"))
    expect(page.locator("#score")).to_be_focused()
    page.keyboard.type(f"{invalid_score}\n")
    assert "Give a score from" in page.locator("#score").evaluate("e => e.validationMessage")
    page.keyboard.press("Escape")
    with page.expect_navigation():
        page.keyboard.type(f"{typed_scores[0]}\n\n")
    expect(page.locator("article")).to_contain_text("essay b")
    page.keyboard.press("Enter")
    page.locator("article").click()
    with page.expect_navigation():
        page.keyboard.type(f"{typed_scores[1]}\n")
    expect(page.locator("article")).to_contain_text("essay c")
    assert get_final_scores(api) == expected_scores


@pytest.mark.parametrize("scale", [Scale(min=1, max=6)])
def test_a_rater_can_score_by_mouse_correct_a_rating_and_work_without_javascript(sign_in, api):
    page = sign_in(api.create_role_client("rate"))
    expect(page.locator("#score")).to_be_in_viewport()
    expect(page.get_by_role("heading")).to_be_in_viewport()
    page.get_by_role("button", name="5", exact=True).dblclick()
    page.get_by_role("button", name="Submit").dblclick()
    page.get_by_text("Correct that score").click()
    expect(page.locator("article")).to_contain_text("essay a")
    expect(page.locator("#score")).to_have_value("5")
    type_and_submit(page, "2")
    expect(page.get_by_role("status")).to_contain_text("Corrected You gave 2 to essay a")
    page.get_by_role("link", name="Your reads").click()
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_role("button", name="1", exact=True).click()
    page.get_by_role("button", name="Correct").click()
    expect(page.locator("article")).to_contain_text("essay b")

    type_and_submit(
        sign_in(api.create_role_client("rate", name="Bob"), java_script_enabled=False), "3"
    )
    assert get_final_scores(api) == [1, None, 3]


@pytest.mark.parametrize("scale", [Scale(min=1, max=6)])
def test_a_rater_can_score_traits_and_skip_an_essay_on_a_small_screen(sign_in, api):
    traits = {name: {"min": 1, "max": 4} for name in ("ideas", "voice")}
    api.request_json("PUT", "/v1/prompts/p", json={"question": "Why? " * 200, "traits": traits})
    page = sign_in(api.create_role_client("rate"), viewport={"width": 320, "height": 568})
    expect(page.get_by_label("ideas")).to_be_focused()
    assert page.evaluate("scrollY") == 0 and page.locator("article").bounding_box()["y"] < 200
    page.get_by_text("Add a note").click()  # a digit still reaches the first empty field
    with page.expect_navigation():
        page.keyboard.type("2\n3\n5\n")
    assert api.get_outcome("a")["traits"] == {"ideas": 2, "voice": 3}

    page.get_by_text("I cannot score this essay").click()
    page.get_by_label("Why you cannot").focus()
    type_and_submit(page, "I teach year 9")
    expect(page.get_by_role("status")).to_contain_text("Passed on Essay b")
    assert get_final_scores(api) == [5, None, None]
