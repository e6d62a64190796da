"""Telling another system of each alarm that is raised or cleared."""

import hmac
import html
import http.client
import json
import urllib.request
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from hipwan_controller._monitoring.alarm_history import AlarmRecord
from hipwan_controller._monitoring.outbox import Outbox, RejectedError
from hipwan_controller._refusals import StartError

_PATIENCE = 10.0
_WORTH_A_RETRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Webhook:
    """The URL is often the receiver's only secret, so no message repeats it."""

    def __init__(self, url: str, secret_file: Path | None) -> None:
        self._url = url
        self._secret = _read_secret(secret_file) if secret_file else None
        # No handler for redirects: alarms go where the operator said, or nowhere.
        self._opener = urllib.request.OpenerDirector()
        if not _is_loopback(_host(url)):
            self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())
        self.outbox = Outbox("webhook", self._post)

    def announce(self, alarm: AlarmRecord) -> None:
        event, word = ("alarm.cleared", "Cleared") if alarm.cleared_at else ("alarm.raised", "Alarm")
        # Slack reads <...> as a link or a mention, and a switch wrote part of this.
        text = html.escape(f"{word} at {alarm.switch}: {alarm.message}", quote=False)
        body = {"text": text, "event": event, "alarm": alarm.model_dump(mode="json")}
        self.outbox.put(json.dumps(body).encode())

    def _post(self, body: bytes) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": "hipwan"}
        if self._secret:
            headers["Hipwan-Signature"] = f"sha256={hmac.new(self._secret, body, 'sha256').hexdigest()}"
        try:
            with self._opener.open(
                urllib.request.Request(self._url, body, headers), timeout=_PATIENCE
            ) as answer:
                status = answer.status
        except (http.client.HTTPException, ValueError) as error:
            raise OSError(f"the exchange broke down ({type(error).__name__})") from error
        if status >= 500 or status in _WORTH_A_RETRY:
            raise OSError(f"it answered with HTTP status {status}")
        if status >= 300:
            raise RejectedError(f"it answered with HTTP status {status}")


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname.encode("idna").decode()
    except ValueError:
        pass
    raise StartError("--webhook cannot be used; write it as https://HOST/PATH, with no user name or password")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_secret(file: Path) -> bytes:
    if secret := file.read_bytes().strip():
        return secret
    raise StartError(f"the webhook's secret, {file}, is empty; fill it with `openssl rand -hex 32`")
