"""Moments at which a host is about to get a packet, recorded from real exchanges to be rerun."""

import io
import pickle
from dataclasses import dataclass
from functools import cache
from unittest import mock

from cryptography.hazmat.primitives.asymmetric import ec, rsa

from hipwan_hip import (
    DhGroup,
    Endpoint,
    Hit,
    Policy,
    PostQuantum,
    PrivateIdentity,
    PublicIdentity,
    Signer,
    State,
)
from hipwan_hip._agreement import Agreement
from hipwan_hip._diffie_hellman import DhKey
from hipwan_hip._kem import KemKey
from hipwan_hip._keys import SenderKeys
from tests.hip import wire
from tests.hip.network import Network

# These never change, and most hold keys that cannot be pickled.
_SHARED = (Agreement, DhKey, Endpoint, Hit, KemKey, Policy, PrivateIdentity, PublicIdentity, Signer)


@dataclass(frozen=True)
class Sample:
    """A real packet, and what it takes to protect a changed one as its sender would."""

    packet: bytes
    identity: PrivateIdentity
    keys: SenderKeys | None = None
    host_id: bytes | None = None
    """The R1's, which the MAC of an R2 covers."""


class _Frozen:
    """Makes deep copies of a network as it is now."""

    def __init__(self, net):
        self._shared, stream = [], io.BytesIO()
        pickler = pickle.Pickler(stream)
        pickler.persistent_id = self._share
        pickler.dump(net)
        self._pickled = stream.getvalue()

    def thaw(self):
        unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
        unpickler.persistent_load = self._shared.__getitem__
        return unpickler.load()

    def _share(self, thing):
        if not isinstance(thing, _SHARED):
            return None
        self._shared.append(thing)
        return len(self._shared) - 1


@dataclass(frozen=True)
class Scene:
    frozen: _Frozen
    receiver: int
    state: State
    source: Endpoint
    samples: list[Sample]
    """The packet that is due, the peer's later ones, and then its earlier ones."""

    def enter(self):
        """The receiving switch, in a network of its own."""
        return self.frozen.thaw().switches[self.receiver]


@cache
def identities():
    """Two that are the same in every run, the lesser HIT first, so that a saved input means the same."""
    keys = (PrivateIdentity(ec.derive_private_key(number, ec.SECP256R1())) for number in (7401, 7402))
    return sorted(keys, key=lambda each: each.hit)


def _options(**fields):
    cheap = {"dh_groups": (DhGroup.P256,), "puzzle_difficulty": 1, "max_puzzle_difficulty": 6}
    return {"policy": Policy(**cheap | fields)}


def _whole_life(net):
    """Each `yield` lets the wire run dry."""
    yield net.a.connect()
    yield net.b.rekey()
    yield net.a.roam("2001:db8::1")
    yield net.a.rekey(), net.b.rekey()
    yield net.a.close()
    yield net.b.connect()


def _crossings(net):
    yield net.a.connect(), net.b.connect()
    yield net.a.connect(), net.b.rekey()
    yield net.a.change_owner(), net.a.connect()
    yield net.a.close(), net.b.close()


def _one_rekey(net):
    yield net.a.connect()
    yield net.a.rekey()


def _refusal(net):
    yield net.a.connect()


def _stories():
    plain, modp = _options(), _options(dh_groups=(DhGroup.MODP1536,))
    hybrid, strict = (_options(post_quantum=each) for each in (PostQuantum.PREFER, PostQuantum.REQUIRE))
    with_rsa = PrivateIdentity(rsa.generate_private_key(65537, 2048))
    return [
        (_whole_life, Network(*identities(), plain, plain)),
        (_whole_life, Network(*identities(), hybrid, strict)),
        (_crossings, Network(*identities(), plain, plain)),
        (_one_rekey, Network(identities()[0], with_rsa, modp, modp)),
        (_refusal, Network(*identities(), _options(max_puzzle_difficulty=0), plain)),
    ]


def _record(story, net):
    macs, moments, add_mac = {}, [], SenderKeys.add_mac

    def noting(keys, packet, *host_id):
        protected = add_mac(keys, packet, *host_id)
        macs[_mac_of(protected.encode())] = keys, host_id[0].contents if host_id else None
        return protected

    with mock.patch.object(SenderKeys, "add_mac", noting):
        for _ in story(net):
            while net.wire:
                datagram = net.wire.pop(0)
                receiver = next(each for each in net.switches if each.endpoint == datagram.to)
                sample = Sample(
                    datagram.packet, receiver.other.identity, *macs.get(_mac_of(datagram.packet), ())
                )
                net.history, net.a.log, net.b.log = [], [], []
                moment = _Frozen(net), net.switches.index(receiver), receiver.state, datagram.source
                moments.append((moment, sample))
                net.deliver(datagram)

    for position, (moment, due) in enumerate(moments):
        in_turn = moments[position:] + moments[:position]
        yield Scene(*moment, [sample for _, sample in in_turn if sample.identity is due.identity])


def _mac_of(packet):
    found = wire.contents(packet)
    return found.get(wire.HIP_MAC) or found.get(wire.HIP_MAC_2)


@cache
def scenes():
    return [scene for story, net in _stories() for scene in _record(story, net)]
