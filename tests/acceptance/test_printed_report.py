"""The evaluation report's print layout."""

from datetime import date

from tests.support.browsers import launch_chromium
from tests.support.input_files import write_csv
from tests.support.ratings import simulate_short_answer_scores

A4_CONTENT_WIDTH_PIXELS = round((210 - 2 * 15) / 25.4 * 96)
"""210 mm less two margins of 15 mm, at 96 pixels per inch."""
MAX_RIGHT_EDGE_SCRIPT = """Math.max(...[...document.querySelectorAll("table, img, p, li")].map(
    element => element.getBoundingClientRect().right))"""


def test_nothing_is_wider_than_an_a4_page(cli, tmp_path):
    human, human2, machine, confidence = simulate_short_answer_scores(400)
    table_path = write_csv(
        tmp_path / "spring.csv",
        prompt=["a_prompt_with_a_long_name_" * 4, "Cell phones at school"] * 200,
        score=human * 100,
        score2=human2 * 100,
        m=machine * 100 + 0.25,
        p_exact=confidence,
        style=human,
        trait_style=machine,
        the_language_that_is_spoken_at_home=["Northern_Sotho_" * 5] * 200 + ["Urdu"] * 200,
    )
    options = "--group-column", "the_language_that_is_spoken_at_home", "--trait-column", "style"
    cli(
        "evaluate",
        table_path,
        "--machine-column",
        "m",
        *options,
        "--html",
        tmp_path / "report.html",
    )
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": A4_CONTENT_WIDTH_PIXELS, "height": 1000})
        page.emulate_media(media="print")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("table").count() > 10
        assert page.evaluate(MAX_RIGHT_EDGE_SCRIPT) <= A4_CONTENT_WIDTH_PIXELS
        assert f"spring.csv, evaluated on {date.today()}" in page.inner_text("body")
