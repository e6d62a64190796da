"""The engine's memory with many keyed peers, each of which has carried TCP both ways.

That many whole switches would not fit a small machine. So two engines, driven through their control sockets,
are each other's peer many times over, each time with a tap and keys of its own.
"""

import json
import secrets
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from hipwan_hip import HIP_PORT, EspCipher
from hipwan_lab import _power
from hipwan_lab._bench.speed import daemons
from hipwan_lab._bench.speed.arena import PATIENCE, Arena
from hipwan_lab._bench.speed.figures import ENGINE_PEERS, FULL_ENGINE, PROCESS_MEMORY
from hipwan_lab._bench.speed.memory import ENGINE_PROGRAM
from hipwan_lab._bench.speed.networks import HUB
from hipwan_lab._bench.speed.route import socket_in
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

NODES = ("engine-a", "engine-b")
SECONDS = 6.0

_PEERS = range(1, ENGINE_PEERS + 1)
_CIPHER = EspCipher.AES_256_GCM
_BYTES_EACH_WAY = 1 << 20


def measure(arena: Arena) -> None:
    lab = arena.lab
    engine = next(
        (each for each in daemons.running(lab, HUB.edge) if f"{ENGINE_PROGRAM} " in each.command), None
    )
    if engine is None:
        arena.outcome.skipped[FULL_ENGINE] = "the kernel back end has no engine; use --datapath userspace"
        return
    arena.progress.say(f"Giving two engines {ENGINE_PEERS} peers each")
    keys = {(node, peer): secrets.token_hex(_CIPHER.encryption_key_size) for node in NODES for peer in _PEERS}
    for side, node in enumerate(NODES):
        lab.spawn(node, [engine.command.split()[0], str(lab.disk(node) / "run")], "engine.log")
        _add_peers(lab, side, keys)
    for peer in _PEERS:
        _converse(lab, peer)
    for node in NODES:
        with _control(lab, node) as control:
            used = [sa for sa in control.ask("status")["sas"] if sa["bytes"] >= _BYTES_EACH_WAY]
        if len(used) != 2 * ENGINE_PEERS:
            raise LabError(f"only {len(used)} of {2 * ENGINE_PEERS} SAs carried their traffic")
    arena.outcome.add(
        PROCESS_MEMORY, FULL_ENGINE, max(each.memory_mb() for each in daemons.running(lab, *NODES))
    )
    for node in NODES:
        _power.end_program(lab, node, ENGINE_PROGRAM, signal.SIGKILL)


class _Control:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._replies = connection.makefile("rb")

    def ask(self, op: str, **arguments: object) -> Any:
        self._connection.sendall(json.dumps({"op": op, **arguments}).encode() + b"\n")
        reply = json.loads(self._replies.readline() or '{"error": "it ended"}')
        if "error" in reply:
            raise LabError(f"the engine refused {op}: {reply['error']}")
        return reply


@contextmanager
def _control(lab: Lab, node: str) -> Iterator[_Control]:
    with socket.socket(socket.AF_UNIX) as connection:

        def unanswered() -> str | None:
            _power.check_running(lab, node, ENGINE_PROGRAM, "engine.log")
            failed = connection.connect_ex(str(lab.disk(node) / "run/engine.sock"))
            return "the engine does not answer" if failed else None

        _power.wait_for(unanswered)
        yield _Control(connection)


def _add_peers(lab: Lab, side: int, keys: dict[tuple[str, int], str]) -> None:
    node, other = NODES[side], NODES[1 - side]
    remote = {"address": str(lab.layout.node(other).address), "port": HIP_PORT}
    with _control(lab, node) as control:
        for peer in _PEERS:
            control.ask("add_peer", peer=peer, tap=f"tap{peer}")
            for inbound, sender in ((True, other), (False, node)):
                sa = {"spi": 0x1000 + peer, "suite": _CIPHER.suite, "key": keys[sender, peer]}
                control.ask("install", peer=peer, inbound=inbound, **sa, **remote)
    lab.ip(
        node,
        (
            line
            for peer in _PEERS
            for line in (f"address add {_address(peer, side)}/24 dev tap{peer}", f"link set tap{peer} up")
        ),
    )


def _address(peer: int, side: int) -> str:
    return f"198.19.{peer}.{side + 1}"


def _converse(lab: Lab, peer: int) -> None:
    try:
        with (
            socket_in(lab, NODES[0], socket.socket) as caller,
            socket_in(lab, NODES[1], lambda: socket.create_server((_address(peer, 1), 0))) as listener,
        ):
            caller.settimeout(PATIENCE)
            caller.connect(listener.getsockname())
            with listener.accept()[0] as called:
                called.settimeout(PATIENCE)
                _transfer(caller, called)
                _transfer(called, caller)
    except OSError as error:
        raise LabError(f"TCP to the engine's peer {peer} failed: {error}") from error


def _transfer(sender: socket.socket, receiver: socket.socket) -> None:
    with ThreadPoolExecutor(1) as pool, receiver.makefile("rb") as incoming:
        sending = pool.submit(sender.sendall, bytes(_BYTES_EACH_WAY))
        incoming.read(_BYTES_EACH_WAY)
        sending.result()
