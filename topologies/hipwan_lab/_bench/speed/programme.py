"""A whole run: the lab, then each part that was asked for."""

import importlib.metadata
from collections.abc import Callable, Mapping, Sequence

from hipwan_lab import _rest
from hipwan_lab._bench.speed import (
    ciphers,
    crowd,
    first_packet,
    full_engine,
    machine,
    networks,
    policy,
    race,
)
from hipwan_lab._bench.speed.arena import BUILDING, Arena, busy_cores
from hipwan_lab._bench.speed.figures import FULL_ENGINE, Outcome
from hipwan_lab._bench.speed.peers import EVERY_PEER
from hipwan_lab._bench.speed.peers.peer import Peer, version_in
from hipwan_lab._bench.speed.progress import Progress
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._bench.speed.selection import PAIRS, Selection
from hipwan_lab._bench.throughput import PACKAGES
from hipwan_lab._bench.trial import Rig
from hipwan_lab._building import require

_QUIET_CORES = 0.2

_Part = tuple[float, Callable[[Arena], None]]


def measure(rig: Rig, selection: Selection) -> Outcome:
    require(PACKAGES)
    outcome = Outcome(selection, machine.describe())
    peers = _installed(outcome)
    parts = _parts(selection, peers)
    building = BUILDING + len(peers)
    progress = Progress(rig.say, building + sum(seconds for seconds, _ in parts.values()))
    if (load := busy_cores(0.5)) > _QUIET_CORES:
        outcome.notes.append(
            f"Other programs kept {load:.1f} cores busy at the start, so the figures are in doubt."
        )
        progress.say(outcome.notes[-1])
    progress.begin(building)
    progress.say("Building the lab")
    network = networks.intent(far_spoke="spoke-spoke" in selection.pairs or "crowd" in selection.measures)
    spares = full_engine.NODES if FULL_ENGINE in parts else ()
    with networks.built(rig.folder, rig.datapath, network, list(peers.values()), spares) as lab:
        arena = Arena(lab, network, outcome, progress)
        _introduce(arena, peers)
        for name, (seconds, part) in parts.items():
            progress.begin(seconds)
            with arena.attempt(name):
                part(arena)
    return outcome


def _installed(outcome: Outcome) -> dict[str, Peer]:
    """The peers that are wanted and here. Some measures need none."""
    if {*outcome.selection.measures} <= {"ciphers", "policy", "crowd"}:
        return {}
    wanted = {name: EVERY_PEER[name]() for name in outcome.selection.peers}
    outcome.skipped |= {name: why for name, peer in wanted.items() if (why := peer.missing())}
    return {name: peer for name, peer in wanted.items() if name not in outcome.skipped}


def _parts(selection: Selection, peers: Mapping[str, Peer]) -> dict[str, _Part]:
    """Each with the seconds that it should take."""

    def routes(arena: Arena) -> Sequence[Route]:
        first, *more = (networks.hipwan_route(arena.lab, pair, PAIRS[pair]) for pair in selection.pairs)
        return [first, *(peer.route(arena.lab) for peer in peers.values()), *more]

    contenders = len(selection.pairs) + len(peers)
    parts: dict[str, _Part] = {
        "race": (race.seconds(selection, contenders), lambda arena: race.measure(arena, routes(arena)))
    }
    if "memory" in selection.measures:
        parts[FULL_ENGINE] = (full_engine.SECONDS, full_engine.measure)
    # Restarts and changes of cipher come last, so that what they leave behind is in no other figure.
    optional: dict[str, _Part] = {
        "policy": (policy.seconds(selection), policy.measure),
        "crowd": (crowd.seconds(selection), crowd.measure),
        "ciphers": (ciphers.seconds(selection), ciphers.measure),
        "first-packet": (
            first_packet.seconds(selection, len(peers)),
            lambda arena: first_packet.measure(arena, routes(arena), peers),
        ),
    }
    return parts | {name: part for name, part in optional.items() if name in selection.measures}


def _introduce(arena: Arena, peers: Mapping[str, Peer]) -> None:
    """Start the peers, and note what everyone runs."""
    lab, outcome = arena.lab, arena.outcome
    outcome.datapath = _rest.call(lab, "GET", "status")["switches"][0]["datapath"]
    outcome.settings["hipwan"] = f"defaults: {ciphers.in_use(lab)}, {outcome.datapath} back end"
    outcome.versions["hipwan"] = importlib.metadata.version("hipwan")
    for program in ("ovs-vswitchd", "iperf3"):
        outcome.versions[program] = version_in(lab.run(networks.HUB.edge, [program, "--version"]))
    for name, peer in peers.items():
        with arena.attempt(name):
            peer.deploy(lab, model=networks.SPOKE.edge)
            outcome.versions[name], outcome.settings[name] = peer.version(lab), peer.settings
            if (caveat := peer.caveat(outcome.versions[name])) and caveat not in outcome.notes:
                outcome.notes.append(caveat)
