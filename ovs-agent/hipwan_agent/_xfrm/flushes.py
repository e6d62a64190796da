"""The kernel's notice that someone has flushed its policies."""

import socket
import sys

_NETLINK_XFRM = 6
_POLICY_GROUP = 1 << 3
_FLUSHPOLICY = 0x1D


class Flushes:
    """Becomes readable at any change to a policy."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, _NETLINK_XFRM)
        self._socket.bind((0, _POLICY_GROUP))

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def has_happened(self) -> bool:
        """Since the last call. Notices that were lost may have held one."""
        flushed = False
        while True:
            try:
                flushed |= int.from_bytes(self._socket.recv(6)[4:], sys.byteorder) == _FLUSHPOLICY
            except BlockingIOError:
                return flushed
            except OSError:
                return True
