"""Classic BPF for packet sockets."""

import ctypes
import socket
import struct
from collections.abc import Sequence

LOAD_HALF, IF_EQUAL, IF_AT_LEAST, KEEP = 0x28, 0x15, 0x35, 0x06
PACKET_TYPE = 0xFFFFF004
WHOLE = 0xFFFFFFFF

_SO_ATTACH_FILTER = 26


def attach(packets: socket.socket, steps: Sequence[tuple[int, int, int, int]]) -> None:
    """Each step is an operation, how many steps to skip if it holds and if it does not, and an operand."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    packets.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
