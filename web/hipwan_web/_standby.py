"""What HTTPS answers while this controller does not lead."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from hipwan_controller.service import Seat
from hipwan_web._api import JSON, PREFIX
from hipwan_web._errors import FOR_PROGRAMS, PROBLEM_JSON

_STATUS = HTTPStatus.SERVICE_UNAVAILABLE


class Front:
    """Hands each request to the leader's application, or turns it away undone."""

    def __init__(self, seat: Seat) -> None:
        self.application: WSGIApplication | None = None
        self._seat = seat

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if (application := self.application) and self._seat.leads:
            return application(environ, start_response)
        kind, text = self._refusal(environ.get("PATH_INFO", ""))
        body = text.encode()
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Retry-After": "1",
            "X-Content-Type-Options": "nosniff",
        }
        start_response(f"{_STATUS.value} {_STATUS.phrase}", list(headers.items()))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _refusal(self, path: str) -> tuple[str, str]:
        leader, has_store = self._seat.leader_urls, self._seat.has_store
        facts = {"standby": True, "leader": leader}
        if path in ("/healthz", f"{PREFIX}/healthz"):
            return JSON, json.dumps({"healthy": False, "store": has_store, "live": False, **facts})
        if leader:
            detail = f"this controller is the standby; ask the leader, at {' or '.join(leader)}"
        elif has_store:
            detail = "no controller leads at this moment; try again in a few seconds"
        else:
            detail = "this controller cannot reach its database, and stands by; check that, or ask the other"
        if path.startswith(FOR_PROGRAMS):
            problem = {"title": _STATUS.phrase, "status": _STATUS.value, "detail": detail}
            return PROBLEM_JSON, json.dumps(problem | facts)
        return "text/plain; charset=utf-8", f"hipwan: {detail}\n"
