"""The layout that Alembic expects."""
