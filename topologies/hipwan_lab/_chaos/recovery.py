"""What it means for the network to be whole again."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from hipwan_lab import _rest
from hipwan_lab._bench.traffic import Traffic
from hipwan_lab._chaos.network import DETECTION, EDGE_KEYED, SPOKES, SWITCHES
from hipwan_lab._chaos.scene import Scene
from hipwan_lab._chaos.writes import NO_ANSWER
from hipwan_lab._error import LabError

LATELY = 1.0
"""Seconds. Once the network is whole, each receiver has a packet that is no older."""

# BFD may be about to call a tunnel dead, for a fault that has just ended.
_STEADY = DETECTION + 1.0
_PAUSE = 0.25
# They tell of a repair, and stay for some minutes so that an operator sees them.
_MEMORIES = ("drift",)


class Recovery:
    """Its waits return what is still amiss when patience runs out."""

    def __init__(self, scene: Scene, traffic: Sequence[Traffic]) -> None:
        self._scene, self._lab, self._traffic = scene, scene.lab, traffic

    def await_switches(self) -> list[str]:
        """As far as they can get with no controller."""
        return self._await(lambda: chain(self._streams(), self._agents()), lambda: iter(()))

    def await_all(self) -> list[str]:
        return self._await(lambda: chain(self._streams(), self._agents(), self._controller()), self._flows)

    def _await(
        self, throughout: Callable[[], Iterator[str]], lastly: Callable[[], Iterator[str]]
    ) -> list[str]:
        since = time.monotonic()
        deadline = since + self._scene.patience
        while True:
            is_steady = time.monotonic() >= since + _STEADY
            try:
                amiss = list(throughout()) or (list(lastly()) if is_steady else [])
            except (LabError, *NO_ANSWER) as error:
                amiss = [f"it cannot be looked at: {error}"]
            if (amiss and time.monotonic() > deadline) or (is_steady and not amiss):
                return amiss
            since = time.monotonic() if amiss else since
            time.sleep(_PAUSE)

    def _streams(self) -> Iterator[str]:
        for traffic in self._traffic:
            for stream in traffic.streams:
                sent = traffic.sent[stream.name]
                for host in stream.receivers:
                    arrivals = traffic.arrivals[stream.name, host]
                    newest = sent[min(arrivals[-1].number, len(sent) - 1)] if arrivals and sent else 0.0
                    if newest < time.monotonic() - LATELY:
                        yield f"{stream.name} does not reach {host}"

    def _agents(self) -> Iterator[str]:
        for switch in SWITCHES:
            if not (status := self._lab.agent_status(switch)):
                yield f"the agent of {switch} has not started"
                continue
            yield from (f"{switch} has no tunnel to {t['peer']}" for t in status["tunnels"] if not t["up"])
            yield from (f"{switch} has a fault on {each['interface']}" for each in status["port_faults"])
            if status["listening"] or status["blocked"]:
                yield f"{switch} has a port that does not forward"
            if switch in SPOKES and status["active_hub"] != SPOKES[switch][0]:
                yield f"{switch} is not on its primary hub"

    def _controller(self) -> Iterator[str]:
        status = _rest.call(self._lab, "GET", "status")
        for switch in status["switches"]:
            name, own = switch["name"], self._lab.agent_status(switch["name"])
            if not switch["online"] or own.get("controller_trouble"):
                yield f"{name} is offline"
            elif switch["revision"] != status["revision"]:
                yield f"{name} is not programmed"
            elif own.get("keying") != ("edge" if name == EDGE_KEYED else "controller"):
                yield f"{name} is not keyed as its intent says"
            if tuple(switch["hubs"]) != SPOKES.get(name, ()):
                yield f"{name} has the hubs {', '.join(switch['hubs']) or 'none'}"
        yield from (
            f"tunnel {t['a']}-{t['b']} is {t['state']}" for t in status["tunnels"] if t["state"] != "up"
        )
        for alarm in status["alarms"]:
            if alarm["kind"] not in _MEMORIES:
                yield f"{alarm['switch']} has a {alarm['kind']} alarm: {alarm['message']}"

    def _flows(self) -> Iterator[str]:
        return self._scene.writes.unplanned(_rest.call(self._lab, "GET", "status")["revision"])
