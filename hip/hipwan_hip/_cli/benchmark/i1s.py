"""A load of I1s alone, each from another HIT. Nobody answers the R1s."""

import itertools
import random
import time

from ..._hit import HitSuite, derive_hit
from ..._initiator import make_i1
from ..._packet import PacketType
from ..._sockets import MARKER, HipSocket, sockaddr
from .load import Ports, Share, Tally, Target

_TYPE = len(MARKER) + 2
_SENDERS_HASH = slice(len(MARKER) + 12, len(MARKER) + 24)
_BURST = 256
# After so long a silence, the I1s on their way count as dropped, and more may follow.
_SILENCE = 0.01
_LAST_WAIT = 1.0


class I1s:
    def __init__(self, target: Target, rate: float | None, share: Share) -> None:
        """Without a `rate`, the R1s set the pace: each lets one more I1 go."""
        self._rate = rate
        self._share = share
        self._ports = Ports(target, share.concurrency)
        self._turns = itertools.cycle(self._ports.sockets)
        self._to = sockaddr(target.endpoint)
        i1 = make_i1(derive_hit(HitSuite.ECDSA, b""), target.hit, target.endpoint, target.policy)
        self._datagram = bytearray(MARKER + i1.packet)
        self._tally = Tally(began=time.monotonic())

    def run(self) -> Tally:
        tally, share, cpu_before, awaited = self._tally, self._share, time.process_time(), 0
        end = tally.began + share.seconds
        while tally.started < share.count and (now := time.monotonic()) < end:
            due = (
                int(self._rate * (now - tally.began)) - tally.started
                if self._rate
                else share.concurrency - awaited
            )
            burst = min(due, share.count - tally.started, _BURST)
            self._send(burst)
            answered = self._receive(0 if burst == _BURST else _SILENCE / 10 if self._rate else _SILENCE)
            awaited = max(0, awaited + burst - answered) if answered or burst == _BURST else 0
        tally.ended = time.monotonic()
        while tally.succeeded < tally.started and time.monotonic() < end and self._receive(_LAST_WAIT):
            tally.ended = time.monotonic()
        tally.cpu_seconds = time.process_time() - cpu_before
        return tally

    def _send(self, count: int) -> None:
        for _ in range(count):
            self._datagram[_SENDERS_HASH] = random.randbytes(12)
            try:
                next(self._turns).socket.sendto(self._datagram, self._to)
            except OSError as error:
                self._tally.failures[f"cannot send: {error.strerror}"] += 1
        self._tally.started += count
        self._share.progress.set(self._share.process, self._tally.started)

    def _receive(self, seconds: float) -> int:
        answered = sum(map(_take_r1s, self._ports.readable(seconds)))
        self._tally.succeeded += answered
        return answered


def _take_r1s(port: HipSocket) -> int:
    count = 0
    for _ in range(_BURST):
        try:
            count += port.socket.recv(_TYPE + 1)[_TYPE:] == bytes([PacketType.R1])
        except OSError:
            break
    return count
