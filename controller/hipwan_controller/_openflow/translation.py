"""The flow vocabulary to os-ken's objects, and back."""

from typing import Any

from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_controller._pipeline.flows import (
    Action,
    Bits,
    Flow,
    FlowKey,
    Foreign,
    Learn,
    Move,
    Output,
    PopVlan,
    PushVlan,
    Resubmit,
    SetField,
)

_TPID_8021Q = 0x8100
_NX_IN_PORT = 0xFFF8
_DELETE_LEARNED = 2


def add_flow(connection: Any, flow: Flow) -> Any:
    actions = [_to_os_ken(action) for action in flow.actions]
    instructions = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions)] if actions else []
    return _flow_mod(connection, ofp.OFPFC_ADD, flow.key, cookie=flow.cookie, instructions=instructions)


def delete_flow(connection: Any, key: FlowKey) -> Any:
    return _flow_mod(connection, ofp.OFPFC_DELETE_STRICT, key, out_port=ofp.OFPP_ANY, out_group=ofp.OFPG_ANY)


def read_flow(stats: Any) -> Flow:
    actions: list[Action] = []
    for instruction in stats.instructions:
        if instruction.type == ofp.OFPIT_APPLY_ACTIONS:
            actions += map(_from_os_ken, instruction.actions)
        else:
            actions.append(Foreign())
    if stats.idle_timeout or stats.hard_timeout:
        actions.append(Foreign())
    key = FlowKey(stats.table_id, stats.priority, frozenset(stats.match.items()))
    return Flow(key, tuple(actions), stats.cookie)


def _flow_mod(connection: Any, command: int, key: FlowKey, **rest: Any) -> Any:
    when = parser.OFPMatch(**dict(key.match))
    return parser.OFPFlowMod(
        connection, command=command, table_id=key.table, priority=key.priority, match=when, **rest
    )


def _to_os_ken(action: Action) -> Any:
    match action:
        case Output(port):
            return parser.OFPActionOutput(port, max_len=0)
        case Resubmit(table):
            return parser.NXActionResubmitTable(table_id=table)
        case SetField(field, value):
            return parser.OFPActionSetField(**{field: value})
        case Move(source, target):
            return parser.NXActionRegMove(source.field, target.field, source.width)
        case PushVlan():
            return parser.OFPActionPushVlan(_TPID_8021Q)
        case PopVlan():
            return parser.OFPActionPopVlan()
        case Learn():
            specs = [_spec(parser.NXFlowSpecMatch, *pair) for pair in action.matches]
            specs += [_spec(parser.NXFlowSpecLoad, *pair) for pair in action.loads]
            return parser.NXActionLearn(
                action.table,
                specs,
                hard_timeout=action.hard_timeout,
                cookie=action.cookie,
                flags=_DELETE_LEARNED,
            )
        case Foreign():
            raise ValueError("a plan cannot hold a foreign action")


def _spec(kind: Any, target: Bits, source: Bits | int) -> Any:
    origin = (source.field, 0) if isinstance(source, Bits) else source
    return kind(src=origin, dst=(target.field, 0), n_bits=target.width)


def _from_os_ken(action: Any) -> Action:
    match action:
        case parser.OFPActionOutput():
            return Output(action.port)
        case parser.NXActionResubmitTable() if action.in_port == _NX_IN_PORT:
            return Resubmit(action.table_id)
        case parser.OFPActionSetField() if not isinstance(action.value, tuple):
            return SetField(_plain(action.key), action.value)
        case parser.NXActionRegMove() if action.src_ofs == action.dst_ofs == 0:
            width = action.n_bits
            return Move(Bits(_plain(action.src_field), width), Bits(_plain(action.dst_field), width))
        case parser.OFPActionPushVlan() if action.ethertype == _TPID_8021Q:
            return PushVlan()
        case parser.OFPActionPopVlan():
            return PopVlan()
        case parser.NXActionLearn() if action.flags == _DELETE_LEARNED:
            matches = _read_specs(parser.NXFlowSpecMatch, action.specs)
            loads = _read_specs(parser.NXFlowSpecLoad, action.specs)
            if len(matches) + len(loads) == len(action.specs):
                return Learn(action.table_id, action.cookie, action.hard_timeout, matches, loads)
    return Foreign()


def _read_specs(kind: Any, specs: list[Any]) -> tuple[tuple[Bits, Bits | int], ...]:
    return tuple(
        (
            Bits(_plain(spec.dst[0]), spec.n_bits),
            spec.src if isinstance(spec.src, int) else Bits(_plain(spec.src[0]), spec.n_bits),
        )
        for spec in specs
        if isinstance(spec, kind)
    )


def _plain(field: str) -> str:
    """Open vSwitch answers with the Nicira name of a field that it was given by its standard name."""
    return field.removesuffix("_nxm")
