"""The status as Prometheus reads it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from hipwan_controller._monitoring.outbox import Outbox
from hipwan_controller._state import TunnelState, TunnelStatus
from hipwan_controller._status import Status, SwitchStatus
from hipwan_controller._store.controllers import Controllers

_Samples = Iterable[tuple[Sequence[str], float | None]]
# The drops are a switch's own word, and one that no float holds must not fail the scrape.
_LARGEST_COUNT = 2**64


def render_metrics(status: Status, outboxes: Sequence[Outbox], controllers: Controllers) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Snapshot(status, outboxes, controllers))
    return generate_latest(registry)


@dataclass(eq=False)
class _Snapshot(Collector):
    status: Status
    outboxes: Sequence[Outbox]
    controllers: Controllers

    def collect(self) -> Iterator[Metric]:
        status, outboxes = self.status, self.outboxes
        yield _gauge("build_info", "The controller's release.", "version", [([version("hipwan")], 1)])
        yield _gauge("revision", "The revision of the intent.", "", [([], status.revision)])
        yield _gauge("standbys", "Controllers ready to take over.", "", [([], self.controllers.standbys)])
        running = (([each.name], each.state != "absent") for each in self.controllers.names)
        yield _gauge("controller_up", "Whether a controller with this name runs.", "name", running)
        yield from _of_switches(status.switches)
        states = Counter(tunnel.state for tunnel in status.tunnels)
        yield _gauge("tunnels", "Tunnels by state.", "state", (([s.value], states[s]) for s in TunnelState))
        known = (tunnel for tunnel in status.tunnels if tunnel.state is not TunnelState.UNKNOWN)
        up = (([tunnel.a, tunnel.b], tunnel.state is TunnelState.UP) for tunnel in known)
        yield _gauge("tunnel_up", "Absent while neither end is online.", "a b", up)
        yield from _of_paths(status.tunnels)
        alarms = Counter((alarm.switch, alarm.kind) for alarm in status.alarms)
        yield _gauge("alarms", "Alarms that are raised.", "switch kind", alarms.items())
        yield _gauge(
            "outbox_waiting", "Messages not yet sent.", "to", (([o.name], o.waiting) for o in outboxes)
        )
        yield _counter("outbox_lost", "Messages given up.", "to", (([o.name], o.lost) for o in outboxes))


def _of_switches(switches: Sequence[SwitchStatus]) -> Iterator[Metric]:
    info = (
        ([s.name, s.role.value, s.datapath.value if s.datapath else "", s.version or ""], 1) for s in switches
    )
    yield _gauge("switch_info", "Each switch of the intent.", "switch role datapath version", info)
    for name, meaning, values in (
        ("enrolled", "Whether it has an identity.", [s.enrolled for s in switches]),
        ("online", "Whether its agent is connected.", [s.online for s in switches]),
        ("drained", "Whether it is a drained hub.", [s.drained for s in switches]),
        ("revision", "The revision that it last said it runs.", [s.revision for s in switches]),
        (
            "last_seen_timestamp_seconds",
            "When it was last heard from.",
            [s.last_seen.timestamp() if s.last_seen else None for s in switches],
        ),
    ):
        yield _gauge(
            f"switch_{name}", meaning, "switch", zip(([s.name] for s in switches), values, strict=True)
        )
    drops = (([s.name, why], count) for s in switches if s.drops for why, count in asdict(s.drops).items())
    yield _counter("switch_dropped_packets", "Packets that it refused.", "switch reason", drops)


def _of_paths(tunnels: Sequence[TunnelStatus]) -> Iterator[Metric]:
    for name, meaning, values in (
        ("path_mtu_bytes", "The longest IP packet that its path carries.", [t.path_mtu for t in tunnels]),
        ("payload_mtu_bytes", "The longest payload that crosses whole.", [t.payload_mtu for t in tunnels]),
        ("fragments_pass", "Whether longer frames can cross.", [t.fragments_pass for t in tunnels]),
    ):
        yield _gauge(
            f"tunnel_{name}", meaning, "a b", zip(([t.a, t.b] for t in tunnels), values, strict=True)
        )


def _gauge(name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
    return _fill(GaugeMetricFamily(f"hipwan_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
    return _fill(CounterMetricFamily(f"hipwan_{name}", meaning, labels=labels.split()), samples)


def _fill(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples:
        if value is not None and abs(value) <= _LARGEST_COUNT:
            family.add_metric([label.encode(errors="replace").decode() for label in labels], value)
    return family
