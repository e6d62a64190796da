"""The MTU of the kernel's route to a peer, which XFRM and the engine both follow.

It is set as a router would set it, by ICMP "too big". That leaves an exception on whichever route leads to
the peer, so unlike a host route it can never hold traffic to an uplink that is no longer the right one.
"""

import errno
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hipwan_agent._gateway import icmp
from hipwan_agent._routes import Address, source_towards

# Seconds. Traffic must go on while the agent is stopped, and the kernel's usual ten minutes are too few.
_LIFE = 7 * 24 * 3600
_USUAL_LIFE = 600
_DELIVERY = 0.5

_FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
_MTU_OPTION = {4: (socket.IPPROTO_IP, 14), 6: (socket.IPPROTO_IPV6, 24)}
_ICMP = {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}
_ECHO_REPLY, _TOO_BIG = {4: (0, 0), 6: (129, 0)}, {4: (3, 4), 6: (2, 0)}
_ETHERTYPE = 2
_SIOCGIFMTU = 0x8921
_IFREQ_MTU = struct.Struct("16si20x")

# nlmsghdr, then of rtmsg the family, the destination's length and the flags.
_REQUEST = struct.Struct("=IHH8xBB6xI")
_ATTRIBUTE = struct.Struct("=HH")
_NUMBER = struct.Struct("=i")
_NLMSG_ERROR, _RTM_DELROUTE, _RTM_GETROUTE = 2, 25, 26
_NLM_F_REQUEST, _NLM_F_ACK = 1, 4
_RTM_F_CLONED, _RTM_F_FIB_MATCH = 0x200, 0x2000
_RTA_DST, _RTA_OIF, _RTA_METRICS, _RTA_TABLE, _RTAX_MTU = 1, 4, 8, 15, 2


def mtu_towards(peer: Address) -> int | None:
    """None if there is no route. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(_FAMILY[peer.version], socket.SOCK_DGRAM) as probe:
            probe.connect((str(peer), 9))
            return probe.getsockopt(*_MTU_OPTION[peer.version])
    except OSError:
        return None


def interface_towards(peer: Address) -> int | None:
    """The index of the interface by which the route leaves, if there is a route."""
    try:
        return int(_NUMBER.unpack(_ask(_RTM_GETROUTE, peer)[_RTA_OIF])[0])
    except (OSError, KeyError):
        return None


def ceiling_towards(peer: Address) -> int | None:
    """What the MTU would be without an exception: the uplink's, or less if the route says so."""
    try:
        (index,) = _NUMBER.unpack(_ask(_RTM_GETROUTE, peer)[_RTA_OIF])
        uplink = _interface_mtu(socket.if_indextoname(index), peer.version)
        metrics = _attributes(_ask(_RTM_GETROUTE, peer, _RTM_F_FIB_MATCH).get(_RTA_METRICS, b""))
    except (OSError, KeyError):
        return None
    return min(uplink, *_NUMBER.unpack(metrics[_RTAX_MTU])) if _RTAX_MTU in metrics else uplink


def set_mtu(peer: Address, mtu: int) -> float:
    """Return for how many seconds it will hold. This blocks, and two calls must not overlap."""
    own, current, ceiling = source_towards(peer), mtu_towards(peer), ceiling_towards(peer)
    if not (own and current and ceiling):
        raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
    # ICMP can only lower an MTU, and over IPv6 it cannot even renew one.
    if peer.version == 6 and current <= mtu and current < ceiling:
        _delete_exception(peer)
    elif current < mtu:
        # IPv4's exceptions cannot be deleted one by one, but one can be replaced by another that has expired.
        with _exceptions_lasting(0, peer.version) as life:
            if not life:
                _tell_too_big(own, peer, current - 1)
    if mtu >= ceiling:
        return float("inf")
    with _exceptions_lasting(_LIFE, peer.version) as life:
        _tell_too_big(own, peer, mtu)
    return life


@contextmanager
def _exceptions_lasting(seconds: int, version: int) -> Iterator[int]:
    """Yield how long they do last. Before Linux 5.17, a container has no say in that for IPv4."""
    setting = Path(f"/proc/sys/net/ipv{version}/route/mtu_expires")
    try:
        usual = setting.read_text()
        setting.write_text(str(seconds))
    except OSError:
        usual = None
    try:
        yield _USUAL_LIFE if usual is None else seconds
    finally:
        if usual is not None:
            setting.write_text(usual)


def _tell_too_big(own: Address, peer: Address, mtu: int) -> None:
    # The kernel believes an error about an echo reply without looking for a socket that sent it.
    quoted = icmp(own, peer, _ECHO_REPLY[peer.version], bytes(4))[_ETHERTYPE:]
    body = mtu.to_bytes(4) + quoted
    message = icmp(own, own, _TOO_BIG[peer.version], body)[-len(body) - 4 :]
    with socket.socket(_FAMILY[peer.version], socket.SOCK_RAW, _ICMP[peer.version]) as raw:
        raw.connect((str(own), 0))
        raw.settimeout(_DELIVERY)
        raw.send(message)
        # A busy kernel puts delivery off. This socket gets its copy as the stack gets the message.
        while not raw.recv(256).endswith(body):
            pass


def _delete_exception(peer: Address) -> None:
    table = _ask(_RTM_GETROUTE, peer, _RTM_F_FIB_MATCH)[_RTA_TABLE]
    with suppress(ProcessLookupError):
        _ask(_RTM_DELROUTE, peer, _RTM_F_CLONED, _attribute(_RTA_TABLE, table))


def _interface_mtu(name: str, version: int) -> int:
    if version == 6:
        # A router advertisement may have set this below the link's.
        return int(Path("/proc/sys/net/ipv6/conf", name, "mtu").read_text())
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        return int(_IFREQ_MTU.unpack(fcntl.ioctl(handle, _SIOCGIFMTU, _IFREQ_MTU.pack(name.encode(), 0)))[1])


def _ask(operation: int, peer: Address, flags: int = 0, more: bytes = b"") -> dict[int, bytes]:
    """One request about the route to a peer. A hub makes thousands, for which pyroute2 is too slow."""
    body = _attribute(_RTA_DST, peer.packed) + more
    netlink_flags = _NLM_F_REQUEST | (_NLM_F_ACK if operation == _RTM_DELROUTE else 0)
    route = _FAMILY[peer.version], peer.max_prefixlen, flags
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.send(_REQUEST.pack(_REQUEST.size + len(body), operation, netlink_flags, *route) + body)
        reply = netlink.recv(8192)
    if _REQUEST.unpack_from(reply)[1] != _NLMSG_ERROR:
        return _attributes(reply[_REQUEST.size :])
    if code := -_NUMBER.unpack_from(reply, 16)[0]:
        raise OSError(code, os.strerror(code))
    return {}


def _attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        length, kind = _ATTRIBUTE.unpack_from(data)
        found[kind], data = data[_ATTRIBUTE.size : length], data[length + -length % 4 :]
    return found
