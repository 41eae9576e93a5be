"""Create the ledger's schema in an empty database, or upgrade an older one."""

from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command, config, util

from corater.errors import InputError
from corater_services.coordinator.db import secure_delete
from corater_services.coordinator.db.tables import head

_MIN_POSTGRESQL_VERSION = 14


def upgrade_schema(connection: sa.Connection) -> None:
    """Run the pending migrations in the transaction of `connection`.

    Raises:
        InputError: The database cannot hold a ledger, or a later release has migrated it.
    """
    dialect = connection.dialect
    server_version = dialect.server_version_info or ()
    if dialect.name == "postgresql" and server_version < (_MIN_POSTGRESQL_VERSION,):
        raise InputError(
            f"The ledger needs PostgreSQL {_MIN_POSTGRESQL_VERSION} or later. Upgrade the server."
        )
    _require_usable_database(connection)
    alembic_config = config.Config(attributes={"connection": connection})
    script_directory = str(Path(__file__).with_name("migrations"))
    alembic_config.set_main_option("script_location", script_directory.replace("%", "%%"))
    try:
        command.upgrade(alembic_config, "head")
    except util.CommandError as error:
        raise InputError(
            f"The ledger was written by a later release ({error}). Upgrade corater."
        ) from None
    secure_delete.clear_legacy_copies(connection)


def _require_usable_database(connection: sa.Connection) -> None:
    """Reject a database that holds no ledger and is unsuitable for a new one."""
    inspector = sa.inspect(connection)
    if inspector.has_table(head.name) and "ledger" in (
        column["name"] for column in inspector.get_columns(head.name)
    ):
        return
    if inspector.has_table("alembic_version"):
        raise InputError(
            "The database belongs to another application: it has an alembic_version table, but no "
            "ledger. Give corater an empty database of its own."
        )
    if connection.dialect.name == "postgresql":
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8":
            raise InputError(
                f"The database's encoding is {encoding}, and a ledger needs UTF8. Make one with "
                "`createdb --encoding UTF8 --template template0 NAME`."
            )
