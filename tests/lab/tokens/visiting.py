"""A server that echoes, and visits to it."""

import json
import select
import socket
import threading
from contextlib import contextmanager, suppress

from hipwan_lab import _rest
from tests.lab.running import PATIENCE, TOPOLOGIES
from tests.waiting import wait_until

TOKENS = TOPOLOGIES / "tokens.yaml"
SERVER = "198.18.9.10"
PORT, OTHER_PORT = 7000, 7100
HOSTS = ["user", "traveller"]


class Echo:
    """On both ports, over TCP and UDP, and both families."""

    def __init__(self, lab):
        self._sockets = []
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            for port in (PORT, OTHER_PORT):
                self._sockets.append(each := lab.socket("server", socket.AF_INET6, kind))
                each.bind(("::", port))
                if kind == socket.SOCK_STREAM:
                    each.listen(128)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()

    def __exit__(self, *_error):
        self._stopping.set()
        self._thread.join()
        for each in self._sockets:
            each.close()

    def _serve(self):
        listeners = set(self._sockets)
        while not self._stopping.is_set():
            for each in select.select(self._sockets, [], [], 0.1)[0]:
                if each.type == socket.SOCK_DGRAM:
                    each.sendto(*each.recvfrom(65536))
                elif each in listeners:
                    self._sockets.append(each.accept()[0])
                elif not _echoed(each):
                    self._sockets.remove(each)
                    each.close()


def _echoed(connection):
    with suppress(OSError):
        connection.sendall(data := connection.recv(65536))
        return bool(data)
    return False


def connect(lab, host, kind=socket.SOCK_STREAM, address=SERVER, port=PORT):
    client = lab.socket(host, socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    client.settimeout(PATIENCE)
    client.connect((address, port))
    return client


def echoes(client, message=b"hello", patience=PATIENCE):
    client.settimeout(patience)
    client.sendall(message)
    try:
        return client.recv(65536) == message
    except TimeoutError:
        return False


def gets_in(lab, host, kind=socket.SOCK_STREAM, message=b"hello", **where):
    """Over UDP it asks again, as an application would."""
    with connect(lab, host, kind, **where) as client:
        patience = PATIENCE if kind == socket.SOCK_STREAM else 1
        return wait_until(lambda: echoes(client, message, patience), f"an answer to {host}", PATIENCE)


@contextmanager
def knocking(lab, host, count=1, address=SERVER, port=PORT):
    """Connections that are being tried. Yields a function that counts those which have been made."""
    clients = [lab.socket(host, socket.AF_INET6 if ":" in address else socket.AF_INET) for _ in range(count)]
    try:
        for client in clients:
            client.setblocking(False)
            client.connect_ex((address, port))
        yield lambda: len(select.select([], clients, [], 0)[1])
    finally:
        for client in clients:
            client.close()


def sign_in(lab, client="user-switch", user="alice", **more):
    password = (lab.lab.disk(client) / "password").read_text().strip()
    return _rest.post(lab.lab, "login", name=user, password=password, **more)


def install(lab, client, key):
    lab.lab.run(client, ["hipwan-agent", "tokens", "install", "-"], json.dumps(key))


def revoke(lab, key_id):
    def revoked():
        return lab.wiring("gate")["tokens"]["revoked"], lab.flows("gate", "table=175")

    before = len(revoked()[0])
    _rest.call(lab.lab, "DELETE", f"client-keys/{key_id}")
    wait_until(lambda: {len(each) for each in revoked()} == {before + 1}, "the revocation", PATIENCE)


@contextmanager
def dropping(lab, rule):
    """Have the WAN drop what matches. Yields a function that counts it."""
    table = f"table inet loss {{ chain c {{ type filter hook forward priority 0; {rule} counter drop; }}; }}"
    lab.lab.run("wan", ["nft", "-f", "-"], table)

    def count():
        return int(
            lab.run("wan", "nft", "list", "table", "inet", "loss").split("counter packets ")[1].split()[0]
        )

    try:
        yield count
    finally:
        lab.run("wan", "nft", "delete", "table", "inet", "loss")
