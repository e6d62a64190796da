"""The events that the controller is timed through."""

import asyncio
import asyncio.sslproto
import gc
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from hipwan_lab._bench.control.controller import Controller
from hipwan_lab._bench.control.credentials import Credentials, enrol
from hipwan_lab._bench.control.figures import Figures
from hipwan_lab._bench.control.network import Network
from hipwan_lab._bench.control.switch import Switch
from hipwan_lab._bench.control.tunnels import Ends
from hipwan_lab._bench.control.visitor import Visitor
from hipwan_lab._error import LabError

_FILES_A_SWITCH, _OTHER_FILES = 3, 100
# Old SAs go 3 s after new ones carry traffic.
_SETTLE = 4.0
_POLL = 0.02
_TLS_BUFFER = 16 << 10


def measure(network: Network, *, idle_seconds: int, limit: int, say: Callable[[str], None]) -> Figures:
    needed, (_, hard) = (
        _FILES_A_SWITCH * network.switches + _OTHER_FILES,
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )
    if hard < needed:
        raise LabError(f"{network.switches} switches need {needed} open files; raise `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    asyncio.sslproto.SSLProtocol.max_size = _TLS_BUFFER
    with ExitStack() as stack:
        controller = Controller(
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipwan-bench-")))
        )
        stack.callback(controller.kill)
        controller.start()
        controller.await_ready()
        say(f"Enrolling {network.switches} switches")
        controller.call("PUT", "intent", network.text())
        enrolled = {name: enrol(controller, name) for name in network.names}
        visitor = Visitor(controller)
        controller.kill()
        # The simulation's own pauses would count against the controller.
        gc.disable()
        stack.callback(gc.enable)
        try:
            return asyncio.run(_Run(controller, network, limit, say).through(enrolled, visitor, idle_seconds))
        except* (LabError, OSError) as failures:
            raise LabError(str(failures.exceptions[0])) from failures


class _Run:
    def __init__(
        self, controller: Controller, network: Network, limit: int, say: Callable[[str], None]
    ) -> None:
        self._controller = controller
        self._network = network
        self._limit = limit
        self._say = say
        self._ends = Ends()
        self._switches: dict[str, Switch] = {}
        self._tasks = asyncio.TaskGroup()
        self._running: list[asyncio.Task[None]] = []
        self._revision = 1

    async def through(self, enrolled: dict[str, Credentials], visitor: Visitor, idle_seconds: int) -> Figures:
        controller, network = self._controller, self._network
        async with self._tasks:
            with visitor:
                self._say("Starting the controller and every switch")
                began = time.monotonic()
                controller.start()
                for name, credentials in enrolled.items():
                    self._power_on(name, credentials)
                await asyncio.to_thread(controller.await_ready)
                visitor.begin()
                cold_start = await self._converged(began, keyed_since=began)
                flows = [len(self._switches[network.names[n]].bridge.flows) for n in (0, -1)]
                acl_change = await self._change_acl()
                add_spoke, touched = await self._add_spoke()
            self._say(f"Idling for {idle_seconds} s")
            await asyncio.sleep(_SETTLE)
            used = controller.cpu_seconds()
            await asyncio.sleep(idle_seconds)
            idle = (controller.cpu_seconds() - used) / idle_seconds
            memory, hang_ups = controller.peak_megabytes(), sum(s.hang_ups for s in self._switches.values())
            restart, rewritten = await self._restart()
            memory = max(memory, controller.peak_megabytes())
            for task in self._running:
                task.cancel()
        return Figures(
            switches=network.switches,
            hubs=network.hubs,
            kind="l3" if network.routed else "l2",
            tunnels=network.tunnels,
            hub_flows=flows[0],
            spoke_flows=flows[1],
            cold_start_s=cold_start,
            acl_change_s=acl_change,
            add_spoke_s=add_spoke,
            add_spoke_touched=touched,
            restart_s=restart,
            restart_rewrote=rewritten,
            answers=visitor.waits(),
            memory_mb=round(memory, 1),
            idle_cpu_percent=round(100 * idle, 1),
            longest_silence_s=round(max(each.longest_silence for each in self._switches.values()), 2),
            connections_lost=hang_ups,
            tunnels_interrupted=self._ends.interruptions,
        )

    async def _change_acl(self) -> float:
        self._say("Changing the ACL")
        await asyncio.sleep(_SETTLE)
        before, began = self._commits(), time.monotonic()
        await self._apply(replace(self._network, rules=self._network.rules + 1))
        seconds = await self._converged(began)
        if missed := [name for name, count in self._commits().items() if count == before[name]]:
            raise LabError(f"the change of the ACL did not reach {missed[0]}")
        return seconds

    async def _add_spoke(self) -> tuple[float, list[str]]:
        self._say("Adding a spoke")
        await asyncio.sleep(_SETTLE)
        before, began = self._touches(), time.monotonic()
        await self._apply(replace(self._network, switches=self._network.switches + 1))
        name = self._network.names[-1]
        spoke = self._power_on(name, await asyncio.to_thread(enrol, self._controller, name))
        hubs = [self._switches[hub] for hub in self._network.names[: self._network.hubs]]

        def is_in_service() -> bool:
            keyed = [end for end in spoke.tunnels.values() if end.keyed_at]
            peers = [hub for hub in hubs if spoke.hit in hub.tunnels]
            programmed = all(hub.bridge.commits > commits[hub] for hub in peers) and spoke.revision
            return bool(len(keyed) == min(len(hubs), 2) and programmed)

        commits = {self._switches[name]: count for name, (count, _) in before.items()}
        await self._until(is_in_service, began, lambda: "the new spoke is not in service")
        seconds = round(time.monotonic() - began, 2)
        await self._converged(began)
        return seconds, [name for name, counts in self._touches().items() if counts != before.get(name)]

    async def _restart(self) -> tuple[float, int]:
        self._say("Killing and restarting the controller")
        self._controller.kill()
        before, began = self._commits(), time.monotonic()
        self._controller.start()
        await asyncio.to_thread(self._controller.await_ready)
        seconds = await self._converged(began, keyed_since=began)
        return seconds, sum(count != before[name] for name, count in self._commits().items())

    def _power_on(self, name: str, credentials: Credentials) -> Switch:
        address = self._network.address(len(self._switches))
        switch = self._switches[name] = Switch(credentials, address, self._ends)
        self._running.append(self._tasks.create_task(switch.run(self._controller.ports["channel"])))
        return switch

    async def _apply(self, network: Network) -> None:
        self._network = network
        outcome = await asyncio.to_thread(self._controller.call, "PUT", "intent", network.text())
        self._revision = outcome["revision"]

    async def _converged(self, began: float, keyed_since: float = 0.0) -> float:
        """The seconds until the switches hold it all. The controller must then come to say so too."""

        def lagging() -> int:
            return sum(switch.revision != self._revision for switch in self._switches.values())

        def unkeyed() -> int:
            return self._network.tunnels - self._ends.keyed_since(keyed_since)

        await self._until(
            lambda: not (lagging() or unkeyed()),
            began,
            lambda: f"{lagging()} switches are not programmed, and {unkeyed()} tunnels not keyed",
        )
        seconds = round(time.monotonic() - began, 2)
        while not await asyncio.to_thread(self._is_well):
            self._check(began, lambda: "the status does not show every switch and tunnel as up")
            await asyncio.sleep(0.5)
        return seconds

    def _is_well(self) -> bool:
        status = self._controller.call("GET", "status")
        switches = all(each["online"] and each["revision"] == self._revision for each in status["switches"])
        return switches and all(tunnel["state"] == "up" for tunnel in status["tunnels"])

    async def _until(self, is_over: Callable[[], bool], began: float, lack: Callable[[], str]) -> None:
        while not is_over():
            self._check(began, lack)
            await asyncio.sleep(max(_POLL, (time.monotonic() - began) / 200))

    def _check(self, began: float, lack: Callable[[], str]) -> None:
        self._controller.check_running()
        if time.monotonic() - began > self._limit:
            raise LabError(f"after {self._limit} s, {lack()}; raise --limit")

    def _commits(self) -> dict[str, int]:
        return {name: switch.bridge.commits for name, switch in self._switches.items()}

    def _touches(self) -> dict[str, tuple[int, int]]:
        return {name: (each.bridge.commits, each.configurations) for name, each in self._switches.items()}
