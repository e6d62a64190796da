"""Users, logins, codes and API tokens, with a stepped clock."""

from datetime import UTC, datetime, timedelta

import pyotp
import pytest
from argon2 import PasswordHasher

from hipwan_controller._accounts import passwords
from hipwan_controller._accounts.api_tokens import ApiTokens
from hipwan_controller._accounts.logins import Logins
from hipwan_controller._accounts.users import Users
from hipwan_controller._audit import Audit
from hipwan_controller.service import (
    AuditFilter,
    Challenge,
    ConflictError,
    DeniedError,
    MalformedError,
    PreconditionError,
    Principal,
    ThrottledError,
    UnknownError,
    UserRole,
)
from tests.databases import contents

NOW = datetime(2026, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
ADMIN = Principal(name="admin", role=UserRole.ADMIN)
OLD, NEW = "wet gravel on the roof", "seven kettles hum"
ALL = {"limit": 100, "offset": 0}


class Accounts:
    def __init__(self, database):
        self.audit = Audit(database)
        self.users, self.logins, self.tokens = (
            part(database, self.audit) for part in (Users, Logins, ApiTokens)
        )
        self.users.reset_admin("admin", password=OLD, api_token="first token", now=NOW)
        self.users.add("olga", UserRole.OPERATOR, OLD, by=ADMIN, now=NOW)

    def log_in(self, name="olga", password=OLD, now=NOW):
        return self.logins.log_in(name, password, address="192.0.2.1", now=now)

    def answer(self, challenge, code, now, address="192.0.2.1"):
        return self.logins.answer(challenge.secret, code, address=address, now=now)

    def is_in(self, principal):
        return self.logins.holder_of(principal.login, NOW) is not None

    def token(self, role=UserRole.OPERATOR, lifetime=None):
        return self.tokens.create("ci", role, lifetime, owner="olga", by=ADMIN, now=NOW)

    def with_codes(self, name="olga"):
        user = self.log_in(name)
        app = pyotp.parse_uri(self.users.offer_totp(OLD, by=user, now=NOW).uri)
        self.users.confirm_totp(app.at(NOW), by=user, now=NOW)
        return app


@pytest.fixture
def accounts(database, monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
    return Accounts(database)


def test_login_ends_after_twelve_hours(accounts):
    login = accounts.log_in(" Olga").login
    assert accounts.logins.holder_of(login, NOW + timedelta(hours=11)).name == "olga"
    assert accounts.logins.holder_of(login, NOW + timedelta(hours=12)) is None


def test_reset_gives_admin_back_its_role_and_ends_all_its_old_credentials(accounts):
    before = accounts.log_in("admin")
    accounts.users.set_role("olga", UserRole.ADMIN, by=ADMIN)
    accounts.users.set_role("admin", UserRole.VIEWER, by=ADMIN)
    app = pyotp.TOTP(accounts.users.offer_totp(OLD, by=before, now=NOW).secret)
    accounts.users.confirm_totp(app.at(NOW), by=before, now=NOW)
    accounts.users.reset_admin("admin", password=NEW, api_token="new token", now=NOW)

    assert not accounts.is_in(before)
    assert accounts.tokens.bearer_of("first token", NOW) is None
    assert accounts.tokens.bearer_of("new token", NOW) == ADMIN
    assert accounts.log_in("admin", NEW).role is UserRole.ADMIN


def test_last_admin_stays_until_there_is_another(accounts):
    with pytest.raises(ConflictError, match="last admin"):
        accounts.users.remove("admin", by=ADMIN)
    with pytest.raises(ConflictError, match="last admin"):
        accounts.users.set_role("admin", UserRole.OPERATOR, by=ADMIN)
    accounts.users.set_role("olga", UserRole.ADMIN, by=ADMIN)
    accounts.users.remove("admin", by=ADMIN)
    assert [user.name for user in accounts.users.page(by=ADMIN, **ALL).items] == ["olga"]


def test_only_an_admin_manages_others(accounts):
    olga, users, tokens = accounts.log_in(), accounts.users, accounts.tokens
    for attempt in (
        lambda: users.page(by=olga, **ALL),
        lambda: users.add("eve", UserRole.VIEWER, NEW, by=olga, now=NOW),
        lambda: users.set_role("olga", UserRole.ADMIN, by=olga),
        lambda: users.set_password("admin", NEW, by=olga),
        lambda: users.reset_totp("admin", by=olga),
        lambda: users.remove("admin", by=olga),
        lambda: tokens.create("x", UserRole.VIEWER, None, owner="admin", by=olga, now=NOW),
    ):
        with pytest.raises(DeniedError, match="needs the role admin"):
            attempt()


def test_login_manages_its_own_tokens_but_a_token_breeds_none(accounts):
    olga, tokens = accounts.log_in(), accounts.tokens
    [admins] = tokens.page(by=ADMIN, now=NOW, **ALL).items
    own = tokens.create("laptop", UserRole.OPERATOR, MINUTE, by=olga, now=NOW)
    assert [token.id for token in tokens.page(by=olga, now=NOW, **ALL).items] == [own.id]
    with pytest.raises(UnknownError):
        tokens.revoke(admins.id, by=olga, now=NOW)
    with pytest.raises(DeniedError):
        tokens.create("heir", UserRole.VIEWER, None, by=tokens.bearer_of(own.token, NOW), now=NOW)
    tokens.revoke(own.id, by=olga, now=NOW)
    assert tokens.bearer_of(own.token, NOW) is None


def test_token_and_login_follow_their_owner_down_and_out(accounts):
    with pytest.raises(ConflictError, match="higher role than its owner"):
        accounts.token(UserRole.ADMIN)
    token, olga = accounts.token().token, accounts.log_in()
    for role, token_role in ((UserRole.VIEWER, UserRole.VIEWER), (UserRole.ADMIN, UserRole.OPERATOR)):
        accounts.users.set_role("olga", role, by=ADMIN)
        assert accounts.tokens.bearer_of(token, NOW).role is token_role
        assert accounts.logins.holder_of(olga.login, NOW).role is role
    accounts.users.remove("olga", by=ADMIN)
    accounts.users.add("olga", UserRole.ADMIN, OLD, by=ADMIN, now=NOW)
    assert (accounts.tokens.bearer_of(token, NOW), accounts.is_in(olga)) == (None, False)


def test_token_notes_its_last_use_expires_and_is_not_stored(accounts, store):
    token = accounts.token(lifetime=5 * MINUTE).token
    assert [bool(accounts.tokens.bearer_of(token, NOW + n * MINUTE)) for n in (0, 4, 5)] == [
        True,
        True,
        False,
    ]
    listed = accounts.tokens.page(by=ADMIN, now=NOW + 5 * MINUTE, **ALL).items[-1]
    assert (listed.last_used_at, listed.expired) == (NOW + 4 * MINUTE, True)
    assert token not in str(contents(store))


def test_users_are_listed_in_one_order_and_a_name_with_nul_is_nobody(accounts):
    for name in ("o.z", "o_a", "oa"):
        accounts.users.add(name, UserRole.VIEWER, OLD, by=ADMIN, now=NOW)
    listed = accounts.users.page(by=ADMIN, **ALL).items
    assert [user.name for user in listed] == ["admin", "o.z", "o_a", "oa", "olga"]
    with pytest.raises(DeniedError):
        accounts.log_in("olga\0")


def test_own_password_change_needs_the_old_one_and_ends_the_other_logins(accounts):
    here, there = accounts.log_in(), accounts.log_in()
    with pytest.raises(DeniedError, match="present password is wrong"):
        accounts.users.change_own_password(NEW, NEW, by=here, now=NOW)
    accounts.users.change_own_password(OLD, "caf\u00e9 by the old mill ", by=here, now=NOW)
    assert (accounts.is_in(here), accounts.is_in(there)) == (True, False)
    assert accounts.log_in(password="cafe\u0301 by the old mill")
    with pytest.raises(DeniedError):
        accounts.log_in()


@pytest.mark.parametrize(
    "weak",
    [
        "short one",
        "long " * 60,
        "abababababababab",
        "123456789012",
        "Password1234!",
        "olga-olga-2026",
        "a\tb cdefg hij",
    ],
)
def test_weak_password_is_refused(weak):
    with pytest.raises(MalformedError):
        passwords.check_strength(weak, "olga")


def test_codes_are_needed_only_once_confirmed_and_until_reset(accounts):
    olga = accounts.log_in()
    app = pyotp.TOTP(accounts.users.offer_totp(OLD, by=olga, now=NOW).secret)
    with pytest.raises(DeniedError):
        accounts.users.confirm_totp(app.at(NOW + MINUTE), by=olga, now=NOW)
    assert isinstance(accounts.log_in(), Principal)
    accounts.users.confirm_totp(app.at(NOW), by=olga, now=NOW)
    assert isinstance(accounts.log_in(), Challenge)
    with pytest.raises(ConflictError):
        accounts.users.offer_totp(OLD, by=olga, now=NOW)
    accounts.users.reset_totp("olga", by=ADMIN)
    assert isinstance(accounts.log_in(), Principal)


def test_own_codes_are_turned_off_only_by_a_login_with_the_password(accounts):
    olga = accounts.log_in()
    accounts.with_codes()
    for password, by in ((NEW, olga), (OLD, accounts.tokens.bearer_of(accounts.token().token, NOW))):
        with pytest.raises(DeniedError):
            accounts.users.drop_own_totp(password, by=by, now=NOW)
    assert isinstance(accounts.log_in(), Challenge)
    accounts.users.drop_own_totp(OLD, by=olga, now=NOW)
    assert isinstance(accounts.log_in(), Principal)


def test_no_code_is_accepted_twice(accounts):
    app, later = accounts.with_codes(), NOW + MINUTE
    with pytest.raises(DeniedError):
        accounts.answer(accounts.log_in(), app.at(NOW), NOW)
    assert accounts.answer(accounts.log_in(), app.at(later), later).name == "olga"
    with pytest.raises(DeniedError):
        accounts.answer(accounts.log_in(), app.at(later), later)


def test_codes_are_throttled_whatever_the_address(accounts):
    app, later = accounts.with_codes(), NOW + MINUTE
    for host in range(5):
        with pytest.raises(DeniedError):
            accounts.answer(accounts.log_in(), "é", later, f"198.51.100.{host}")
    with pytest.raises(ThrottledError):
        accounts.answer(accounts.log_in(), app.at(later), later, "203.0.113.1")


def test_challenge_lapses_with_time_and_with_the_password(accounts):
    app, challenge = accounts.with_codes(), accounts.log_in()
    with pytest.raises(PreconditionError):
        accounts.answer(challenge, app.at(NOW + 5 * MINUTE), NOW + 5 * MINUTE)
    accounts.users.set_password("olga", NEW, by=ADMIN)
    with pytest.raises(PreconditionError):
        accounts.answer(challenge, app.at(NOW + MINUTE), NOW + MINUTE)


def test_audit_has_logins_but_not_what_a_stranger_typed(accounts):
    for name in ("olga", "my-secret"):
        with pytest.raises(DeniedError):
            accounts.log_in(name, "guess")
    accounts.logins.log_out(accounts.log_in().login)
    entries = accounts.audit.page(AuditFilter(action="login"), **ALL).items
    assert [(entry.actor, entry.action, entry.subject) for entry in reversed(entries)] == [
        ("(stranger)", "login.refuse", "olga"),
        ("(stranger)", "login.refuse", ""),
        ("olga", "login.begin", "olga"),
        ("olga", "login.end", "olga"),
    ]
