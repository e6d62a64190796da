"""A load of whole base exchanges. Each port runs one after another, and none is ever closed."""

import time
from dataclasses import dataclass

from ..._backoff import Backoff
from ..._error import HipError
from ..._identity import KeyType, PrivateIdentity
from ..._initiator import make_i1
from ..._notify import read_notify
from ..._packet import Packet, PacketType, parse
from ..._sockets import HipSocket
from .initiators import Answer, Initiators, identities
from .load import Ports, Share, Tally, Target

_TICK = 0.05


@dataclass
class _Exchange:
    identity: PrivateIdentity
    i1: bytes
    began: float
    timer: Backoff
    answer: Answer | None = None
    refusal: str | None = None
    """Why the last packet for it was of no use."""


class Exchanges:
    def __init__(self, target: Target, key_type: KeyType, share: Share) -> None:
        self._target = target
        self._share = share
        self._ports = Ports(target, share.concurrency)
        self._identities = {port: identities(key_type) for port in self._ports.sockets}
        self._initiators = Initiators(target.policy)
        self._running: dict[HipSocket, _Exchange] = {}
        self._tally = Tally(began=time.monotonic())

    def run(self) -> Tally:
        tally, cpu_before, tick = self._tally, time.process_time(), 0.0
        end = tally.began + self._share.seconds
        for port in self._ports.sockets:
            self._begin_next(port)
        while self._running and (now := time.monotonic()) < end:
            # A packet that waits here was not lost, so timers are looked at only after the sockets.
            for port in self._ports.readable(_TICK):
                if time.monotonic() < end:
                    self._read(port)
            if now >= tick:
                self._repeat_overdue(now)
                tick = now + _TICK
        tally.ended, tally.cpu_seconds = time.monotonic(), time.process_time() - cpu_before
        return tally

    def _begin_next(self, port: HipSocket) -> None:
        self._running.pop(port, None)
        if self._tally.started < self._share.count:
            self._tally.started += 1
            identity, target = next(self._identities[port]), self._target
            i1, now = (
                make_i1(identity.hit, target.hit, target.endpoint, target.policy).packet,
                time.monotonic(),
            )
            self._running[port] = exchange = _Exchange(identity, i1, now, Backoff(now))
            self._send(port, exchange)

    def _read(self, port: HipSocket) -> None:
        exchange = self._running.get(port)
        try:
            if (arrival := port.receive()) and exchange:
                packet = parse(arrival[0])
                if (packet.header.sender, packet.header.receiver) == (
                    self._target.hit,
                    exchange.identity.hit,
                ):
                    self._advance(port, exchange, packet)
        except (HipError, OSError) as error:
            if exchange:
                exchange.refusal = str(error)

    def _advance(self, port: HipSocket, exchange: _Exchange, packet: Packet) -> None:
        kind, tally = packet.header.type, self._tally
        if kind is PacketType.R1 and not exchange.answer:
            exchange.answer = self._initiators.answer(packet, exchange.identity)
            exchange.timer, exchange.refusal = Backoff(time.monotonic()), None
            tally.difficulties.add(exchange.answer.difficulty)
            self._send(port, exchange)
        elif kind is PacketType.R2 and exchange.answer:
            self._initiators.check(packet, exchange.answer)
            tally.latencies.append(time.monotonic() - exchange.began)
            tally.succeeded += 1
            self._share.progress.set(self._share.process, tally.succeeded)
            self._begin_next(port)
        elif kind is PacketType.NOTIFY and (notices := read_notify(packet, None)):
            tally.failures[f"the responder reports {notices[0].text}"] += 1
            self._begin_next(port)

    def _repeat_overdue(self, now: float) -> None:
        for port, exchange in list(self._running.items()):
            if now < exchange.timer.deadline:
                continue
            if exchange.timer.is_last_try:
                self._tally.failures[exchange.refusal or f"no {'R2' if exchange.answer else 'R1'} came"] += 1
                self._begin_next(port)
            else:
                exchange.timer.repeat(now)
                self._tally.retransmissions += 1
                self._send(port, exchange)

    def _send(self, port: HipSocket, exchange: _Exchange) -> None:
        try:
            port.send(exchange.answer.i2 if exchange.answer else exchange.i1, self._target.endpoint)
        except OSError as error:
            exchange.refusal = f"cannot send: {error.strerror}"
