"""Enrolment over HTTPS, as a switch sees it."""

import hashlib
import itertools
import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from hipwan_channel import CA_PATH, ENROL_PATH, EnrolmentReply, EnrolmentToken, decode, encode
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.agent import online

_serial = itertools.count()


@pytest.fixture
def name(shared):
    """A switch that has never enrolled. The intent has a second, with "-twin" after the name."""
    fresh = f"site{next(_serial)}"
    shared.apply(f"switches: {{{fresh}, {fresh}-twin}}")
    return fresh


def send(controller, request):
    return controller.request("POST", ENROL_PATH, encode(request), anonymous=True)


def assert_refused(answer, status, cause):
    assert answer.status == status
    assert cause in answer.json["detail"]


def test_token_leads_to_the_controller_and_pins_its_ca(shared, name):
    token = EnrolmentToken.parse(shared.token(name))
    pem = shared.request("GET", CA_PATH, anonymous=True).body.decode()
    assert (token.hosts, token.web_port) == (("127.0.0.1",), shared.web_port)
    assert token.ca_sha256 == hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest()


def test_switch_is_let_in_as_soon_as_it_has_enrolled(shared, name):
    device = Device()
    assert shared.switch(name)["hit"] is None
    reply = shared.enrol(name, device)

    assert (reply.name, reply.datapath_id) == (name, int.from_bytes(device.identity.hit.packed[8:]))
    with online(shared, device, reply):
        switch = shared.switch(name)
    assert (switch["enrolled"], switch["online"], switch["hit"]) == (True, True, str(device.identity.hit))


def test_repeat_gets_the_same_reply_and_anyone_else_is_refused(shared, name):
    device, token = Device(), shared.token(name)
    first = send(shared, device.request(token))

    assert first.status == 200
    assert send(shared, device.request(token)).body == first.body
    assert send(shared, device.request(shared.token(name))).body == first.body
    for other in (Device(), Device(identity=device.identity), Device(tls_key=device.tls_key)):
        assert_refused(send(shared, other.request(token)), 403, "already used")


def test_of_racing_uses_exactly_one_gets_in(shared, name):
    token, devices = shared.token(name), [Device() for _ in range(8)]
    requests = [device.request(token) for device in devices]
    with ThreadPoolExecutor(len(requests)) as pool:
        statuses = [answer.status for answer in pool.map(send, [shared] * len(requests), requests)]

    assert sorted(statuses) == [200] + [403] * 7
    assert shared.switch(name)["hit"] == str(devices[statuses.index(200)].identity.hit)


def test_wrong_token_is_refused(shared, name):
    forged = replace(EnrolmentToken.parse(shared.token(name)), secret="guess").format()
    assert_refused(send(shared, Device().request(forged)), 403, "did not issue")


def test_expired_token_is_refused(shared, name):
    issued = shared.request("POST", f"/api/v1/switches/{name}/tokens", json.dumps({"expires": "1s"})).json
    wait_until(
        lambda: datetime.now(UTC) > datetime.fromisoformat(issued["expires_at"]), "the token to expire"
    )
    assert_refused(send(shared, Device().request(issued["token"])), 403, "expired")


def test_token_of_a_removed_switch_is_refused(shared, name):
    token = shared.token(name)
    shared.apply("switches: {}")
    assert_refused(send(shared, Device().request(token)), 409, "no longer in the network file")


def test_bad_request_is_refused_and_does_not_spend_the_token(shared, name):
    token = shared.token(name)
    good, other = Device().request(token), Device().request(token)
    for bad, status, cause in [
        (replace(good, identity=other.identity), 403, "the proof"),
        (replace(good, csr=other.csr), 403, "the proof"),
        (replace(good, proof=b""), 403, "the proof"),
        (replace(good, identity="nonsense"), 400, "the identity"),
        (replace(good, csr="nonsense"), 400, "PKCS #10"),
        (replace(good, secret="\ud800"), 400, ""),
        (Device(tls_key=ec.generate_private_key(ec.SECP224R1())).request(token), 400, "P-256"),
        ({"secret": 1}, 400, "not an enrolment request"),
        ({"type": "\ud800"}, 400, "not an enrolment request"),
    ]:
        assert_refused(send(shared, bad), status, cause)
    assert send(shared, good).status == 200


def test_name_and_identity_are_each_enrolled_once(shared, name):
    device = Device()
    shared.enrol(name, device)

    assert_refused(send(shared, Device().request(shared.token(name))), 409, "another identity")
    assert_refused(send(shared, device.request(shared.token(f"{name}-twin"))), 409, f'switch "{name}"')
    assert shared.switch(name)["hit"] == str(device.identity.hit)
    assert not shared.switch(f"{name}-twin")["enrolled"]


def test_new_token_replaces_a_lost_tls_key(shared, name):
    old = Device()
    shared.enrol(name, old)
    new = Device(identity=old.identity)
    reply = decode(EnrolmentReply, send(shared, new.request(shared.token(name))).body)

    assert x509.load_pem_x509_certificate(reply.certificate.encode()).public_key() == new.tls_key.public_key()
    with online(shared, new, reply):
        assert shared.switch(name)["online"]


def test_enrolment_outlasts_removal_from_the_intent(shared, name):
    shared.enrol(name, Device())
    shared.apply("switches: {}")
    shared.apply(f"switches: {{{name}}}")
    assert shared.switch(name)["enrolled"]
