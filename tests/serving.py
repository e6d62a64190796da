"""A real `hipwan serve` on loopback, and the ways to talk to it.

A test module takes the fixture with `from tests.serving import served  # noqa: F401`, or through a conftest.
"""

import http.client
import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hipwan_channel import (
    ENROL_PATH,
    EnrolmentReply,
    EnrolmentRequest,
    EnrolmentToken,
    decode,
    encode,
    enrolment_claim,
)
from hipwan_hip import PrivateIdentity
from tests.waiting import wait_until

HIPWAN = str(Path(sys.executable).with_name("hipwan"))


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Device:
    """The two keys of a switch."""

    identity: PrivateIdentity = field(default_factory=PrivateIdentity.generate)
    tls_key: ec.EllipticCurvePrivateKey = field(
        default_factory=lambda: ec.generate_private_key(ec.SECP256R1())
    )

    def request(self, token):
        secret = EnrolmentToken.parse(token).secret
        draft = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
        csr = draft.sign(self.tls_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
        return EnrolmentRequest(
            secret=secret,
            identity=self.identity.public.to_pem().decode(),
            csr=csr,
            proof=self.identity.sign(enrolment_claim(secret, csr)),
        )

    def tls(self, reply, data):
        """A client context with the certificate in `reply`, for the controller whose folder is `data`."""
        key = self.tls_key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        chain = data.with_name(f"{reply.name}.pem")
        chain.write_bytes(key + reply.certificate.encode())
        context = ssl.create_default_context(cafile=data / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_cert_chain(chain)
        return context


class Served:
    """A controller under `folder`. It takes free ports at first, and the same ones when started again."""

    def __init__(self, folder):
        self.data = folder / "data"
        self.web_port = self.openflow_port = self.channel_port = 0
        self.process = None
        self._stdout = folder / "serve.out"
        self._stderr = folder / "serve.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_error):
        if self.process.poll() is None:
            self.stop()

    def command(self, *options):
        return [
            *(HIPWAN, "serve", "--json", "--data", str(self.data)),
            *("--web-listen", f"127.0.0.1:{self.web_port}", "--switch-listen", "127.0.0.1"),
            *("--openflow-port", str(self.openflow_port), "--channel-port", str(self.channel_port)),
            *options,
        ]

    def start(self, *options):
        with self._stdout.open("w") as stdout, self._stderr.open("a") as stderr:
            self.process = subprocess.Popen(self.command(*options), stdout=stdout, stderr=stderr)
        try:
            wait_until(self._has_spoken, "hipwan serve to be ready", timeout=90)
            assert '"url"' in self._stdout.read_text(), self.log
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        ready = json.loads(self._stdout.read_text())
        self.url, self.web_port = ready["url"], ready["web_port"]
        self.openflow_port, self.channel_port = ready["openflow_port"], ready["channel_port"]
        return self

    def stop(self, how=signal.SIGTERM):
        """Return the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(timeout=60)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self._stderr.read_text()

    @property
    def password(self):
        return (self.data / "admin-password").read_text().strip()

    @property
    def environment(self):
        lines = (self.data / "admin.env").read_text().splitlines()
        return dict(shlex.split(line)[1].split("=", 1) for line in lines)

    @property
    def tls(self):
        context = ssl.create_default_context(cafile=self.data / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def request(self, method, path, body=None, *, headers=None, anonymous=False):
        bearer = {} if anonymous else {"Authorization": f"Bearer {self.environment['HIPWAN_TOKEN']}"}
        connection = http.client.HTTPSConnection("127.0.0.1", self.web_port, context=self.tls, timeout=60)
        try:
            connection.request(method, path, body, bearer | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def hipwan(self, *arguments, stdin=b"", **environment):
        """Run the command as an operator would. Keywords change its environment."""
        done = subprocess.run(
            [HIPWAN, *map(str, arguments)],
            input=stdin,
            env=os.environ | self.environment | environment,
            capture_output=True,
            timeout=120,
        )
        return subprocess.CompletedProcess(
            done.args, done.returncode, done.stdout.decode(), done.stderr.decode()
        )

    def apply(self, text):
        """Return the revision."""
        return self._succeed("PUT", "/api/v1/intent", text.encode())["revision"]

    def status(self):
        return self._succeed("GET", "/api/v1/status")

    def switch(self, name):
        return next(switch for switch in self.status()["switches"] if switch["name"] == name)

    def token(self, name):
        return self._succeed("POST", f"/api/v1/switches/{name}/tokens")["token"]

    def enrol(self, name, device):
        answer = self.request("POST", ENROL_PATH, encode(device.request(self.token(name))), anonymous=True)
        assert answer.status == 200, answer.body
        return decode(EnrolmentReply, answer.body)

    def _succeed(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.status < 300, answer.body
        return answer.json

    def _has_spoken(self):
        return self._stdout.read_text().endswith("\n") or self.process.poll() is not None


@pytest.fixture
def served(tmp_path):
    with Served(tmp_path) as controller:
        yield controller
