from contextlib import closing

import pytest

from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import Row
from hipwan_lab._bench.postgres import Postgres
from tests.databases import contents, writing

KINDS = ("sqlite", "postgresql")


@pytest.fixture(scope="session")
def postgres():
    """Its defaults are not those that the controller needs."""
    odd = ("TimeZone=Asia/Kathmandu", "default_transaction_isolation=serializable", "synchronous_commit=off")
    with Postgres("fsync=off", "wal_level=minimal", "max_wal_senders=0", *odd) as server:
        yield server


# Making a database for each test would take most of the time, so two are used again and again.
@pytest.fixture(scope="session")
def scratch(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def migrated(postgres):
    """Its URL, and the statements that make it as good as new."""
    Database(url := postgres.url(postgres.new_database())).close()
    tables = ["alembic_version", *(table.name for table in Row.metadata.sorted_tables)]
    seeded = [table for table, rows in sorted(contents(url).items(), reverse=True) if rows]
    with writing(url) as connection:
        connection.exec_driver_sql("CREATE SCHEMA seed")
        for table in seeded:
            connection.exec_driver_sql(f"CREATE TABLE seed.{table} AS TABLE {table}")
    steps = [f"DELETE FROM {table}" for table in reversed(tables)]
    return url, "; ".join([*steps, *(f"INSERT INTO {table} TABLE seed.{table}" for table in seeded)])


@pytest.fixture
def blank(postgres, scratch):
    """The name of a PostgreSQL database with no tables."""
    with writing(postgres.url(scratch)) as connection:
        connection.exec_driver_sql(
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO public"
        )
    return scratch


@pytest.fixture(params=KINDS)
def empty_store(request, tmp_path):
    """The URL of a database with no tables, of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").url(request.getfixturevalue("blank"))


@pytest.fixture(params=KINDS)
def store(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    url, renewal = request.getfixturevalue("migrated")
    with writing(url) as connection:
        connection.exec_driver_sql(renewal)
    return url


@pytest.fixture
def database(store):
    with closing(Database(store)) as opened:
        yield opened
