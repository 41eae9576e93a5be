"""`corater connect xqueue`, between a coordinator and Open edX's real XQueue server."""

import logging
import re
from pathlib import Path

import pytest
from lxml import etree

import corater
from corater.errors import InputError
from corater.feedback.records import Feedback, FeedbackComment, Quote
from corater.proofreading import ErrorAnnotation
from corater.schema.scale import Scale
from corater_services.client import Client, ServiceError
from corater_services.connectors.xqueue.grader import XQueueGrader
from corater_services.connectors.xqueue.protocol import XQueueClient
from corater_services.connectors.xqueue.results import build_scored_result
from corater_services.connectors.xqueue.retries import RetryBudget
from corater_services.logs import JsonLinesFormatter
from corater_services.schemas.errors import ConflictError
from tests.support.browsers import get_api_key
from tests.support.edx import OUTSIDER, PASSWORD, QUEUE, USER, EdxServer
from tests.support.servers import find_free_port, wait_until
from tests.support.service import CommandProcess, serve_in_process
from tests.support.toy import build_toy_model
from tests.support.webhook_receiver import WebhookReceiver

UNGRADED_STATE = {"status": "pulled", "points": [], "reply": 0}


class ConnectorProcess(CommandProcess):
    def is_ready(self):
        return "xqueue.connected" in self.log


@pytest.fixture(scope="module")
def edx_server():
    with EdxServer() as server:
        yield server


@pytest.fixture
def edx(edx_server):
    """The XQueue server, with an empty queue."""
    edx_server.run_action("clear")
    return edx_server


@pytest.fixture
def api(sqlite_api, monkeypatch):
    """A coordinator that gives no feedback, which the toy model cannot generate."""

    def raise_conflict(_essay):
        raise ConflictError("There is no score to explain.")

    monkeypatch.setattr(sqlite_api.coordinator.explanations, "generate_feedback", raise_conflict)
    return sqlite_api


def create_grader(edx, api, service_url=None, retry_directory_name="retries", **options):
    retry_budget = RetryBudget(api.coordinator.settings.state_dir / retry_directory_name)
    key = get_api_key(api.create_role_client("submit"))
    client = Client(service_url or str(api.base_url), key, patience=0)
    xqueue_client = XQueueClient(edx.url, QUEUE, USER, PASSWORD)
    return XQueueGrader(xqueue_client, client, retry_budget, **options)


def run_grading_cycle(grader, api):
    """Poll to pull the submissions, wait until they are scored, and poll to post the results."""
    grader.poll()
    api.wait_until_drained()
    grader.poll()


def get_state(edx, submission_id):
    return edx.run_action("state", id=submission_id)


def format_essay_path(edx, submission_id):
    return f"/v1/essays/xqueue%2F127.0.0.1:{edx.port}%2F{submission_id}"


def post_rating(edx, api, submission_id, score):
    path = f"{format_essay_path(edx, submission_id)}/reads"
    api.request_json("POST", path, json={"rater": "bo", "score": score})


def grade_later_submission(edx, grader, api):
    """Submit an essay once the server is redelivering the held ones, and return its points."""
    edx.run_action("pass_minutes", minutes=6)
    submission_id = edx.run_action("submit", answer="one two three")
    run_grading_cycle(grader, api)
    return get_state(edx, submission_id)["points"]


def test_the_command_posts_a_real_models_score_and_feedback(edx, tmp_path, sample_essays):
    texts = [essay.text for essay in sample_essays[:48]]
    scores = [essay.score for essay in sample_essays[:48]]
    model = corater.train(texts, scores, prompt="p", method="lsa")
    answer = next(text for text in reversed(texts) if model.score([text])[0].final_score)
    submission_id = edx.run_action(
        "submit", answer=answer, grader="", points=int(model.manifest.scale.max)
    )
    with serve_in_process(tmp_path, model.file) as api:
        arguments = "connect", "xqueue", edx.url, "--queue", QUEUE, "--username", USER
        key = get_api_key(api.create_role_client("submit"))
        with ConnectorProcess(
            *arguments, "--prompt", "p", xqueue_password=PASSWORD, url=api.base_url, key=key
        ) as connector:
            wait_until(lambda: "xqueue.answered" in connector.log)
        feedback = api.request_json("GET", f"{format_essay_path(edx, submission_id)}/feedback")
    state = get_state(edx, submission_id)
    assert state["points"] == [feedback["final_score"]]
    message_text = "".join(etree.fromstring(state["reply"]["msg"]).itertext())
    assert feedback["strengths"][0]["quotes"][0]["text"] in message_text


def test_final_scores_are_scaled_to_the_problems_points(edx, api):
    submission_ids = [
        edx.run_action("submit", answer="one two three four"),
        edx.run_action("submit", answer="one two \ud83d three", points=12),
        edx.run_action("submit", answer=""),
    ]
    run_grading_cycle(create_grader(edx, api, sitting="spring"), api)
    states = [get_state(edx, submission_id) for submission_id in submission_ids]
    assert [state["points"] for state in states] == [[4], [6], [0]]
    assert {state["status"] for state in states} == {"retired"}
    assert "<strong>4</strong>, on a scale of 1 to 6" in states[0]["reply"]["msg"]
    outcome = api.request_json("GET", format_essay_path(edx, submission_ids[0]))
    assert (outcome["candidate"], outcome["sitting"]) == ("ann", "spring")


def test_held_essays_yield_to_later_ones_across_restarts_and_are_never_failed(edx, api, caplog):
    held_ids = [edx.run_action("submit", answer="HOLD two") for _ in range(2)]
    run_grading_cycle(create_grader(edx, api), api)
    later_points = [grade_later_submission(edx, create_grader(edx, api), api) for _ in range(5)]
    assert later_points == [[3], [3], [3], [], []]  # blocked once the retry budget is spent
    assert [get_state(edx, held_id) for held_id in held_ids] == [UNGRADED_STATE] * 2
    assert "xqueue.blocked" in caplog.messages

    edx.run_action("end_sessions")
    for held_id in held_ids:
        post_rating(edx, api, held_id, score=5)
    run_grading_cycle(create_grader(edx, api), api)
    all_points = [get_state(edx, held_ids[0] + offset)["points"] for offset in range(7)]
    assert all_points == [[5]] * 2 + [[3]] * 5
    assert api.get_metric("corater_accepted_total") == 7
    assert not list((api.coordinator.settings.state_dir / "retries").iterdir())


def test_a_grader_that_has_lost_its_retry_budget_requests_no_retry(edx, api):
    edx.run_action("submit", answer="HOLD two")
    run_grading_cycle(create_grader(edx, api), api)
    new_grader = create_grader(edx, api, retry_directory_name="another")
    assert grade_later_submission(edx, new_grader, api) == []


def test_with_the_documented_sql_a_held_essay_never_blocks_the_queue(edx, api):
    guide_text = (Path(__file__).parents[3] / "docs/delivery.md").read_text()
    (sql,) = re.findall(r"```sql\n(.*?)```", guide_text, re.DOTALL)
    held_id, grader = edx.run_action("submit", answer="HOLD two"), create_grader(edx, api)
    run_grading_cycle(grader, api)
    for _ in range(6):
        edx.run_action("execute", sql=sql)
        assert grade_later_submission(edx, grader, api) == [3]
    edx.run_action("execute", sql=sql)
    post_rating(edx, api, held_id, score=5)
    grader.poll()
    assert get_state(edx, held_id)["points"] == [5]


def test_an_ungradable_submission_gets_no_score_and_blocks_no_other(edx, api, caplog):
    caplog.set_level(logging.INFO, "corater_services")
    non_text_id = edx.run_action("submit", answer={"secret": 1})
    erased_id = edx.run_action("submit", answer="HOLD secret")
    oversized_id = edx.run_action("submit", answer="secret " * 14_400)
    upload_id = edx.run_action("submit", answer="", upload="a b")
    valid_id = edx.run_action("submit", answer="secret two")
    grader = create_grader(edx, api)
    run_grading_cycle(grader, api)
    api.request_json("DELETE", format_essay_path(edx, erased_id))
    for _ in range(5):  # the server delivers a submission five times before it fails it
        grader.poll()
    for submission_id in (non_text_id, erased_id, oversized_id, upload_id):
        assert get_state(edx, submission_id) == UNGRADED_STATE | {"status": "failed"}
    assert get_state(edx, valid_id)["points"] == [2]
    assert "secret" not in "".join(map(JsonLinesFormatter().format, caplog.records))


def test_an_essay_on_an_unknown_prompt_is_graded_once_the_prompt_is_created(edx, api, caplog):
    submission_id = edx.run_action("submit", answer="one two", grader="new", points=4)
    grader = create_grader(edx, api)
    run_grading_cycle(grader, api)
    assert get_state(edx, submission_id) == UNGRADED_STATE and "xqueue.refused" in caplog.messages
    api.request_json(
        "PUT", "/v1/prompts/new", json={"question": "Why?", "scale": {"min": 0, "max": 4}}
    )
    api.request_json("PUT", "/v1/prompts/new/policy", json={"double_rate": 0})
    edx.run_action("pass_minutes", minutes=6)
    grader.poll()
    post_rating(edx, api, submission_id, score=3)
    grader.poll()
    assert get_state(edx, submission_id)["points"] == [3]


def test_only_one_submission_is_pulled_while_the_service_is_down(edx, api):
    submission_ids = [edx.run_action("submit", answer="one") for _ in range(2)]
    grader = create_grader(edx, api, service_url=f"http://127.0.0.1:{find_free_port()}")
    for _ in range(2):
        with pytest.raises(ServiceError):
            grader.poll()
    statuses = [get_state(edx, submission_id)["status"] for submission_id in submission_ids]
    assert statuses == ["pulled", "pending"]


@pytest.mark.parametrize(("http_status", "expected_status"), [(413, "failed"), (403, "pulled")])
def test_an_essay_that_a_proxy_rejects_blocks_no_other(edx, api, http_status, expected_status):
    submission_ids = [edx.run_action("submit", answer="one") for _ in range(2)]
    with WebhookReceiver() as proxy:
        proxy.status = http_status
        create_grader(edx, api, service_url=f"http://127.0.0.1:{proxy.server_port}").poll()
    statuses = [get_state(edx, submission_id)["status"] for submission_id in submission_ids]
    assert statuses == [expected_status] * 2


def test_grading_continues_when_the_retry_directory_is_removed(edx, api):
    submission_id, grader = edx.run_action("submit", answer="one two"), create_grader(edx, api)
    (api.coordinator.settings.state_dir / "retries").rmdir()
    run_grading_cycle(grader, api)
    assert get_state(edx, submission_id)["points"] == [2]


def test_a_wrong_password_or_an_unauthorized_user_is_reported(edx):
    with pytest.raises(InputError, match="username or password"):
        XQueueClient(edx.url, QUEUE, USER, "wrong").log_in()
    with pytest.raises(InputError, match="group"):
        XQueueClient(f"{edx.url}/xqueue/", QUEUE, OUTSIDER, PASSWORD).pull_submission()


@pytest.mark.parametrize(
    ("score", "min_score", "max_score", "expected_fraction"),
    [(1, 1, 4, 0.25), (0, 1, 4, 0), (0, -2, 2, 0.5)],
)
def test_the_fraction_is_relative_to_the_maximum_score(
    score, min_score, max_score, expected_fraction
):
    result = build_scored_result(score, Scale(min=min_score, max=max_score), None)
    assert result.fraction == expected_fraction


def test_essay_text_is_escaped_in_the_feedback_message():
    text, scale = "<script>teh & \x0b</script>", Scale(min=1, max=6)
    quote = Quote(start=0, end=len(text), text=text, cut_before=False, cut_after=False)
    feedback = Feedback(
        **dict.fromkeys(("id", "prompt", "question"), "x"),
        final_score=2,
        scale=scale,
        traits={},
        strengths=(),
        next_steps=(
            FeedbackComment(kind="spelling", title="Spell", message="Look.", quotes=(quote,)),
        ),
        text=text,
        marks=(
            ErrorAnnotation(start=8, end=11, kind="spelling", message="", correction="the", sure=1),
        ),
    )
    message = build_scored_result(2, scale, feedback).message
    blockquote = etree.fromstring(message).find("blockquote")
    assert [(child.tag, child.text) for child in blockquote] == [("s", "teh"), ("strong", "the")]
    assert "".join(blockquote.itertext()) == "<script>teh the & </script>"


def test_a_score_that_is_being_rescored_is_not_posted(edx, api, stages):
    submission_id = edx.run_action("submit", answer="one two")
    grader = create_grader(edx, api)
    stages.unblocked.clear()
    grader.poll()
    stages.unblocked.set()
    api.wait_until_drained()
    stages.unblocked.clear()
    api.install_model(build_toy_model(bonus=1))
    assert api.request_json("POST", "/v1/prompts/p/rescore") == {"queued": 1}
    grader.poll()
    assert get_state(edx, submission_id)["points"] == []
    stages.unblocked.set()
    run_grading_cycle(grader, api)
    assert get_state(edx, submission_id)["points"] == [3]
