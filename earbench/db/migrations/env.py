"""Alembic runs this on the connection that `Database` hands it, inside that connection's transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="earbench_version")
context.run_migrations()
