"""The engine when a peer's address changes, or its own."""

import socket
import time
from ipaddress import ip_address

import pytest

from hipwan_channel import DropCounters
from hipwan_hip import HIP_PORT, Endpoint
from tests.agent.engine_rig import (
    FAR,
    LSI,
    NEAR,
    OTHER,
    PEER,
    ScapyPeer,
    Tunnel,
    needs_root,
    new_sa,
    plain_frame,
    vxlan,
    wan,
)
from tests.waiting import wait_until

pytestmark = needs_root

FRAME = plain_frame(b"open the valve")


@pytest.fixture
def tunnel(request, tmp_path):
    with wan() as namespaces:
        yield Tunnel(namespaces, tmp_path, **getattr(request, "param", {}))


class Elsewhere:
    def __init__(self, tunnel, address=FAR[4], port=40000):
        self.endpoint = Endpoint(ip_address(address), port)
        self._socket = tunnel.far.socket(
            socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM
        )
        self._socket.bind((address, port))

    def send(self, packet):
        self._socket.sendto(packet, (NEAR[self.endpoint.address.version], HIP_PORT))


def strays_so_far(tunnel):
    """News and HIP packets keep their order on the way to the agent."""
    tunnel.agent.hip.clear()
    tunnel.peer.send(bytes(4) + b"fence")
    wait_until(lambda: tunnel.agent.hip, "the HIP packet")
    return tunnel.agent.strays


@pytest.mark.parametrize(
    ("address", "port"),
    [(FAR[4], 40000), ("198.19.0.3", HIP_PORT), (FAR[6], HIP_PORT)],
    ids=["port", "address", "family"],
)
def test_esp_from_elsewhere_is_accepted_and_reported_and_moves_nothing(tunnel, address, port):
    tunnel.far.ip("address add 198.19.0.3/24 dev wan0")
    moved = Elsewhere(tunnel, address, port)
    moved.send(tunnel.peer.seal(vxlan(FRAME, 0)))
    assert tunnel.tap.receive() == FRAME
    assert strays_so_far(tunnel) == [(PEER.number, moved.endpoint)]
    tunnel.assert_next_on_wan_is_a_fresh_frame()


@pytest.mark.parametrize("tunnel", [{"version": 4}, {"version": 6}], ids=["ipv4", "ipv6"], indirect=True)
def test_esp_that_is_at_home_replayed_or_altered_is_not_reported(tunnel):
    moved = Elsewhere(tunnel, str(tunnel.peer.endpoint.address))
    packet = tunnel.peer.seal(vxlan(FRAME, 0))
    tunnel.peer.send(packet)
    assert tunnel.tap.receive() == FRAME
    moved.send(packet)
    moved.send(tunnel.peer.seal(vxlan(FRAME, 0))[:-16] + bytes(16))
    assert strays_so_far(tunnel) == []
    assert tunnel.agent.drops() == DropCounters(replayed=1, unauthentic=1)


def test_a_datagram_from_port_zero_does_not_pass_for_news(tunnel):
    raw = tunnel.far.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP)
    news = (40000).to_bytes(2) + PEER.number.to_bytes(4)
    raw.sendto(bytes(2) + HIP_PORT.to_bytes(2) + (18).to_bytes(2) + bytes(2 + 4) + news, (NEAR[4], 0))
    assert strays_so_far(tunnel) == []
    assert tunnel.agent.drops() == DropCounters(malformed=1)


def test_news_is_repeated_five_times_a_second_at_most_for_each_peer(tunnel):
    moved, others = Elsewhere(tunnel), new_sa(0x1008)
    tunnel.run(tunnel.backend.set_peers(LSI, [PEER, OTHER]))
    tunnel.run(tunnel.backend.install_inbound(OTHER.number, others, tunnel.peer.endpoint))
    start = time.monotonic()

    def reported_thrice():
        for _ in range(10):
            moved.send(tunnel.peer.seal(vxlan(FRAME, 0)))
        return len(tunnel.agent.strays) >= 3

    wait_until(reported_thrice, "the news to be repeated")
    moved.send(tunnel.peer.seal(vxlan(FRAME, 0), sa=others))
    peers = [number for number, _ in strays_so_far(tunnel)]
    assert peers.count(PEER.number) <= 1 + 5 * (time.monotonic() - start)
    assert peers.count(OTHER.number) == 1


@pytest.mark.parametrize("version", [4, 6])
def test_new_sas_work_after_the_switch_has_lost_its_address(tunnel, version):
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    tunnel.near.ip(f"address delete {NEAR[4]}/24 dev wan0")
    tunnel.near.ip("address add 198.19.0.9/24 dev wan0")
    old = tunnel.peer.inbound
    tunnel.peer.socket.close()
    peer = tunnel.peer = ScapyPeer(tunnel.far, version)
    peer.inbound, peer.engine = new_sa(0x1002), {4: "198.19.0.9", 6: NEAR[6]}[version]
    tunnel.run(tunnel.backend.install_inbound(PEER.number, peer.inbound, peer.endpoint))
    tunnel.run(tunnel.backend.install_outbound(PEER.number, peer.outbound, peer.endpoint))
    tunnel.run(tunnel.backend.remove_inbound(PEER.number, old.spi))
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    assert strays_so_far(tunnel) == []
