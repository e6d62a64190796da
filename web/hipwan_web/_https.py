"""cheroot, arranged so that no client can hold up another.

As it comes, cheroot shakes hands in the one thread that accepts, and reads requests in a fixed pool. So a
single silent connection stops the server, and ten slow ones starve it. Here a connection has a thread to
itself from the handshake to the end of a request.
"""

import logging
import os
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any
from wsgiref.types import WSGIApplication

from cheroot import wsgi
from cheroot.makefile import MakeFile
from cheroot.server import HTTPConnection, HTTPRequest, KnownLengthRFile
from cheroot.ssl import Adapter

from hipwan_controller.service import SAFE_MSS, StartError, client_at, plain_address

_log = logging.getLogger(__name__)

_MAX_BUSY_CONNECTIONS = 256
_SILENCE_LIMIT = 20
_STOP_PATIENCE = 10
_CHUNK = 64 << 10
_USE_HTTPS = b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port speaks only https://\n"


class _DeferredTls(Adapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        self.context = context

    def bind(self, sock: socket.socket) -> socket.socket:
        return sock

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, self.get_environ()

    def get_environ(self) -> dict[str, str]:
        return {"wsgi.url_scheme": "https", "HTTPS": "on"}

    def makefile(self, sock: socket.socket, mode: str = "r", bufsize: int = _CHUNK) -> Any:
        return MakeFile(sock, mode, bufsize)


class _Request(HTTPRequest):
    rfile: Any

    def send_headers(self) -> None:
        # cheroot would read all of a refused body into memory, or hang up before the client sees why.
        if isinstance(self.rfile, KnownLengthRFile):
            while self.rfile.remaining > 0 and self.rfile.read(_CHUNK):
                pass
        super().send_headers()


class _Connection(HTTPConnection):
    RequestHandlerClass = _Request

    def communicate(self) -> bool:
        try:
            self.socket.do_handshake()
        except ssl.SSLError as error:
            if error.reason == "HTTP_REQUEST":
                self._point_to_https()
            return False
        return bool(super().communicate())  # type: ignore[no-untyped-call]

    def interrupt(self, direction: int) -> None:
        """Wake the thread that waits on this connection, without touching the TLS state that it is using."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, direction)

    def _point_to_https(self) -> None:
        socket.socket.recv(self.socket, _CHUNK)
        socket.socket.sendall(self.socket, _USE_HTTPS)


class HttpsServer(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = 64 << 10
    max_request_body_size = 64 << 20
    keep_alive_conn_limit = 100
    expiration_interval = 0.2

    def __init__(self, host: str, port: int, app: WSGIApplication, tls: ssl.SSLContext) -> None:
        super().__init__(
            (host, port),
            app,
            numthreads=1,
            server_name="hipwan",
            request_queue_size=1024,
            timeout=_SILENCE_LIMIT,
        )
        self.ssl_adapter = _DeferredTls(tls)
        self._busy: dict[_Connection, threading.Thread] = {}
        self._busy_lock = threading.Lock()

    @property
    def port(self) -> int:
        return int(self.bind_addr[1])

    def bind(self, family: int, kind: int, proto: int = 0) -> socket.socket:
        """cheroot's own garbles the cause of a failure, and leaves a port that it picked unfit for reuse."""
        host, port = self.bind_addr
        try:
            listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        except OSError as error:
            raise StartError(
                f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}; "
                "free the port, or change --web-listen"
            ) from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SAFE_MSS)
        self.socket, self.bind_addr = listener, (host, listener.getsockname()[1])
        return listener

    def process_conn(self, conn: _Connection) -> None:
        conn.remote_addr = str(plain_address(str(conn.remote_addr)))
        thread = threading.Thread(target=self._attend, args=(conn,), name="request", daemon=True)
        with self._busy_lock:
            if len(self._busy) >= _MAX_BUSY_CONNECTIONS:
                self._make_room()
            self._busy[conn] = thread
            thread.start()

    def stop(self) -> None:
        """Let the requests that have arrived finish, and wait for no others."""
        super().stop()
        with self._busy_lock:
            busy = dict(self._busy)
        for connection in busy:
            connection.interrupt(socket.SHUT_RD)
        deadline = time.monotonic() + _STOP_PATIENCE
        for thread in busy.values():
            thread.join(deadline - time.monotonic())

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Below ERROR, cheroot reports only clients that went away.
        _log.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)

    def _attend(self, connection: _Connection) -> None:
        keep_open = False
        try:
            with suppress(OSError):
                keep_open = connection.communicate()
        finally:
            with self._busy_lock:
                self._busy.pop(connection, None)
            if keep_open:
                self.put_conn(connection)
            else:
                connection.close()

    def _make_room(self) -> None:
        """Drop the oldest connection of the client that has the most."""
        clients = {connection: client_at(str(connection.remote_addr)) for connection in self._busy}
        [(greediest, _)] = Counter(clients.values()).most_common(1)
        oldest = next(connection for connection, client in clients.items() if client == greediest)
        del self._busy[oldest]
        oldest.interrupt(socket.SHUT_RDWR)
