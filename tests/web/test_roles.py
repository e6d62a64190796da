"""Every route of the application, for each role and for none. A new route is covered as it comes."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urldefrag, urlencode, urljoin, urlsplit

import pytest
from argon2 import PasswordHasher

from hipwan_controller._accounts import passwords
from hipwan_controller.service import (
    AlarmFilter,
    AuditFilter,
    Controller,
    Principal,
    StoreError,
    Terms,
    UserRole,
)
from hipwan_web._app import create_app
from hipwan_web._openapi import Reference
from tests.in_process import settings_in
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.visiting import ORIGIN, Markup, Visitor

PUBLIC = {
    "/api/v1/login",
    "/api/v1/ca",
    "/api/v1/enroll",
    "/api/v1/healthz",
    "/healthz",
    "/login",
    "/static/<path:filename>",
}
FOR_ADMINS = r"(/api/v1)?/(users|api-tokens|audit|revoke-client-keys)|/new-(user|api-token)"
FOR_REMOTE_USERS = r"/$|/account|/logout|/remote-access|/api/v1/client-keys"
# These take a body, but change nothing beyond the caller's own account.
HARMLESS = r"/api/v1/(me/|plan|trace)|/account/|/logout"

ADMIN = Principal(name="admin", role=UserRole.ADMIN)
PASSWORD = "seven kettles hum"
MENU = 'aria-label="Main"'
HOSTILE = """"'></textarea></pre></title><injected injected=1>{{7*7}}%s\\"""
# The names are those of pages, numbers and booleans, and "kiln" is also a network and a user.
PLANT = f"""
# {HOSTILE}
switches:
  kiln: {{role: hub, description: {json.dumps(HOSTILE)}}}
  new: {{description: {json.dumps(HOSTILE)}}}
  edit: {{role: hub}}
  no:
  404:
networks:
  kiln:
    description: {json.dumps(HOSTILE)}
    ports: [{{switch: [kiln, new, no], interface: lan0, mac_acl: {{rules: [{{action: allow}}]}}}}]
    mac_acl: {{rules: [{{action: deny, src: "02:00:00:00:00:66"}}]}}
    ip_acl: {{rules: [{{action: deny, protocol: tcp, port: 23}}]}}
  new:
    kind: l3
    ports: [{{switch: 404, interface: lan1, gateways: [198.18.1.1/24]}}]
firewall: {{rules: [{{action: deny, between: [new, no]}}]}}
tokens:
  gateways: {{kiln: {{outside: eth1, inside: eth2}}}}
  services:
    kiln:
      gateway: kiln
      address: 198.18.9.10
      users: {[f"{role}+1@plant" for role in UserRole]}
      description: {json.dumps(HOSTILE)}
"""


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    with pytest.MonkeyPatch.context() as patch, Controller(settings_in(folder)) as started:
        patch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
        started.start(web_port=1)
        started.apply(b"switches: {gone}", "plant.yaml", author="admin")
        complain(started, "gone")
        yield started


@pytest.fixture(autouse=True)
def users(controller):
    """Restored for each test, since an admin who sends every form changes them."""
    present = {user.name for user in controller.users.page(by=ADMIN, limit=99, offset=0).items}
    for role in UserRole:
        if (name := f"{role}+1@plant") in present:
            controller.users.set_password(name, PASSWORD, by=ADMIN)
        else:
            controller.users.add(name, role, PASSWORD, by=ADMIN, now=datetime.now(UTC))


@pytest.fixture(scope="module")
def app(controller):
    return create_app(controller)


@pytest.fixture
def plant(controller):
    """Hostile text wherever text is allowed."""
    controller.changes.apply(PLANT.encode(), HOSTILE, author="admin", terms=Terms(message=HOSTILE))
    enrolled = {switch.name for switch in controller.status().switches if switch.enrolled}
    for name in {"kiln", "new"} - enrolled:
        controller.enrol(Device().request(controller.issue_token(name, timedelta(1), author="admin").token))
    complain(controller, "new")
    raised = AlarmFilter(switch="new", kind="port", active=True)
    wait_until(lambda: controller.alarms.page(raised, limit=1, offset=0).total, "the alarm to be stored")
    controller.api_tokens.create(HOSTILE, UserRole.VIEWER, None, by=ADMIN, now=datetime.now(UTC))
    if "kiln" not in {user.name for user in controller.users.page(by=ADMIN, limit=9, offset=0).items}:
        controller.users.add("kiln", UserRole.VIEWER, PASSWORD, by=ADMIN, now=datetime.now(UTC))


def complain(controller, switch):
    controller._core.runtime._on_loop(lambda fleet: fleet.alarms.set(switch, "port", [HOSTILE]))


def logged_in(app, role):
    visitor = Visitor(app)
    visitor.log_in(f"{role}+1@plant", PASSWORD)
    return visitor


def routes(app):
    return [
        (method, rule) for rule in app.url_map.iter_rules() for method in rule.methods - {"HEAD", "OPTIONS"}
    ]


def is_rest(rule):
    return rule.rule.startswith(("/api/", "/metrics"))


def page_routes(app):
    """Reading comes before anything is removed, and logging out last."""
    found = [(method, rule) for method, rule in routes(app) if not is_rest(rule) and rule.rule not in PUBLIC]
    return sorted(found, key=lambda route: (route[0], route[1].rule == "/logout"))


def least_role(method, path):
    """The policy, stated apart from the routes so that a wrong or missing decorator shows."""
    if re.match(FOR_ADMINS, path):
        return UserRole.ADMIN
    if re.match(FOR_REMOTE_USERS, path):
        return UserRole.REMOTE
    return UserRole.VIEWER if method == "GET" or re.match(HARMLESS, path) else UserRole.OPERATOR


def path_of(rule, name="7", number="7"):
    return re.sub("<.*?>", name, re.sub("<int.*?>", number, rule.rule))


def call(app, method, rule, authorization=None):
    headers = {"Authorization": authorization} if authorization else {}
    return app.test_client().open(path_of(rule), method=method, headers=headers, base_url=ORIGIN)


def is_sent_to_login(answer):
    return urlsplit(answer.location or "").path == "/login"


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer é", "Basic YTpi"])
def test_stranger_reaches_only_the_public_routes(app, authorization):
    reached = set()
    for method, rule in routes(app):
        answer = call(app, method, rule, authorization)
        if is_rest(rule):
            is_refused = answer.status_code == 401 and answer.headers["WWW-Authenticate"] == "Bearer"
        else:
            is_refused = is_sent_to_login(answer) or "Nothing was done" in answer.text
        if not is_refused:
            reached.add(rule.rule)
    assert reached == PUBLIC


def test_stranger_with_the_csrf_token_of_the_login_can_send_no_other_form(app):
    stranger = Visitor(app)
    posts = [path_of(rule) for method, rule in page_routes(app) if method != "GET"]
    assert [path for path in posts if not is_sent_to_login(stranger.post(path))] == []


@pytest.mark.parametrize("role", UserRole)
def test_token_reaches_the_rest_routes_of_its_role_and_no_page(app, controller, role):
    token = controller.api_tokens.create("test", role, None, by=ADMIN, now=datetime.now(UTC)).token
    wrong = []
    for method, rule in routes(app):
        if rule.rule in PUBLIC:
            continue
        status = call(app, method, rule, f"Bearer {token}").status_code
        if not is_rest(rule):
            is_right = status in (302, 400)
        elif role < least_role(method, rule.rule):
            is_right = status == 403
        else:
            is_right = status < 500 and status not in (401, 403)
        if not is_right:
            wrong.append((method, rule.rule, status))
    assert wrong == []


@pytest.mark.usefixtures("plant")
@pytest.mark.parametrize("role", UserRole)
@pytest.mark.parametrize(("name", "number"), [("kiln", "1"), ("absent", "9" * 30)])
def test_login_reaches_the_pages_of_its_role(app, role, name, number):
    visitor, wrong = logged_in(app, role), []
    forms = {rule.rule for method, rule in page_routes(app) if method == "POST"}
    for method, rule in page_routes(app):
        answer = {"GET": visitor.get, "POST": visitor.post}[method](path_of(rule, name, number))
        status = answer.status_code
        # A page that posts to its own address is only for those who may send it.
        if role < least_role("POST" if rule.rule in forms else method, rule.rule):
            is_right = status == 403 and MENU in answer.text
        else:
            is_turned_away = status == 403 or is_sent_to_login(answer) or "had expired" in answer.text
            is_right = status < 500 and is_turned_away == (rule.rule == "/logout")
        if not is_right:
            wrong.append((method, rule.rule, status))
    assert wrong == []


@pytest.mark.usefixtures("plant")
def test_neither_a_get_nor_a_form_without_its_own_csrf_token_changes_anything(app, controller):
    admin, foreign = logged_in(app, UserRole.ADMIN), Visitor(app).csrf_token
    before = controller.audit.page(AuditFilter(), limit=1, offset=0)
    for method, rule in page_routes(app):
        path = path_of(rule, "kiln", "1")
        if method == "GET":
            admin.get(path)
            continue
        for token in (None, foreign):
            answer = admin.post(path, csrf_token=token)
            assert (answer.status_code, "Nothing was done" in answer.text, MENU in answer.text) == (
                400,
                True,
                True,
            ), path
    assert controller.audit.page(AuditFilter(), limit=1, offset=0) == before


def test_api_reference_names_the_role_of_every_operation(app):
    with app.test_request_context():
        operations = list(Reference(app.spec).operations())
    policy = [None if op.path in PUBLIC else least_role(op.method, op.path).value for op in operations]
    assert [operation.role for operation in operations] == policy


def faults_in(markup):
    """What the hostile text would make if it were not escaped, and what the CSP would refuse."""
    return [
        f"<{tag} {' '.join(attributes)}>"
        for tag, attributes in markup.tags
        if tag in ("injected", "style")
        or (tag == "script" and "src" not in attributes)
        or any(name in ("injected", "style") or name.startswith("on") for name in attributes)
    ]


def crawl(visitor):
    """Yield each address that links lead to from the overview, with its answer and the page that has it."""
    waiting, seen = [("/", None)], {("/", frozenset())}
    for address, source in waiting:
        answer = visitor.get(address, follow_redirects=True)
        markup = Markup(answer.text if answer.mimetype == "text/html" else "")
        yield address, source, answer, markup
        for _, attributes in markup.tags:
            target = urldefrag(urljoin(address, attributes.get("href") or attributes.get("src") or "")).url
            parts = urlsplit(target)
            # Filters and orders combine without end, so each set of keys is tried once on a path.
            kind = (parts.path, frozenset(dict(parse_qsl(parts.query))))
            assert parts.scheme + parts.netloc == "", f"{address} leads away, to {target}"
            if kind not in seen:
                seen.add(kind)
                waiting.append((target, address))


@pytest.mark.usefixtures("plant")
@pytest.mark.parametrize("role", UserRole)
def test_every_link_and_form_that_a_role_is_offered_works_and_text_stays_text(app, role):
    visitor, wrong, forms, shown = logged_in(app, role), [], {}, set()
    for address, source, answer, markup in crawl(visitor):
        if answer.status_code != 200 or faults_in(markup):
            wrong.append((address, f"from {source}", answer.status_code, faults_in(markup)))
        if "&lt;injected" in answer.text:
            shown.add(address)
        for attributes, fields in markup.forms:
            path = urlsplit(urljoin(address, attributes.get("action", ""))).path
            forms[attributes.get("method", "get").upper(), path] = fields
    if role is UserRole.REMOTE:
        assert {urlsplit(address).path for address in shown} == {"/", "/login", "/remote-access"}
    else:
        assert {
            "/switches/new",
            "/networks/kiln",
            "/history",
            "/alarms",
            "/services",
            "/remote-access",
        } <= shown

    del forms["POST", "/logout"]
    for (method, path), fields in forms.items():
        filled = dict.fromkeys(set(fields) - {"csrf_token"}, HOSTILE)
        answer = visitor.post(path, **filled) if method == "POST" else visitor.get(path, query_string=filled)
        if answer.status_code in (403, 405) or answer.status_code >= 500 or faults_in(Markup(answer.text)):
            wrong.append((method, path, answer.status_code, faults_in(Markup(answer.text))))
    assert wrong == []


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/alarms?kind=loop&switch=a%26b", "/alarms?kind=loop&switch=a%26b"),
        ("https://other.example/alarms", "/"),
        ("//other.example/alarms", "/"),
        ("//alarms", "/"),
        ("/\\other.example", "/"),
        ("/\t/other.example", "/"),
        ("/alarms?\r\nSet-Cookie: a=b", "/"),
        ("javascript:alert(1)", "/"),
        ("/logout", "/"),
    ],
)
def test_login_leads_on_only_to_a_page_of_this_controller(app, asked, reached):
    answer = Visitor(app).log_in("viewer+1@plant", PASSWORD, at=f"/login?{urlencode({'next': asked})}")
    assert answer.location == reached


def test_form_that_outlived_its_login_leads_back_to_its_page(app):
    visitor = logged_in(app, UserRole.ADMIN)
    visitor.post("/logout")
    login = visitor.post("/users/admin/role", page="/users/admin", role="viewer").location
    assert visitor.log_in("admin+1@plant", PASSWORD, at=login).location == "/users/admin"


def test_unknown_address_has_the_menu_only_after_a_login(app):
    answers = [visitor.get("/nowhere") for visitor in (Visitor(app), logged_in(app, UserRole.VIEWER))]
    assert [(answer.status_code, MENU in answer.text) for answer in answers] == [(404, False), (404, True)]


def test_failed_store_still_gets_a_page_that_says_so(app, controller, monkeypatch):
    def fail(*_arguments):
        raise StoreError("the disk is full")

    visitor = logged_in(app, UserRole.VIEWER)
    monkeypatch.setattr(controller.logins, "holder_of", fail)
    answer = visitor.get("/")
    assert (answer.status_code, "The disk is full." in answer.text) == (503, True)
