"""Talking REST to a controller, with the standard library alone so that commands start fast."""

import http.client
import json
import os
import re
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, urlsplit

from hipwan_cli._output import CommandError

_PATIENCE = 120
_CONNECT_PATIENCE = 5
_TAKEOVER_PATIENCE = 20
_PAUSE = 0.5
_SOURCE_IT = "run `. DATA/admin.env`, where DATA is the controller's data folder"


class UnreachableError(CommandError):
    pass


class _PassedOverError(Exception):
    """This controller did nothing, so another may be asked."""

    def __init__(self, failure: CommandError, leader: list[str] | None = None) -> None:
        self.failure = failure
        self.leader = leader
        """Where a standby says that the leader is. None if no standby answered."""


class _Connection(http.client.HTTPSConnection):
    def connect(self) -> None:
        """A controller that has frozen or vanished must not use up the time in which another could answer."""
        patience, self.timeout = self.timeout, _CONNECT_PATIENCE
        super().connect()
        self.sock.settimeout(patience)


class _HastyHandler(urllib.request.HTTPSHandler):
    def __init__(self, trust: ssl.SSLContext) -> None:
        super().__init__(context=trust)
        self._trust = trust

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, req, context=self._trust)


class Client:
    """The controller that the environment names, or whichever of its pair leads."""

    def __init__(self, *, anonymous: bool = False) -> None:
        if anonymous and not os.environ.get("HIPWAN_URL", "").strip():
            raise CommandError(
                "HIPWAN_URL is not set; set it and HIPWAN_CA to what your operator has given you"
            )
        self._urls = [url.strip().rstrip("/") for url in _required("HIPWAN_URL").split(",")]
        self._url = self._urls[0]
        self._bearer = {} if anonymous else {"Authorization": f"Bearer {_required('HIPWAN_TOKEN')}"}
        for url in self._urls:
            _host(url)
        self._trust = _trust()

    def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = _PATIENCE,
    ) -> Any:
        try:
            return json.loads(
                self.fetch(method, path, body, accept="application/json", headers=headers, timeout=timeout)
            )
        except ValueError as error:
            raise CommandError(
                f"{self._url} does not answer as a controller would; check HIPWAN_URL"
            ) from error

    def send(self, method: str, path: str, **body: object) -> Any:
        return self.call(
            method, path, json.dumps(body).encode(), headers={"Content-Type": "application/json"}
        )

    def fetch(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        accept: str,
        headers: Mapping[str, str] | None = None,
        timeout: float = _PATIENCE,
    ) -> bytes:
        sent = {**self._bearer, "Accept": accept, **(headers or {})}
        deadline = time.monotonic() + min(timeout, _TAKEOVER_PATIENCE)
        while True:
            passed: list[_PassedOverError] = []
            # The list grows by what a standby says, and keeps that for the next request.
            for url in self._urls:
                self._url = url
                request = urllib.request.Request(f"{self._url}/api/v1{path}", body, sent, method=method)
                try:
                    content = self._ask(request, timeout)
                except _PassedOverError as refusal:
                    passed.append(refusal)
                    self._urls += [new for new in refusal.leader or () if new not in self._urls]
                else:
                    self._urls.sort(key=url.__ne__)
                    return content
            # A standby may be about to take over.
            if all(each.leader is None for each in passed) or time.monotonic() >= deadline:
                messages = "; ".join(each.failure.message for each in passed)
                raise passed[0].failure if len(passed) == 1 else UnreachableError(messages)
            time.sleep(_PAUSE)

    def _ask(self, request: urllib.request.Request, timeout: float) -> bytes:
        # No handler for redirects, which would carry the token elsewhere, nor for any scheme but https.
        opener = urllib.request.OpenerDirector()
        if not _is_loopback(_host(self._url)):
            opener.add_handler(urllib.request.ProxyHandler())
        is_alone = len(self._urls) == 1
        opener.add_handler(
            urllib.request.HTTPSHandler(context=self._trust) if is_alone else _HastyHandler(self._trust)
        )
        try:
            with opener.open(request, timeout=timeout) as response:
                content: bytes = response.read()
        except (OSError, http.client.HTTPException) as error:
            failure = self._failure(error, request.get_method())
            if isinstance(error, urllib.error.URLError) or request.get_method() == "GET":
                raise _PassedOverError(failure) from error
            raise failure from error
        if response.status < 300:
            return content
        failure = self._refusal(response.status, content)
        if response.status == 503 and (leader := _leader_named_in(content)) is not None:
            raise _PassedOverError(UnreachableError(f"{self._url}: {failure.message}"), leader)
        raise failure

    def _failure(self, error: object, method: str) -> CommandError:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            if "mismatch" in cause.verify_message:
                remedy = "put a name that it was given with --advertise in HIPWAN_URL"
            else:
                remedy = "set HIPWAN_CA to a copy of ca.pem from its data folder"
            return CommandError(f"cannot trust {self._url}: {cause.verify_message.rstrip('.')}; {remedy}")
        remedy = "check HIPWAN_URL, and that `hipwan serve` is running"
        # urllib wraps only what fails before the request is out. A change may cut off the one who made it.
        if cause is error and method != "GET":
            remedy = "the request was sent and may have been carried out, so check before you repeat it"
        return UnreachableError(
            f"no answer from {self._url}: {getattr(cause, 'strerror', None) or cause}; {remedy}"
        )

    def _refusal(self, status: int, content: bytes) -> CommandError:
        if status == 401:
            return CommandError(
                f"the controller does not accept HIPWAN_TOKEN; it may have expired or been revoked; "
                f"get a new one, or {_SOURCE_IT}"
            )
        try:
            problem = json.loads(content)
            return CommandError(problem["detail"], {key: problem[key] for key in {"problems"} & set(problem)})
        except (ValueError, KeyError, TypeError):
            return CommandError(f"{self._url} answered with HTTP status {status}; check HIPWAN_URL")


def switch_path(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name):
        raise CommandError(f"{json.dumps(name)} cannot be the name of a switch; `hipwan status` lists them")
    return f"/switches/{quote(name)}"


def item_path(collection: str, name: str) -> str:
    if not (name.strip(".") and name.isprintable()) or "/" in name:
        raise CommandError(f"{json.dumps(name)} cannot be a name or an id; the `list` command shows them")
    return f"{collection}/{quote(name)}"


def _leader_named_in(content: bytes) -> list[str] | None:
    """None unless a standby wrote this. Whoever it names must show a certificate from the same CA."""
    try:
        problem = json.loads(content)
        return (
            [url for url in problem["leader"] if url.startswith("https://")] if problem["standby"] else None
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _required(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value:
        raise CommandError(f"{name} is not set; {_SOURCE_IT}")
    if not (value.isascii() and value.isprintable()):
        raise CommandError(f"{name} holds a character that cannot be part of it; {_SOURCE_IT}")
    return value


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme == "https" and parts.hostname and parts.port != 0:
            return parts.hostname.encode("idna").decode()
    except ValueError:
        pass
    raise CommandError(
        f"HIPWAN_URL is {url}; write it as https://HOST:PORT, with an IPv6 address in brackets"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _trust() -> ssl.SSLContext:
    path = os.environ.get("HIPWAN_CA") or None
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise CommandError(
            f"cannot use HIPWAN_CA, {path}: {cause}; set it to a copy of the controller's ca.pem"
        ) from error
