"""Alembic's entry point. It migrates on the connection that `upgrade_schema` passes in."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
