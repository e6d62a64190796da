"""A routed network beside a bridged one, on the same switches and tunnels."""

import json
import secrets
import socket
from ipaddress import ip_address, ip_network

import pytest

from tests.lab.datagrams import IcmpError, anywhere, arrivals, converse, error_for, nothing_waits, udp
from tests.lab.running import PATIENCE
from tests.lab.traffic import Capture, Pings, mac_of, reach, transfer
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

OHIO, IDAHO = ("198.19.1.1", "2001:db8:1::1"), ("198.19.2.1", "2001:db8:2::1")
CAMERA, RECORDER = ("198.19.1.2", "2001:db8:1::2"), ("198.19.2.2", "2001:db8:2::2")
V4, V6 = 0, 1


def office(**keys):
    def port(switch, gateways, **more):
        return {
            "switch": switch,
            "interface": "lan1",
            "gateways": [f"{gateways[0]}/24", f"{gateways[1]}/64"],
        } | more

    # The second covers the address of every switch's uplink.
    routes = [{"to": to, "via": RECORDER[V4]} for to in ("198.19.128.0/17", "203.0.113.0/24")]
    return {
        "office": {"kind": "l3", "ports": [port("ohio", OHIO), port("idaho", IDAHO, routes=routes)], **keys}
    }


@pytest.fixture(scope="module")
def routed(shared_plant):
    with (
        shared_plant.routed_host("camera", f"{CAMERA[V4]}/24", f"{CAMERA[V6]}/64"),
        shared_plant.routed_host("recorder", f"{RECORDER[V4]}/24", f"{RECORDER[V6]}/64"),
    ):
        shared_plant.change(networks=office())
        shared_plant.settle()
        shared_plant.await_hubs(ohio="east", idaho="west")
        yield shared_plant


@pytest.mark.parametrize("family", [V4, V6], ids=["IPv4", "IPv6"])
class TestEachFamily:
    def test_the_first_packet_to_a_host_never_seen_arrives(self, routed, family):
        address = str(ip_address(RECORDER[family]) + 40)
        routed.ip("recorder", f"address add {address} dev eth0{' nodad' * family}")
        with udp(routed, "recorder", address) as listener, udp(routed, "camera", CAMERA[family]) as sender:
            sender.sendto(only := secrets.token_bytes(500), listener.getsockname())
            assert listener.recv(2048) == only
        routed.ip("recorder", f"address del {address}/{128 if family else 32} dev eth0")

    def test_tcp_crosses_both_ways(self, routed, family):
        for client, server, address in (("camera", "recorder", RECORDER), ("recorder", "camera", CAMERA)):
            sent, arrived = transfer(routed, client, server, address[family], 2)
            assert arrived == sent

    def test_a_traceroute_shows_both_gateways_and_then_the_host(self, routed, family):
        expired, closed = ((11, 0), (3, 3)) if family == V4 else ((3, 0), (1, 4))
        hops = [error_for(routed, "camera", RECORDER[family], ttl=ttl) for ttl in (1, 2, 3)]
        assert hops == [
            IcmpError(*expired, OHIO[family]),
            IcmpError(*expired, IDAHO[family]),
            IcmpError(*closed, RECORDER[family]),
        ]

    def test_gateways_answer_pings_from_near_and_far(self, routed, family):
        for gateway in (OHIO, IDAHO):
            assert f"from {gateway[family]}" in routed.run(
                "camera", "ping", "-nc1", f"-w{PATIENCE}", gateway[family]
            )

    def test_the_sender_is_told_of_a_missing_route_or_host(self, routed, family):
        no_route, no_host = ((3, 0), (3, 1)) if family == V4 else ((1, 0), (1, 3))
        nowhere, nobody = ("192.0.2.1", "2001:db8:99::1")[family], str(ip_address(RECORDER[family]) + 99)
        assert error_for(routed, "camera", nowhere) == IcmpError(*no_route, OHIO[family])
        assert error_for(routed, "camera", nobody) == IcmpError(*no_host, IDAHO[family])

    def test_a_full_size_packet_draws_too_big_and_then_arrives_in_fragments(self, routed, family):
        for host, there in (("camera", RECORDER[family]), ("recorder", CAMERA[family])):
            error = error_for(routed, host, there, size=(1472, 1452)[family])
            assert error[:2] == ((3, 4), (2, 0))[family]
            assert 1390 <= error.mtu <= 1408
        converse(routed, "camera", "recorder", RECORDER[family], size=4000)


def test_a_static_route_that_covers_the_wan_leaves_the_tunnels_alone(routed):
    for address in ("198.19.200.1", routed.address("east")):
        routed.ip("recorder", f"address add {address} dev lo")
        converse(routed, "camera", "recorder", address)
        routed.ip("recorder", f"address del {address}/32 dev lo")
    reach(routed, "plc", "198.18.0.2")
    assert {tunnel["state"] for tunnel in routed.status()["tunnels"]} == {"up"}


def test_a_false_source_is_dropped_and_counted(routed):
    before = routed.switch("ohio")["drops"]["spoofed"]
    routed.ip("camera", "address add 198.19.2.77 dev lo")
    with (
        udp(routed, "recorder", RECORDER[V4]) as listener,
        udp(routed, "camera", "198.19.2.77") as liar,
        udp(routed, "camera", CAMERA[V4]) as honest,
    ):
        liar.sendto(b"false", listener.getsockname())
        honest.sendto(b"true", listener.getsockname())
        assert arrivals(listener, b"true") == []
    routed.ip("camera", "address del 198.19.2.77/32 dev lo")
    wait_until(lambda: routed.switch("ohio")["drops"]["spoofed"] == before + 1, "the count", PATIENCE)


def test_a_scan_harms_neither_the_agent_nor_other_hosts(routed):
    subnet = ip_network(f"{IDAHO[V6]}/64", strict=False)
    with (
        Pings(routed, "plc", "198.18.0.2", rate=20) as bystander,
        udp(routed, "camera", CAMERA[V6]) as scanner,
    ):
        for number in range(1000, 3000):
            scanner.sendto(b"", (str(subnet[number]), 9))
        reach(routed, "recorder", IDAHO[V4])
        converse(routed, "camera", "recorder", RECORDER[V6])
        bystander.wait_for_answers()
    assert routed.switch("idaho")["online"]


def test_packets_go_round_a_cut_path_and_find_a_new_host_without_a_controller(routed):
    with routed.without_controller():
        routed.command("cut", "idaho", "east")
        routed.command("cut", "ohio", "west")
        try:
            routed.ip("recorder", "address add 198.19.2.60 dev eth0")
            converse(routed, "camera", "recorder", "198.19.2.60")
            converse(routed, "recorder", "camera", CAMERA[V6])
            routed.command("heal", "ohio")
            routed.command("cut", "east")
            converse(routed, "camera", "recorder", RECORDER[V4])
        finally:
            for switch in ("ohio", "idaho", "east"):
                routed.command("heal", switch)
    routed.settle()
    routed.await_hubs(ohio="east", idaho="west")


def test_ip_acls_admit_one_service_with_its_replies_in_both_kinds_of_network(routed):
    def acl(*clients):
        rules = [{"action": "allow", "src": list(clients), "protocol": ["tcp", "udp"], "port": "502-503"}]
        return {"default": "deny", "rules": rules}

    pairs = [("camera", "recorder", CAMERA[f], RECORDER[f]) for f in (V4, V6)]
    pairs += [("plc", "scada", "198.18.0.1", "198.18.0.2"), ("plc", "historian", "198.18.0.1", "198.18.0.4")]
    routed.change(networks=office(ip_acl=acl(*CAMERA)), ip_acl=acl("198.18.0.1"))
    for client, server, here, there in pairs:
        sent, arrived = transfer(routed, client, server, there, 1, port=502)
        assert arrived == sent
        converse(routed, client, server, there, port=502, size=3000)
        with (
            udp(routed, client, here, 502) as near,
            udp(routed, client, here) as asker,
            udp(routed, server, there, 503) as far,
            udp(routed, server, anywhere(there), 504) as closed,
        ):
            closed.sendto(b"from the wrong side", near.getsockname())
            asker.sendto(b"to the wrong port", (there, 504))
            asker.sendto(b"question", (there, 503))
            far.sendto(b"answer", far.recvfrom(99)[1])
            assert asker.recv(99) == b"answer"
            assert nothing_waits(near, closed)
    for report in json.loads(routed.hipwan("acl", "--json").stdout)["acls"]:
        allowed, default = report["rules"]
        assert min(allowed["hits"], allowed["rechecks"], default["hits"]) > 0


def test_a_new_rule_stops_a_connection_that_is_open(routed):
    routed.change(networks=office())
    with routed.socket("recorder") as listener, routed.socket("camera") as client:
        listener.bind((RECORDER[V4], 2323))
        listener.listen()
        client.settimeout(PATIENCE)
        client.connect(listener.getsockname())
        with (
            listener.accept()[0] as server,
            Capture(routed, "camera") as near,
            Capture(routed, "recorder") as far,
        ):
            deny = {"action": "deny", "dst": RECORDER[V4], "protocol": "tcp", "port": 2323}
            routed.change(networks=office(ip_acl={"rules": [deny]}))
            server.send(said := secrets.token_bytes(16))
            converse(routed, "camera", "recorder", RECORDER[V4])
            client.send(asked := secrets.token_bytes(16))
            converse(routed, "camera", "recorder", RECORDER[V4])
            for end in (server, client):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
    assert not near.holding(said)
    assert not far.holding(asked)


def test_a_connection_that_is_now_denied_does_not_hold_up_one_the_other_way(routed):
    ends = {"camera": CAMERA[V4], "recorder": RECORDER[V4]}
    with (
        udp(routed, "camera", CAMERA[V4], 47808) as camera,
        udp(routed, "recorder", RECORDER[V4], 47808) as recorder,
    ):
        for host, sender, receiver in (("camera", camera, recorder), ("recorder", recorder, camera)):
            acl = {"default": "deny", "rules": [{"action": "allow", "src": ends[host]}]}
            routed.change(networks=office(ip_acl=acl))

            def arrived(sender=sender, receiver=receiver):
                sender.sendto(b"who is there", receiver.getsockname())
                return not nothing_waits(receiver)

            wait_until(arrived, f"a datagram from {host}", PATIENCE)


def test_a_mac_acl_judges_the_two_hosts_of_a_routed_packet(routed):
    camera, recorder = (mac_of(routed, host).hex(":") for host in ("camera", "recorder"))
    acl = {"default": "deny", "rules": [{"action": "allow", "between": [camera, recorder]}]}
    routed.change(networks=office(mac_acl=acl))
    converse(routed, "camera", "recorder", RECORDER[V6])
    acl["rules"].insert(0, {"action": "deny", "src": camera, "dst": recorder, "ethertype": "ipv4"})
    routed.change(networks=office(mac_acl=acl))
    with Capture(routed, "recorder") as capture, udp(routed, "camera", CAMERA[V4]) as sender:
        sender.sendto(denied := secrets.token_bytes(16), (RECORDER[V4], 9))
        converse(routed, "camera", "recorder", RECORDER[V6])
    assert not capture.holding(denied)
