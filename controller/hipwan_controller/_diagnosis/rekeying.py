"""A new base exchange on each tunnel of a switch. The old keys stay until the new ones carry traffic."""

import time
from collections.abc import Callable

from hipwan_channel import AskState, SwitchFacts
from hipwan_controller._diagnosis.reports import NotRekeyed, Rekeyed
from hipwan_controller._diagnosis.switches import Switches
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._runtime import Runtime

_PATIENCE, _POLL = 15.0, 0.5


def rekey(runtime: Runtime, switches: Switches, name: str, on_start: Callable[[], None]) -> Rekeyed:
    links, enrolments = switches.planner.peers(name), switches.planner.desired.enrolments

    async def redial(fleet: Fleet) -> set[str]:
        agents = fleet.agents()
        dialled = {peer for peer, link in links.items() if link.initiator in agents}
        for link in (links[peer] for peer in dialled):
            agents[link.initiator].redial(enrolments[link.responder].identity.hit)
        return dialled

    before = _spis(switches.ask(name, AskState(), SwitchFacts))
    on_start()
    dialled, done = runtime.ask(redial), set[str]()
    deadline = time.monotonic() + _PATIENCE
    while dialled - done and time.monotonic() < deadline:
        time.sleep(_POLL)
        answers, _ = switches.ask_each({name: AskState()}, SwitchFacts)
        for facts in answers.values():
            done = {peer for peer, spi in _spis(facts).items() if spi not in (None, before.get(peer))}
    late = f"no base exchange within {_PATIENCE:.0f} s; the switch keeps trying"
    return Rekeyed(
        switch=name,
        rekeyed=tuple(sorted(done)),
        failed=tuple(
            NotRekeyed(peer=peer, cause=late if peer in dialled else "it keys this tunnel, and is offline")
            for peer in sorted(links.keys() - done)
        ),
    )


def _spis(facts: SwitchFacts) -> dict[str, int | None]:
    return {tunnel.peer: tunnel.outbound_spi for tunnel in facts.tunnels}
