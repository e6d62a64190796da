"""A WAN that hides its MTU. The tests share one lab, and each begins by making the WAN what it needs."""

import json
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from hipwan_lab import _hindrances, _moves
from tests.lab import datagrams, wan
from tests.lab.running import KERNEL_IS_LONG, PATIENCE, RunningLab
from tests.lab.traffic import WanCapture, delivered, frame, mac_of, send
from tests.waiting import wait_until

SPOKES = {"ohio": 1280, "idaho": 1492, "texas": 1500}
SITES = {name: number for number, name in enumerate(("east", *SPOKES), 1)}
TAGGERS = ("ohio", "texas")
INTENT = {
    "switches": {"east": {"role": "hub", "endpoint": "east.example.net"}, **{name: {} for name in SPOKES}},
    "networks": {
        "plant": {
            "ports": [
                {"switch": list(SITES), "interface": "lan0"},
                {"switch": list(TAGGERS), "interface": "trunk", "trunk": [20]},
            ]
        },
        "office": {
            "kind": "l3",
            "ports": [
                {"switch": s, "interface": "lan1", "gateways": [f"198.19.{n}.1/24", f"2001:db8:{n}::1/64"]}
                for s, n in SITES.items()
            ],
        },
        # Not every kernel gives hosts VLAN interfaces, so their switch tags their frames and takes them back.
        **{
            f"tagger-{s}": {
                "ports": [
                    {"switch": s, "interface": "lan2"},
                    {"switch": s, "interface": "tagged", "vlan": 20},
                ]
            }
            for s in TAGGERS
        },
    },
}
KINDS = {
    "l2": ("lan0", SITES, "198.18.0.{}", "2001:db8::{}"),
    "l3": ("lan1", SITES, "198.19.{}.2", "2001:db8:{}::2"),
    "vlan": ("lan2", TAGGERS, "198.18.20.{}", "2001:db8:20::{}"),
}
LAB = {
    "hosts": {
        f"{site}-{kind}": {
            "switch": site,
            "interface": interface,
            "address": [f"{four.format(SITES[site])}/24", f"{six.format(SITES[site])}/64"],
        }
        for kind, (interface, sites, four, six) in KINDS.items()
        for site in sites
    },
    "cables": [[f"{site}/tagged", f"{site}/trunk"] for site in TAGGERS],
    "wan": {"ip": "both", "narrow": {"ohio": 1280, "idaho": 1492}, "filter": ["icmp", "fragments"]},
}
# Direct at each size, and through the hub with two different legs.
PAIRS = [*((spoke, "east") for spoke in SPOKES), ("texas", "ohio")]
_IP_MTU_DISCOVER = 10


class Narrow(RunningLab):
    def paths(self):
        """As each end has found them, with or without the controller."""
        ends = ((name, t) for name in SITES for t in (self.agent_status(name) or {}).get("tunnels", ()))
        return {(name, t["peer"]): t["path"] for name, t in ends if t["up"] and t["path"]}

    def become(self, mtus, *filters):
        for spoke, mtu in mtus.items():
            _hindrances.narrow(self.lab, spoke, None if mtu == 1500 else mtu)
        _hindrances.set_filters(self.lab, filters)
        wanted = {
            ends: (mtu, "fragments" not in filters)
            for spoke, mtu in mtus.items()
            for ends in ((spoke, "east"), ("east", spoke))
        }

        def found():
            return {ends: (path["mtu"], path["fragments_pass"]) for ends, path in self.paths().items()}

        wait_until(lambda: found() == wanted, f"the agents to find {wanted}", PATIENCE)
        for (near, far), path in self.paths().items():
            self._await_payload(near, far, path["payload_mtu"])

    def _await_payload(self, near, far, payload):
        def told():
            return datagrams.error_for(self, f"{near}-l3", f"198.19.{SITES[far]}.2", size=1472).mtu

        wait_until(lambda: told() == payload, f"the data path from {near} to {far} to follow", PATIENCE)

    def use_ip(self, version):
        for spoke in SPOKES:
            if self.lab.layout.uplink(spoke).versions != (version,):
                _moves.move(self.lab, spoke, ip=version)

        def moved():
            notes = (self.lab.disk(name) / "run/tunnels" for name in SITES)
            remotes = [
                json.loads(note.read_text())["remote"] for each in notes for note in each.glob("*.json")
            ]
            return {":" in remote["address"] for remote in remotes} == {version == 6}

        wait_until(lambda: _quietly(moved), f"every tunnel to run over IPv{version}", PATIENCE)
        payload = (1408 if self.datapath == "userspace" else 1400) - 20 * (version == 6)

        def overheads():
            return {path["mtu"] // 4 * 4 - path["payload_mtu"] for path in self.paths().values()}

        wait_until(lambda: overheads() == {1500 - payload}, "the agents to report it", PATIENCE)

    def exchange(self, kind, a, b, *, version, df=True):
        """Send by TCP in both directions, between hosts that have learned nothing of the path."""
        address, data = KINDS[kind][2 if version == 4 else 3].format(SITES[b]), secrets.token_bytes(60_000)
        hosts, family = (f"{a}-{kind}", f"{b}-{kind}"), socket.AF_INET if version == 4 else socket.AF_INET6
        for host in hosts:
            with self.inside(host):
                Path("/proc/sys/net/ipv4/route/flush").write_text("1")
        with self.socket(hosts[0], family) as near, self.socket(hosts[1], family) as listener:
            for end in (near, listener):
                end.settimeout(PATIENCE)
                end.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, int(df))
            listener.bind((address, 0))
            listener.listen()
            near.connect(listener.getsockname())
            with listener.accept()[0] as far, ThreadPoolExecutor(1) as pool:
                far.settimeout(PATIENCE)
                for sender, receiver in ((near, far), (far, near)):
                    pool.submit(sender.sendall, data)
                    with receiver.makefile("rb") as stream:
                        assert stream.read(len(data)) == data, (kind, a, b, version, df)

    def exchange_all(self):
        with WanCapture(self) as capture:
            for kind, (_, sites, *_) in KINDS.items():
                for pair in (pair for pair in PAIRS if set(pair) <= set(sites)):
                    for version, df in ((4, True), (4, False), (6, True)):
                        self.exchange(kind, *pair, version=version, df=df)
        assert sum(map(len, capture.frames)) > 27 * 2 * 60_000
        assert _fragmented_esp(capture) == []


def _quietly(condition):
    """A note may be read while it is being written."""
    with suppress(ValueError):
        return condition()


def _fragmented_esp(capture):
    return [p.source for p in wan.packets(capture) if p.identification and p.kind != "probe"]


def _full_frame(lab, host):
    return frame(secrets.token_bytes(1500), mac_of(lab, host))


@pytest.fixture(scope="module", params=KERNEL_IS_LONG)
def lab(request, tmp_path_factory):
    (file := tmp_path_factory.mktemp("narrow") / "net.json").write_text(json.dumps({**INTENT, "lab": LAB}))
    with Narrow(file, request.param) as running:
        running.datapath = request.param
        yield running


def test_status_shows_each_path(lab):
    # A spoke that has both may have ended up on either.
    lab.use_ip(4)
    lab.become(SPOKES, "icmp", "fragments")
    overhead = 92 if lab.datapath == "userspace" else 100

    def shown():
        tunnels = lab.status()["tunnels"]
        return {t["b"]: (t["path_mtu"], t["payload_mtu"], t["fragments_pass"]) for t in tunnels}

    wanted = {spoke: (mtu, mtu - overhead, False) for spoke, mtu in SPOKES.items()}
    wait_until(lambda: shown() == wanted, "the controller to hear of it", PATIENCE)
    assert f"1280 {1280 - overhead} are lost east - ohio" in " ".join(lab.hipwan("status").stdout.split())
    (tunnel,) = lab.ask("GET", "switches/ohio/state")["tunnels"]
    assert (tunnel["path_mtu"], tunnel["mtu"], tunnel["fragments_pass"]) == wanted["ohio"]
    assert f"east: up, path MTU 1280, {1280 - overhead} for a frame's payload, fragments are lost" in lab.run(
        "ohio", "hipwan-agent", "status"
    )


def test_trace_says_where_a_packet_is_lost(lab):
    lab.become(SPOKES, "icmp", "fragments")
    datagrams.converse(lab, "texas-l2", "ohio-l2", "2001:db8::2")
    trace = lab.ask("GET", "trace?network=plant&src=2001:db8::4&dst=2001:db8::2&protocol=udp&size=1300")
    assert trace["sentence"].startswith("lost after east: 1300 bytes do not fit the tunnel to ohio")


def test_alarm_says_which_frames_are_lost(lab):
    lab.become(SPOKES, "icmp", "fragments")
    payload, source = lab.paths()["ohio", "east"]["payload_mtu"], mac_of(lab, "ohio-l2")
    fitting = frame(secrets.token_bytes(payload), source)
    assert delivered(lab, "ohio-l2", "east-l2", _full_frame(lab, "ohio-l2"), then=fitting) == [False]

    def alarm():
        send(lab, "ohio-l2", _full_frame(lab, "ohio-l2"))
        example = f"one of 1514 bytes from {source.hex(':')} to ff:ff" if lab.datapath == "userspace" else ""
        return [a["message"] for a in lab.alarms("mtu") if a["switch"] == "ohio" and example in a["message"]]

    (message,) = wait_until(alarm, "an alarm", PATIENCE)
    assert message.startswith("the path to east has an MTU of 1280 and loses IP fragments")
    assert f"more than {payload} bytes" in message
    assert "non-IP, IPv4 without DF" in message


def test_bridged_sender_is_told_to_shrink_where_fragments_are_lost(lab):
    lab.become(SPOKES, "icmp", "fragments")
    datagrams.converse(lab, "texas-l2", "ohio-l2", "198.18.0.2")
    error = datagrams.error_for(lab, "texas-l2", "198.18.0.2", size=1300)
    assert (error.type, error.code, error.mtu) == (3, 4, lab.paths()["east", "ohio"]["payload_mtu"])


@pytest.mark.parametrize("version", [4, 6])
def test_tcp_makes_no_fragments_with_icmp_and_fragments_filtered(lab, version):
    lab.use_ip(version)
    lab.become(SPOKES, "icmp", "fragments")
    lab.exchange_all()


def test_restarted_agent_carries_on_with_what_was_found(lab):
    lab.become(SPOKES, "icmp", "fragments")
    before = {ends: path for ends, path in lab.paths().items() if ends[0] == "east"}
    lab.kill("east", "hipwan-agent")
    (lab.lab.disk("east") / "run/status.json").unlink()
    lab.exchange("vlan", "texas", "ohio", version=6)
    # The routes lose their MTUs, and with no probe answered the next agent cannot find them anew.
    for version in ("-4", "-6"):
        lab.run("east", "ip", version, "route", "flush", "cache")
    rule = "type filter hook input priority 0; udp dport 10500 @th,64,56 0x3b067f drop"
    lab.run("east", "nft", f"table inet deaf {{ chain answers {{ {rule}; }}; }}")
    try:
        lab.start_agent("east")
        wait_until(lambda: before.items() <= lab.paths().items(), "the new agent to know", PATIENCE)
        lab.become(SPOKES, "icmp", "fragments")
        lab.exchange("vlan", "texas", "ohio", version=6)
    finally:
        lab.run("east", "nft", "delete table inet deaf")


def test_paths_that_narrow_and_widen_are_followed_without_the_controller(lab):
    lab.stop("controller")
    try:
        lab.become({"ohio": 1500, "idaho": 1280, "texas": 1404}, "icmp", "fragments")
        lab.exchange_all()
    finally:
        lab.start("controller")


def test_full_frames_cross_and_the_alarm_clears_once_fragments_pass(lab):
    for version in (6, 4):
        lab.use_ip(version)
        lab.become(SPOKES, "icmp")
        for a, b in (*PAIRS, *(pair[::-1] for pair in PAIRS)):
            with WanCapture(lab) as capture:
                delivered(lab, f"{a}-l2", f"{b}-l2", then=_full_frame(lab, f"{a}-l2"))
            assert _fragmented_esp(capture)
    lab.settle()
    wait_until(lambda: not lab.alarms("mtu"), "the alarms to clear", PATIENCE)
