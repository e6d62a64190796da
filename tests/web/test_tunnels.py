"""A real controller and stand-ins for agents: dead tunnels, switches that move, and new keys."""

from concurrent.futures import ThreadPoolExecutor

import click
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hipwan_channel import (
    AskState,
    Complaint,
    Configure,
    Configured,
    PathReport,
    RekeyTunnel,
    SwitchFacts,
    Traffic,
    TunnelFacts,
    TunnelReport,
)
from hipwan_cli._status_text import render_status
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.agent import connected

RING = """
switches: {east: {role: hub}, ohio: {}, idaho: {}}
networks:
  ring: {topology: mesh, ports: [{switch: [ohio, idaho], interface: lan0}]}
"""
DEVICES = {name: Device() for name in ("east", "ohio", "idaho")}
HITS = {name: device.identity.hit for name, device in DEVICES.items()}


@pytest.fixture(scope="module")
def call(shared):
    shared.apply(RING)
    replies = {name: shared.enrol(name, device) for name, device in DEVICES.items()}
    return lambda name, **where: connected(shared, DEVICES[name], replies[name], **where)


def alarm_with(controller, words):
    def find():
        alarms = controller.status()["alarms"]
        return [
            (a["switch"], a["message"]) for a in alarms if a["kind"] == "tunnel" and words in a["message"]
        ]

    wait_until(find, f"a tunnel alarm with {words}")
    return find()


def facts(question, spi):
    keys = {"cipher": "aes-256-gcm", "dh_group": "p384", "post_quantum": True, "outbound_spi": spi}
    tunnels = tuple(TunnelFacts(peer=p, alive=True, traffic=Traffic(), **keys) for p in ("east", "idaho"))
    return SwitchFacts(serial=question.serial, keys_itself=False, tunnels=tunnels, ports=())


def test_alarm_of_a_silent_tunnel_has_its_cause_and_a_hub_and_that_of_a_refusal_is_the_agents(shared, call):
    to_hub = TunnelReport(peer=HITS["east"], alive=True)

    def dead(**fields):
        return to_hub, TunnelReport(peer=HITS["idaho"], alive=False, **fields)

    with call("ohio", address="10.0.0.2", source="127.0.0.2") as ohio:
        with call("idaho", address="10.0.0.2", source="127.0.0.3") as idaho:
            idaho.report(revision=77, tunnels=(to_hub,))
            wait_until(lambda: shared.switch("idaho")["revision"] == 77, "the report")
            ohio.report(tunnels=dead(fault="no answer"))
            [(switch, message)] = alarm_with(shared, "(ohio reports: no answer)")
            assert switch == "ohio"
            assert message.startswith("the tunnel to idaho is down: both are behind NAT")
            assert 'as both reach hub east, give network ring "topology: hub-spoke"' in message

            ohio.report(tunnels=dead(fault="we offer A, it B", refused=True))
            assert alarm_with(shared, "we offer") == [
                ("ohio", "the tunnel to idaho is down: we offer A, it B")
            ]

            file = RING.replace("ohio: {}", "ohio: {identities: rsa}").encode()
            [warning] = shared.request("PUT", "/api/v1/intent", file).json["warnings"]
            assert "from ohio, with identities [rsa], to east and idaho" in warning
            ohio.report(tunnels=dead(fault="no answer"))
            assert alarm_with(shared, "ohio has identities [rsa], and idaho has an identity of kind p384")
        wait_until(lambda: all(a["kind"] != "tunnel" for a in shared.status()["alarms"]), "the alarm to go")
    shared.apply(RING)


@pytest.mark.parametrize("mover", ["east", "idaho"])
def test_hub_or_member_of_a_mesh_that_moves_is_dialled_at_its_new_address(call, mover):
    def await_host(address):
        while True:
            order = ohio.next(Configure)
            ohio.send(Configured(serial=order.serial))
            if (mover, address) in ((tunnel.peer, tunnel.host) for tunnel in order.wiring.tunnels):
                return

    with call("ohio") as ohio:
        for said, meant in (("2001:db8::7", "2001:db8::7"), ("::ffff:192.0.2.7", "192.0.2.7")):
            with call(mover, address=said):
                await_host(meant)


def test_rekey_asks_the_switch_itself_and_returns_once_the_keys_are_new(shared, call):
    with call("ohio") as ohio, ThreadPoolExecutor() as pool:
        rekeying = pool.submit(shared.request, "POST", "/api/v1/switches/ohio/rekey")
        ohio.send(facts(ohio.next(AskState), spi=1))
        assert {ohio.next(RekeyTunnel).peer for _ in range(2)} == {HITS["east"], HITS["idaho"]}
        for spi in (1, 2):
            ohio.send(facts(ohio.next(AskState), spi))
        assert rekeying.result().json == {"switch": "ohio", "rekeyed": ["east", "idaho"], "failed": []}


def test_state_has_the_group_and_whether_the_keys_are_post_quantum(shared, call):
    with call("ohio") as ohio, ThreadPoolExecutor() as pool:
        asking = pool.submit(shared.request, "GET", "/api/v1/switches/ohio/state?doctor=false")
        ohio.send(facts(ohio.next(AskState), spi=1))
        tunnel = asking.result().json["tunnels"][0]
    assert (tunnel["cipher"], tunnel["dh_group"], tunnel["post_quantum"]) == ("aes-256-gcm", "p384", True)


def test_status_and_metrics_have_the_worse_direction_of_a_path_and_its_alarm(shared, call):
    shared.apply(RING)

    def report(channel, peer, complaints=(), **path):
        tunnel = TunnelReport(peer=HITS[peer], alive=True, path=PathReport(**path) if path else None)
        channel.report(tunnels=(tunnel,), complaints=complaints)

    def await_path(*wanted):
        def shown():
            (tunnel,) = (t for t in shared.status()["tunnels"] if {t["a"], t["b"]} == {"ohio", "idaho"})
            return tuple(tunnel[key] for key in ("state", "path_mtu", "payload_mtu", "fragments_pass"))

        wait_until(lambda: shown() == ("up", *wanted), f"the path to be {wanted}")

    with call("ohio") as ohio, call("idaho") as idaho:
        report(ohio, "idaho")
        report(idaho, "ohio")
        await_path(None, None, None)
        report(ohio, "idaho", mtu=1280, payload_mtu=1180, fragments_pass=True)
        await_path(1280, 1180, True)
        complaint = Complaint(kind="mtu", message="frames are lost")
        report(idaho, "ohio", (complaint,), mtu=1492, payload_mtu=1400, fragments_pass=False)
        await_path(1280, 1180, False)
        samples = text_string_to_metric_families(shared.request("GET", "/metrics").body.decode())
        values = {s.name: s.value for family in samples for s in family.samples if "a" in s.labels}
        alarms = [(a["switch"], a["severity"]) for a in shared.status()["alarms"] if a["kind"] == "mtu"]
    names = ("path_mtu_bytes", "payload_mtu_bytes", "fragments_pass")
    assert [values[f"hipwan_tunnel_{name}"] for name in names] == [1280, 1180, 0]
    assert alarms == [("idaho", "warning")]


def test_status_text_names_the_unusual_paths_and_counts_the_rest(shared):
    usual = {"a": "east", "state": "up", "path_mtu": 1500, "payload_mtu": 1400, "fragments_pass": True}
    tunnels = [usual | {"b": f"spoke{number}"} for number in range(40)]
    tunnels[7] |= {"path_mtu": 1280, "payload_mtu": 1180, "fragments_pass": False}
    tunnels[9] = {"a": "east", "b": "old", "state": "up"}
    shared.apply(RING)
    text = click.unstyle(render_status(shared.status() | {"tunnels": tunnels, "alarms": []}))
    assert [" ".join(line.split()) for line in text.splitlines()[-3:]] == [
        "- - - east - old",
        "1280 1180 are lost east - spoke7",
        "1500 1400 pass the other 38",
    ]
