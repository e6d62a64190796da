"""`hipwan-agent enroll`, and `run --token-file`, while the controller cannot be had."""

import contextlib
import http.server
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from hipwan_agent._cli import main
from hipwan_channel import EnrolmentToken
from tests.agent.engine_rig import needs_root
from tests.agent.kernel_rig import Namespace
from tests.waiting import wait_until

AGENT = Path(sys.executable).with_name("hipwan-agent")
DETOUR = "127.0.0.2"


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def token(shared, request):
    name = request.node.originalname[5:25].replace("_", "-").strip("-")
    shared.apply(f"switches: {{{name}}}")
    return EnrolmentToken.parse(shared.token(name))


def enroll(folder, token, *options):
    arguments = ["--data", str(folder / "data"), "enroll", *options, token.format()]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def unready_server(cleanup, controller, folder, *, times):
    """At the controller's port on another address: 503 so many times, and then another controller's CA."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    calls = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            is_ready = len(calls) > times
            self.send_response(200 if is_ready else 503)
            self.end_headers()
            self.wfile.write(certificate.read_bytes() if is_ready else b'{"detail": "it is the standby"}')

        def log_message(self, *_words):
            pass

    server = cleanup.enter_context(http.server.HTTPServer((DETOUR, controller.web_port), Handler))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    cleanup.callback(server.shutdown)
    return calls


def test_standby_is_passed_over_for_the_next_host(shared, token, cleanup, tmp_path):
    calls = unready_server(cleanup, shared, tmp_path, times=99)
    result = enroll(tmp_path, replace(token, hosts=(DETOUR, *token.hosts)), "--timeout", "0")
    assert (result.exit_code, result.stderr, len(calls)) == (0, "", 1)


def test_503_is_waited_out_and_said_once_but_a_stranger_is_not(shared, token, cleanup, tmp_path):
    calls = unready_server(cleanup, shared, tmp_path, times=2)
    result = enroll(tmp_path, replace(token, hosts=(DETOUR,)), "--timeout", "60")
    waiting, error = result.stderr.splitlines()
    assert waiting == f"waiting for the controller ({DETOUR}:{shared.web_port}: it is the standby)"
    assert (result.exit_code, len(calls)) == (1, 3)
    assert "is not the controller that issued this token" in error


def test_refusal_is_not_waited_out(token, tmp_path):
    result = enroll(tmp_path, replace(token, secret="guess"), "--timeout", "60")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "refused" in result.stderr


def test_silence_ends_with_the_timeout(shared, token, tmp_path):
    with socket.create_server((DETOUR, shared.web_port)):
        result = enroll(tmp_path, replace(token, hosts=(DETOUR,)), "--timeout", "1")
    assert result.exit_code == 1
    assert f"cannot reach the controller ({DETOUR}:{shared.web_port}: no answer)" in result.stderr
    assert not (tmp_path / "data").exists()


def start_service(cleanup, box, folder):
    """In a namespace of its own, and with no Open vSwitch to find."""
    words = [AGENT, "--data", folder / "data", "--run-dir", folder / "run", "run", "--datapath", "userspace"]
    log = cleanup.enter_context((folder / "log").open("w"))
    options = {"stderr": log, "env": os.environ | {"OVS_RUNDIR": str(folder)}}
    service = box.do(subprocess.Popen, [*words, "--token-file", folder / "token"], **options)

    def end():
        service.terminate()
        service.wait()
        box.do(subprocess.run, [*words[:5], "uninstall"], check=True, **options)

    cleanup.callback(end)
    return service, lambda text: wait_until(lambda: text in (folder / "log").read_text(), text, 60)


def relay(listener, port):
    """Join each caller in the namespace to the controller on loopback, until the listener is shut."""

    def pour(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as caller, socket.create_connection(("127.0.0.1", port)) as called:
                back = threading.Thread(target=pour, args=(called, caller))
                back.start()
                pour(caller, called)
                back.join()


@needs_root
def test_service_waits_for_the_file_and_the_wan_and_then_runs(shared, token, cleanup, tmp_path):
    box = Namespace(cleanup)
    service, logs = start_service(cleanup, box, tmp_path)
    logs("waiting for a token in")
    (tmp_path / "token").write_text(replace(token, hosts=("controller.invalid", "192.0.2.1")).format() + "\n")
    logs("DNS does not resolve it")
    logs("this switch has no route to it")

    listener = box.socket()
    listener.bind(("", shared.web_port))
    listener.listen()
    threading.Thread(target=relay, args=(listener, shared.web_port)).start()
    cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
    box.ip("link set lo up", "address add 192.0.2.1/32 dev lo")
    logs("cannot reach ovsdb-server")
    assert service.poll() is None
    assert shared.switch(json.loads((tmp_path / "data/enrolment.json").read_text())["name"])["enrolled"]


@needs_root
def test_service_ends_on_a_file_that_holds_no_token(cleanup, tmp_path):
    (tmp_path / "token").write_text("paste the token here\n")
    service, logs = start_service(cleanup, Namespace(cleanup), tmp_path)
    assert service.wait(60) == 1
    logs(f"{tmp_path / 'token'}: an enrolment token starts with")
