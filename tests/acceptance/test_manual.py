"""The manual's examples run as they are printed, and its links resolve."""

import csv
import re

import pytest
from redis import Redis

from tests.support.manual_examples import ROOT, run_examples
from tests.support.servers import RedisServer

PAGE_PATHS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_readme_runs(tmp_path):
    # `make test` is what runs this test, and `make demo` is `corater demo`, tested from a wheel.
    run_examples("README.md", tmp_path, skip=["make demo"])
    assert len(read_csv_rows(tmp_path / "scores.csv")) == 120


def test_the_guide_to_a_live_prompt_runs(tmp_path, redis_server):
    output = run_examples("docs/guide.md", tmp_path)
    offline_results, live_results = (
        [
            (row["id"], row["unrounded_score"], row["status"])
            for row in read_csv_rows(tmp_path / name)
        ]
        for name in ("scores.csv", "live.csv")
    )
    assert offline_results == live_results and len(live_results) == 36
    assert "unscorable None" in output and "too few reads. 36 essays" in output
    assert re.search(r"^garden +120 ", output, re.MULTILINE)  # trained on both files
    assert (tmp_path / "report.html").exists() and (tmp_path / "s100.html").exists()


def test_the_delivery_guide_runs_with_a_password_on_a_database_other_than_0(tmp_path):
    (url,) = re.findall(r"`(redis://.*)/0`", (ROOT / "docs/delivery.md").read_text())
    with RedisServer(password="PASSWORD") as redis:
        url = f"{url.replace('6379', str(redis.port))}/1"
        output = run_examples("docs/delivery.md", tmp_path, variables={"REDIS_URL": url})
        assert list(redis.create_client().info("keyspace")) == ["db1"]
        client = Redis.from_url(url)
        assert client.xlen("corater:results") > 120
        # The guide does not wait for these two essays' outcomes.
        assert client.xinfo_stream("corater:submissions")["entries-added"] == 2
    assert re.search(r"exam-7/004 scored [1-6]", output)
    assert not re.search("ERR|NOPERM|WRONGPASS", output)
    assert len(read_csv_rows(tmp_path / "scores.csv")) == 120


def test_the_guide_to_a_sitting_runs(tmp_path):
    assert "Waiting for: reader 2." in run_examples("docs/sittings.md", tmp_path)
    fields = "candidate", "final_score", "condition_code", "decided_by"
    assert [[row[name] for name in fields] for row in read_csv_rows(tmp_path / "results.csv")] == [
        ["017", "2", "", "appeal"],
        ["018", "", "off_topic", "reader"],
        ["019", "0", "blank", "engine"],
    ]


def test_the_example_on_the_page_about_files_runs(tmp_path):
    assert run_examples("docs/files.md", tmp_path) == "120 6.0\n"


def test_the_example_of_feedback_runs(tmp_path):
    run_examples("docs/feedback.md", tmp_path)
    assert len(list((tmp_path / "feedback").glob("*.html"))) == 121


def test_the_example_in_the_reference_runs(tmp_path):
    assert re.fullmatch(r"007 [1-6]\.0 [a-z-]+\n", run_examples("docs/reference.md", tmp_path))


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, path
