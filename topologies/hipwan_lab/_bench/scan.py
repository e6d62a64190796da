"""What one host's scan of another site's whole subnet costs that site's agent, and other traffic."""

import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from hipwan_lab import _power, _rest
from hipwan_lab._bench.datagrams import Datagrams
from hipwan_lab._bench.flaps import AFTERMATH, flap_counts, flaps_since
from hipwan_lab._bench.traffic import both_ways
from hipwan_lab._bench.trial import Rig, Timing, Trial, running
from hipwan_lab._building import unfinished
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_SUBNET, _GATEWAY = "198.19.0.0/16", "198.19.0.1"
_ADDRESSES = {"plc": "198.18.1.2", "scada": "198.18.2.2"}
_NETWORK = f"""
switches: {{east: {{role: hub}}, ohio: , idaho: }}
networks:
  office:
    kind: l3
    ports:
      - {{switch: ohio, interface: lan0, gateways: [198.18.1.1/24]}}
      - {{switch: idaho, interface: lan0, gateways: [198.18.2.1/24]}}
      - {{switch: idaho, interface: lan1, gateways: [{_GATEWAY}/16]}}
lab:
  hosts:
    plc: {{switch: ohio, interface: lan0, address: {_ADDRESSES["plc"]}/24}}
    scanner: {{switch: ohio, interface: lan0, address: 198.18.1.66/24}}
    scada: {{switch: idaho, interface: lan0, address: {_ADDRESSES["scada"]}/24}}
    resident: {{switch: idaho, interface: lan1, address: 198.19.0.2/16}}
"""
_RATES = {"full speed": 0, "5,000 a second": 5000}
_UNRELATED_RATE = 1000
_POLL = 0.5


@dataclass(frozen=True)
class Pings:
    sent: int
    unanswered: int
    slowest_ms: float | None


@dataclass(frozen=True)
class Scan:
    name: str
    packets: int
    seconds: float
    unrelated_sent: int
    unrelated_lost: int
    unrelated_interruption_ms: int
    gateway_pings: Pings
    offline: list[str]
    flaps: dict[str, int]
    agent_rss_kib: tuple[int, int]
    """At the scanned site, before and after."""

    def __str__(self) -> str:
        pings, (before, after) = self.gateway_pings, self.agent_rss_kib
        slowest = "" if pings.slowest_ms is None else f", the slowest answer after {pings.slowest_ms} ms"
        return (
            f"Scan of a /16 at {self.name}, {self.packets} packets in {self.seconds} s:\n"
            f"  unrelated streams  {self.unrelated_lost} of {self.unrelated_sent} lost, "
            f"longest gap {self.unrelated_interruption_ms} ms\n"
            f"  gateway pings      {pings.unanswered} of {pings.sent} unanswered{slowest}\n"
            f"  switches offline   {', '.join(self.offline) or 'none'}\n"
            f"  tunnel flaps       {sum(self.flaps.values())}\n"
            f"  agent's memory     {before / 1024:.1f} MiB before, {after / 1024:.1f} MiB after"
        )


def measure(rig: Rig, timing: Timing) -> list[Scan]:
    streams = both_ways("plc", "scada", _UNRELATED_RATE)
    with rig.lab(_NETWORK) as lab, running(Datagrams(lab, streams, _ADDRESSES), timing, rig.say) as trial:
        scans = []
        for name, rate in _RATES.items():
            _power.wait_for(lambda: unfinished(lab))
            rig.say(f"Scanning at {name}")
            scans.append(_scan(lab, trial, name, rate))
            trial.await_traffic()
    return scans


def read_pings(output: str) -> Pings:
    """Leaves out the last request, whose answer may have been on its way when ping was stopped."""
    summary = re.search(r"(\d+) packets transmitted", output)
    if summary is None:
        raise LabError(f"ping did not finish: {output.strip().rpartition(chr(10))[2]}")
    due = range(1, int(summary[1]))
    answers = re.findall(r"icmp_seq=(\d+) .*time=([\d.]+) ms", output)
    unanswered = set(due) - {int(number) for number, _ in answers}
    return Pings(len(due), len(unanswered), max((float(ms) for _, ms in answers), default=None))


def _scan(lab: Lab, trial: Trial[Datagrams], name: str, rate: int) -> Scan:
    flaps, memory = flap_counts(lab), _agent_memory(lab)
    (lab.disk("resident") / "ping.log").unlink(missing_ok=True)
    log = lab.spawn("resident", ["ping", "-n", "-i0.1", _GATEWAY], "ping.log")
    offline: set[str] = set()
    start = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(_sweep, lab, rate)
        while wait([sweep], _POLL).not_done:
            offline |= {s["name"] for s in _rest.call(lab, "GET", "status")["switches"] if not s["online"]}
    end = time.monotonic()
    _power.end_program(lab, "resident", _GATEWAY, signal.SIGINT)
    packets, seconds = sweep.result()
    tallies = [trial.tally(stream, start, end) for stream in trial.traffic.streams]
    return Scan(
        name=name,
        packets=packets,
        seconds=round(seconds, 1),
        unrelated_sent=sum(each.sent for each in tallies),
        unrelated_lost=sum(each.lost for each in tallies),
        unrelated_interruption_ms=max(each.interruption_ms for each in tallies),
        gateway_pings=read_pings(log.read_text()),
        offline=sorted(offline),
        flaps=flaps_since(lab, flaps),
        agent_rss_kib=(memory, _agent_memory(lab)),
    )


def _sweep(lab: Lab, rate: int) -> tuple[int, float]:
    command = [sys.executable, "-m", "hipwan_lab._bench.sweep", _SUBNET, str(rate)]
    packets, seconds = lab.run("scanner", command).split()
    time.sleep(AFTERMATH)
    return int(packets), float(seconds)


def _agent_memory(lab: Lab) -> int:
    _power.check_running(lab, "idaho", "hipwan-agent", "agent.log")
    # A child shows its parent's command line until it has started its own program.
    pid = min(pid for pid, line in lab.processes("idaho").items() if "hipwan-agent " in line)
    return int((lab.proc / str(pid) / "status").read_text().partition("VmRSS:")[2].split()[0])
