"""The lab's NATs and changes of address, with no agent running."""

import json
import os
import socket
from contextlib import ExitStack

import pytest

from hipwan_lab._building import build
from hipwan_lab._cuts import cut, heal
from hipwan_lab._drawing import draw
from hipwan_lab._moves import move, rebind
from hipwan_lab._scenario import read_scenario
from tests.lab import wan
from tests.lab.running import PATIENCE, RunningLab
from tests.lab.traffic import WanCapture
from tests.waiting import wait_until

BARE = b"""
switches:
  east: {role: hub, endpoint: "east.example.net:4500"}
  west: {role: hub, endpoint: 192.0.2.200}
  ohio:
  idaho:
  texas:
lab:
  nat: {office: [east], home: [idaho], carrier: {switches: [texas], kind: symmetric}}
  wan: {ip: both, delay: 1ms}
"""


@pytest.fixture(scope="module")
def bare():
    """A WAN whose switches run no agent, so that a test can take their port."""
    running, scenario = RunningLab(None), read_scenario(BARE, "bare.yaml")
    layout = draw(scenario.intent, scenario.lab, "userspace")
    running.lab = build(running.folder, layout, "empty.yaml", b"switches: {}")
    yield running
    running.lab.remove()


@pytest.fixture(params=[4, 6], ids=["IPv4", "IPv6"])
def post(bare, request):
    with ExitStack() as cleanup:
        yield Post(bare, request.param, cleanup)


class Post:
    """Datagrams from UDP 10500 of one switch to another."""

    def __init__(self, lab, version, cleanup):
        self.version, self._lab, self._cleanup = version, lab, cleanup
        self._family = socket.AF_INET6 if version == 6 else socket.AF_INET
        self._sockets = {}

    def public(self, node):
        return next(str(a) for a in self._lab.lab.layout.public_addresses(node) if a.version == self.version)

    def look_up(self, name):
        lines = self._lab.run("ohio", "cat", "/etc/hosts").splitlines()
        (address,) = (n.split()[0] for n in lines if n.endswith(name) and (":" in n) == (self.version == 6))
        return address

    def send(self, sender, target, receiver, payload):
        self._socket(receiver)
        self._socket(sender).sendto(payload, target)

    def deliver(self, sender, target, receiver):
        """Return where the datagram seemed to come from. Nothing else may have arrived before it."""
        self.send(sender, target, receiver, payload := os.urandom(8))
        arrived, source = self._socket(receiver).recvfrom(64)
        assert arrived == payload
        return source[:2]

    def _socket(self, node):
        if node not in self._sockets:
            made = self._cleanup.enter_context(self._lab.socket(node, self._family, socket.SOCK_DGRAM))
            made.settimeout(PATIENCE)
            made.bind(("", 10500))
            self._sockets[node] = made
        return self._sockets[node]


def test_a_switch_moves_again_and_again_and_its_old_addresses_are_dead(bare, post):
    seen = [(post.public("ohio"), 10500)]
    for uplink, interface in ((False, "wan0"), (True, "wan1"), (False, "wan1"), (True, "wan0")):
        move(bare.lab, "ohio", uplink=uplink)
        source = post.deliver("ohio", (post.public("west"), 10500), "west")
        assert source == (post.public("ohio"), 10500)
        assert source not in seen
        for old in seen:
            post.send("west", old, "ohio", b"to an old address")
        post.deliver("west", source, "ohio")
        seen.append(source)
        links = json.loads(bare.run("ohio", "ip", "-json", "address", "show", "up", "type", "veth"))
        assert [link["ifname"] for link in links if "ifname" in link] == [interface]
        assert seen[-2][0] not in bare.run("ohio", "ip", "address").replace("/", " ").split()


def test_a_cut_and_the_power_switch_follow_a_move(bare):
    cut(bare.lab, "idaho", "ohio")
    moved = json.loads(bare.command("move", "idaho", "--uplink", "--json").stdout)
    assert (moved["interface"], moved["addresses"][0]) == ("wan1", bare.address("idaho"))
    bare.stop("idaho")
    move(bare.lab, "idaho")
    move(bare.lab, "ohio")
    # Its agent ends at once, not being enrolled.
    bare.start("idaho")
    for version in (4, 6):
        with ExitStack() as cleanup:
            post = Post(bare, version, cleanup)
            post.send("idaho", (post.public("ohio"), 10500), "ohio", b"while cut")
            post.deliver("idaho", (post.public("west"), 10500), "west")
            post.deliver("west", (post.public("ohio"), 10500), "ohio")
    heal(bare.lab, "idaho")
    with ExitStack() as cleanup:
        post = Post(bare, 6, cleanup)
        post.deliver("idaho", (post.public("ohio"), 10500), "ohio")


def test_a_nat_that_rebinds_gives_new_ports_and_with_a_new_address_ends_tcp(bare, post):
    ohio = (post.public("ohio"), 10500)
    family = socket.AF_INET6 if post.version == 6 else socket.AF_INET
    with bare.socket("ohio", family) as listener, bare.socket("idaho", family) as client:
        listener.bind((ohio[0], 0))
        listener.listen()
        client.settimeout(PATIENCE)
        client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            old = post.deliver("idaho", ohio, "ohio")
            rebind(bare.lab, "home")
            new = post.deliver("idaho", ohio, "ohio")
            assert (new[0], new[1] != old[1]) == (old[0], True)
            post.send("ohio", old, "idaho", b"to the old port")
            post.deliver("ohio", new, "idaho")
            server.send(b"alive")
            assert client.recv(64) == b"alive"

            rebind(bare.lab, "home", address=True)
            assert post.deliver("idaho", ohio, "ohio")[0] == post.public("idaho") != old[0]
            client.send(b"dead")
            with pytest.raises(ConnectionResetError):
                client.recv(64)


def test_only_a_symmetric_nat_gives_each_destination_its_own_port(bare, post):
    def ports(switch):
        # Three, since two random ports are the same once in a thousand times.
        targets = {"ohio": post.public("ohio"), "west": post.public("west")}
        found = {post.deliver(switch, (address, 10500), node)[1] for node, address in targets.items()}
        return found | {post.deliver(switch, (post.public("east"), 4500), "east")[1]}

    assert len(ports("idaho")) == 1
    assert len(ports("texas")) > 1


def test_an_endpoint_follows_its_hub_whoever_speaks_first(bare, post):
    ohio = (post.public("ohio"), 10500)
    for change in (
        lambda: move(bare.lab, "east"),
        lambda: rebind(bare.lab, "office"),
        lambda: rebind(bare.lab, "office", address=True),
    ):
        post.deliver("ohio", (post.look_up("east.example.net"), 4500), "east")
        change()
        endpoint = post.deliver("east", ohio, "ohio")
        assert endpoint == (post.look_up("east.example.net"), 4500)
        assert post.deliver("ohio", endpoint, "east") == ohio
    if post.version == 4:
        post.deliver("ohio", ("192.0.2.200", 10500), "west")
        move(bare.lab, "west")
        assert post.deliver("ohio", ("192.0.2.200", 10500), "west") == ohio


@pytest.mark.parametrize(("kept", "lost"), [(6, 4), (4, 6)])
def test_a_switch_loses_one_ip_version_and_keeps_its_address_in_the_other(bare, kept, lost):
    with ExitStack() as cleanup:
        post = Post(bare, kept, cleanup)
        address = post.public("ohio")
        move(bare.lab, "ohio", ip=kept)
        try:
            assert not bare.run("ohio", "ip", f"-{lost}", "route", "show", "default")
            assert not bare.run("ohio", "ip", f"-{lost}", "address", "show", "scope", "global")
            with WanCapture(bare) as capture:
                post.send("ohio", (post.public("west"), 10500), "west", bytes(6) + b"\x10" + bytes(3000))
                wait_until(lambda: len(wan.packets(capture)) >= 3, "three fragments", PATIENCE)
        finally:
            move(bare.lab, "ohio", ip="both")
    seen = [(packet.source, packet.kind, packet.source_port) for packet in wan.packets(capture)]
    assert seen[:2] == [(address, "UPDATE", 10500), (address, "fragment", None)]
