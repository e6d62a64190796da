"""HIP on real sockets, for the command line: in UDP (RFC 9028 §5.1) or directly in IP (RFC 7401 §5.1.1)."""

import socket
import struct
import time
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from ._actions import Endpoint
from ._error import HipError

Address = IPv4Address | IPv6Address

_PROTOCOL = 139
MARKER = bytes(4)
_KEEPALIVE = b"\xff"  # RFC 3948 §2.3
_BUFFER_SIZE = 65535
_IN6_PKTINFO_SIZE = 20
# Room for a burst of several hundred I2s. A longer queue would hold them past their retransmission.
_RECEIVE_QUEUE_BYTES = 1 << 19
_PLACES_KEPT = 1024


class UdpSocket:
    def __init__(self, local: Endpoint, shared: bool = False) -> None:
        """The kernel divides senders between `shared` sockets, each by its address and port."""
        self.socket = _bound(local, socket.SOCK_DGRAM, 0, shared)
        self.local = _endpoint(self.socket.getsockname())

    def send(self, packet: bytes, to: Endpoint) -> None:
        self.socket.sendto(MARKER + packet, sockaddr(to))

    def receive(self) -> tuple[bytes, Endpoint] | None:
        """None stands for a NAT keepalive."""
        datagram, sender = self.socket.recvfrom(_BUFFER_SIZE)
        if datagram.startswith(MARKER):
            return datagram[len(MARKER) :], _endpoint(sender)
        if datagram == _KEEPALIVE:
            return None
        raise HipError(f"a datagram from {_endpoint(sender)} lacks HIP's four zero bytes")


class RawSocket:
    """Adds the checksum to what leaves, and checks and zeroes it in what arrives. Endpoints have port 0."""

    def __init__(self, address: Address) -> None:
        self.local = Endpoint(address, 0)
        self.socket = _bound(self.local, socket.SOCK_RAW, _PROTOCOL)
        if address.version == 6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)

    def send(self, packet: bytes, to: Endpoint) -> None:
        source = self.local.address
        if source.is_unspecified:
            source = _source_towards(to.address, int(time.monotonic()))
        summed = packet[:4] + checksum(source, to.address, packet).to_bytes(2) + packet[6:]
        self.socket.sendto(summed, sockaddr(to))

    def receive(self) -> tuple[bytes, Endpoint]:
        data, ancillary, _, sender = self.socket.recvmsg(_BUFFER_SIZE, socket.CMSG_SPACE(_IN6_PKTINFO_SIZE))
        source = Endpoint(_endpoint(sender).address, 0)
        if source.address.version == 4:
            destination, data = data[16:20], data[(data[0] & 0x0F) * 4 :]
        elif ancillary:
            destination = ancillary[0][2][:16]
        else:
            raise HipError(f"a packet from {source} came before the socket was ready")
        covered = data[: (int.from_bytes(data[1:2]) + 1) * 8]
        if len(covered) % 8 or checksum(source.address, ip_address(destination), covered):
            raise HipError(f"a packet from {source} has the wrong checksum")
        return data[:4] + bytes(2) + data[6:], source


HipSocket = UdpSocket | RawSocket


def checksum(source: Address, destination: Address, packet: bytes) -> int:
    """The Internet checksum. The pseudo headers of IPv4 and IPv6 differ only in order and in zeros."""
    data = source.packed + destination.packed + struct.pack("!HH", _PROTOCOL, len(packet)) + packet
    total: int = sum(struct.unpack(f"!{len(data) // 2}H", data))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


def resolve(name: str) -> Address:
    return _endpoint(socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)[0][4]).address


@lru_cache(_PLACES_KEPT)
def sockaddr(endpoint: Endpoint) -> tuple[Any, ...]:
    """A link-local address has its scope as a number, as `resolve` and the sockets give it."""
    host, _, scope = str(endpoint.address).partition("%")
    return (host, endpoint.port, 0, int(scope)) if scope else (host, endpoint.port)


def _bound(local: Endpoint, kind: socket.SocketKind, protocol: int, shared: bool = False) -> socket.socket:
    opened = socket.socket(_family(local.address), kind, protocol)
    try:
        if local.address.version == 6 and kind == socket.SOCK_DGRAM:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if shared:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_QUEUE_BYTES)
        opened.bind(sockaddr(local))
        opened.setblocking(False)
    except OSError:
        opened.close()
        raise
    return opened


@lru_cache(_PLACES_KEPT)
def _source_towards(destination: Address, second: int) -> Address:
    """The address that the kernel will send from during that second. Connecting in UDP sends nothing."""
    with socket.socket(_family(destination), socket.SOCK_DGRAM) as probe:
        probe.connect(sockaddr(Endpoint(destination, 9)))
        return _endpoint(probe.getsockname()).address


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if address.version == 6 else socket.AF_INET


@lru_cache(_PLACES_KEPT)
def _endpoint(place: tuple[Any, ...]) -> Endpoint:
    scope = f"%{place[3]}" if place[3:] and place[3] else ""
    return Endpoint(ip_address(place[0] + scope), place[1])
