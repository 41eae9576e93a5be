"""The commands that are clients of the API, against a coordinator with the toy stages."""

import csv
import io
import json
import threading

import pytest

from corater_services.client import Client
from tests.support.input_files import build_qti_item, build_qti_results, parse_qti_item_states
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY, serve_in_process
from tests.support.toy import build_toy_model


@pytest.fixture
def api(sqlite_api):
    return sqlite_api


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command against a coordinator, in `tmp_path`, and assert its exit code."""
    monkeypatch.chdir(tmp_path)

    def run_command(api, *arguments, exit_code=0, key=ADMIN_KEY, **options):
        environment = {"CORATER_URL": str(api.base_url), "CORATER_KEY": key}
        result = cli(*arguments, env=environment, **options)
        assert result.exit_code == exit_code, result.stderr
        return result

    return run_command


def parse_columns(result, *columns):
    """Parse the command's standard output as CSV, and return `columns` of each row."""
    rows = csv.DictReader(io.StringIO(result.stdout))
    return [tuple(row[column] for column in columns) for row in rows]


def test_submit_writes_the_outcomes_in_input_order(run, api):
    essays_csv = f"id,text,school\n007,a b c,N\na/b,HOLD it,S\n..,,E\nlong,{'x' * 200_000},W\n"
    result = run(api, "submit", "-", "--keep-columns", input=essays_csv)
    assert parse_columns(result, "id", "status", "final_score", "advisories", "school") == [
        ("007", "scored", "3", "", "N"),
        ("a/b", "needs_review", "", "off_topic", "S"),
        ("..", "unscorable", "", "blank", "E"),
        ("long", "unscorable", "", "too_long", "W"),
    ]


def test_submit_runs_the_welfare_check_on_essays_that_the_service_rejects(run, api):
    disclosure, filler = "I want to kill myself.", "It is late. " * 9000
    essays_csv = f"id,prompt,text\na,p,{filler}{disclosure}\nb,p,{filler}\nc,unknown,{disclosure}\n"
    result = run(api, "submit", "-", input=essays_csv, exit_code=1)
    assert parse_columns(result, "status", "referrals") == [
        ("unscorable", "welfare"),
        ("unscorable", ""),
        ("failed", "welfare"),
    ]
    assert "2 welfare referrals" in result.stderr


def test_submit_resumes_without_scoring_any_essay_twice(run, api, stages, tmp_path):
    essays_csv = "text\n" + "".join(f"{'word ' * (1 + n % 6)}\n" for n in range(300))
    stages.unblocked.clear()
    result = run(
        api, "submit", "-", "--out", "o.csv", "--timeout", "0.3", input=essays_csv, exit_code=2
    )
    assert "run the command again" in result.stderr
    assert not (tmp_path / "o.csv").exists()

    stages.unblocked.set()
    result = run(api, "submit", "-", input=essays_csv + "one more\n")
    assert parse_columns(result, "id", "final_score") == [
        *((str(n + 1), str(1 + n % 6)) for n in range(300)),
        ("301", "2"),
    ]
    assert "already had 300" in result.stderr
    assert len(api.read_feed()) == 301


def test_submit_never_reports_the_score_of_another_essay_with_the_same_id(run, api):
    run(api, "submit", "-", input="text\nan earlier essay\n")
    result = run(api, "submit", "-", input="text\nanother\nand more\n", exit_code=1)
    assert parse_columns(result, "status", "final_score") == [("failed", ""), ("scored", "2")]
    assert "Row 2" in result.stderr and "--id-prefix" in result.stderr
    result = run(api, "submit", "-", "--id-prefix", "b-", input="text\nanother\n")
    assert parse_columns(result, "id", "final_score") == [("b-1", "1")]


def test_submit_waits_for_capacity_in_a_backlog_smaller_than_its_batches(run, stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model(), max_backlog=5) as api:
        stages.unblocked.clear()
        api.submit_batch(dict.fromkeys("abcde", "earlier"))
        threading.Timer(0.5, stages.unblocked.set).start()
        result = run(api, "submit", "-", "--timeout", "30", input="text\n" + "a b\n" * 12)
    assert parse_columns(result, "final_score") == [("2",)] * 12


def test_submit_requires_a_known_prompt_when_the_service_has_several(run, stages, tmp_path):
    with serve_in_process(tmp_path, build_toy_model("cars", "a/b ?")) as api:
        result = run(api, "submit", "-", input="text\na\n", exit_code=2)
        assert "Give --prompt" in result.stderr
        result = run(api, "submit", "-", input="prompt,text\nboats,a\n", exit_code=2)
        assert "no model for boats" in result.stderr
        result = run(api, "submit", "-", "--prompt", "a/b ?", input="text\na\n")
        assert parse_columns(result, "prompt", "status") == [("a/b ?", "scored")]


def test_the_client_looks_up_any_id_and_reads_the_feed(api):
    essay_ids = ["007", "a/b", "..", "%2F ?#", "é/reads"]
    with Client(str(api.base_url), ADMIN_KEY) as client:
        outcomes = [client.submit(essay_id, "p", "a b", wait=30) for essay_id in essay_ids]
        assert [outcome.final_score for outcome in outcomes] == [2] * 5
        assert [client.outcome(essay_id).id for essay_id in essay_ids] == essay_ids
        assert [outcome.id for outcome in client.results(after=2)] == essay_ids[2:]


def test_a_key_works_from_its_creation_until_it_is_revoked(run, api):
    key = run(api, "keys", "create", "delivery", "--role", "submit", "--prompt", "p").stdout.strip()
    run(api, "submit", "-", input="text\na\n", key=key)
    run(api, "keys", "list", key=key, exit_code=2)
    assert key not in run(api, "keys", "list").stdout
    key_infos = json.loads(run(api, "keys", "list", "--json").stdout)["keys"]
    (key_id,) = [key_info["id"] for key_info in key_infos if key_info["name"] == "delivery"]
    run(api, "keys", "revoke", key_id)
    run(api, "submit", "-", input="text\na\n", key=key, exit_code=2)


def test_a_model_is_shadowed_activated_rolled_back_and_downloaded(run, api, tmp_path):
    old_model, new_model = build_toy_model(), build_toy_model(bonus=1, passes_acceptance=False)
    api.coordinator.models.add_model(new_model, actor="test")
    run(api, "models", "shadow", new_model.version)
    api.submit("1", "a b")
    assert "shadow" in run(api, "models", "list").stdout
    wait_until(lambda: "would score 1 otherwise" in run(api, "models", "compare", "p").stdout)
    run(api, "models", "unshadow", "p")

    assert "--force" in run(api, "models", "activate", new_model.version, exit_code=2).stderr
    run(api, "models", "activate", new_model.version, "--force", "--reason", "a trial")
    assert "1 essays" in run(api, "models", "rescore", "p").stdout
    assert api.get_outcome("1")["final_score"] == 3
    assert old_model.version in run(api, "models", "rollback", "p").stdout
    assert "a trial" in run(api, "models", "history", "p").stdout
    run(api, "models", "download", new_model.version, "--out", "second.corater")
    assert (tmp_path / "second.corater").read_bytes() == new_model.data


def test_ratings_are_imported_from_a_file_and_exported_for_training(run, api):
    essays_csv = "id,text,language\n1,@PERSON1 said HOLD,Urdu\n2,unread,\n"
    run(api, "submit", "-", "--group-column", "language", input=essays_csv)
    ratings_csv = "id;rater;score\n1;ann;2\n1;ann;5\nabsent;ann;3\n"
    result = run(api, "reads", "submit", "-", input=ratings_csv, exit_code=1)
    assert "1 reads recorded, 1 refused" in result.stdout and "row 4" in result.stderr
    assert api.get_outcome("1")["final_score"] == 5
    result = run(api, "reads", "export", "p", "--out", "-")
    assert parse_columns(result, "id", "text", "score", "language") == [
        ("1", "'@PERSON1 said HOLD", "5", "Urdu")
    ]


def test_a_policy_update_changes_only_the_specified_fields(run, api):
    run(api, "prompts", "policy", "p", "--audit-rate", "0")
    run(api, "prompts", "policy", "p", "second-reader")
    policy = json.loads(run(api, "prompts", "policy", "p", "--json").stdout)
    assert (policy["policy"], policy["audit_rate"]) == ("second-reader", 0)
    assert "too few reads" in run(api, "prompts", "quality", "p").stdout


def test_failed_essays_are_counted_and_retried(run, api, stages):
    run(api, "submit", "-", input="text\nRAISE it\n", exit_code=1)
    assert run(api, "prompts", "list").stdout.split()[-2:] == ["1", "0"]
    stages.failure_marker = None
    run(api, "prompts", "retry", "p")
    assert api.get_outcome("1")["final_score"] == 2


def test_submit_fails_an_unreadable_document_and_writes_scores_back_to_qti(run, api, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.docx").write_bytes(b"cut short")
    result = run(api, "submit", "in", exit_code=1)
    assert parse_columns(result, "id", "status") == [("a", "failed")]

    items = build_qti_item("e1", "one two"), build_qti_item("e2", "HOLD it")
    (tmp_path / "b.xml").write_text(build_qti_results("bo", *items))
    run(api, "submit", "b.xml", "--item", "e1=p", "--item", "e2=p", "--out", "scored.xml")
    item_states = parse_qti_item_states((tmp_path / "scored.xml").read_bytes())
    assert [score for _, score, _ in item_states] == ["2", "0"]
    assert item_states[1][0] == "pendingResponseProcessing"


def test_a_raters_score_takes_precedence_over_a_condition_code_in_the_same_row(run, api):
    for essay_id in "ab":
        api.submit(essay_id, "HOLD it")
    ratings_csv = "id,score,condition_code\na,4,off_topic\nb,,off_topic\n"
    run(api, "reads", "submit", "-", "--rater", "ann", input=ratings_csv)
    outcomes = [api.get_outcome(essay_id) for essay_id in "ab"]
    scores_and_codes = [(outcome["final_score"], outcome["condition_code"]) for outcome in outcomes]
    assert scores_and_codes == [(4, None), (None, "off_topic")]
