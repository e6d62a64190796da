"""Asking real switches where hosts are, and what becomes of a frame."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from hipwan_lab import _rest
from hipwan_lab._error import LabError
from tests.lab.running import PATIENCE
from tests.lab.traffic import Pings, frame, mac_of, reach
from tests.lab.two_hubs.test_routing import CAMERA, IDAHO, RECORDER, V4, V6, office
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

PLC, SCADA, HISTORIAN = "198.18.0.1", "198.18.0.2", "198.18.0.4"
STRANGER, OTHER = "02:00:00:00:00:66", "02:00:00:00:00:67"


def get(lab, path, **query):
    return _rest.call(lab.lab, "GET", f"{path}?{urlencode(query)}")


def fate(lab, src, dst, **query):
    return get(lab, "trace", src=src, dst=dst, **query)["sentence"]


def await_fate(lab, sentence, *ends, **query):
    def has_come():
        print(found := fate(lab, *ends, **query))  # pytest shows these if it never does
        return found == sentence

    wait_until(has_come, sentence, PATIENCE)


@pytest.fixture(scope="module")
def lab(shared_plant):
    with (
        shared_plant.routed_host("camera", f"{CAMERA[V4]}/24", f"{CAMERA[V6]}/64"),
        shared_plant.routed_host("recorder", f"{RECORDER[V4]}/24", f"{RECORDER[V6]}/64"),
    ):
        telnet = {"action": "deny", "protocol": "tcp", "port": 23}
        rules = [{"action": "allow", "src": OTHER}, {"action": "deny", "src": STRANGER}]
        shared_plant.change(
            networks=office(ip_acl={"rules": [telnet]}), mac_acl={"rules": rules}, ip_acl={"rules": [telnet]}
        )
        shared_plant.settle()
        shared_plant.await_hubs(ohio="east", idaho="west")
        reach(shared_plant, "plc", SCADA)
        reach(shared_plant, "camera", RECORDER[V4])
        yield shared_plant
    # Their IPv6 would chatter in the tests that follow.
    for host in ("camera", "recorder", "historian"):
        shared_plant.run(host, "sysctl", "-w", "net.ipv6.conf.eth0.disable_ipv6=1")


@pytest.fixture(scope="module")
def macs(lab):
    return [mac_of(lab, host).hex(":") for host in ("plc", "scada")]


def test_the_command_shows_each_hop_and_ends_in_a_sentence(lab):
    lines = lab.hipwan("trace", "--src", PLC, "--dst", SCADA, "--size", 1200).stdout.splitlines()
    assert lines[1].startswith("  ohio: in by port lan0, out by the tunnel to east (up, MTU 140")
    assert lines[-1] == "delivered at idaho on lan0"


def test_an_acl_is_named_with_its_rule(lab, macs):
    denied = fate(lab, "0200.0000.0066", macs[1], switch="ohio")
    assert denied == "dropped at ohio by rule 2 of plant's MAC ACL"
    telnet = fate(lab, PLC, SCADA, src_mac=macs[0], dst_mac=macs[1], port=23)
    assert telnet == "dropped at ohio by rule 1 of plant's IP ACL"
    assert fate(lab, CAMERA[V6], RECORDER[V6], port=23) == "dropped at ohio by rule 1 of office's IP ACL"
    assert fate(lab, CAMERA[V6], RECORDER[V6]).endswith(("on lan1", "would ask for it"))
    assert fate(lab, CAMERA[V4], RECORDER[V4], protocol=47) == "delivered at idaho on lan1"
    assert fate(lab, *macs) == "delivered at idaho on lan0"


def test_an_unknown_destination_is_flooded_and_a_trace_teaches_nothing(lab):
    flooded = fate(lab, OTHER, "02-00-00-00-00-99", switch="ohio", network="plant")
    assert flooded.startswith("flooded to east/lan0, idaho/lan0, since")
    assert not lab.knows("ohio", bytes.fromhex(OTHER.replace(":", "")))
    unknown = lab.hipwan("trace", "--src", OTHER, "--dst", STRANGER, check=False)
    assert unknown.returncode == 1
    assert "--from SWITCH" in unknown.stderr


@pytest.mark.parametrize(
    ("dst", "more", "sentence"),
    [
        (RECORDER[V4], {"port": 80}, "delivered at idaho on lan1"),
        ("198.19.200.1", {}, "delivered at idaho on lan1"),
        ("198.19.2.1", {}, "delivered at idaho to its gateway 198.19.2.1"),
        ("198.19.2.77", {}, "held at idaho: the gateway has not found 198.19.2.77 yet"),
        ("198.19.7.7", {}, "dropped at east: office has no route to 198.19.7.7"),
        (RECORDER[V4], {"size": 1500}, "dropped at ohio: 1500 bytes do not fit the tunnel to east"),
        (SCADA, {}, f"never delivered: {CAMERA[V4]} is in network office, and {SCADA} in plant"),
    ],
)
def test_the_fate_of_a_routed_packet(lab, dst, more, sentence):
    assert fate(lab, CAMERA[V4], dst, network="office", **more).startswith(sentence)


def test_a_false_source_is_dropped(lab):
    sentence = fate(lab, "198.19.9.9", RECORDER[V4], switch="ohio", network="office")
    assert sentence == "dropped at ohio: the source is false, since 198.19.9.9 is not behind port lan1"


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("trace?src=198.18.0.1&dst=::1", "two IP versions"),
        ("trace?src=::2&dst=::1&switch=ohoi", "did you mean"),
        ("trace?src=::2&dst=::1&switch=west", "no such port"),
        ("trace?src=::2&dst=::1&port=70000", "65535"),
        ("find?address=plc", "not an address"),
        ("find?address=::1&network=", "not defined"),
        ("switches/nowhere/hosts", "not defined"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(lab, path, refusal):
    with pytest.raises(LabError, match=refusal):
        _rest.call(lab.lab, "GET", path)


def test_a_host_is_found_by_mac_or_ip(lab, macs):
    def where(address, **query):
        (place,) = get(lab, "find", address=address, **query)["places"]
        return place["switch"], place["interface"], place["network"], place["evidence"]

    assert where(macs[1].upper().replace(":", "")) == ("idaho", "lan0", "plant", "learned")
    assert where(RECORDER[V4], network="office") == ("idaho", "lan1", "office", "learned")
    assert where("198.19.1.99", network="office") == ("ohio", "lan1", "office", "subnet")
    with lab.routed_host("historian", "2001:db8:9::4/64"):
        assert where("2001:db8:9::4") == ("east", "lan0", "plant", "answered")
    assert macs[0] in lab.hipwan("find", PLC).stdout


def test_a_switch_tells_of_its_tunnels_ports_hosts_and_flows(lab, macs):
    assert "aes-256-gcm" in lab.hipwan("show", "ohio").stdout
    wait_until(lambda: get(lab, "switches/ohio/state", doctor=False)["tunnels"][0]["rates"], "a rate")
    state = get(lab, "switches/ohio/state")
    east = state["tunnels"][0]
    assert (east["peer"], east["state"]) == ("east", "up")
    assert east["exchange_round_trip_ms"] >= 10
    assert east["rates"][-1]["rx_bits_per_s"] > 0
    assert state["ports"][0]["gates"] == [{"network": "plant", "vlan": None, "open": True}]
    assert "Open vSwitch" in {finding["check"] for finding in state["doctor"]}

    hosts = {(h["mac"], h["interface"], h["behind"]) for h in get(lab, "switches/ohio/hosts")["items"]}
    assert {(macs[0], "lan0", None), (macs[1], None, "hubs")} <= hosts
    page = get(lab, "switches/ohio/flows", limit=5, offset=5)
    assert (len(page["items"]), page["total"]) == (5, len(lab.planned_flows("ohio")))
    counted = {flow["rule"] for flow in get(lab, "switches/ohio/flows", table=90)["items"] if flow["packets"]}
    assert "the default of the MAC ACL of network plant" in counted


def test_a_host_on_a_vlan_answers_for_its_address(lab):
    lab.change(
        networks={"cameras": {"ports": [{"switch": "ohio", "interface": "lan2", "trunk": [20, 30]}]}}
        | office()
    )
    mac, address = bytes.fromhex("020000000068"), socket.inet_aton("198.18.9.9")
    with lab.socket("robot", socket.AF_PACKET, socket.SOCK_RAW) as raw, ThreadPoolExecutor(1) as thread:
        raw.bind(("eth0", 3))
        raw.settimeout(PATIENCE)
        finding = thread.submit(get, lab, "find", address="198.18.9.9", network="cameras")
        while (asked := raw.recv(128))[38:42] != address:
            pass
        reply = asked[14:20] + b"\0\2" + mac + address + asked[22:32]
        raw.send(frame(reply, mac, asked[6:12], b"\x08\x06", tags=(30,)))
    (place,) = finding.result()["places"]
    assert (place["interface"], place["vlan"], place["mac"]) == ("lan2", 30, mac.hex(":"))
    assert fate(lab, mac.hex(), STRANGER).endswith("but no other port takes it")


def test_a_port_acl_isolation_a_blocked_port_and_a_dark_one(lab, macs):
    intent = lab.intent()
    plant = intent["networks"]["plant"]
    plant["isolate_spokes"] = True
    plant["ports"][0]["mac_acl"] = {"default": "deny", "rules": [{"action": "allow", "src": OTHER}]}
    plant["ports"] += [{"switch": switch, "interface": "lan2"} for switch in ("ohio", "idaho")]
    intent["networks"] |= office()
    intent["switches"]["ohio"]["keying"] = "edge"
    lab.apply(json.dumps(intent))

    assert fate(lab, *macs).endswith(": plant has isolate_spokes")
    denied = fate(lab, macs[0], HISTORIAN, network="plant")
    assert denied == "dropped at east by the default of the MAC ACL of port lan0 in plant"
    fates = {fate(lab, OTHER, STRANGER, switch=switch, interface="lan2") for switch in ("ohio", "idaho")}
    assert sum(each.endswith(": the loop guard has blocked port lan2") for each in fates) == 1
    lab.command("unplug", "idaho/lan1")
    try:
        dark = "dropped at idaho: port lan1 has no link"
        await_fate(lab, dark, CAMERA[V4], RECORDER[V4], network="office")
    finally:
        lab.command("plug", "idaho/lan1")
        # The host at the cable's end has lost its routes with the link.
        lab.ip("recorder", *(f"route replace default via {gateway}" for gateway in IDAHO))


@pytest.mark.parametrize("switch", ["ohio", "east"])
def test_rekeying_changes_every_key_and_loses_nothing(lab, switch):
    def spis():
        return {tunnel["outbound_spi"] for tunnel in lab.agent_status(switch)["tunnels"]}

    lab.change(networks=office(), switches={"ohio": {"keying": "edge"}})
    before = spis()
    with Pings(lab, "plc", SCADA) as pings:
        first = pings.wait_for_answers()
        assert "has new keys with" in lab.hipwan("rekey", switch).stdout
        last = pings.wait_for_answers(20)
    assert set(range(first, last)) <= set(pings.answered)
    wait_until(lambda: spis().isdisjoint(before), "new SPIs", PATIENCE)


def test_a_dead_tunnel_and_an_offline_switch(lab, macs):
    lab.change(networks=office())
    reach(lab, "plc", SCADA)
    lab.kill("idaho", "hipwan-agent")
    try:
        wait_until(lambda: not lab.switch("idaho")["online"], "idaho to be offline", PATIENCE)
        assert fate(lab, *macs).startswith(
            "cannot tell: it reaches idaho, but idaho did not answer: it is offline"
        )
        lab.command("cut", "idaho")
        down = ": the tunnel to idaho is down, and idaho is offline"
        wait_until(lambda: fate(lab, *macs).endswith(down), "the tunnels to die", PATIENCE)
        wait_until(
            lambda: fate(lab, CAMERA[V4], RECORDER[V4], network="office").endswith(down), "both", PATIENCE
        )
    finally:
        lab.command("heal", "idaho")
        lab.start_agent("idaho")
        lab.settle()
