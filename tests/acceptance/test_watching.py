"""An operator's pages in Chromium: the refresh, acknowledging, and the dark theme."""

import pytest
from playwright.sync_api import expect

from tests.support.ratings import (
    build_rated_model,
    post_ratings,
    simulate_scores,
    submit_with_machine_scores,
)
from tests.support.service import serve_in_process
from tests.support.toy import ToyStages

_MIN_CONTRAST_SCRIPT = """() => {
  const parseChannels = (color) => color.match(/[\\d.]+/g).map(Number);
  const linearize = (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
  const computeLuminance = ([r, g, b]) =>
    0.2126 * linearize(r) + 0.7152 * linearize(g) + 0.0722 * linearize(b);
  const findBackground = (element) => {
    const background = parseChannels(getComputedStyle(element).backgroundColor);
    return background[3] === 0 ? findBackground(element.parentElement) : background;
  };
  const hasText = (element) =>
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const computeContrast = (element) => {
    const foreground = parseChannels(getComputedStyle(element).color);
    const pair = [foreground, findBackground(element)].map(computeLuminance);
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
  };
  const elements = [...document.querySelectorAll("body *:not(style, svg *)")];
  return Math.min(...elements.filter(hasText).map(computeContrast));
}"""


@pytest.fixture
def alarmed_api(monkeypatch, tmp_path):
    """A coordinator with open drift alarms on the prompt "p"."""
    ToyStages().install(monkeypatch)
    with serve_in_process(tmp_path, build_rated_model("calm", "p"), audit_rate=1) as api:
        human, machine = simulate_scores(120, shift=-1)
        post_ratings(api, submit_with_machine_scores(api, machine), human)
        yield api


def test_the_overview_refreshes_itself_and_warns_when_a_refresh_fails(sign_in, alarmed_api):
    page = sign_in(alarmed_api)
    page.clock.install()
    page.reload()
    page.get_by_role("searchbox").fill("half typed")
    scored_count = int(page.inner_text("#scored"))
    alarmed_api.submit("late")
    page.clock.fast_forward(10_000)
    expect(page.locator("#scored")).to_have_text(str(scored_count + 1))
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.evaluate("() => { window.fetch = () => Promise.reject(new TypeError()); }")
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("Out of date")


def test_a_double_click_acknowledges_one_alarm(sign_in, alarmed_api):
    initial_alarm_count = len(alarmed_api.request_json("GET", "/v1/alarms")["alarms"])
    page = sign_in(alarmed_api)
    page.goto("/prompt?name=p")
    page.get_by_text("Acknowledge this alarm").first.click()
    button = page.get_by_role("button", name="Acknowledge").bounding_box()
    with page.expect_navigation():
        page.mouse.click(button["x"] + 9, button["y"] + 9)
    page.mouse.click(button["x"] + 9, button["y"] + 9)
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    assert (
        len(alarmed_api.request_json("GET", "/v1/alarms")["alarms"]) == initial_alarm_count - 1 > 0
    )


def test_text_has_wcag_contrast_in_both_themes(sign_in, tmp_path, sample_model, sample_essays):
    prompt, background_colors = next(iter(sample_model.manifest.prompts)), set()
    with serve_in_process(tmp_path, sample_model.file, audit_rate=1) as api:
        for id in "ab":
            api.submit(id, sample_essays[0].text + " Their is a eror.", prompt)
        post_ratings(api, ["a"], [2])
        page = sign_in(api)
        for path in ("/", f"/prompt?name={prompt}", "/essay?id=a", "/read", "/rater?name=ann"):
            page.goto(path)
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate(_MIN_CONTRAST_SCRIPT) >= 4.5, (path, scheme)
                background_colors.add(
                    page.evaluate("getComputedStyle(document.body).backgroundColor")
                )
    assert len(background_colors) == 2
