"""Migration 0008 fills its columns from the text that earlier releases recorded."""

from contextlib import contextmanager
from importlib import import_module

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy.engine import make_url

from corater.advisories.reasons import REASONS
from corater.schema.outcome import Advisory
from corater_services.coordinator.models import startup
from tests.support.service import serve_in_process
from tests.support.toy import build_toy_model

MIGRATION_MODULE = "corater_services.coordinator.db.migrations.versions.0008_state_columns"
UNACCEPTED_MODEL = build_toy_model(passes_acceptance=False)
FORCED_ACTIVATION = {"version": UNACCEPTED_MODEL.version, "force": True, "reason": "A pilot."}
NEW_COLUMNS = {
    "cases": "held_for_acceptance",
    "activations": "waives_acceptance",
    "alarms": "finding",
}


@contextmanager
def open_transaction(database_url):
    url = make_url(database_url)
    if url.drivername.startswith("postgres"):
        url = url.set(drivername="postgresql+psycopg")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


@contextmanager
def repeat_migration(database_url):
    """Yield a connection to the ledger without the new columns, and then run migration 0008."""
    with open_transaction(database_url) as connection:
        connection.execute(
            sa.text(
                "UPDATE cases SET engine_reason = :reason "
                "WHERE held_for_acceptance AND engine_reason = :current_reason"
            ),
            {
                "reason": import_module(MIGRATION_MODULE).HOLD_REASON,
                "current_reason": REASONS[Advisory.UNVALIDATED],
            },
        )
        for table, column in NEW_COLUMNS.items():
            connection.execute(sa.text(f"ALTER TABLE {table} DROP COLUMN {column}"))
        yield connection
        with Operations.context(MigrationContext.configure(connection)):
            import_module(MIGRATION_MODULE).upgrade()


def rate_essay(api, essay_id, score, rater):
    api.request_json("POST", f"/v1/essays/{essay_id}/reads", json={"rater": rater, "score": score})


def test_essays_held_for_acceptance_are_rescored_once_the_model_is_forced(
    stages, tmp_path, database_url
):
    with serve_in_process(tmp_path, database_url=database_url) as api:
        startup.install_models(api.coordinator.models, {"p": UNACCEPTED_MODEL})
        api.submit("held")
        api.submit("no score", "<img src=page.jpg>")
        api.request_json("PUT", "/v1/prompts/p/policy", json={"policy": "second-reader"})
        api.submit("decided")
        api.submit("reopened")
        for essay_id in ("decided", "reopened"):
            rate_essay(api, essay_id, 3, "ann")
            rate_essay(api, essay_id, 3, "bob")
    with repeat_migration(database_url):
        pass

    with serve_in_process(tmp_path, database_url=database_url) as api:
        rate_essay(api, "reopened", 6, "bob")  # the correction needs an adjudicator
        api.request_json("POST", "/v1/prompts/p/activate", json=FORCED_ACTIVATION)
        assert api.request_json("POST", "/v1/prompts/p/rescore") == {"queued": 2}
        api.wait_until_drained()
        rescored_ids = {change["id"] for change in api.read_feed() if change["status"] == "queued"}
        assert rescored_ids == {"held", "reopened"}
        # The new verdicts cleared the flag, although both essays still wait for a rater.
        assert api.request_json("POST", "/v1/prompts/p/rescore") == {"queued": 0}


def test_a_forced_activation_waives_acceptance_unless_release_0_1_0_made_it_at_start(
    stages, tmp_path, database_url
):
    pooled_model = build_toy_model("at_start", "by_admin", "unforced", passes_acceptance=False)
    with serve_in_process(tmp_path, database_url=database_url) as api:
        models = api.coordinator.models
        models.add_model(pooled_model, actor="test")
        for prompt, actor in (("at_start", "serve --models"), ("by_admin", "admin (1)")):
            models.activate_model(
                prompt, pooled_model.version, actor=actor, force=True, reason="Why."
            )
        models.activate_held_model("unforced", pooled_model.version, actor="test")
        activations = api.request_json("GET", "/v1/prompts/at_start/activations")
    with repeat_migration(database_url):
        pass

    with serve_in_process(tmp_path, database_url=database_url) as api:
        prompts = api.request_json("GET", "/v1/prompts")["prompts"]
        assert {prompt["name"] for prompt in prompts if prompt["held"]} == {"at_start", "unforced"}
        assert api.request_json("GET", "/v1/prompts/at_start/activations") == activations


def test_an_alarms_finding_is_its_detail_without_the_diagnosis(stages, tmp_path, database_url):
    alarms = [
        ("bias", "It scores higher. One reader moved. It is 'cy'.", "It scores higher."),
        ("agreement", "They differ more.", "They differ more."),
        ("subgroup", "For school = St. Mary it is lower.", "For school = St. Mary it is lower."),
    ]
    with serve_in_process(tmp_path, database_url=database_url):
        pass
    insert = sa.text(
        "INSERT INTO alarms (prompt, model_version, kind, detail, raised_at, reads, essays) "
        "VALUES ('p', 'v', :kind, :detail, 0, 0, 0)"
    )
    with repeat_migration(database_url) as connection:
        connection.execute(insert, [{"kind": kind, "detail": detail} for kind, detail, _ in alarms])
    with open_transaction(database_url) as connection:
        rows = connection.execute(sa.text("SELECT kind, detail, finding FROM alarms ORDER BY id"))
        assert list(map(tuple, rows)) == alarms
