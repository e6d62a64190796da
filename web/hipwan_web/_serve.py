"""A controller process, from its start to the signal that ends it."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass

from hipwan_controller.service import Controller, Settings
from hipwan_web._app import create_app
from hipwan_web._https import HttpsServer

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Listening:
    url: str
    web_port: int
    openflow_port: int
    channel_port: int


def serve(settings: Settings, web_host: str, web_port: int, *, on_ready: Callable[[Listening], None]) -> None:
    """Run until SIGTERM or SIGINT. Raises `StartError`."""
    signals = _catch(signal.SIGTERM, signal.SIGINT)
    with Controller(settings) as controller:
        server = HttpsServer(web_host, web_port, create_app(controller), controller.web_tls)
        server.prepare()
        try:
            controller.start(server.port)
            threading.Thread(target=server.serve, name="web", daemon=True).start()
            on_ready(
                Listening(
                    url=controller.url,
                    web_port=server.port,
                    openflow_port=controller.openflow_port,
                    channel_port=controller.channel_port,
                )
            )
            os.read(signals, 1)
            _log.info("stopping; the switches keep forwarding")
        finally:
            server.stop()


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
