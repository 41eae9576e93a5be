"""A text's excluded spans reach the engine, the rater and the welfare check, until erasure."""

from corater.schema.source_text import SourceText, SpanKind, TextRun
from corater_services.client import Client
from corater_services.schemas.submissions import serialize_text
from tests.support.browsers import PageClient
from tests.support.ratings import open_unmodelled_prompt
from tests.support.service import ADMIN_KEY, serve_in_process
from tests.support.texts import STRONG

FAINT_TEXT = "Faint <b>words</b> that fill the page."


def append_span(text, excluded_text, kind, is_doubtful=False):
    return SourceText.from_runs([TextRun(text), TextRun(f"\n\n{excluded_text}", kind, is_doubtful)])


def test_the_service_holds_what_python_holds_and_shows_the_rater_why(sample_model, tmp_path):
    prompt = sample_model.resolve_prompt(None)
    text = append_span("", FAINT_TEXT, SpanKind.HIDDEN, is_doubtful=True)
    with serve_in_process(tmp_path, sample_model.file) as api:
        client = Client(str(api.base_url), ADMIN_KEY)
        outcome = client.submit("a", prompt, text, wait=60)
        assert outcome.advisories == sample_model.score([text])[0].advisories == ("unclear_text",)
        assert outcome.condition_code is None
        page = PageClient(api.create_role_client("rate", name="ann")).get_page("/read/next")
        assert "perhaps hidden" in page.text and FAINT_TEXT in page.text
        assert "left this essay blank" not in page.text


def test_a_rater_is_not_shown_a_short_deletion(sqlite_api):
    open_unmodelled_prompt(sqlite_api, "new")
    text = append_span(STRONG, "A first draft.", SpanKind.DELETED)
    sqlite_api.submit("a", prompt="new", wait=0, **serialize_text(text))
    page = PageClient(sqlite_api.create_role_client("rate", name="ann")).get_page("/read/next")
    assert "The lot beside our school" in page.text and "A first draft" not in page.text


def test_spans_are_checked_for_welfare_identify_the_essay_and_are_erased(api):
    disclosure = "I have decided to kill myself tonight."
    fields = serialize_text(append_span("one two three", disclosure, SpanKind.DELETED))
    assert api.submit("a", **fields).json()["referrals"] == ["welfare"]
    assert api.submit("a", **fields).status_code == 200
    assert api.submit("a", text=fields["text"]).status_code == 409
    api.request_json("DELETE", "/v1/essays/a")
    with api.coordinator.database.read() as connection:
        rows = connection.exec_driver_sql("SELECT text, excluded_spans FROM texts").all()
    assert rows == [(None, None)]
