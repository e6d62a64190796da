"""A second client, written from the manual's formats, which sends whatever token it is told to."""

import base64
import hmac
import secrets
import socket
import struct
import time

from tests.lab.tokens.visiting import PORT, SERVER
from tests.lab.traffic import checksum

_TO = socket.inet_aton(SERVER)


def _ip(source, protocol, payload, options=b""):
    size = 20 + len(options)
    start = struct.pack("!BxHHHBB", 0x40 | size // 4, size + len(payload), 7, 0x4000, 64, protocol)
    rest = source + _TO + options
    return start + checksum(start + rest) + rest + payload


class Forger:
    """From `wan` it wraps its tokens, and from anywhere else it sends them beside their packets."""

    def __init__(self, lab, host):
        self._wraps = host == "wan"
        self._raw = lab.socket(host, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
        self._udp = lab.socket(host, socket.AF_INET, socket.SOCK_DGRAM)
        self._udp.connect((SERVER, 10501))
        self._source = socket.inet_aton(self._udp.getsockname()[0])

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self._raw.close()
        self._udp.close()

    def token(self, key, sequence, port, age=0):
        holder = key["holder"]
        head = struct.pack("!II", holder["user"], holder["expires"]) + base64.b64decode(holder["serial"])
        head += int((time.time() - age) * 1000).to_bytes(6)
        claim = struct.pack("!BHHH16s", socket.IPPROTO_TCP, PORT, port, 7, sequence)
        bound = b"hipwan flow token" + head + claim + _TO + (self._source if self._wraps else b"")
        token = head + hmac.digest(base64.b64decode(key["keys"][0]["key"]), bound, "sha256")[:16]
        return token if self._wraps else b"\x01" + token + claim

    def knock(self, sequence, port, token):
        before = struct.pack("!HH4s4xBBH", port, PORT, sequence, 0x50, 0x02, 1000)
        pseudo_header = self._source + _TO + struct.pack("!HH", socket.IPPROTO_TCP, 20)
        syn = before + checksum(pseudo_header + before) + bytes(2)
        if token and self._wraps:
            inner = _ip(self._source, socket.IPPROTO_TCP, syn, bytes((30, 40)) + token)
            self._raw.sendto(_ip(self._source, socket.IPPROTO_IPIP, inner), (SERVER, 0))
            return
        self._raw.sendto(_ip(self._source, socket.IPPROTO_TCP, syn), (SERVER, 0))
        if token:
            self._udp.send(token)

    def attempts(self, key, count=20, age=0):
        """Return the sequence number, port and token of each."""
        made = []
        for _ in range(count):
            sequence, port = secrets.token_bytes(4), 2000 + secrets.randbelow(8000)
            made.append((sequence, port, key and self.token(key, sequence, port, age)))
            self.knock(*made[-1])
        return made

    def flood(self, count):
        for _ in range(count):
            self._udp.send(b"\x01" + secrets.token_bytes(61))


def syns(capture, attempts):
    """How many SYNs of these attempts a capture has."""
    wanted = {sequence for sequence, _, _ in attempts}
    return sum(
        frame[23] == socket.IPPROTO_TCP and frame[47] == 2 and frame[38:42] in wanted
        for frame in capture.frames[:]
        if len(frame) > 47
    )
