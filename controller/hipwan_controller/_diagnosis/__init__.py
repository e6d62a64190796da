"""Asking the switches what they see. A switch that is needed and gives no answer is a ConflictError."""

from dataclasses import asdict
from datetime import UTC, datetime

from hipwan_channel import AskDoctor, AskFlows, AskHosts, AskState, Checks, Flows, Hosts, SwitchFacts
from hipwan_controller._core import Core
from hipwan_controller._diagnosis import finding, rekeying, tracing
from hipwan_controller._diagnosis.details import port_detail, tunnel_detail
from hipwan_controller._diagnosis.queries import TraceQuery, parse_address
from hipwan_controller._diagnosis.rates import Rates
from hipwan_controller._diagnosis.reports import (
    Finding,
    FlowDetail,
    Found,
    LearnedHost,
    Rekeyed,
    SwitchState,
    Trace,
)
from hipwan_controller._diagnosis.switches import Switches
from hipwan_controller._paging import Page

__all__ = ["Diagnosis", "FlowDetail", "Found", "LearnedHost", "Rekeyed", "SwitchState", "Trace", "TraceQuery"]


class Diagnosis:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._rates = Rates()

    def trace(self, query: TraceQuery) -> Trace:
        return tracing.trace(Switches(self._core.runtime), query)

    def find(self, address: str, network: str | None = None) -> Found:
        switches = Switches(self._core.runtime)
        return finding.find(switches, parse_address(address), switches.networks(network))

    def state(self, name: str, *, doctor: bool = True) -> SwitchState:
        """Each call adds to the history of rates. One that repeats should do without `doctor`."""
        switches = self._with(name)
        facts = switches.ask(name, AskState(), SwitchFacts)
        rates = self._rates.note(name, {t.peer: t.traffic for t in facts.tunnels}, datetime.now(UTC))
        checks = switches.ask(name, AskDoctor(), Checks).checks if doctor else None
        return SwitchState(
            name=name,
            datapath=switches.bridge(name).datapath,
            keying="edge" if facts.keys_itself else "controller",
            tunnels=tuple(tunnel_detail(tunnel, rates[tunnel.peer]) for tunnel in facts.tunnels),
            ports=tuple(map(port_detail, facts.ports)),
            doctor=None if checks is None else tuple(Finding(**asdict(check)) for check in checks),
        )

    def hosts(self, name: str, *, limit: int = 100, offset: int = 0) -> Page[LearnedHost]:
        """Those on its own ports come first."""
        switches = self._with(name)
        answer = switches.ask(name, AskHosts(offset=offset, limit=limit), Hosts)
        hosts = (finding.describe_host(switches.segments(name), host) for host in answer.hosts)
        return Page(items=list(filter(None, hosts)), total=answer.total, limit=limit, offset=offset)

    def flows(
        self, name: str, *, table: int | None = None, limit: int = 100, offset: int = 0
    ) -> Page[FlowDetail]:
        """Without a table, the controller's flows in all of them."""
        switches = self._with(name)
        answer = switches.ask(name, AskFlows(table=table, offset=offset, limit=limit), Flows)
        flows = (
            FlowDetail.model_validate(
                asdict(flow) | switches.step(name, flow.table, flow.cookie).model_dump()
            )
            for flow in answer.flows
        )
        return Page(items=list(flows), total=answer.total, limit=limit, offset=offset)

    def rekey(self, name: str, *, author: str) -> Rekeyed:
        """Return once every tunnel has new keys, or after 15 s."""

        def record() -> None:
            self._core.audit.record(author, "switch.rekey", name)

        return rekeying.rekey(self._core.runtime, self._with(name), name, record)

    def _with(self, name: str) -> Switches:
        switches = Switches(self._core.runtime)
        switches.check_switch(name)
        return switches
