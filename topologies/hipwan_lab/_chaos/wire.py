"""Judging each packet that enters the WAN. There is no I/O here."""

import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from hipwan_hip import HIP_PORT
from hipwan_lab._chaos.rules import Rule, Violation
from hipwan_lab._chaos.streams import MARKER

_IPV4, _ARP, _IPV6 = 0x0800, 0x0806, 0x86DD
_UNREACHABLE, _TIME_EXCEEDED = 3, 11
_NOT_ESP = bytes(4)
_BLOCK = 1024


class Wire:
    def __init__(self, wan: IPv4Network, controller: IPv4Address) -> None:
        self.packets = 0
        self.esp_packets = 0
        self._wan, self._controller = wan, controller.packed
        self._used: dict[tuple[bytes, int], int] = defaultdict(int)
        """A bit for each sequence number, by SPI and block."""

    def judge(self, ethertype: int, packet: bytes) -> Violation | None:
        """Violations of one kind have one account, so that they can be counted."""
        self.packets += 1
        if MARKER in packet:
            return Violation(Rule.CLEARTEXT, "a host's payload crossed the WAN in clear")
        if ethertype == _IPV4:
            return self._judge_ip(packet)
        is_own_arp = ethertype == _ARP and self._is_wan(packet[24:28])
        # The WAN has no IPv6, but each interface announces itself.
        is_announcement = ethertype == _IPV6 and packet[24:26] == b"\xff\x02" and not any(packet[10:16])
        if is_own_arp or is_announcement:
            return None
        return Violation(Rule.CLEARTEXT, f"a foreign frame of type {ethertype:#06x} was on the WAN")

    def _judge_ip(self, packet: bytes) -> Violation | None:
        protocol, ends, body = packet[9], (packet[12:16], packet[16:20]), packet[(packet[0] & 15) * 4 :]
        is_later_fragment = int.from_bytes(packet[6:8]) & 0x1FFF
        if all(map(self._is_wan, ends)):
            if protocol == socket.IPPROTO_UDP and is_later_fragment:
                return None
            if protocol == socket.IPPROTO_UDP and body[:4] == HIP_PORT.to_bytes(2) * 2:
                return self._judge_tunnel(body[8:], ends[0])
            if protocol == socket.IPPROTO_TCP and self._controller in ends:
                return None
            if protocol == socket.IPPROTO_ICMP and body[:1] and body[0] in (_UNREACHABLE, _TIME_EXCEEDED):
                return None
        way = " to ".join(map(socket.inet_ntoa, ends))
        return Violation(Rule.CLEARTEXT, f"IP protocol {protocol} from {way} was not ESP, HIP or control")

    def _judge_tunnel(self, payload: bytes, source: bytes) -> Violation | None:
        spi, reused = payload[:4], False
        if spi == _NOT_ESP:
            return None
        for number in _sequence_numbers(payload):
            self.esp_packets += 1
            block, bit = divmod(number, _BLOCK)
            reused |= bool(self._used[spi, block] >> bit & 1)
            self._used[spi, block] |= 1 << bit
        if reused:
            sender = socket.inet_ntoa(source)
            return Violation(Rule.NONCE, f"{sender} used a sequence number of SPI 0x{spi.hex()} again")
        return None

    def _is_wan(self, address: bytes) -> bool:
        return len(address) == 4 and IPv4Address(address) in self._wan


def _sequence_numbers(payload: bytes) -> Iterator[int]:
    """The engine's batches cross a veth whole, as ESP packets of one SA laid end to end."""
    at = 0
    while 0 <= at <= len(payload) - 8:
        if at % 4 == 0:
            yield struct.unpack_from("!I", payload, at + 4)[0]
        at = payload.find(payload[:4], at + 1)
