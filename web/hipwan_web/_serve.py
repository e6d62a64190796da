"""A controller process, from its start to the signal that ends it."""

import logging
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass

from hipwan_controller.service import Controller, Settings, StartError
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
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    with Controller(settings) as controller:
        server = HttpsServer(web_host, web_port, create_app(controller), controller.web_tls)
        try:
            server.prepare()
        except OSError as error:
            raise StartError(
                f"cannot listen on {web_host} port {web_port}: {error.strerror}; "
                "free the port, or change --web-listen"
            ) from error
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
            stopping.wait()
            _log.info("stopping; the switches keep forwarding")
        finally:
            server.stop()
