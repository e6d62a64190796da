"""One TCP stream with each ESP cipher, over the same tunnel."""

import json

from hipwan_hip import EspCipher
from hipwan_lab import _power, _rest
from hipwan_lab._bench.speed import networks
from hipwan_lab._bench.speed.arena import Arena
from hipwan_lab._bench.speed.figures import CIPHERS
from hipwan_lab._bench.speed.networks import HUB, SPOKE
from hipwan_lab._bench.speed.selection import Selection
from hipwan_lab._building import unfinished
from hipwan_lab._lab import Lab


def seconds(selection: Selection) -> float:
    return selection.runs * len(EspCipher) * (selection.seconds + 1.0)


def measure(arena: Arena) -> None:
    default = in_use(arena.lab)
    for run in arena.runs():
        for cipher in map(str, EspCipher):
            _allow(arena, cipher, expected=cipher)
            arena.stream(run, CIPHERS, networks.hipwan_route(arena.lab, "spoke-hub", cipher))
    _allow(arena, "any", expected=default)


def in_use(lab: Lab, switch: str = SPOKE.edge, peer: str = HUB.edge) -> str:
    tunnels = _rest.call(lab, "GET", f"switches/{switch}/state")["tunnels"]
    return str(next(tunnel["cipher"] for tunnel in tunnels if tunnel["peer"] == peer))


def _allow(arena: Arena, allowed: str, expected: str) -> None:
    lab = arena.lab

    def apply(ciphers: str) -> None:
        # The spoke's wish is enough, and leaves any other tunnel as it is.
        switches = {**arena.network["switches"], SPOKE.edge: {"ciphers": ciphers}}
        _rest.call(lab, "PUT", "intent", json.dumps({**arena.network, "switches": switches}).encode())

    def unchanged() -> str | None:
        used = {in_use(lab), in_use(lab, HUB.edge, SPOKE.edge)}
        return unfinished(lab) if used == {expected} else f"the tunnel does not use {expected}"

    # A tunnel keeps a cipher that is still allowed.
    for ciphers in dict.fromkeys((expected, allowed)):
        apply(ciphers)
        _power.wait_for(unchanged)
