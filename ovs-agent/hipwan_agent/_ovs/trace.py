"""Open vSwitch's own account of a frame. It is given a flow and no packet, so it learns and sends nothing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_agent._ovs.tools import OvsError, run
from hipwan_channel import Datapath, Traced, TracedFrame, TracedPacket, TraceStep, Wiring

_TRACKED_AND_NEW = 0x21
_TRANSPORTS = {6: "tcp", 17: "udp", 132: "sctp"}
_ECHO_REQUESTS = {(4, 1): "icmp(type=8,code=0)", (6, 58): "icmpv6(type=128,code=0)"}
_STEP = re.compile(r"(?m)^ *(\d+)\. .*\bpriority \d+, cookie (0x[0-9a-f]+)")
_ACTIONS = re.compile(r"(?m)^Datapath actions: (.*)$")
_PORT = re.compile(r"(?m)^\s+\S+ (\d+)/(\d+):")


async def follow(frame: TracedFrame, wiring: Wiring, datapath: Datapath) -> Traced:
    ports = port_numbers(await run("ovs-appctl", "dpif/show"), BRIDGE)
    name = "ovs-system" if datapath is Datapath.KERNEL else "ovs-netdev"
    text = await run("ovs-appctl", "ofproto/trace", name, *arguments(frame, wiring, datapath, ports))
    return read(text, frame, wiring, datapath, ports)


def arguments(
    frame: TracedFrame, wiring: Wiring, datapath: Datapath, ports: Mapping[int, int]
) -> tuple[str, ...]:
    """A flow in the datapath's notation, because OpenFlow's has no words for a second tag."""
    keys: list[str] = []
    ofports = {frame.ofport}
    if frame.label is not None and datapath is Datapath.KERNEL:
        ofports = {tunnel.ofport for tunnel in wiring.tunnels}
        keys += (
            f"tunnel(tun_id={frame.label:#x},src={tunnel.lsi},dst={wiring.lsi},ttl=64,flags(key))"
            for tunnel in wiring.tunnels
            if tunnel.ofport == frame.ofport
        )
    if (in_port := next((inner for inner, ofport in ports.items() if ofport in ofports), None)) is None:
        raise OvsError("the port is not on its bridge; check that the interface exists")
    inside = f"eth_type({frame.ethertype:#06x})"
    if frame.packet:
        keys.append(_connection(frame.packet))
        inside += f",{_headers(frame.packet)}"
    for tag in reversed(_tags_in_bridge(frame, datapath)):
        inside = f"eth_type(0x8100),vlan(vid={tag & 0xFFF},pcp={tag >> 13}),encap({inside})"
    keys += (f"in_port({in_port})", f"eth(src={frame.src.hex(':')},dst={frame.dst.hex(':')})", inside)
    return ",".join(keys), "--ct-next", "trk,new"


def _tags_in_bridge(frame: TracedFrame, datapath: Datapath) -> list[int]:
    labelled = frame.label is not None and datapath is Datapath.USERSPACE
    return [frame.label or 0, *frame.tags] if labelled else [*frame.tags]


def _headers(packet: TracedPacket) -> str:
    ends = f"src={packet.src},dst={packet.dst}"
    if packet.src.version == 4:
        ip = f"ipv4({ends},proto={packet.protocol},tos=0,ttl={packet.ttl},frag=no)"
    else:
        ip = f"ipv6({ends},label=0,proto={packet.protocol},tclass=0,hlimit={packet.ttl},frag=no)"
    if transport := _TRANSPORTS.get(packet.protocol):
        opening = ",tcp_flags(syn)" if transport == "tcp" else ""
        return f"{ip},{transport}(src={packet.src_port},dst={packet.dst_port}){opening}"
    echo = _ECHO_REQUESTS.get((packet.src.version, packet.protocol))
    return f"{ip},{echo}" if echo else ip


def _connection(packet: TracedPacket) -> str:
    """A trace does not consult connection tracking, so it must be told the connection's first packet."""
    return (
        f"ct_state({_TRACKED_AND_NEW:#x}),ct_tuple{packet.src.version}(src={packet.src},dst={packet.dst},"
        f"proto={packet.protocol},tp_src={packet.src_port},tp_dst={packet.dst_port})"
    )


def port_numbers(listing: str, bridge: str) -> dict[int, int]:
    """The bridge's OpenFlow ports, by the numbers that the datapath has for them."""
    own = re.search(rf"(?m)^( +){bridge}:\n((?:\1\s.*\n?)*)", listing)
    return {int(inner): int(ofport) for ofport, inner in _PORT.findall(own[2] if own else "")}


def read(
    text: str, frame: TracedFrame, wiring: Wiring, datapath: Datapath, ports: Mapping[int, int]
) -> Traced:
    steps = (TraceStep(table=int(table), cookie=int(cookie, 16)) for table, cookie in _STEP.findall(text))
    by_lsi = {str(tunnel.lsi): tunnel.ofport for tunnel in wiring.tunnels}
    tunnels = set(by_lsi.values())
    outputs = []
    resumed = replace(frame, tags=tuple(_tags_in_bridge(frame, datapath)), label=None)
    # There is one list of actions, and another after connection tracking.
    for actions in _ACTIONS.findall(text):
        now, tunnel = resumed, (0, 0)
        for action in _split(actions):
            if action.startswith("recirc("):
                resumed = now
            elif action.startswith("set(tunnel("):
                tunnel = by_lsi.get(_value(action, "dst"), 0), int(_value(action, "tun_id") or "0", 0)
            elif not action.isdigit():
                now = _changed(now, action)
            elif (ofport := ports.get(int(action), 0)) not in tunnels:
                outputs.append(replace(now, ofport=ofport))
            elif datapath is Datapath.KERNEL:
                # All tunnels are one port to the datapath.
                outputs.append(replace(now, ofport=tunnel[0], label=tunnel[1]))
            else:
                outputs.append(replace(now, ofport=ofport, label=now.tags[0], tags=now.tags[1:]))
    return Traced(steps=tuple(steps), outputs=tuple(outputs))


def _changed(frame: TracedFrame, action: str) -> TracedFrame:
    if action == "pop_vlan":
        return replace(frame, tags=frame.tags[1:])
    if action.startswith("push_vlan("):
        return replace(
            frame, tags=(int(_value(action, "pcp")) << 13 | int(_value(action, "vid")), *frame.tags)
        )
    if action.startswith("set(eth("):
        src, dst = (bytes.fromhex(_value(action, end).replace(":", "")) for end in ("src", "dst"))
        return replace(frame, src=src or frame.src, dst=dst or frame.dst)
    if frame.packet and action.startswith("set(ipv") and (ttl := _value(action, "(?:ttl|hlimit)")):
        return replace(frame, packet=replace(frame.packet, ttl=int(ttl)))
    return frame


def _value(action: str, key: str) -> str:
    found = re.search(rf"[(,]{key}=([^,)/]+)", action)
    return found[1] if found else ""


def _split(actions: str) -> Iterator[str]:
    """At the commas that no bracket holds."""
    depth = start = 0
    for mark in re.finditer(r"[(),]", actions):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if mark[0] == "," and not depth:
            yield actions[start : mark.start()]
            start = mark.end()
    yield actions[start:]
