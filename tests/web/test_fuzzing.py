"""schemathesis against the OpenAPI document of a served controller. `make test-api` runs it for longer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.serving import Device

SECONDS = int(os.environ.get("HIPWAN_FUZZ_SECONDS", "0"))
PLANT = """
switches: {east: {role: hub}, west: {role: hub}, ohio}
networks: {plant: {ports: [{switch: [east, ohio], interface: lan0}]}}
"""
# Mostly the names that exist, or nearly every request would end at a 404. A user and a token are there to be
# spoilt, so that the fuzzer keeps its own.
CONFIG = """
[checks]
enabled = false
not_a_server_error.enabled = true
response_schema_conformance.enabled = true

[dictionaries]
names = {{ values = ["east", "ohio", "plant"] }}

[parameters]
"path.name" = {{ dictionary = "names", probability = 0.7 }}
"path.token_id" = "{token_id}"

[[operations]]
include-path-regex = "^/api/v1/users/"
parameters = {{ "path.name" = "spare" }}

# The file is text, which schemathesis would first parse as YAML.
[[operations]]
include-name = "GET /api/v1/intent"
checks.response_schema_conformance.enabled = false
"""


@pytest.mark.timeout(SECONDS + 300)
def test_no_request_gets_a_server_error(served, tmp_path):
    served.apply(PLANT)
    served.enrol("east", Device())
    served.hipwan("user", "add", "spare", stdin=b"seven kettles hum")
    spare = served.request("POST", "/api/v1/api-tokens", '{"name": "spare", "role": "viewer"}').json
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(token_id=spare["id"]))
    hooks = Path(__file__).with_name("fuzzing_hooks.py")
    quick = ["--seed=1", "--phases=fuzzing", "--max-examples=4"]
    long = ["--phases=examples,coverage,fuzzing", f"--max-time={SECONDS}"]
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/api/v1/openapi.json"),
            *(long if SECONDS else quick),
            f"--header=Authorization: Bearer {served.environment['HIPWAN_TOKEN']}",
            f"--tls-verify={served.data / 'ca.pem'}",
            *(
                "--max-redirects=0",
                "--generation-database=none",
                "--suppress-health-check=all",
                "--no-shrink",
            ),
        ],
        cwd=tmp_path,
        env=os.environ
        | served.environment
        | {"no_proxy": "*", "SCHEMATHESIS_HOOKS": str(hooks), "HIPWAN_FUZZ_INTENT": PLANT},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in served.log
    assert served.request("GET", "/api/v1/users").status == 200, "the fuzzer locked itself out"
