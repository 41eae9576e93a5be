"""Migration 0010 exempts earlier ratings from adjudication, and joins the names of one rater."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command, config

from tests.services.coordinator.db.test_state_columns import open_transaction

MIGRATION_DIRECTORY = files("corater_services.coordinator.db") / "migrations"
INSERTS = (
    "INSERT INTO keys (id, digest, name, role, created_at) VALUES ('2f', 'd', 'Ann', 'rate', 0)",
    "INSERT INTO handouts (essay, reader, barred) VALUES (1, 'ann', FALSE), (3, 'ann (2f)', FALSE)",
    (
        "INSERT INTO cases (essay, prompt, policy, overruled, audit_held) "
        "VALUES (1, 'p', 'engine', FALSE, FALSE), (2, 'p', 'engine', FALSE, FALSE)"
    ),
    (
        "INSERT INTO reads (essay, turn, prompt, model_version, rater, reader, purpose, key_name, "
        "blind, at) VALUES (1, 0, 'p', 'v', 'Ann (2f)', 'ann (2f)', 'audit', 'Ann', TRUE, 0), "
        "(2, 0, 'p', 'v', 'Bob', 'bob', 'volunteered', 'Bob', TRUE, 0)"
    ),
)


def test_audits_stay_unchecked_and_a_second_keys_essays_are_barred_to_its_name(database_url):
    with open_transaction(database_url) as connection:
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", str(MIGRATION_DIRECTORY))
        command.upgrade(alembic_config, "0009")
        for insert in INSERTS:
            connection.execute(sa.text(insert))
        command.upgrade(alembic_config, "0010")
        assert connection.scalars(sa.text("SELECT essay FROM cases WHERE unchecked")).all() == [1]
        barred_rows = connection.execute(sa.text("SELECT essay, reader FROM handouts WHERE barred"))
        assert sorted(barred_rows) == [(1, "ann"), (3, "ann")]
