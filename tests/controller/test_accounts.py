from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from hipwan_controller._accounts.logins import Accounts
from hipwan_controller._store.database import Database

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def accounts(tmp_path):
    with closing(Database(tmp_path / "hipwan.db")) as database:
        made = Accounts(database)
        made.reset("admin", password="old password", api_token="old token", now=NOW)
        yield made


def test_login_ends_after_twelve_hours(accounts):
    login = accounts.log_in("admin", "old password", NOW)
    assert accounts.owner_of_login(login, NOW + timedelta(hours=11)) == "admin"
    assert accounts.owner_of_login(login, NOW + timedelta(hours=12)) is None


def test_reset_ends_the_old_password_token_and_logins(accounts):
    login = accounts.log_in("admin", "old password", NOW)
    accounts.reset("admin", password="new password", api_token="new token", now=NOW)

    assert accounts.owner_of_login(login, NOW) is None
    assert accounts.owner_of_api_token("old token") is None
    assert accounts.log_in("admin", "old password", NOW) is None
    assert accounts.owner_of_api_token("new token") == "admin"
