"""The kernel's notices that authentic ESP has come from elsewhere than its SA says."""

import socket
import struct
import sys
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from pyroute2.netlink import NETLINK_XFRM

from hipwan_agent import _packet_filter
from hipwan_agent._packet_filter import IF_EQUAL, KEEP, WHOLE
from hipwan_agent._xfrm import layout, messages
from hipwan_hip import Endpoint

_GROUP = 8  # XFRMNLGRP_MAPPING
_SOL_NETLINK, _NETLINK_NO_ENOBUFS = 270, 5
_NETLINK_HEADER = 16
_LOAD_WORD = 0x20
# A filter's step can skip no more than this.
_MOST_MUTED = 255


@dataclass(frozen=True)
class Mapping:
    reqid: int
    source: Endpoint


class Mappings:
    """A socket that never blocks. The kernel sends a notice for every packet, unless its reqid is muted."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, NETLINK_XFRM)
        try:
            # An overflow is no error, since the next packet brings another notice.
            self._socket.setsockopt(_SOL_NETLINK, _NETLINK_NO_ENOBUFS, 1)
            self._socket.bind((0, 1 << _GROUP - 1))
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def receive(self) -> Mapping | None:
        try:
            notice = self._socket.recv(4096)
        except BlockingIOError:
            return None
        family, reqid, address, port = (
            struct.unpack_from(form, notice, offset)[0] for form, offset in _FIELDS.values()
        )
        return Mapping(reqid, Endpoint(messages.parse_address(family, address), port))

    def mute(self, reqids: Collection[int]) -> None:
        """Have the kernel discard the notices for these reqids and no others, before they take up room."""
        # A filter reads numbers as big-endian.
        muted = [int.from_bytes(reqid.to_bytes(4, sys.byteorder)) for reqid in islice(reqids, _MOST_MUTED)]
        tests = [(IF_EQUAL, len(muted) - at, 0, reqid) for at, reqid in enumerate(muted)]
        load = (_LOAD_WORD, 0, 0, _FIELDS["reqid"][1])
        _packet_filter.attach(self._socket, [load, *tests, (KEEP, 0, 0, WHOLE), (KEEP, 0, 0, 0)])


def _locate(name: str) -> tuple[str, int]:
    """A field's format and offset. pyroute2 would parse it, but its sockets cannot share an event loop."""
    names, forms = zip(*layout.USER_MAPPING, strict=True)
    at = names.index(name)
    return forms[at], _NETLINK_HEADER + sum(map(struct.calcsize, forms[:at]))


_FIELDS = {name: _locate(name) for name in ("id.family", "reqid", "new_saddr", "new_sport")}
