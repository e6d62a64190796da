"""Asking the LANs of bridged networks who has an IP address, which their switches do not learn.

The question goes straight out of each interface, past the bridge, and so stays on its LAN. It claims no
address that a host could have: ARP comes from 0.0.0.0 (RFC 5227 §2.1.1), and a neighbour solicitation from
a link-local address, since one from :: would make a host give up an address that it is still testing.
"""

import asyncio
import socket
import struct
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent import _packet_filter
from hipwan_agent._packet_filter import IF_EQUAL, KEEP, LOAD_HALF, PACKET_TYPE, WHOLE
from hipwan_channel import AskLans, Gate, Hosts, KnownHost, Wiring, link_local, stamp

_PATIENCE = 0.5
_MOST_GATES, _MOST_HOSTS, _BURST = 512, 16, 64
_ALL, _ARP, _IPV6, _ICMPV6 = 3, b"\x08\x06", b"\x86\xdd", 58
_SOLICITATION, _ADVERTISEMENT = 135, 136
_SOL_PACKET, _PACKET_AUXDATA = 263, 8
_AUXDATA = struct.Struct("16xH2x")
# Incoming ARP, and what is addressed to a `stamp`.
_ANSWERS_ONLY = (
    (LOAD_HALF, 0, 0, PACKET_TYPE),
    (IF_EQUAL, 5, 0, socket.PACKET_OUTGOING),
    (LOAD_HALF, 0, 0, 12),
    (IF_EQUAL, 2, 0, int.from_bytes(_ARP)),
    (LOAD_HALF, 0, 0, 0),
    (IF_EQUAL, 0, 1, int.from_bytes(stamp(0, 0)[:2])),
    (KEEP, 0, 0, WHOLE),
    (KEEP, 0, 0, 0),
)


async def ask(question: AskLans, wiring: Wiring, open_gates: Collection[tuple[int, int]]) -> Hosts:
    """Behind a blocked port, the question would enter the network by the port that is open."""
    wanted = (
        g for g in wiring.gates if g.network in question.networks and (g.domain, g.ofport) in open_gates
    )
    by_interface: dict[str, dict[int, Gate]] = {}
    for gate in list(wanted)[:_MOST_GATES]:
        by_interface.setdefault(gate.interface, {})[gate.vlan] = gate
    found: dict[KnownHost, None] = {}
    loop = asyncio.get_running_loop()
    with ExitStack() as sockets:
        for interface, gates in by_interface.items():
            lan = sockets.enter_context(
                socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
            )
            _packet_filter.attach(lan, _ANSWERS_ONLY)
            lan.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
            lan.bind((interface, _ALL))
            loop.add_reader(lan, _listen, lan, question.address, gates, found)
            sockets.callback(loop.remove_reader, lan)
            for gate in gates.values():
                lan.send(_question(stamp(wiring.number, gate.ofport), gate.vlan, question.address))
        await asyncio.sleep(_PATIENCE if by_interface else 0)
    return Hosts(hosts=tuple(found), total=len(found))


def _listen(
    lan: socket.socket,
    address: IPv4Address | IPv6Address,
    gates: Mapping[int, Gate],
    found: dict[KnownHost, None],
) -> None:
    with suppress(OSError):
        for _ in range(_BURST):
            frame, notes, _, _ = lan.recvmsg(128, socket.CMSG_SPACE(_AUXDATA.size))
            # The kernel has moved the tag out of the frame.
            gate = gates.get(_AUXDATA.unpack(notes[0][2])[0] & 0xFFF)
            if gate and _claimed(frame) == address.packed and len(found) < _MOST_HOSTS:
                found[KnownHost(domain=gate.domain, place=gate.ofport, mac=frame[6:12], address=address)] = (
                    None
                )


def _claimed(frame: bytes) -> bytes | None:
    if frame[12:14] == _ARP:
        return frame[28:32]
    advertises = frame[12:14] == _IPV6 and frame[20:21] + frame[54:55] == bytes((_ICMPV6, _ADVERTISEMENT))
    return frame[62:78] if advertises else None


def _question(mac: bytes, vlan: int, address: IPv4Address | IPv6Address) -> bytes:
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    if address.version == 4:
        arp = struct.pack("!HHBBH6s10x4s", 1, 0x0800, 6, 4, 1, mac, address.packed)
        return (b"\xff" * 6 + mac + tag + _ARP + arp).ljust(60, b"\0")
    group = IPv6Address("ff02::1:ff00:0").packed[:13] + address.packed[13:]
    ends = link_local(mac).packed + group
    body = bytes(4) + address.packed + b"\x01\x01" + mac
    length = 4 + len(body)
    summed = ends + struct.pack("!IIBxxx", length, _ICMPV6, _SOLICITATION) + body
    icmp = struct.pack("!BxH", _SOLICITATION, -int.from_bytes(summed) % 0xFFFF) + body
    header = struct.pack("!IHBB", 6 << 28, length, _ICMPV6, 255) + ends
    return b"\x33\x33" + group[12:] + mac + tag + _IPV6 + header + icmp
