"""UDP between a lab's hosts, and the ICMP errors that it draws."""

import secrets
import select
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

from tests.lab.running import PATIENCE
from tests.waiting import wait_until

_IP_MTU_DISCOVER, _IP_RECVERR, _IPV6_MTU_DISCOVER, _IPV6_RECVERR = 10, 11, 23, 25
_NEVER_FRAGMENT, _MAY_FRAGMENT = 3, 0


class IcmpError(NamedTuple):
    type: int
    code: int
    sender: str
    mtu: int = 0


def udp(lab, host, address, port=0):
    """A socket on one of the host's addresses, or with an unspecified one on all."""
    made = lab.socket(host, socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    made.bind((address, port))
    made.settimeout(PATIENCE)
    if made.family == socket.AF_INET:
        made.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _MAY_FRAGMENT)
    return made


def anywhere(address):
    return "::" if ":" in address else "0.0.0.0"


def converse(lab, client, server, address, port=0, size=16):
    """Ask until the server's answer has come back."""
    with udp(lab, server, address, port) as listener, udp(lab, client, anywhere(address)) as asker:
        question = secrets.token_bytes(size)

        def answered():
            with suppress(OSError):
                asker.sendto(question, listener.getsockname())
            if select.select([listener], [], [], 0.3)[0]:
                listener.sendto(*listener.recvfrom(65535))
            return select.select([asker], [], [], 0.3)[0] and asker.recv(65535) == question

        wait_until(answered, f"an answer from {address} to {client}", PATIENCE)


def arrivals(listener, last):
    """What came before `last`, which must come."""
    before = []
    while (data := listener.recv(65535)) != last:
        before.append(data)
    return before


def nothing_waits(*listeners):
    return not select.select(listeners, [], [], 0)[0]


def error_for(lab, host, address, *, ttl=64, size=16):
    """Send one datagram that must not be fragmented, and return the ICMP error that answers it."""
    with udp(lab, host, anywhere(address)) as probe:
        if probe.family == socket.AF_INET:
            level, options = socket.IPPROTO_IP, (_IP_RECVERR, _IP_MTU_DISCOVER, socket.IP_TTL)
        else:
            level, options = (
                socket.IPPROTO_IPV6,
                (_IPV6_RECVERR, _IPV6_MTU_DISCOVER, socket.IPV6_UNICAST_HOPS),
            )
        for option, value in zip(options, (1, _NEVER_FRAGMENT, ttl), strict=True):
            probe.setsockopt(level, option, value)
        probe.sendto(bytes(size), (address, 33434))
        assert select.select([probe], [], [], PATIENCE)[0], f"nothing answered a packet for {address}"
        ((_, _, report),) = probe.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]
        kind, code, mtu = struct.unpack_from("5xBBxI", report)
        sender = report[20:24] if probe.family == socket.AF_INET else report[24:40]
        return IcmpError(kind, code, socket.inet_ntop(probe.family, sender), mtu)
