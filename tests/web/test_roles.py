"""Every route of the application, for each role and for none. A new route is covered as it comes."""

import re
from datetime import UTC, datetime

import pytest

from hipwan_controller.service import Controller, Principal, UserRole
from hipwan_web._app import create_app
from tests.in_process import settings_in

PUBLIC = {"/api/v1/ca", "/api/v1/enroll", "/api/v1/healthz", "/healthz", "/login", "/static/<path:filename>"}
FOR_ADMINS = ("/api/v1/users", "/api/v1/api-tokens", "/api/v1/audit")
# These take a body, but change nothing beyond the caller's own account.
HARMLESS = ("/api/v1/me/", "/api/v1/plan", "/api/v1/trace")


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(settings_in(tmp_path_factory.mktemp("roles"))) as started:
        started.start(web_port=1)
        yield started


@pytest.fixture(scope="module")
def app(controller):
    return create_app(controller)


def routes(app):
    return [
        (method, rule) for rule in app.url_map.iter_rules() for method in rule.methods - {"HEAD", "OPTIONS"}
    ]


def is_rest(rule):
    return rule.rule.startswith(("/api/", "/metrics"))


def least_role(method, rule):
    """The policy, stated apart from the routes so that a wrong decorator shows."""
    if rule.rule.startswith(FOR_ADMINS):
        return UserRole.ADMIN
    return UserRole.VIEWER if method == "GET" or rule.rule.startswith(HARMLESS) else UserRole.OPERATOR


def call(app, method, rule, authorization=None):
    headers = {"Authorization": authorization} if authorization else {}
    path = re.sub("<.*?>", "7", rule.rule)
    return app.test_client().open(path, method=method, headers=headers, base_url="https://localhost")


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer é", "Basic YTpi"])
def test_stranger_reaches_only_the_public_routes(app, authorization):
    reached = set()
    for method, rule in routes(app):
        answer = call(app, method, rule, authorization)
        if is_rest(rule):
            is_refused = answer.status_code == 401 and answer.headers["WWW-Authenticate"] == "Bearer"
        else:
            is_refused = answer.location == "/login" or "Nothing was done" in answer.text
        if not is_refused:
            reached.add(rule.rule)
    assert reached == PUBLIC


@pytest.mark.parametrize("role", UserRole)
def test_token_reaches_the_rest_routes_of_its_role_and_no_page(app, controller, role):
    admin = Principal(name="admin", role=UserRole.ADMIN)
    token = controller.api_tokens.create("test", role, None, by=admin, now=datetime.now(UTC)).token
    wrong = []
    for method, rule in routes(app):
        if rule.rule in PUBLIC:
            continue
        status = call(app, method, rule, f"Bearer {token}").status_code
        if not is_rest(rule):
            is_right = status in (302, 400)
        elif role < least_role(method, rule):
            is_right = status == 403
        else:
            is_right = status < 500 and status not in (401, 403)
        if not is_right:
            wrong.append((method, rule.rule, status))
    assert wrong == []
