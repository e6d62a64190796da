"""A controller process, from its start to the signal that ends it."""

import logging
import os
import select
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from hipwan_controller.service import Controller, Seat, Settings, StoreError
from hipwan_web._app import create_app
from hipwan_web._garbage import collect_when_quiet
from hipwan_web._https import HttpsServer
from hipwan_web._standby import Front

_log = logging.getLogger(__name__)

_POLL = 0.1
# Long enough for the other controller to take the lock, in case the fault is this one's alone.
_REST_AFTER_FAILURE = 2.0


@dataclass(frozen=True, kw_only=True)
class Listening:
    url: str
    web_port: int
    openflow_port: int
    channel_port: int
    standby: bool = False
    """Another controller leads. The ports for switches open when this one does."""


def serve(settings: Settings, web_host: str, web_port: int, *, on_ready: Callable[[Listening], None]) -> None:
    """Run until SIGTERM or SIGINT, as the leader or as its standby by turns. Raises `StartError`."""
    signals = _catch(signal.SIGTERM, signal.SIGINT)
    collect_when_quiet()
    with Seat(settings) as seat, closing(_Process(seat, web_host, web_port, signals, on_ready)) as process:
        process.run()


class _Process:
    def __init__(
        self, seat: Seat, host: str, port: int, signals: int, on_ready: Callable[[Listening], None]
    ) -> None:
        self._seat = seat
        self._signals = select.poll()
        self._signals.register(signals, select.POLLIN)
        self._on_ready: Callable[[Listening], None] | None = on_ready
        self._front = Front(seat)
        self._server = HttpsServer(host, port, self._front, seat.web_tls)
        self._server.prepare()
        self._web = threading.Thread(target=self._server.serve, name="web", daemon=True)

    def run(self) -> None:
        seat = self._seat
        seat.settle(self._server.port)
        if seat.shared:
            self._web.start()
        while not self._is_told_to_stop(0):
            try:
                if seat.take_over(_POLL):
                    self._lead()
                else:
                    self._announce(seat.ports.openflow, seat.ports.channel, standby=True)
            except StoreError as error:
                if not seat.shared:
                    raise
                _log.error("cannot lead, and stands by: %s", error)
                seat.step_down()
                self._is_told_to_stop(_REST_AFTER_FAILURE)

    def close(self) -> None:
        self._server.stop()

    def _lead(self) -> None:
        seat, lease = self._seat, self._seat.lease
        with Controller(seat.settings, seat) as controller, ExitStack() as stack:
            application = create_app(controller)
            controller.start(self._server.port)
            self._front.application = application
            stack.callback(setattr, self._front, "application", None)
            if lease:
                _log.info("leads, at revision %d", controller.export().revision)
            else:
                self._web.start()
            self._announce(controller.openflow_port, controller.channel_port, standby=False)
            while seat.leads and not self._is_told_to_stop(_POLL if lease else None):
                pass
            if lease and not lease.holds():
                _log.warning("has dropped the switches and stands by, because %s", lease.cause)
            else:
                _log.info("stopping; the switches keep forwarding")
                self._server.stop()
        seat.step_down()

    def _announce(self, openflow_port: int, channel_port: int, *, standby: bool) -> None:
        on_ready, self._on_ready = self._on_ready, None
        if on_ready:
            on_ready(
                Listening(
                    url=self._seat.url,
                    web_port=self._server.port,
                    openflow_port=openflow_port,
                    channel_port=channel_port,
                    standby=standby,
                )
            )

    def _is_told_to_stop(self, patience: float | None) -> bool:
        return bool(self._signals.poll(None if patience is None else patience * 1000))


def _catch(*numbers: signal.Signals) -> int:
    """Return a descriptor that becomes readable on any of these signals.

    A handler that sets an event will not do: if the kernel hands the signal to another thread, the main one
    sleeps on and never runs the handler.
    """
    readable, writable = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return readable
