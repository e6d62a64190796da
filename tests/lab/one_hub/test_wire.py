"""A network's frames leave a WAN port only inside ESP, and enter only out of ESP."""

import secrets
import socket
import struct

import pytest

from tests.lab import wan
from tests.lab.running import PATIENCE
from tests.lab.traffic import Capture, Pings, WanCapture, checksum, frame, mac_of, reach, send, transfer
from tests.waiting import wait_until

SWITCHES = ("east", "ohio", "idaho", "texas")
SCADA = "198.18.0.2"
TLS_CLIENT_HELLO = b"\x16\x03"


def dropped(lab, switch, kind):
    return lab.switch(switch)["drops"][kind]


def refused_and_counted(lab, kind, marker, attempt):
    """Make the attempt on idaho, and show that it was counted as `kind` and that its host never saw it."""
    before = dropped(lab, "idaho", kind)
    with Capture(lab, "scada") as scada:
        attempt()
        wait_until(lambda: dropped(lab, "idaho", kind) > before, f"the {kind} counter to rise", PATIENCE)
        send(lab, "plc", last := frame(secrets.token_bytes(16), mac_of(lab, "plc")))
        scada.wait_for(last)
    assert not scada.holding(marker)


def recorded_esp(lab, marker):
    """Send a frame to scada, and return the ESP packet that took it from the hub to idaho."""
    reach(lab, "plc", SCADA)
    with WanCapture(lab) as capture, Capture(lab, "scada") as scada:
        send(lab, "plc", frame(marker.ljust(1000), mac_of(lab, "plc")))
        scada.wait_for(marker)
    (packet,) = wan.esp(capture, lab.address("east"), lab.address("idaho"), longer_than=1000)
    return packet.payload


def bare_vxlan(marker):
    return struct.pack("!II", 0x08000000, 1 << 8) + frame(marker, bytes.fromhex("0200000000bb"))


@pytest.mark.parametrize("source", ["its hub's WAN address", "its hub's LSI"])
def test_bare_vxlan_reaches_no_host(demo, source):
    marker = secrets.token_bytes(16)
    east, idaho = demo.address("east"), demo.address("idaho")

    def attempt():
        if source == "its hub's LSI":
            wan.inject(demo, demo.wiring("east")["lsi"], idaho, 4789, bare_vxlan(marker))
        wan.inject(demo, east, idaho, 4789, bare_vxlan(marker))

    refused_and_counted(demo, "cleartext", marker, attempt)


def test_replayed_esp_reaches_no_host(demo):
    packet = recorded_esp(demo, marker := secrets.token_bytes(16))
    ends = demo.address("east"), demo.address("idaho")
    refused_and_counted(demo, "replayed", marker, lambda: wan.inject(demo, *ends, 10500, packet))


def test_altered_esp_reaches_no_host(demo):
    packet = recorded_esp(demo, marker := secrets.token_bytes(16))
    # A sequence number that has not been used, so that only the integrity check can stop it.
    altered = packet[:4] + (int.from_bytes(packet[4:8]) + 100_000).to_bytes(4) + packet[8:]
    ends = demo.address("east"), demo.address("idaho")
    refused_and_counted(demo, "unauthentic", marker, lambda: wan.inject(demo, *ends, 10500, altered))


def test_a_switch_neither_answers_nor_routes_for_its_lan(demo):
    """Even one that is a router otherwise must not pass a host's packet to the WAN."""
    marker, plc = secrets.token_bytes(16), mac_of(demo, "plc")
    port = bytes.fromhex(demo.run("ohio", "cat", "/sys/class/net/lan0/address").replace(":", ""))
    own = socket.inet_aton("198.18.0.1")
    ends = own + socket.inet_aton(demo.address("controller"))
    header = struct.pack("!BBHHHBB", 0x45, 0, 44, 1, 0, 64, socket.IPPROTO_UDP)
    to_wan = header + checksum(header + ends) + ends + struct.pack("!HHHH", 9, 9, 24, 0) + marker
    who_has = (
        struct.pack("!HHBBH", 1, 0x800, 6, 4, 1)
        + plc
        + own
        + bytes(6)
        + socket.inet_aton(demo.address("ohio"))
    )
    demo.run("ohio", "sysctl", "-w", "net.ipv4.ip_forward=1")
    try:
        with WanCapture(demo) as capture, Capture(demo, "plc") as host:
            send(demo, "plc", frame(to_wan, plc, port, b"\x08\0"), frame(who_has, plc, ethertype=b"\x08\x06"))
            reach(demo, "plc", SCADA)
    finally:
        demo.run("ohio", "sysctl", "-w", "net.ipv4.ip_forward=0")
    assert not capture.holding(marker)
    assert not [each for each in host.frames if each[6:12] == port]


@pytest.mark.timeout(900)
def test_from_power_on_to_power_off_the_wan_holds_hip_esp_and_tls_and_no_cleartext(demo):
    marker = secrets.token_bytes(16)
    demo.stop(*SWITCHES)
    # With its neighbour known, the host keeps sending the marker even while no switch is there to carry it.
    demo.run(
        "plc", "ip", "neighbour", "replace", SCADA, "lladdr", mac_of(demo, "scada").hex(":"), "dev", "eth0"
    )
    try:
        with WanCapture(demo) as capture, Pings(demo, "plc", SCADA, 20, marker * 8) as pings:
            demo.start(*SWITCHES)
            pings.wait_for_answers(10)
            with Capture(demo, "scada") as scada:
                send(demo, "plc", frame(marker * 93, mac_of(demo, "plc")))
                scada.wait_for(marker * 93)
            sent, arrived = transfer(demo, "plc", "scada", SCADA, 1, block=marker * 30000)
            assert arrived == sent
            demo.stop(*SWITCHES)
    finally:
        demo.run("plc", "ip", "neighbour", "delete", SCADA, "dev", "eth0")

    assert not capture.holding(marker)
    plc = mac_of(demo, "plc")
    assert not [each for each in capture.holding(plc) if plc in wan.without_tcp_options(each)]
    seen = wan.packets(capture)
    kinds = {packet.kind for packet in seen} - {"fragment", "ICMP"}
    assert kinds == {"I1", "R1", "I2", "R2", "UPDATE", "probe", "ESP", "OpenFlow", "channel"}
    for kind in ("OpenFlow", "channel"):
        assert any(p.payload.startswith(TLS_CLIENT_HELLO) for p in seen if p.kind == kind)
    assert not capture.holding(b'"type"')
