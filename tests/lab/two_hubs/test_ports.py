"""VLANs, trunks, meshes, management addresses, and what a network keeps to itself."""

import secrets
import socket
import struct

import pytest

from hipwan_lab._error import LabError
from tests.lab import wan
from tests.lab.running import PATIENCE
from tests.lab.traffic import (
    Capture,
    Pings,
    WanCapture,
    checksum,
    delivered,
    frame,
    mac_of,
    reach,
    send,
    transfer,
    unique,
)
from tests.waiting import wait_until

SAME_MAC = bytes.fromhex("0200000000dd")
BPDU = bytes.fromhex("0180c2000000")


def lan1(switch, **keys):
    return {"switch": switch, "interface": "lan1", **keys}


def test_untagged_vlan_and_trunk_ports_share_an_interface_and_stay_apart(plant):
    both = ["ohio", "idaho"]
    plant.change(
        networks={
            "office": {"ports": [lan1(both)]},
            "cameras": {"ports": [lan1("ohio", vlan=20), lan1("idaho", vlan=21)]},
            "carrier": {"ports": [lan1(both, trunk=[30, 31])]},
        }
    )
    crossings = {(): (), (20,): (21,), (0xA014,): (0xA015,), (30,): (30,), (0x601F,): (0x601F,)}
    with Capture(plant, "recorder") as recorder, Capture(plant, "scada") as scada:
        expected = []
        # The second round meets the flows that the first has left in the cache.
        for sent, received in [*crossings.items()] * 2:
            strays = ([21], [32], [20, 0xA000], [20, 30], [30, 31])
            send(plant, "camera", *(unique(SAME_MAC, tags=tags) for tags in strays))
            payload = secrets.token_bytes(1500)
            send(plant, "camera", frame(payload, SAME_MAC, tags=sent))
            expected.append(frame(payload, SAME_MAC, tags=received))
            recorder.wait_for(payload)
    assert [each for each in recorder.frames if each[6:12] == SAME_MAC] == expected
    assert not scada.holding(SAME_MAC)


def test_tcp_crosses_a_trunk_with_the_hosts_offloads_on(plant):
    hosts = {"camera": "198.18.30.1", "recorder": "198.18.30.2"}
    try:
        for host, address in hosts.items():
            setup = (
                f"link add link eth0 v30 type vlan id 30\naddress add {address}/24 dev v30\nlink set v30 up"
            )
            plant.lab.run(host, ["ip", "-batch", "-"], setup)
    except LabError as error:
        pytest.skip(f"this kernel has no VLAN devices, so only the guest runs this: {error}")
    try:
        plant.change(ports=[lan1(["ohio", "idaho"], trunk=[30])])
        for client, server in (hosts, reversed(hosts)):
            sent, arrived = transfer(plant, client, server, hosts[server], 2)
            assert arrived == sent
    finally:
        for host in hosts:
            plant.run(host, "ip", "link", "delete", "v30")


def test_a_trunk_learns_each_vlan_by_itself(plant):
    plant.change(
        ports=[
            lan1(["ohio", "idaho"], trunk=[30, 31]),
            {"switch": "ohio", "interface": "lan2", "trunk": [30, 31]},
        ]
    )
    for host, vlan in (("camera", 30), ("robot", 31)):
        assert delivered(plant, host, "recorder", then=unique(SAME_MAC, tags=[vlan])) == []
    calls = {vlan: unique(mac_of(plant, "recorder"), SAME_MAC, tags=[vlan]) for vlan in (30, 31)}
    assert delivered(plant, "recorder", "camera", calls[31], then=calls[30]) == [False]
    assert delivered(plant, "recorder", "robot", calls[30], then=calls[31]) == [False]


def dhcp_discover(source):
    udp = struct.pack("!HHHH", 68, 67, 8 + 46, 0) + secrets.token_bytes(46)
    header, ends = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(udp), 1, 0, 64, 17), bytes(4) + b"\xff" * 4
    return frame(header + checksum(header + ends) + ends + udp, source, ethertype=b"\x08\0")


def router_advertisement(source):
    ends = b"".join(socket.inet_pton(socket.AF_INET6, end) for end in ("fe80::1", "ff02::1"))
    body = b"\x86" + bytes(15) + secrets.token_bytes(32)
    header = struct.pack("!IHBB", 6 << 28, len(body), 58, 255)
    return frame(header + ends + body, source, bytes.fromhex("333300000001"), b"\x86\xdd")


def test_bpdus_and_dhcp_cross_unless_the_network_says_otherwise(plant):
    plc = mac_of(plant, "plc")

    def crossing(receiver):
        bpdu = frame(b"\x42\x42\x03" + secrets.token_bytes(43), plc, BPDU, b"\0\x2e")
        return delivered(
            plant, "plc", receiver, bpdu, dhcp_discover(plc), router_advertisement(plc), then=unique(plc)
        )

    assert crossing("scada") == [True, True, True]
    plant.change(ports=[lan1("ohio")], bpdu="drop", dhcp="local")
    assert crossing("scada") == [False, False, False]
    assert crossing("camera") == [False, True, True]


def test_isolated_spokes_reach_the_hubs_lan_and_not_each_other(plant):
    plant.change(isolate_spokes=True)
    for host in ("plc", "scada"):
        reach(plant, host, "198.18.0.4")
    plc, scada = mac_of(plant, "plc"), mac_of(plant, "scada")
    with Capture(plant, "scada") as capture:
        send(plant, "plc", unique(plc), unique(plc, scada), unique(plc, SAME_MAC))
        reach(plant, "plc", "198.18.0.4")
        reach(plant, "scada", "198.18.0.4")
    assert not [each for each in capture.frames if each[6:12] == plc]


def test_a_mesh_sends_from_site_to_site_with_no_hub_between(plant):
    plant.change(topology="mesh")
    plant.settle()
    reach(plant, "plc", "198.18.0.2")
    with WanCapture(plant) as capture, Pings(plant, "plc", "198.18.0.2", 20, bytes(1000)) as pings:
        pings.wait_for_answers(10)
    assert wan.esp(capture, plant.address("ohio"), plant.address("idaho"), longer_than=1000)
    assert not wan.esp(capture, destination=plant.address("west"), longer_than=1000)
    assert not wan.esp(capture, source=plant.address("east"), longer_than=1000)


def test_a_management_address_reaches_the_switch_itself_and_routes_nothing(plant):
    plant.change(switches={"ohio": {"management": {"network": "plant", "address": "198.18.0.250/24"}}})
    for client, server, address in (("scada", "ohio", "198.18.0.250"), ("ohio", "plc", "198.18.0.1")):
        sent, arrived = transfer(plant, client, server, address, 1)
        assert arrived == sent
    assert plant.run("ohio", "sysctl", "-n", "net.ipv4.conf.hipwan-mgmt.forwarding") == "0\n"

    # This subnet holds the controller's address, and not the switch's own.
    plant.change(switches={"ohio": {"management": {"network": "plant", "address": "203.0.113.1/30"}}})
    (alarm,) = wait_until(lambda: plant.alarms("port"), "an alarm", PATIENCE)
    assert "overlaps the controller's address" in alarm["message"]
    assert plant.wiring("ohio")["management"] is None
    assert "hipwan-mgmt" not in plant.run("ohio", "ip", "link")


def test_a_host_that_stays_silent_is_forgotten_after_the_ageing_time(plant):
    plant.change(ageing="5s")
    delivered(plant, "plc", "scada", then=unique(SAME_MAC))
    assert plant.knows("west", SAME_MAC)
    wait_until(lambda: not plant.knows("west", SAME_MAC), "the host to age out", PATIENCE)
