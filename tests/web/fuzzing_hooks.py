"""Loaded by schemathesis, in its own process."""

import os

import requests
import schemathesis


@schemathesis.hook
def after_call(_context, _case, response):
    """Put the network back, or the first deletion would leave the other routes nothing to work on."""
    if response.status_code < 300 and response.request.method != "GET":
        requests.put(
            f"{os.environ['HIPWAN_URL']}/api/v1/intent",
            os.environ["HIPWAN_FUZZ_INTENT"],
            headers={"Authorization": f"Bearer {os.environ['HIPWAN_TOKEN']}"},
            verify=os.environ["HIPWAN_CA"],
        )
