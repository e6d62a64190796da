"""Two agents' keying against each other. The back ends here only record SAs and pass HIP across."""

import asyncio
import time
from dataclasses import replace
from ipaddress import IPv4Address
from types import SimpleNamespace

import pytest

from hipwan_agent import _key_limits
from hipwan_agent._backends.interface import InstalledSa, MissingCipherError
from hipwan_agent._key_limits import KeyLimits
from hipwan_agent._keying import Keyring
from hipwan_agent._own_keying import OwnKeying
from hipwan_agent._roaming import Roaming
from hipwan_agent._running_keys import KeyNotes
from hipwan_channel import Moved, Protection, Tunnel
from hipwan_hip import Endpoint, PrivateIdentity


class End:
    def __init__(self, port, folder, lacks=None):
        self.identity = PrivateIdentity.generate("p256")
        self.endpoint = Endpoint(IPv4Address("127.0.0.1"), port)
        self.notes = KeyNotes(folder / str(port))
        self.keyring = Keyring(self.identity, self, self.notes)
        self.own = OwnKeying("switch", self.identity.public, self.keyring)
        self.lacks, self.outbound = lacks, []

    def wire(self, other, **terms):
        self.other = other
        place = {"number": 1, "lsi": IPv4Address("241.0.0.1"), "ofport": 1}
        self.tunnel = Tunnel(peer="other", hit=other.identity.hit, protection=Protection(**terms), **place)
        self.keyring.set_peers([self.tunnel])

    @property
    def keys(self):
        return self.keyring.keys().get(self.other.identity.hit)

    async def sas(self):
        return [InstalledSa(1, False, sa.spi, 0, 0) for sa in self.outbound[-1:]]

    def send_hip(self, packet, _to):
        self.other.keyring.relay(packet, self.endpoint)

    async def install_inbound(self, _peer, sa, _remote):
        if sa.cipher == self.lacks:
            raise MissingCipherError("no such module")

    async def install_outbound(self, _peer, sa, _remote):
        self.outbound.append(sa)

    async def remove_all(self, _peer):
        self.outbound.clear()


def dial(a, b, until):
    """Grant each end's keying whenever it has no owner, as the agent does, and let `a` dial."""

    async def run():
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            workers = [tasks.create_task(end.own.work()) for end in (a, b)]
            while not until():
                for end in (b, a):
                    if not end.keyring.has_owner:
                        await end.keyring.grant(end.own.hear)
                        a.keyring.dial(b.identity.hit, b.endpoint)
                await asyncio.sleep(0.01)
            for worker in workers:
                worker.cancel()

    asyncio.run(run())


@pytest.fixture
def pair(tmp_path):
    def make(ours=None, theirs=None, lacks=None):
        a, b = End(1, tmp_path, lacks), End(2, tmp_path)
        a.wire(b, **ours or {})
        b.wire(a, **theirs or {})
        return a, b

    return make


def test_a_new_owner_that_has_seen_no_wiring_still_keeps_to_the_terms(pair):
    a, b = pair({"ciphers": ("aes-128-cbc",), "dh_groups": ("p521",), "post_quantum": "require"})
    dial(a, b, lambda: a.keys and b.keys)
    assert [sa.cipher for sa in a.outbound + b.outbound] == ["aes-128-cbc"] * 2
    assert (b.keys.dh_group, b.keys.identity, b.keys.post_quantum) == ("p521", "p256", True)


def test_a_cipher_that_the_back_end_lacks_is_no_longer_offered(pair):
    terms = {"ciphers": ("chacha20-poly1305", "aes-128-gcm")}
    a, b = pair(terms, terms, lacks="chacha20-poly1305")
    dial(a, b, lambda: a.keys)
    assert a.keys.cipher == "aes-128-gcm"


def test_if_that_was_the_only_one_the_switch_says_so(pair):
    a, b = pair({"ciphers": ("chacha20-poly1305",)}, lacks="chacha20-poly1305")
    dial(a, b, a.keyring.mismatches)
    assert "cannot use chacha20-poly1305" in a.keyring.mismatches()[b.identity.hit]


def test_a_refusal_that_only_the_responder_can_see_reaches_the_initiator(pair):
    a, b = pair(theirs={"identities": ("p384",)})
    dial(a, b, a.keyring.mismatches)
    assert "identities" in a.keyring.mismatches()[b.identity.hit]


@pytest.mark.parametrize(
    ("terms", "refused", "dropped_at", "complaint"),
    [
        ({"ciphers": ("aes-128-cbc", "aes-256-gcm"), "identities": ("p256",)}, False, None, None),
        ({"ciphers": ("aes-128-cbc",)}, True, None, "no longer allowed, and have not been replaced: refused"),
        ({"dh_groups": ("p256",)}, False, None, "no longer allowed"),
        ({"rekey_interval_s": 5}, False, None, "overdue"),
        ({"impossible": True}, False, 11, None),
        ({"post_quantum": "require"}, True, 11, None),
        ({"post_quantum": "require"}, False, 61, None),
    ],
)
def test_what_becomes_of_keys_under_new_terms(pair, monkeypatch, terms, refused, dropped_at, complaint):
    a, b = pair({"post_quantum": "off"})
    dial(a, b, lambda: a.keys)
    limits, start, gone = KeyLimits(a.keyring), time.monotonic(), []
    limits.set_tunnels([replace(a.tunnel, protection=Protection(**terms))])
    a.keyring.exchanges[b.identity.hit].mismatch = ("refused", start + 1000) if refused else None
    for seconds in (0, 9, 11, 59, 61, 80):
        monkeypatch.setattr(_key_limits, "time", SimpleNamespace(monotonic=lambda at=start + seconds: at))
        asyncio.run(limits.enforce())
        gone += [] if a.outbound else [seconds]
    assert min(gone, default=None) == dropped_at
    assert [complaint in each.message for each in limits.complaints({1})] == [True] * bool(complaint)
    assert list(limits.complaints(())) == []


def test_keys_whose_ml_kem_never_comes_are_complained_of(pair, monkeypatch):
    a, b = pair()
    a.send_hip = lambda packet, _to: len(packet) < 1000 and b.keyring.relay(packet, a.endpoint)
    dial(a, b, lambda: a.keys)
    monkeypatch.setattr(_key_limits, "_PATIENCE", 0)
    limits = KeyLimits(a.keyring)
    limits.set_tunnels([a.tunnel])
    asyncio.run(limits.enforce())
    assert ["lack ML-KEM" in each.message for each in limits.complaints({1})] == [True]


def test_the_next_agent_knows_the_running_keys_but_not_those_of_another_sa(pair):
    a, b = pair({"post_quantum": "off"})
    dial(a, b, lambda: a.keys)
    installed = a.keys
    for expected in (installed, None):
        a.keyring = Keyring(a.identity, a, a.notes)
        a.wire(b)
        asyncio.run(a.keyring.grant(lambda _news: None))
        assert a.keys == expected
        a.outbound.append(replace(a.outbound[-1], spi=300))


def test_only_what_this_end_has_sent_wears_a_key_out(pair):
    a, b = pair({"rekey_volume": 1000})
    limits = KeyLimits(a.keyring)
    limits.set_tunnels([a.tunnel])
    assert limits.worn_out([InstalledSa(1, True, 300, 1, 5000), InstalledSa(1, False, 301, 1, 999)]) == []
    assert limits.worn_out([InstalledSa(1, False, 301, 1, 1000)]) == [b.identity.hit]


def test_a_stray_source_is_checked_once_and_the_verified_one_not_at_all(pair, monkeypatch):
    a, b = pair()
    dial(a, b, lambda: a.keys)
    roaming, told, now = Roaming(a.keyring), [], time.monotonic()
    monkeypatch.setattr(a.keyring, "tell", told.append)
    for seconds, port in [(0, 2), (0, 7), (0.1, 8), (1, 7), (2, 8), (11, 8)]:
        monkeypatch.setattr(time, "monotonic", lambda at=now + seconds: at)
        roaming.follow(1, replace(b.endpoint, port=port))
    assert told == [Moved(peer=b.identity.hit, address=b.endpoint.address, port=port) for port in (7, 8, 8)]
