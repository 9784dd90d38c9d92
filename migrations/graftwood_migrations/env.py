"""Alembic's entry point. `graftwood.registry.sql.migration` hands it a locked connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
