"""A database that cannot hold a ledger is rejected with the cause, and is not modified."""

import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

from corater.errors import InputError
from corater_services.coordinator.db.database import Database


@pytest.mark.parametrize("revision", ["ae1027a6acf", "0002"])
def test_another_applications_database_is_rejected(database_url, revision):
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
        connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{revision}')")
    with (
        closing(Database(database_url)) as database,
        pytest.raises(InputError, match="another app"),
    ):
        database.try_take_over()
    assert sa.inspect(engine).get_table_names() == ["alembic_version"]
    engine.dispose()


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_rejected(postgres_server, encoding):
    database_name = f"ledger_{uuid.uuid4().hex}"
    postgres_server.execute(
        f"CREATE DATABASE {database_name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
    )
    with (
        closing(Database(postgres_server.get_url(database_name))) as database,
        pytest.raises(InputError, match=f"is {encoding}, and a ledger needs UTF8"),
    ):
        database.try_take_over()
