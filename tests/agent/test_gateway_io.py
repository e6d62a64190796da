"""The gateways' socket on a real tap, and their reading of a real Open vSwitch's flows."""

import asyncio
import fcntl
import os
import select
import struct
import time
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace
from ipaddress import IPv4Address

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import ARP, Ether

from hipwan_agent import _mac_watch
from hipwan_agent._ovs import flows
from hipwan_agent._ports import SLOW_PATH
from hipwan_agent._routing import Routing
from hipwan_channel import SPOOFED_TABLE, Errand, LocalTable, Wiring
from tests.agent.engine_rig import Namespace, needs_root
from tests.agent.gateway_rig import (
    FAR,
    HOST,
    HOST_MAC,
    MAC,
    OFPORT,
    OWN,
    VIRTIO,
    Sent,
    answer_from,
    datagram,
    frame,
    gateway,
    ip,
)
from tests.planning.open_vswitch import BRIDGE, OpenVswitch
from tests.waiting import wait_until

_TUNSETIFF, _TUNSETOFFLOAD = 0x400454CA, 0x400454D0
_TAP_WITH_VIRTIO_HEADERS = 0x5002
_CHECKSUMS_AND_TSO = 7


class Tap:
    """The slow path's interface, with the test in the place of Open vSwitch."""

    def __init__(self, namespace):
        self._descriptor = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(
            self._descriptor, _TUNSETIFF, struct.pack("16sH22x", SLOW_PATH.encode(), _TAP_WITH_VIRTIO_HEADERS)
        )
        fcntl.ioctl(self._descriptor, _TUNSETOFFLOAD, _CHECKSUMS_AND_TSO)
        namespace.ip(f"link set {SLOW_PATH} addrgenmode none")
        namespace.ip(f"link set {SLOW_PATH} up")

    def close(self):
        os.close(self._descriptor)

    def write(self, raw):
        os.write(self._descriptor, raw)

    def has_frames(self, within=0):
        return bool(select.select([self._descriptor], [], [], within)[0])

    async def read(self):
        assert await asyncio.to_thread(self.has_frames, 10), "the agent sent nothing"
        return Sent(os.read(self._descriptor, 2**17))


@pytest.fixture
def namespace():
    with ExitStack() as cleanup, (inside := Namespace(cleanup)).entered():
        yield inside


@pytest.fixture
def tap(namespace):
    yield (made := Tap(namespace))
    made.close()


@asynccontextmanager
async def working(own=None):
    routing = Routing()
    routing.set_gateways([own or gateway()])
    async with asyncio.TaskGroup() as tasks:
        work = tasks.create_task(routing.work())
        await asyncio.sleep(0)
        yield routing
        work.cancel()


@needs_root
@pytest.mark.parametrize(
    ("size", "virtio"),
    [(1460, VIRTIO.pack(1, 0, 0, 0, 34, 16)), (65_000, VIRTIO.pack(1, 1, 54, 1460, 34, 16))],
    ids=["full-size", "super-frame"],
)
def test_a_packet_with_an_unfinished_checksum_comes_back_as_it_went(tap, size, virtio):
    async def scenario():
        packet = ip(FAR[4], HOST[4]) / TCP(chksum=1) / os.urandom(size)
        async with working():
            tap.write(frame(Errand.UNRESOLVED, packet, virtio=virtio))
            assert (await tap.read()).packet[ARP].pdst == HOST[4]
            tap.write(frame(Errand.HEARD, answer_from(HOST[4])))
            released, expected = (await tap.read()).raw, frame(Errand.RELEASE, packet, virtio=virtio)
        # The length of the headers is a hint, which the kernel gives anew.
        assert released[:2] + released[4:] == expected[:2] + expected[4:]

    asyncio.run(scenario())


@needs_root
def test_an_unanswered_question_is_repeated_by_the_clock(tap):
    async def scenario():
        async with working():
            start = time.monotonic()
            tap.write(frame(Errand.UNRESOLVED, datagram(FAR[6], HOST[6])))
            assert [(await tap.read()).errand for _ in range(4)] == [Errand.EMIT] * 3 + [Errand.ROUTE]
            assert time.monotonic() - start >= 3

    asyncio.run(scenario())


@needs_root
def test_frames_that_are_not_for_the_gateways_take_no_room_from_those_that_are(tap):
    async def scenario():
        bulk = frame(Errand.RELEASE, datagram(FAR[4], HOST[4], bytes(1400)))
        async with working():
            for start in (b"\x03\x00", b"\x02\x00", bulk[10:12]):
                for _ in range(10_000):
                    tap.write(bulk[:10] + start + bulk[12:])
            tap.write(frame(Errand.ASKED, datagram(HOST[4], OWN[4], bytes(1400))))
            assert (await tap.read()).packet.dst == HOST[4]

    asyncio.run(scenario())


@needs_root
def test_a_backlog_does_not_hold_up_the_event_loop(tap):
    async def scenario():
        async with working():
            flood = frame(Errand.EXPIRED, datagram("0.0.0.0", FAR[4]))
            for _ in range(2000):
                tap.write(flood)
            tap.write(frame(Errand.ASKED, datagram(HOST[4], OWN[4])))
            turns = 0
            while not tap.has_frames():
                turns += 1
                assert turns < 10_000
                await asyncio.sleep(0)
            assert turns >= 2000 // 64

    asyncio.run(scenario())


@needs_root
def test_an_interface_that_is_made_anew_is_followed(namespace):
    async def scenario():
        async with working() as routing:
            for _ in range(2):
                with closing(Tap(namespace)) as tap:
                    routing.listen()
                    tap.write(frame(Errand.ASKED, datagram(HOST[4], OWN[4])))
                    assert (await tap.read()).packet.dst == HOST[4]

    asyncio.run(scenario())


@needs_root
def test_the_last_advertisement_leaves_before_the_port_can_be_removed(tap):
    async def scenario():
        async with working(gateway(f"{OWN[6]}/64", advertises=True)) as routing:
            routing.set_links({OFPORT}, ())
            assert [await tap.read() for _ in range(3)][-1].packet.routerlifetime == 1800
            routing.set_gateways(())
            assert tap.has_frames()
            assert (await tap.read()).packet.routerlifetime == 0

    asyncio.run(scenario())


@pytest.fixture
def ovs(tmp_path, monkeypatch):
    monkeypatch.setenv("OVS_RUNDIR", str(tmp_path))
    monkeypatch.setattr(flows, "BRIDGE", BRIDGE)
    with ExitStack() as cleanup:
        switch = OpenVswitch(cleanup, tmp_path)
        switch.vsctl("add-port", BRIDGE, "lan1", "--", "set", "Interface", "lan1", "type=dummy")
        yield switch


def receive(ovs, packet):
    ovs.appctl("netdev-dummy/receive", "lan1", bytes(Ether(src=HOST_MAC, dst=MAC) / packet).hex())


def test_learned_neighbours_are_read_and_forgotten_one_by_one(ovs):
    domain = gateway().domain
    place = f"load:{domain}->reg0,load:{OFPORT}->reg1"
    learn = f"learn(table={LocalTable.NEIGHBOURS:d},reg0,reg1,xxreg3,load:eth_src->eth_dst,load:1->reg4)"
    ovs.ofctl("add-flow", BRIDGE, f"arp,actions={place},move:arp_spa->reg15,{learn}")
    ovs.ofctl("add-flow", BRIDGE, f"ipv6,actions={place},move:ipv6_src->xxreg3,{learn}")
    addresses = {HOST[4], HOST[6], "2001:db8:1::c612:109"}
    for address in addresses:
        receive(ovs, answer_from(address))

    def read():
        return {str(each.address): each for each in asyncio.run(flows.read_neighbours())}

    wait_until(
        lambda: [each.since_learned >= 2 for each in read().values()] == [True] * 3, "all three to age"
    )
    receive(ovs, answer_from(HOST[6]))
    found = wait_until(
        lambda: (now := read())[HOST[6]].since_learned < now[HOST[4]].since_learned and now, "learning again"
    )
    assert found.keys() == addresses
    assert {(each.domain, each.ofport, each.mac.hex(":")) for each in found.values()} == {
        (domain, OFPORT, HOST_MAC)
    }
    assert found[HOST[4]].since_used >= 2
    asyncio.run(flows.forget_neighbours([found[HOST[4]], replace(found[HOST[6]], domain=domain + 1)]))
    assert read().keys() == addresses - {HOST[4]}


def test_spoofed_packets_are_counted(ovs):
    ovs.ofctl("add-flow", BRIDGE, f"actions=goto_table:{SPOOFED_TABLE}")
    ovs.ofctl("add-flow", BRIDGE, f"table={SPOOFED_TABLE},actions=drop")
    for _ in range(3):
        receive(ovs, datagram(FAR[4], HOST[4]))
    wait_until(lambda: asyncio.run(flows.count_spoofed()) == 3, "the count")


def test_a_gateway_at_its_mac_limit_is_named():
    wiring = Wiring(lsi=IPv4Address("241.0.0.1"), gateways=(own := gateway(), gateway(vlan=0, number=9)))
    [complaint] = _mac_watch.complaints(
        wiring, [flows.Entry(LocalTable.FULL, own.domain, OFPORT, bytes(6), 0, 1, 1)]
    )
    assert complaint.kind == "mac_limit"
    assert "port lan1 of network plant" in complaint.message
