"""The flow vocabulary to os-ken's objects, and back."""

import struct
from dataclasses import replace
from typing import Any

from os_ken.ofproto import nicira_ext
from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_controller._openflow.fields import read_match, read_value, write_match
from hipwan_controller._pipeline.flows import (
    Action,
    Bits,
    Commit,
    DecrementTtl,
    FirstAlive,
    Flow,
    FlowKey,
    Foreign,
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
    copy,
)
from hipwan_controller._pipeline.meters import Meter

_TPID_8021Q = 0x8100
_NX_IN_PORT = 0xFFF8
_PORT_BITS = nicira_ext.ofs_nbits(0, 15)
_ACTIVE_BACKUP = 0
_BY_PORT = (nicira_ext.NX_HASH_FIELDS_ETH_SRC, 0, nicira_ext.NXM_OF_IN_PORT)
_COMMIT, _AFRESH, _NO_TABLE = 1, 3, 0xFF
_DELETE_LEARNED, _WRITE_RESULT = 2, 4

# os-ken has no class for a learn action with a limit. It is the plain one with this block before its specs.
_LEARN_WITH_LIMIT = 45
_LEARN_HEAD = 22
_LIMIT = struct.Struct("!IH2x4s")


def add_flow(connection: Any, flow: Flow) -> Any:
    instructions = [] if flow.meter is None else [parser.OFPInstructionMeter(flow.meter)]
    if actions := [_to_os_ken(action) for action in flow.actions]:
        instructions.append(parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions))
    return _flow_mod(connection, ofp.OFPFC_ADD, flow.key, cookie=flow.cookie, instructions=instructions)


def delete_flow(connection: Any, key: FlowKey) -> Any:
    return _flow_mod(connection, ofp.OFPFC_DELETE_STRICT, key, out_port=ofp.OFPP_ANY, out_group=ofp.OFPG_ANY)


def read_flow(stats: Any) -> Flow:
    actions: list[Action] = []
    meter = None
    for instruction in stats.instructions:
        if instruction.type == ofp.OFPIT_APPLY_ACTIONS:
            actions += map(_from_os_ken, instruction.actions)
        elif instruction.type == ofp.OFPIT_METER:
            meter = instruction.meter_id
        else:
            actions.append(Foreign())
    if stats.idle_timeout or stats.hard_timeout:
        actions.append(Foreign())
    key = FlowKey(stats.table_id, stats.priority, read_match(stats.match))
    return Flow(key, tuple(actions), stats.cookie, meter)


def set_meter(connection: Any, meter: Meter, *, exists: bool) -> Any:
    flags = (ofp.OFPMF_PKTPS if meter.counts_frames else ofp.OFPMF_KBPS) | ofp.OFPMF_BURST | ofp.OFPMF_STATS
    band = parser.OFPMeterBandDrop(meter.rate, meter.burst)
    return parser.OFPMeterMod(
        connection, ofp.OFPMC_MODIFY if exists else ofp.OFPMC_ADD, flags, meter.number, [band]
    )


def delete_meter(connection: Any, number: int) -> Any:
    return parser.OFPMeterMod(connection, ofp.OFPMC_DELETE, 0, number)


def read_meter(config: Any) -> Meter:
    rate, burst = (config.bands[0].rate, config.bands[0].burst_size) if len(config.bands) == 1 else (0, 0)
    return Meter(config.meter_id, bool(config.flags & ofp.OFPMF_PKTPS), rate, burst)


def _flow_mod(connection: Any, command: int, key: FlowKey, **rest: Any) -> Any:
    when = write_match(key.match)
    return parser.OFPFlowMod(
        connection, command=command, table_id=key.table, priority=key.priority, match=when, **rest
    )


def _to_os_ken(action: Action) -> Any:  # noqa: C901 - one line for each kind of action
    match action:
        case Output(port):
            return parser.OFPActionOutput(port, max_len=0)
        case OutputTo(register):
            return parser.NXActionOutputReg(_PORT_BITS, register, max_len=0)
        case Resubmit(table):
            return parser.NXActionResubmitTable(table_id=table)
        case SetField(field, value):
            return parser.OFPActionSetField(**{field: value})
        case Move(source, target):
            return parser.NXActionRegMove(
                source.field, target.field, source.width, source.offset, target.offset
            )
        case PushVlan():
            return parser.OFPActionPushVlan(_TPID_8021Q)
        case PopVlan():
            return parser.OFPActionPopVlan()
        case FirstAlive(register, ports):
            return parser.NXActionBundleLoad(
                _ACTIVE_BACKUP, *_BY_PORT, len(ports), _PORT_BITS, register, ports
            )
        case OutputIfAlive(port):
            return parser.NXActionBundle(_ACTIVE_BACKUP, *_BY_PORT, 1, 0, 0, (port,))
        case DecrementTtl():
            return parser.OFPActionDecNwTtl()
        case Track(zone, table, afresh):
            return parser.NXActionCT(_AFRESH * afresh, "", zone, table, 0, [])
        case Commit(zone, mark):
            marking = [_to_os_ken(copy(mark, "ct_mark", 32))] if mark else []
            return parser.NXActionCT(_COMMIT, "", zone, _NO_TABLE, 0, marking)
        case Learn():
            return _write_learn(action)
        case Foreign():
            raise ValueError("a plan cannot hold a foreign action")


def _from_os_ken(action: Any) -> Action:  # noqa: C901 - one line for each kind of action
    match action:
        case parser.OFPActionOutput():
            return Output(action.port)
        case parser.NXActionOutputReg() if action.ofs_nbits == _PORT_BITS:
            return OutputTo(action.src)
        case parser.NXActionResubmitTable() if action.in_port == _NX_IN_PORT:
            return Resubmit(action.table_id)
        case parser.OFPActionSetField() if not isinstance(action.value, tuple):
            return SetField(_plain(action.key), read_value(action.key, action.value))
        case parser.NXActionRegMove():
            source = Bits(_plain(action.src_field), action.n_bits, action.src_ofs)
            return Move(source, Bits(_plain(action.dst_field), action.n_bits, action.dst_ofs))
        case parser.OFPActionPushVlan() if action.ethertype == _TPID_8021Q:
            return PushVlan()
        case parser.OFPActionPopVlan():
            return PopVlan()
        case parser.NXActionBundleLoad() if (action.algorithm, action.ofs_nbits) == (
            _ACTIVE_BACKUP,
            _PORT_BITS,
        ):
            return FirstAlive(action.dst, tuple(action.slaves))
        case parser.NXActionBundle() if (action.algorithm, len(action.slaves)) == (_ACTIVE_BACKUP, 1):
            return OutputIfAlive(action.slaves[0])
        case parser.OFPActionDecNwTtl():
            return DecrementTtl()
        case parser.NXActionCT():
            return _read_tracking(action)
        case parser.NXActionLearn():
            return _read_learn(action)
        case parser.NXActionUnknown() if action.subtype == _LEARN_WITH_LIMIT:
            return _read_learn_with_limit(bytes(action.data))
    return Foreign()


def _read_tracking(action: Any) -> Track | Commit | Foreign:
    if action.zone_src or action.alg:
        return Foreign()
    if (action.flags, action.recirc_table) == (_COMMIT, _NO_TABLE):
        match [_from_os_ken(each) for each in action.actions]:
            case []:
                return Commit(action.zone_ofs_nbits)
            case [Move(Bits(register, 32, 0), Bits("ct_mark", 32, 0))]:
                return Commit(action.zone_ofs_nbits, register)
    if action.actions:
        return Foreign()
    track = Track(action.zone_ofs_nbits, action.recirc_table, afresh=bool(action.flags))
    return track if action.flags in (0, _AFRESH) else Foreign()


def _write_learn(learn: Learn) -> Any:
    def spec(kind: Any, target: Bits, source: Bits | int) -> Any:
        origin = (source.field, source.offset) if isinstance(source, Bits) else source
        return kind(src=origin, dst=(target.field, target.offset), n_bits=target.width)

    specs = [spec(parser.NXFlowSpecMatch, *pair) for pair in learn.matches]
    specs += [spec(parser.NXFlowSpecLoad, *pair) for pair in learn.loads]
    flags = _DELETE_LEARNED | _WRITE_RESULT * bool(learn.result)
    timeouts = {"hard_timeout": learn.hard_timeout, "idle_timeout": learn.idle_timeout}
    plain = parser.NXActionLearn(learn.table, specs, cookie=learn.cookie, flags=flags, **timeouts)
    if not learn.result:
        return plain
    body, register = plain.serialize_body(), bytearray()
    ofp.oxm_serialize_header(ofp.oxm_from_user_header(learn.result), register, 0)
    limit = _LIMIT.pack(learn.limit, 0, bytes(register))
    return parser.NXActionUnknown(_LEARN_WITH_LIMIT, body[:_LEARN_HEAD] + limit + body[_LEARN_HEAD:])


def _read_learn(action: Any) -> Learn | Foreign:
    def pairs(kind: Any) -> tuple[tuple[Bits, Bits | int], ...]:
        return tuple(
            (
                bits(spec.dst, spec.n_bits),
                spec.src if isinstance(spec.src, int) else bits(spec.src, spec.n_bits),
            )
            for spec in action.specs
            if isinstance(spec, kind)
        )

    def bits(subfield: tuple[str, int], width: int) -> Bits:
        return Bits(_plain(subfield[0]), width, subfield[1])

    matches, loads = pairs(parser.NXFlowSpecMatch), pairs(parser.NXFlowSpecLoad)
    if action.flags & ~_WRITE_RESULT != _DELETE_LEARNED or len(matches) + len(loads) < len(action.specs):
        return Foreign()
    timeouts = {"hard_timeout": action.hard_timeout, "idle_timeout": action.idle_timeout}
    return Learn(table=action.table_id, cookie=action.cookie, matches=matches, loads=loads, **timeouts)


def _read_learn_with_limit(body: bytes) -> Learn | Foreign:
    if not struct.unpack_from("!H", body, 14)[0] & _WRITE_RESULT:
        return Foreign()
    limit, offset, register = _LIMIT.unpack_from(body, _LEARN_HEAD)
    learn = _read_learn(parser.NXActionLearn.parser(body[:_LEARN_HEAD] + body[_LEARN_HEAD + _LIMIT.size :]))
    if offset or isinstance(learn, Foreign):
        return Foreign()
    return replace(learn, limit=limit, result=ofp.oxm_to_user_header(ofp.oxm_parse_header(register, 0)[0]))


def _plain(field: str) -> str:
    """Open vSwitch answers with the Nicira name of a field that it was given by its standard name.

    The two names of the input port are two fields, of 16 and 32 bits.
    """
    if field.startswith("nd_"):
        return f"ipv6_{field}"
    return field if field == "in_port_nxm" else field.removesuffix("_nxm")
