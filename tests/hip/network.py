"""Two switches with hosts, a model of their data paths, and a wire whose packets a test moves by hand."""

import dataclasses
import enum
from collections import namedtuple
from functools import cache
from ipaddress import ip_address
from itertools import count

import pytest

from hipwan_hip import (
    Endpoint,
    HipError,
    Host,
    InstallInbound,
    InstallOutbound,
    KeyType,
    Policy,
    PrivateIdentity,
    PublicIdentity,
    RemoveAll,
    RemoveInbound,
    Send,
    Signer,
    peek,
)
from hipwan_hip._agreement import Agreement
from hipwan_hip._load import Load

Datagram = namedtuple("Datagram", "packet source to")
# A refused packet may count towards the load, and so that is compared by identity.
_UNCHANGING = (Load, bytes, int, float, enum.Enum, Agreement, Policy, PublicIdentity, Send)


@cache
def identities(key_type=KeyType.P256):
    """Two identities, the one with the lesser HIT first."""
    return sorted((PrivateIdentity.generate(key_type) for _ in range(2)), key=lambda each: each.hit)


def snapshot(thing):
    """All the state that can be reached from `thing`, in a form that compares by value."""
    if isinstance(thing, _UNCHANGING):
        return thing
    if isinstance(thing, dict):
        return {key: snapshot(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [snapshot(each) for each in thing]
    if isinstance(thing, set):
        return set(thing)
    if dataclasses.is_dataclass(thing):
        return [snapshot(getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    if hasattr(thing, "__dict__") and not callable(thing):
        return snapshot(vars(thing))
    return thing


def policy(**fields):
    return {"policy": Policy(**fields)}


def kinds(actions):
    return [peek(each.packet).type if isinstance(each, Send) else type(each) for each in actions]


class Switch:
    def __init__(self, network, identity, address, options):
        self.network = network
        self.identity = identity
        self.hit = identity.hit
        self.endpoint = Endpoint(ip_address(address), 10500)
        self.signer = Signer(identity)
        self.options = options
        self.host = Host(identity.public, **options)
        self.inbound = {}
        self.outbound = None
        self.sends_to = None
        self.expects_from = {}
        self.installed_keys = set()
        self.log = []

    @property
    def other(self):
        return self.network.b if self is self.network.a else self.network.a

    @property
    def state(self):
        return self.host.state(self.other.hit)

    def events(self, kind):
        return [action for action in self.log if isinstance(action, kind)]

    def connect(self, endpoint=None):
        return self.perform(
            self.host.connect(self.other.hit, endpoint or self.other.endpoint, self.network.now)
        )

    def rekey(self):
        return self.perform(self.host.rekey(self.other.hit, self.network.now, self.other.endpoint))

    def rebind(self, port):
        """A NAT in front of it does this, and it does not know."""
        self.endpoint = Endpoint(self.endpoint.address, port)

    def roam(self, address):
        self.endpoint = Endpoint(ip_address(address), 10500)
        peer = self.other.hit, self.sends_to
        return self.perform(self.host.roam(*peer, self.endpoint.address, self.network.now))

    def follow(self, source=None):
        return self.perform(self.host.follow(self.other.hit, source or self.other.endpoint, self.network.now))

    def close(self):
        return self.perform(self.host.close(self.other.hit, self.network.now))

    def receive(self, packet, source=None):
        return self.perform(self.host.receive(packet, source or self.other.endpoint, self.network.now))

    def refuses(self, packet, reason=None, source=None):
        before = snapshot(self.host)
        with pytest.raises(HipError, match=reason) as refusal:
            self.receive(packet, source)
        assert snapshot(self.host) == before
        return refusal.value

    def change_owner(self):
        self.host = Host(self.identity.public, **self.options)
        self.host.adopt(self.other.hit, sorted(self.inbound), self.outbound.spi if self.outbound else None)

    def reboot(self):
        self.inbound, self.outbound = {}, None
        self.change_owner()

    def can_send(self):
        return self.outbound is not None and self.other.inbound.get(self.outbound.spi) == self.outbound

    def send_traffic(self):
        if self.can_send() and self.sends_to == self.other.endpoint:
            self.other.perform(self.other.host.traffic_seen(self.hit, self.outbound.spi, self.network.now))
            if self.endpoint not in (self.other.expects_from[self.outbound.spi], self.other.sends_to):
                self.other.follow()

    def perform(self, actions):
        for action in actions:
            match action:
                case Send(packet, to):
                    datagram = Datagram(self.signer.sign(packet), self.endpoint, to)
                    self.network.wire.append(datagram)
                    self.network.history.append(datagram)
                case InstallInbound(sa=sa):
                    self._install(sa)
                    self.inbound[sa.spi], self.expects_from[sa.spi] = sa, action.remote
                case InstallOutbound(sa=sa):
                    self._install(sa)
                    self.outbound, self.sends_to = sa, action.remote
                case RemoveInbound(spi=spi):
                    del self.inbound[spi]
                case RemoveAll():
                    self.inbound, self.outbound = {}, None
        self.log += actions
        return actions

    def _install(self, sa):
        assert sa.encryption_key not in self.installed_keys, "a key was installed twice"
        self.installed_keys.add(sa.encryption_key)


class Network:
    """Unless other identities are given, `a` has the lesser HIT."""

    def __init__(self, a=None, b=None, a_options=None, b_options=None):
        self.now = 1000.0
        self.wire = []
        self.history = []
        self.a = Switch(self, a or identities()[0], "192.0.2.1", a_options or {})
        self.b = Switch(self, b or identities()[1], "192.0.2.2", b_options or {})
        self.switches = (self.a, self.b)

    @classmethod
    def under(cls, **fields):
        """Both have this policy."""
        return cls(a_options=policy(**fields), b_options=policy(**fields))

    def sent_since(self, mark):
        return [peek(each.packet).type for each in self.history[mark:]]

    def take(self, kind):
        """Take the oldest packet of this type off the wire."""
        datagram = next(each for each in self.wire if peek(each.packet).type is kind)
        self.wire.remove(datagram)
        return datagram.packet

    def run_until(self, kind):
        """Deliver in order until a packet of this type is next, and take that off the wire."""
        while peek(self.wire[0].packet).type is not kind:
            self.deliver(self.wire.pop(0))
        return self.take(kind)

    def deliver(self, datagram):
        for switch in self.switches:
            if switch.endpoint == datagram.to:
                before = snapshot(switch.host)
                try:
                    switch.receive(datagram.packet, datagram.source)
                except HipError:
                    assert snapshot(switch.host) == before

    def flush(self, losing=lambda datagram: False):
        while self.wire:
            if not losing(datagram := self.wire.pop(0)):
                self.deliver(datagram)

    def wait(self, seconds, after_timer=lambda: None):
        """Let time pass, firing each timer at the moment that its host asked for."""
        end = self.now + seconds
        while due := [(at, each) for each in self.switches if (at := each.host.deadline()) and at <= end]:
            at, switch = min(due, key=lambda pair: pair[0])
            self.now = max(self.now, at)
            switch.perform(switch.host.expire(self.now))
            assert switch.host.deadline() != at, "a timer fired and stayed due"
            after_timer()
        self.now = end

    def run(self, seconds, losing=lambda datagram: False, traffic=True):
        def carry():
            self.flush(losing)
            for switch in self.switches if traffic else ():
                switch.send_traffic()

        carry()
        self.wait(seconds, carry)

    def establish(self):
        self.a.connect()
        self.run(5)
        self.assert_one_matching_pair()
        return self

    def assert_one_matching_pair(self):
        for switch in self.switches:
            assert switch.outbound is not None
            assert list(switch.other.inbound.values()) == [switch.outbound]
            assert switch.sends_to == switch.other.endpoint
            assert not switch.host.is_connecting(switch.other.hit)


def losing_once(position):
    """Loses the packet at this place in the order of delivery."""
    positions = count()
    return lambda _datagram: next(positions) == position


def losing(*kinds):
    return lambda datagram: peek(datagram.packet).type in kinds
