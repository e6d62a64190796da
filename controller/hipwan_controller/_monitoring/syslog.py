"""A copy of the audit log for a syslog daemon."""

import errno
import json
import os
import socket
from urllib.parse import urlsplit

from hipwan_controller._audit import AuditEntry
from hipwan_controller._monitoring.outbox import Outbox
from hipwan_controller._refusals import StartError

_AUTHPRIV_NOTICE = 10 * 8 + 5
_PORT = 514
_PATIENCE = 5.0


class Syslog:
    def __init__(self, address: str) -> None:
        self._address = address if address.startswith("/") else _host_and_port(address)
        self.outbox = Outbox("syslog", self._send)

    def announce(self, entry: AuditEntry) -> None:
        # The short header of RFC 3164, which journald, rsyslog and BusyBox all read.
        fields = json.dumps(entry.model_dump(mode="json"))
        self.outbox.put(f"<{_AUTHPRIV_NOTICE}>hipwan[{os.getpid()}]: {fields}\n".encode())

    def _send(self, line: bytes) -> None:
        """With a new socket each time, since the daemon may have restarted or moved."""
        if isinstance(self._address, tuple):
            family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            _send_once(family, kind, address, line)
            return
        try:
            _send_once(socket.AF_UNIX, socket.SOCK_DGRAM, self._address, line)
        except OSError as error:
            if error.errno != errno.EPROTOTYPE:
                raise
            _send_once(socket.AF_UNIX, socket.SOCK_STREAM, self._address, line)


def _send_once(family: int, kind: int, address: str | tuple[object, ...], line: bytes) -> None:
    with socket.socket(family, kind) as sock:
        sock.settimeout(_PATIENCE)
        sock.connect(address)
        sock.sendall(line)


def _host_and_port(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and "@" not in text and parts.port != 0:
            return parts.hostname.encode("idna").decode(), parts.port or _PORT
    except ValueError:
        pass
    raise StartError("--syslog is not an address; write a socket's full path, HOST, HOST:PORT or [IPV6]:PORT")
