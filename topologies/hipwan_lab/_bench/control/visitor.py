"""An operator who keeps asking for the status and for pages. The simulated switches must not delay it."""

import http.client
import multiprocessing
import re
import ssl
import statistics
import time
from dataclasses import dataclass
from itertools import cycle
from multiprocessing.connection import Connection
from urllib.parse import urlencode, urlsplit

from hipwan_lab._bench.control.controller import Controller
from hipwan_lab._error import LabError

PATHS = ("/api/v1/status", "/", "/switches", "/alarms")
_PAUSE = 1.0
_PATIENCE = 60.0


@dataclass(frozen=True)
class Waits:
    requests: int
    median_ms: int
    longest_ms: int


class Visitor:
    def __init__(self, controller: Controller) -> None:
        """Logs in at once."""
        self._credentials = controller.credentials
        self._headers = {"Authorization": f"Bearer {self._credentials['HIPWAN_TOKEN']}"}
        self._waits: dict[str, list[float]] = {path: [] for path in PATHS}
        self._process: multiprocessing.process.BaseProcess | None = None
        token = re.findall(rb'name="csrf_token" value="([^"]+)', self._fetch("/login"))[0]
        password = (controller.data / "admin-password").read_text().strip()
        self._fetch("/login", urlencode({"csrf_token": token, "username": "admin", "password": password}))

    def __enter__(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=self._browse, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        self._process, self._pipe = process, ours
        ours.recv()

    def __exit__(self, kind: object, *_error: object) -> None:
        assert self._process
        try:
            if kind is None:
                self._pipe.send(None)
                self._waits = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise LabError("the controller did not answer with the status or a page") from error
        finally:
            self._process.kill()
            self._process.join()

    def begin(self) -> None:
        self._pipe.send(True)

    def waits(self) -> dict[str, Waits]:
        return {
            path: Waits(len(each), round(1000 * statistics.median(each)), round(1000 * max(each)))
            for path, each in self._waits.items()
        }

    def _browse(self, pipe: Connection) -> None:
        pipe.send(None)
        pipe.recv()
        for path in cycle(PATHS):
            if all(self._waits.values()) and pipe.poll():
                break
            time.sleep(_PAUSE)
            began = time.monotonic()
            self._fetch(path)
            self._waits[path].append(time.monotonic() - began)
        pipe.send(self._waits)

    def _fetch(self, path: str, form: str | None = None) -> bytes:
        url, tls = (
            self._credentials["HIPWAN_URL"],
            ssl.create_default_context(cafile=self._credentials["HIPWAN_CA"]),
        )
        connection = http.client.HTTPSConnection(urlsplit(url).netloc, context=tls, timeout=_PATIENCE)
        posting = {"Content-Type": "application/x-www-form-urlencoded", "Referer": url + path} if form else {}
        try:
            connection.request("POST" if form else "GET", path, form, self._headers | posting)
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if response.status != (http.client.SEE_OTHER if form else http.client.OK):
            raise LabError(f"the controller answered {path} with status {response.status}")
        if cookie := response.getheader("Set-Cookie"):
            self._headers["Cookie"] = cookie.partition(";")[0]
        return body
