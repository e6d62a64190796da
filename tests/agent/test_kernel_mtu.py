"""How the kernel back end keeps to a path MTU that the agent has found."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest

from hipwan_agent._backends.interface import BackendError
from hipwan_agent._mtu import route
from tests.agent.kernel_rig import PATIENCE, peer
from tests.agent.test_kernel_backend_ovs import _DF, _fate, _ipv4, over_ipv6, sites  # noqa: F401
from tests.waiting import wait_until

pytestmark = [pytest.mark.kernel, pytest.mark.long]

PATH, PAYLOAD = 1280, 1180
_IP_MTU_DISCOVER = 10


@pytest.fixture(scope="module")
def pair(sites):  # noqa: F811
    for site in sites:
        site.switch.ip("link set lo up")
        site.host.ip(
            "link add link eth0 name vlan up type vlan id 20",
            f"address add 198.18.20.{site.number}/24 dev vlan",
            f"address add 2001:db8:20::{site.number}/64 dev vlan nodad",
        )
    return sites


@contextmanager
def narrowed(pair, limit=None):
    def set_all(mtu, limit):
        for site in pair:
            site.switch.do(route.set_mtu, site.other.endpoint.address, mtu)
            site.agent.avoid_fragments({site.other.number: limit} if limit else {})

    set_all(PATH, limit)
    try:
        yield
    finally:
        set_all(1500, None)


def _told_mtu(pair):
    _, who, seen = _fate(pair, _ipv4(_DF))
    assert who == "sender"
    return struct.unpack_from("!H", seen, 40)[0]


def _fragments_of_tcp(pair, address):
    """Send from east to west without DF. Return how many fragments that made, and the size of a segment."""
    east, west = pair
    family, data = socket.AF_INET6 if ":" in address else socket.AF_INET, bytes(range(250)) * 400
    east.host.ip("route flush cache")
    with west.host.socket(family) as listener, east.host.socket(family) as client, east.capture() as sent:
        listener.bind((address, 0))
        listener.listen()
        client.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, 0)
        client.connect(listener.getsockname())
        with listener.accept()[0] as server, server.makefile("rb") as stream, ThreadPoolExecutor(1) as pool:
            server.settimeout(PATIENCE)
            pool.submit(client.sendall, data)
            assert stream.read(len(data)) == data
        wait_until(lambda: sum(map(len, sent())) > len(data), "the capture to catch up")
        assert max(map(len, sent())) <= PATH
        fragments = sum(bool(int.from_bytes(packet[6:8]) & 0x3FFF) for packet in sent())
        return fragments, client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)


@pytest.mark.parametrize("version", [4, 6])
def test_too_big_follows_the_route_down_and_up_again(pair, version):
    less = 20 * (version == 6)
    with over_ipv6(pair, 1500) if version == 6 else nullcontext():
        assert _told_mtu(pair) == 1400 - less
        with narrowed(pair):
            assert _told_mtu(pair) == PAYLOAD - less
        assert _told_mtu(pair) == 1400 - less


@pytest.mark.parametrize(
    "address",
    ["198.18.0.2", "2001:db8::2", "198.18.20.2", "2001:db8:20::2"],
    ids=["ipv4-without-df", "ipv6", "tagged-ipv4", "tagged-ipv6"],
)
def test_tcp_that_icmp_cannot_shrink_is_clamped(pair, address):
    with narrowed(pair):
        fragments, usual = _fragments_of_tcp(pair, address)
        assert fragments
    with narrowed(pair, PAYLOAD):
        assert _fragments_of_tcp(pair, address) == (0, usual - (1500 - PAYLOAD) - 4)
    assert pair[0].switch.run("nft list tables") == ""


def test_another_peers_limit_leaves_this_ones_tcp_alone(pair):
    east, west = pair
    east.agent.set_peers(peer(east.number).lsi, [peer(west.number), peer(9)])
    with narrowed(pair):
        east.agent.avoid_fragments({9: PAYLOAD})
        assert "maxseg" in east.switch.run("nft list ruleset")
        assert _fragments_of_tcp(pair, west.ipv4)[1] > 1400


def test_clamp_returns_after_a_firewall_is_reloaded(pair):
    east, west = pair
    with narrowed(pair, PAYLOAD):
        east.switch.run("nft flush ruleset")
        east.agent.avoid_fragments({west.number: PAYLOAD})
        assert _fragments_of_tcp(pair, west.ipv4)[0] == 0


def test_missing_nft_is_named_with_its_remedy(pair, monkeypatch):
    east, west = pair
    monkeypatch.setenv("PATH", "/nonexistent")
    east.agent.avoid_fragments({})
    with pytest.raises(BackendError, match=r"may stall .* nft is missing .*apt install nftables"):
        east.agent.avoid_fragments({west.number: PAYLOAD})
