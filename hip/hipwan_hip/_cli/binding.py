"""Opening the sockets that the options ask for."""

import contextlib
import errno
from ipaddress import IPv4Address, IPv6Address

from .._actions import Endpoint
from .._error import HipError
from .._sockets import Address, HipSocket, RawSocket, UdpSocket

ANY: dict[int, Address] = {4: IPv4Address(0), 6: IPv6Address(0)}


def bind(local: Endpoint, *, raw: bool = False, shared: bool = False) -> HipSocket:
    try:
        return RawSocket(local.address) if raw else UdpSocket(local, shared)
    except OSError as error:
        if isinstance(error, PermissionError):
            remedy = "run as root, or " + ("leave out --raw" if raw else "choose a higher --port")
        elif error.errno == errno.EADDRINUSE:
            remedy = "stop what listens there, or choose another --port"
        elif error.errno == errno.EMFILE:
            remedy = "raise `ulimit -n`"
        else:
            remedy = "use an address that this machine has"
        raise HipError(f"cannot open a socket on {local}: {error.strerror}; {remedy}") from None


def bind_workers(address: Address | None, port: int, raw: bool, workers: int) -> list[list[HipSocket]]:
    """The sockets of each worker. With no `address`, they cover IPv4 and, if this machine has it, IPv6."""
    if raw and workers > 1:
        raise HipError("every worker would answer every packet of protocol 139; leave out --workers or --raw")
    sockets = [bind(Endpoint(address or ANY[4], port), raw=raw)]
    if address is None:
        with contextlib.suppress(HipError):
            sockets.append(bind(Endpoint(ANY[6], sockets[0].local.port), raw=raw))
    if workers == 1:
        return [sockets]
    # Those showed that the port is free. Shared sockets would have joined another listener's in silence.
    for each in sockets:
        each.socket.close()
    return [[bind(each.local, shared=True) for each in sockets] for _ in range(workers)]
