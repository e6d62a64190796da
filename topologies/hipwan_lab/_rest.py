"""The lab's calls to its controller. It has no way in but REST, like any other operator."""

import http.client
import json
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_TIMEOUT = 60.0


def call(lab: Lab, method: str, path: str, body: bytes | None = None) -> Any:
    """Raises OSError while the controller does not answer."""
    return request(lab.credentials(), method, path, body)


def post(lab: Lab, path: str, **fields: object) -> Any:
    return request(lab.credentials(), "POST", path, json.dumps(fields).encode(), "application/json")


def request(
    credentials: Mapping[str, str], method: str, path: str, body: bytes | None = None, kind: str | None = None
) -> Any:
    tls = ssl.create_default_context(cafile=credentials["HIPWAN_CA"])
    connection = http.client.HTTPSConnection(
        urlsplit(credentials["HIPWAN_URL"]).netloc, context=tls, timeout=_TIMEOUT
    )
    try:
        headers = {"Authorization": f"Bearer {credentials['HIPWAN_TOKEN']}"}
        connection.request(
            method, f"/api/v1/{path}", body, headers | ({"Content-Type": kind} if kind else {})
        )
        response = connection.getresponse()
        answer = json.load(response)
    finally:
        connection.close()
    if response.status >= http.client.BAD_REQUEST:
        raise LabError(f"the lab's controller refused: {answer.get('detail')}")
    return answer
