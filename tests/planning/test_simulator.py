"""The simulator against `ofproto/trace`, which learns from a frame that it is given as the bridge would."""

import re
from collections import Counter
from ipaddress import ip_address
from random import Random

import pytest

from hipwan_channel import (
    BFD_MAC,
    LOCAL_COOKIE,
    MANAGEMENT_OFPORT,
    PROBE_ETHERTYPE,
    PROBE_MAC,
    SLOW_PATH_OFPORT,
    Datapath,
    Errand,
    LocalTable,
    errand_address,
    slow_path_address,
)
from hipwan_controller._pipeline import Program
from hipwan_controller._pipeline.flows import Output, flow, match
from hipwan_controller._pipeline.routed.addresses import GATEWAY_MADE, attempt
from hipwan_controller._pipeline.tables import Kind, Side
from tests.planning import frames
from tests.planning.fabric import agents_flows
from tests.planning.frames import BROADCAST, IPV4, Frame, icmpv6, mac, tag
from tests.planning.intents import EVERY_FEATURE, EVERY_ROUTED_FEATURE, planner_of
from tests.planning.open_vswitch import BRIDGE
from tests.planning.simulator import Tables

HEADERS = [
    *[IPV4] * 10,
    *(frames.IPV6, frames.ARP_REQUEST, frames.ARP_REPLY, frames.GOOSE, frames.TOO_BIG_V4, frames.TOO_BIG_V6),
    *(IPV4 | {"udp_dst": 67}, frames.IPV6 | {"udp_dst": 547}, icmpv6(134), icmpv6(135), icmpv6(136)),
]
HOSTS = [mac(number) for number in range(1, 8)]
PROBE, BFD = (int(text.replace(":", ""), 16) for text in (PROBE_MAC, BFD_MAC))
GROUPS = [BROADCAST, 0x0180C2000000, 0x3333FF000001]
USUAL_KINDS = {
    Side.UPLINK: [Kind.DOWN, Kind.DOWN_FLOOD],
    Side.SPOKE: [Kind.UP, Kind.UP, Kind.UP_FLOOD, Kind.RETURN],
    Side.ISOLATED: [Kind.UP, Kind.UP_FLOOD, Kind.RETURN],
    Side.HUB: [Kind.ACROSS, Kind.ACROSS, Kind.ACROSS_FLOOD, Kind.BOUNCE, Kind.DOWN],
}


class Twins:
    """One program in both the simulator and Open vSwitch, which are kept in the same state."""

    def __init__(self, ovs, bridge, plan):
        self._ovs, self._bridge, self._wiring = ovs, bridge, plan.wiring
        tunnels = [tunnel.ofport for tunnel in plan.wiring.tunnels]
        self._vxlan = tunnels if bridge.datapath is Datapath.KERNEL else []
        self._ports = [*tunnels, *(port.ofport for port in plan.wiring.ports)]
        self._add_ports([*self._ports, MANAGEMENT_OFPORT, SLOW_PATH_OFPORT])
        ovs.program(plan.program)
        self.tables = Tables()
        self.tables.load(plan.program)

    def shuffle(self, random):
        """Put ports, gates and the choice of hub in a new state."""
        self.tables.alive = {port for port in self._ports if random.random() < 0.8}
        for port in self._ports:
            alive = port in self.tables.alive
            if port in self._vxlan:
                self._ovs.appctl("bfd/set-forwarding", f"p{port}", str(alive).lower())
            else:
                self._ovs.appctl("netdev-dummy/set-admin-state", f"p{port}", "up" if alive else "down")
        gates = [(gate.domain, gate.ofport) for gate in self._wiring.gates if random.random() < 0.85]
        local = list(agents_flows(gates, random.choice([None, *self._wiring.hubs]), random.random() < 0.2))
        self.tables.load_agents(local)
        tables = (LocalTable.GATES, LocalTable.CHOSEN_HUB, LocalTable.DEAF)
        lines = [*(f"delete table={table}" for table in tables), *map(_addition, local)]
        self._ovs.ofctl("--bundle", "add-flows", BRIDGE, "-", stdin="\n".join(lines))

    def wait(self, milliseconds):
        self.tables.now += (milliseconds + 10) / 1000
        self._ovs.appctl("time/warp", str(milliseconds))
        # Each step is a turn of the main loop, which expires flows and notices ports.
        self._ovs.appctl("time/warp", "10", "1")

    def simulate(self, port, frame):
        outputs = self.tables.receive(port, frame)
        return [(out, sent if out in self._vxlan else sent._replace(tunnel_id=0)) for out, sent in outputs]

    def trace(self, port, frame):
        entry = f"in_port={port}" + f",tun_dst=198.18.1.1,tun_id={frame.tunnel_id}" * (port in self._vxlan)
        text = self._ovs.appctl("ofproto/trace", BRIDGE, entry, bytes(frame).hex())
        actions = text.partition("Datapath actions: ")[2].splitlines()[0]
        return list(self._execute(actions, frame._replace(tunnel_id=0))), text

    def _execute(self, actions, frame):
        tunnel = None
        for action in re.findall(r"set\(.*?\)\)+|\w+\(.*?\)|\w+", actions):
            values = dict(re.findall(r"(\w+)=([\w:.]+)", action))
            if action.isdigit():
                port = self._ofports[int(action)]
                yield (
                    (tunnel[0], frame._replace(tunnel_id=tunnel[1])) if port in self._vxlan else (port, frame)
                )
            elif action.startswith("push_vlan"):
                frame = frame._replace(tags=(tag(int(values["vid"]), int(values["pcp"])), *frame.tags))
            elif action == "pop_vlan":
                frame = frame._replace(tags=frame.tags[1:])
            elif action.startswith("set(eth("):
                frame = frame._replace(
                    **{end: int(text.replace(":", ""), 16) for end, text in values.items()}
                )
            elif action.startswith(("set(ipv4(", "set(ipv6(", "set(arp(")):
                frame = frame._replace(headers=frame.headers | _changes(action[4:-1], frame.headers))
            elif action.startswith("set(tunnel("):
                tunnel = self._vxlan[int(values["dst"].rpartition(".")[2])], int(values["tun_id"], 16)
            else:
                assert action.startswith(("drop", "meter(")), actions

    def _add_ports(self, ports):
        commands = [
            word
            for name in self._ovs.vsctl("list-ports", BRIDGE).split()
            for word in ("--", "del-port", name)
        ]
        if commands:
            self._ovs.vsctl(*commands)
        commands = []
        for port in ports:
            commands += ["--", "add-port", BRIDGE, f"p{port}", "--", "set", "Interface", f"p{port}"]
            commands += [f"ofport_request={port}", "type=vxlan" if port in self._vxlan else "type=dummy"]
            if port in self._vxlan:
                remote = f"options:remote_ip=198.18.0.{self._vxlan.index(port)}"
                commands += [remote, "options:key=flow", "bfd:enable=true"]
        self._ovs.vsctl(*commands)
        # Leave encapsulation to the datapath, as with the kernel's.
        self._ovs.appctl("dpif/set-dp-features", BRIDGE, "tnl_push_pop", "false")
        numbers = re.findall(r" (\d+)/(\d+):", self._ovs.appctl("dpif/show"))
        self._ofports = {int(number): int(ofport) for ofport, number in numbers}


def _changes(action, headers):
    layer, _, inside = action.partition("(")
    names = {"ttl": "nw_ttl", "hlimit": "nw_ttl", "sip": "arp_spa", "tip": "arp_tpa"}
    changes = {}
    for key, text in re.findall(r"(\w+)=([\w:.]+)", inside):
        value = (
            int(text) if text.isdigit() else _mac(text) if key in ("sha", "tha") else int(ip_address(text))
        )
        changes[names.get(key, f"{layer}_{key}")] = value
    return {name: value for name, value in changes.items() if name in headers}


def _mac(text):
    return int(text.replace(":", ""), 16)


def _addition(local):
    fields = [f"table={local.key.table}", *(f"{name}={value}" for name, value in local.key.match)]
    (answer,) = local.actions
    return f"add cookie={LOCAL_COOKIE},{','.join(fields)},actions=set_field:{answer.value}->{answer.field}"


def random_arrival(random, bridge):
    """Mostly what the port should bring, so that frames get deep into the tables."""

    def rarely(usual, *odd):
        return random.choice(odd) if random.random() < 0.06 else usual

    segment = random.choice(bridge.segments[:1] * 2 + bridge.segments)
    source = rarely(random.choice(HOSTS), *GROUPS)
    frame = Frame(source, rarely(random.choice(HOSTS * 2 + GROUPS), PROBE, BFD), random.choice(HEADERS))
    priority = random.choice([0, 0, 5])
    if segment.lans and random.random() < 0.45:
        lan = random.choice(segment.lans)
        probe = frame._replace(dst=PROBE, headers={"eth_type": PROBE_ETHERTYPE})
        if random.random() < 0.03:
            address = int.from_bytes(slow_path_address(lan.ofport, lan.wire_vlan))
            return SLOW_PATH_OFPORT, probe._replace(dst=address)
        tags = (tag(lan.wire_vlan, priority),) * bool(lan.wire_vlan or priority)
        return lan.ofport, rarely(frame, probe)._replace(tags=rarely(tags, (tag(99),), (*tags, tag(10))))
    tunnel = random.choice(segment.tunnels)
    kind, network = rarely(random.choice(USUAL_KINDS[tunnel.side]), *Kind), rarely(segment.number, 1, 2, 3, 9)
    tags = rarely(random.choice([(), (), (), (tag(0, 5),), (tag(10, priority),)]), (tag(0, 5), tag(30)))
    if bridge.datapath is Datapath.KERNEL:
        return tunnel.ofport, frame._replace(tags=tags, tunnel_id=kind << 13 | network)
    return tunnel.ofport, frame._replace(tags=(tag(network, kind), *tags))


def random_routed_arrival(random, bridge):
    def rarely(usual, *odd):
        return random.choice(odd) if random.random() < 0.1 else usual

    def somewhere(version):
        host = random.choice([1, 2, 2, 2, 3, 255])
        if version == 6:
            return rarely(
                f"2001:db8:{random.choice([0, 1, 1, 3, 100, 999])}::{host}", "fe80::2", "100::8", "ff02::1"
            )
        return rarely(f"198.18.{random.choice([0, 1, 1, 2, 3, 4, 5, 9])}.{host}", "192.0.0.8", "224.0.0.1")

    segment = random.choice(bridge.routed[:1] * 4 + bridge.routed)
    lan = random.choice(segment.lans) if segment.lans else None
    gateway = random.choice(lan.port.gateways) if lan else None
    version = gateway.version if gateway else random.choice([4, 6])
    local, host = (
        rarely(str(gateway.ip + random.choice([1, 1, 2])), somewhere(version)) if lan else None,
        random.choice(HOSTS),
    )
    too_big = frames.TOO_BIG_V4 if version == 4 else frames.TOO_BIG_V6
    ends, ttl = (somewhere(version), somewhere(version)), rarely(64, 0, 1, 2)
    headers = rarely(frames.packet(*ends, ttl=ttl), frames.icmp_packet(*ends, too_big))
    choice = random.random()
    if lan and choice < 0.5:
        headers = random.choice(
            [frames.packet(local, ends[1], ttl=ttl)] * 5
            + [frames.question(local, host, gateway.ip), frames.answer(local, rarely(host, 0, BROADCAST))]
        )
        frame = Frame(host, rarely(int.from_bytes(lan.mac), BROADCAST, HOSTS[0]), headers)
        return lan.ofport, frame._replace(tags=(tag(lan.wire_vlan),) * bool(lan.wire_vlan))
    if choice < 0.6:
        errand = random.choice([Errand.EMIT, Errand.RELEASE, Errand.ROUTE]) if lan else Errand.ROUTE
        where = (0, segment.number) if errand is Errand.ROUTE else (lan.ofport, lan.wire_vlan)
        headers = frames.icmp_packet(*ends, too_big) if errand is Errand.ROUTE else headers
        return SLOW_PATH_OFPORT, Frame(host, int.from_bytes(errand_address(errand, *where)), headers)
    tunnel = random.choice(segment.tunnels)
    kinds = {
        Side.UPLINK: [Kind.DOWN],
        Side.SPOKE: [Kind.UP],
        Side.HUB: [Kind.ACROSS, Kind.RETURN, Kind.DETOUR, Kind.DOWN],
    }
    kind = rarely(random.choice(kinds[tunnel.side]), *Kind)
    source = rarely(host, _mac(GATEWAY_MADE), _mac(attempt(0)))
    frame = Frame(source, _mac(attempt(rarely(0, 1, 1, 2, 4, 5))), headers)
    if bridge.datapath is Datapath.KERNEL:
        return tunnel.ofport, frame._replace(tunnel_id=kind << 13 | segment.number)
    return tunnel.ofport, frame._replace(tags=(tag(segment.number, kind),))


@pytest.fixture(scope="module")
def _stopped_clock(shared_ovs):
    shared_ovs.appctl("time/stop")


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize("switch", ["east", "north", "ohio"])
def test_simulator_and_open_vswitch_send_the_same_frames_out_of_the_same_ports(ovs, switch, datapath):
    planner, random = planner_of(EVERY_FEATURE, drained=["north"]), Random(f"{switch} {datapath}")
    bridge = planner.bridge(switch, datapath)
    twins, fan_outs = Twins(ovs, bridge, planner.plan(switch, datapath)), Counter()
    # A trace does not count as using a flow, so time passes too briefly for any to idle out, or for all.
    for pause in (1, 300, 1100, 300, 1100, 400_000) * 2:
        twins.shuffle(random)
        twins.wait(pause)
        for _ in range(60):
            port, frame = random_arrival(random, bridge)
            outputs, explanation = twins.trace(port, frame)
            assert twins.simulate(port, frame) == outputs, explanation
            fan_outs[min(len(outputs), 2)] += 1
    assert min(fan_outs[0], fan_outs[1], fan_outs[2]) > 20


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize("switch", ["east", "west", "ohio"])
def test_simulator_and_open_vswitch_route_alike(ovs, switch, datapath):
    planner, random = planner_of(EVERY_ROUTED_FEATURE), Random(f"{switch} {datapath}")
    bridge = planner.bridge(switch, datapath)
    twins, exits = Twins(ovs, bridge, planner.plan(switch, datapath)), Counter()
    for pause in (1, 1100, 1100, 400_000) * 2:
        twins.shuffle(random)
        twins.wait(pause)
        for _ in range(80):
            port, frame = random_routed_arrival(random, bridge)
            outputs, explanation = twins.trace(port, frame)
            assert twins.simulate(port, frame) == outputs, explanation
            exits.update(
                [
                    "agent" if out == SLOW_PATH_OFPORT else "tunnel" if out > MANAGEMENT_OFPORT else "LAN"
                    for out, _ in outputs
                ]
                or ["none"]
            )
    assert min(exits.values()) > 10
    assert len(exits) == 3 + any(bridge.gateways())


def test_simulator_refuses_to_choose_between_flows_of_one_priority():
    tables = Tables()
    rivals = flow("a", 0, 5, match(in_port=1), Output(2)), flow("b", 0, 5, match(eth_type=0x0800), Output(3))
    tables.load(Program(rivals, ()))
    assert [port for port, _ in tables.receive(1, Frame(mac(1), mac(2), frames.GOOSE))] == [2]
    with pytest.raises(AssertionError, match="ties with"):
        tables.receive(1, Frame(mac(1), mac(2), IPV4))
