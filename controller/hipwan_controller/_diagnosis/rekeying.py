"""New keys for each tunnel of a switch. The old keys stay until the new ones carry traffic."""

import time
from collections.abc import Callable

from hipwan_channel import AskState, SwitchFacts
from hipwan_controller._diagnosis.reports import NotRekeyed, Rekeyed
from hipwan_controller._diagnosis.switches import Switches
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._runtime import Runtime

_PATIENCE = 15.0
# An UPDATE takes a round trip or two. Later polls thin out, since each costs a large hub some work.
_FIRST_POLL, _SLOWEST_POLL = 0.05, 0.5


def rekey(runtime: Runtime, switches: Switches, name: str, on_start: Callable[[], None]) -> Rekeyed:
    peers, enrolments = switches.planner.peers(name).keys(), switches.planner.desired.enrolments

    async def order(fleet: Fleet) -> None:
        if agent := fleet.agents().get(name):
            for peer in peers:
                agent.rekey(enrolments[peer].identity.hit)

    before = _spis(switches.ask(name, AskState(), SwitchFacts))
    on_start()
    runtime.ask(order)
    done, pause, deadline = set[str](), _FIRST_POLL, time.monotonic() + _PATIENCE
    while peers - done and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(1.5 * pause, _SLOWEST_POLL)
        answers, _ = switches.ask_each({name: AskState()}, SwitchFacts)
        for facts in answers.values():
            done = {peer for peer, spi in _spis(facts).items() if spi not in (None, before.get(peer))}
    late = f"no new keys within {_PATIENCE:.0f} s; the switch keeps trying"
    return Rekeyed(
        switch=name,
        rekeyed=tuple(sorted(done)),
        failed=tuple(NotRekeyed(peer=peer, cause=late) for peer in sorted(peers - done)),
    )


def _spis(facts: SwitchFacts) -> dict[str, int | None]:
    return {tunnel.peer: tunnel.outbound_spi for tunnel in facts.tunnels}
