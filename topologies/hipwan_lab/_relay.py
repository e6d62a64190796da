"""Offers the controller's pages outside the lab: the one thing that crosses its border, and only inwards."""

import socket
import threading
from contextlib import suppress
from typing import NoReturn

_CONNECT_LIMIT = 3.0


def relay_forever(listener: socket.socket, target: tuple[str, int]) -> NoReturn:
    while True:
        with suppress(ConnectionError):
            threading.Thread(target=_relay, args=(listener.accept()[0], target), daemon=True).start()


def _relay(client: socket.socket, target: tuple[str, int]) -> None:
    with client, suppress(OSError), socket.create_connection(target, _CONNECT_LIMIT) as server:
        server.settimeout(None)
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=_copy, args=(server, client), daemon=True)
        replies.start()
        _copy(client, server)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
