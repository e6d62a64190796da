"""One switch's flow tables, run as Open vSwitch runs them. `test_simulator.py` compares the two."""

import copy
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address

from hipwan_controller._pipeline.flows import (
    IN_PORT,
    TAGGED,
    Bits,
    Commit,
    DecrementTtl,
    FirstAlive,
    Learn,
    Move,
    Output,
    OutputIfAlive,
    OutputTo,
    PopVlan,
    PushVlan,
    Resubmit,
    SetField,
    Track,
)
from hipwan_controller._pipeline.tables import DEAD

_VLAN_LIMIT = 2
_EVERY_BIT = -1
_NEW, _ESTABLISHED, _REPLY, _TRACKED = 0x01, 0x02, 0x08, 0x20
# Fields that are a part of another, or another name for it.
_PARTS = {
    "vlan_vid": Bits("vlan_tci", 13),
    "vlan_pcp": Bits("vlan_tci", 3, 13),
    "in_port_nxm": Bits("in_port", 16),
}


@dataclass
class _Learned:
    learn: Learn
    actions: tuple
    written: float
    used: float

    def lives(self, now):
        hard, idle = self.learn.hard_timeout, self.learn.idle_timeout
        return not (hard and now > self.written + hard) and not (idle and now > self.used + idle)


class Tables:
    def __init__(self):
        self.now = 0.0
        self.alive = set()
        """The ports that have carrier, and BFD if they are tunnels."""
        self.hits = Counter()
        """By the words of each flow's rule."""
        self.metered = Counter()
        self.connections = set()
        self._flows = {}
        self._agents = {}
        self._learned = defaultdict(dict)

    def load(self, program):
        """Replace the controller's flows. What a `Learn` taught goes when the last with its cookie does."""
        self._flows = _index(program.flows)
        if self._learned:
            learns = {(a.table, a.cookie) for f in program.flows for a in f.actions if type(a) is Learn}
            for table, shapes in self._learned.items():
                for shape, rows in shapes.items():
                    shapes[shape] = {k: row for k, row in rows.items() if (table, row.learn.cookie) in learns}

    def load_agents(self, flows):
        self._agents = _index(flows)

    def forget(self):
        self._learned.clear()
        self.connections.clear()

    def learned(self, table):
        """The living flows of a table, each as the values that it matches, with its actions."""
        shapes = self._learned.get(table, {})
        return {k: row.actions for rows in shapes.values() for k, row in rows.items() if row.lives(self.now)}

    def receive(self, port, frame):
        """Return each port and frame that comes out."""
        passage = _Passage(self, port, frame)
        passage.resubmit(Resubmit(0))
        # A frame does not see the flows that it teaches.
        for learn, shape, key, actions in passage.lessons:
            rows = self._learned[learn.table].setdefault(shape, {})
            rows[key] = _Learned(learn, actions, self.now, self.now)
        return passage.outputs

    def look_up(self, table, fields):
        best = None
        for shape, rows in self._flows.get(table) or self._agents.get(table, ()):
            for flow in rows.get(tuple([fields[name] & mask for name, mask in shape]), ()):
                if best is None or flow.key.priority > best[0].key.priority:
                    best = [flow]
                elif flow.key.priority == best[0].key.priority:
                    best.append(flow)
        if best:
            flow = best[0]
            for rival in best[1:]:
                assert (rival.actions, rival.meter) == (flow.actions, flow.meter), f"{flow} ties with {rival}"
            self.hits[flow.rule] += 1
            if flow.meter:
                self.metered[flow.meter] += 1
            return flow.actions
        for shape, rows in self._learned.get(table, {}).items():
            row = rows.get(tuple([fields[name] & mask for name, mask in shape]))
            if row and row.lives(self.now):
                row.used = self.now
                return row.actions
        return ()

    def has_room(self, learn, shape, key, actions):
        """A full table refreshes a flow, but does not change one."""
        rows = self._learned[learn.table].get(shape, {})
        taken = [k for k, row in rows.items() if row.learn.cookie == learn.cookie and row.lives(self.now)]
        return (key in taken and rows[key].actions == actions) or len(taken) < learn.limit


class _Passage:
    """One frame on its way through the tables."""

    def __init__(self, tables, port, frame):
        self.outputs, self.lessons = [], []
        self._tables, self._frame = tables, frame
        self._fields = fields = defaultdict(int, frame.headers)
        if len(frame.tags) > _VLAN_LIMIT:
            fields.clear()
            fields["eth_type"] = 0x8100
        fields.update(in_port=port, eth_src=frame.src, eth_dst=frame.dst, tunnel_id=frame.tunnel_id)
        fields["vlan_tci"], self._second_tag = (*frame.tags, 0, 0)[:_VLAN_LIMIT]

    def resubmit(self, action):
        for step in self._tables.look_up(action.table, self._fields):
            _STEPS[type(step)](self, step)

    def set_field(self, action):
        if action.field in _PARTS:
            self._write(_PARTS[action.field], action.value)
        else:
            self._fields[action.field] = _number(action.value)

    def move(self, action):
        self._write(action.target, self._read(action.source))

    def push_vlan(self, _):
        # With no room for it, the innermost tag is lost.
        self._second_tag, self._fields["vlan_tci"] = self._fields["vlan_tci"], TAGGED

    def pop_vlan(self, _):
        self._fields["vlan_tci"], self._second_tag = self._second_tag, 0

    def first_alive(self, action):
        alive = (port for port in action.ports if port in self._tables.alive)
        self._write(Bits(action.register, 16), next(alive, DEAD))

    def output(self, action):
        fields = self._fields
        port = fields[action.register] & 0xFFFF if type(action) is OutputTo else action.port
        if port != fields["in_port"]:
            tags = (*filter(None, (fields["vlan_tci"], self._second_tag)), *self._frame.tags[_VLAN_LIMIT:])
            headers = {name: fields[name] for name in self._frame.headers}
            frame = type(self._frame)(
                fields["eth_src"], fields["eth_dst"], headers, tags, fields["tunnel_id"]
            )
            self.outputs.append((fields["in_port"] if port == IN_PORT else port, frame))

    def output_if_alive(self, action):
        if action.port in self._tables.alive:
            self.output(action)

    def decrement_ttl(self, _):
        assert self._fields["nw_ttl"] > 1, "Open vSwitch would send this packet to the controller"
        self._fields["nw_ttl"] -= 1

    def track(self, action):
        """Only as much as tells a reply from a new connection. The lab tests have the real thing."""
        forth = self._connection(action.zone)
        back = (*forth[:2], forth[3], forth[2])
        if action.afresh:
            self._tables.connections.discard(back)
        first = back if back in self._tables.connections else forth
        fork = copy.copy(self)
        fork._fields = fields = self._fields.copy()
        fields["ct_state"] = _TRACKED | (_ESTABLISHED if first in self._tables.connections else _NEW)
        fields["ct_state"] |= _REPLY * (first != forth)
        if action.afresh:
            self.commit(action)
        family = "nw" if fields["eth_type"] == 0x0800 else "ipv6"
        fields["ct_nw_proto"] = first[1]
        fields[f"ct_{family}_src"], fields["ct_tp_src"] = first[2]
        fields[f"ct_{family}_dst"], fields["ct_tp_dst"] = first[3]
        fork.resubmit(action)

    def commit(self, action):
        self._tables.connections.add(self._connection(action.zone))

    def _connection(self, zone):
        fields = self._fields
        ends = (
            (fields[f"ipv4_{e}"] | fields[f"ipv6_{e}"], fields[f"udp_{e}"] | fields[f"tcp_{e}"])
            for e in ("src", "dst")
        )
        return zone, fields["ip_proto"], *ends

    def learn(self, learn):
        shape = tuple((bits.field, (1 << bits.width) - 1 << bits.offset) for bits, _ in learn.matches)
        key = tuple(self._value(source) << bits.offset for bits, source in learn.matches)
        loads = tuple(_Load(bits, self._value(source)) for bits, source in learn.loads)
        has_room = not learn.limit or self._tables.has_room(learn, shape, key, loads)
        if learn.result:
            self._write(Bits(learn.result, 1), has_room)
        if has_room:
            self.lessons.append((learn, shape, key, loads))

    def load(self, action):
        self._write(action.target, action.value)

    def _value(self, source):
        return self._read(source) if type(source) is Bits else source

    def _read(self, bits):
        name, width, offset = _PARTS.get(bits.field, bits)
        return self._fields[name] >> offset & (1 << width) - 1

    def _write(self, bits, value):
        name, width, offset = _PARTS.get(bits.field, bits)
        mask = (1 << width) - 1 << offset
        self._fields[name] = self._fields[name] & ~mask | value << offset & mask


@dataclass(frozen=True)
class _Load:
    target: Bits
    value: int


_STEPS = {
    Resubmit: _Passage.resubmit,
    SetField: _Passage.set_field,
    Move: _Passage.move,
    PushVlan: _Passage.push_vlan,
    PopVlan: _Passage.pop_vlan,
    FirstAlive: _Passage.first_alive,
    Output: _Passage.output,
    OutputTo: _Passage.output,
    OutputIfAlive: _Passage.output_if_alive,
    DecrementTtl: _Passage.decrement_ttl,
    Track: _Passage.track,
    Commit: _Passage.commit,
    Learn: _Passage.learn,
    _Load: _Passage.load,
}


def _index(flows):
    """By table, by the bits that they look at, and by the values that they want there."""
    tables = defaultdict(dict)
    for flow in flows:
        shape, values = _shape_and_values(flow.key.match)
        tables[flow.key.table].setdefault(shape, {}).setdefault(values, []).append(flow)
    return {table: list(shapes.items()) for table, shapes in tables.items()}


@cache
def _shape_and_values(match):
    shape, values = [], []
    for name, wanted in sorted(match):
        value, mask = map(_number, wanted) if isinstance(wanted, tuple) else (_number(wanted), _EVERY_BIT)
        field, width, offset = _PARTS.get(name, Bits(name, 128))
        shape.append((field, (mask & (1 << width) - 1) << offset))
        values.append(value << offset)
    return tuple(shape), tuple(values)


def _number(value):
    if not isinstance(value, str):
        return int(value)
    is_mac = len(value) == 17 and value[2::3] == ":" * 5
    return int(value.replace(":", ""), 16) if is_mac else int(ip_address(value))
