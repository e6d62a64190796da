"""Running `hipwan-hip` as a user does, and a peer on loopback whose steps a test takes by hand."""

import contextlib
import json
import socket
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

from hipwan_hip import Endpoint, Established, Host, KeyType, PrivateIdentity, Send, Signer
from tests.hip.network import identities
from tests.waiting import wait_until

COMMAND = [sys.executable, "-c", "from hipwan_hip._cli import main; main()"]
LOOPBACK = "--address 127.0.0.1 --port 0"
SERVER, CLIENT = identities(KeyType.P384)[0], identities(KeyType.P256)[0]


def enter_folder_with_keys(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "server.pem").write_bytes(SERVER.to_pem())
    (folder / "client.pem").write_bytes(CLIENT.to_pem())
    (folder / "public.pem").write_bytes(SERVER.public.to_pem())
    return folder


def run(arguments, prefix=(), command=COMMAND):
    return subprocess.run(
        [*prefix, *command, *arguments.split()], capture_output=True, text=True, timeout=120
    )


def objects(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def connect(port, options):
    return objects(run(f"connect --key client.pem --json --port {port} {options} {SERVER.hit} 127.0.0.1"))


def assert_fails(result, *phrases):
    assert result.returncode != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert all(phrase in line for phrase in phrases), line


def children_of(pid):
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True)
    return [int(each) for each in listing.stdout.split()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


class Listening:
    """Call it to wait for the nth event of a kind."""

    def __init__(self, process, log):
        self.process = process
        self._log = log

    def __call__(self, kind, nth=1):
        def found():
            lines = self._log.read_text().split("\n")[:-1]
            return [each for each in map(json.loads, lines) if each["event"] == kind][nth - 1 :]

        return wait_until(found, f"the listener's event {kind}")[0]

    @property
    def port(self):
        return self("listening")["port"]


@contextlib.contextmanager
def listener(folder, arguments, prefix=(), status=0):
    """It has a process group of its own, and writes to listener.log and listener.err."""
    log, errors = folder / "listener.log", folder / "listener.err"
    # A shell's background job, as a test run may be, hands down an ignored SIGINT.
    prefix = ("env", "--default-signal=INT", *prefix)
    command = [*prefix, *COMMAND, "listen", "--key", "server.pem", "--json", *arguments.split()]
    with (
        log.open("w") as stdout,
        errors.open("w") as stderr,
        subprocess.Popen(command, stdout=stdout, stderr=stderr, process_group=0) as process,
    ):
        try:
            listening = Listening(process, log)
            listening("listening")
            yield listening
        finally:
            process.terminate()
    assert process.returncode == status, errors.read_text()


class HandPeer:
    """A new identity on a port of its own. It repeats nothing, so each packet must be answered."""

    def __init__(self, port):
        identity = PrivateIdentity.generate(KeyType.P256)
        self.hit = identity.hit
        self._host, self._signer = Host(identity.public), Signer(identity)
        self._remote = Endpoint(ip_address("127.0.0.1"), port)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.connect(("127.0.0.1", port))
        self._socket.settimeout(30)

    def __del__(self):
        self._socket.close()

    def reach_i2(self, spoil_signature=False):
        self._send(self._host.connect(SERVER.hit, self._remote, 0))
        self._send(self.receive(), spoil_signature)

    def establish(self):
        self.reach_i2()
        assert any(isinstance(each, Established) for each in self.receive())

    def close(self):
        self._send(self._host.close(SERVER.hit, 0))

    def receive(self):
        return self._host.receive(self._socket.recv(4096)[4:], self._remote, 0)

    def _send(self, actions, spoil_signature=False):
        (send,) = (each for each in actions if isinstance(each, Send))
        packet = bytearray(self._signer.sign(send.packet))
        packet[-16] ^= spoil_signature
        self._socket.send(bytes(4) + packet)
