"""iperf3 between two hosts."""

import json
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from hipwan_lab import _power
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

IPERF_PORT = 5201


def throughput(
    lab: Lab,
    client: str,
    server: str,
    address: IPv4Address | IPv6Address,
    options: Sequence[str],
    port: int = IPERF_PORT,
) -> float:
    """Return the megabits a second of payload that arrived, over TCP unless `options` say otherwise."""
    serve_once(lab, server, port)
    report = call(lab, client, address, options, port)
    return float(report["end"]["sum_received"]["bits_per_second"]) / 1e6


def serve_once(lab: Lab, server: str, port: int = IPERF_PORT) -> None:
    log = lab.disk(server) / "iperf3.log"
    log.unlink(missing_ok=True)
    lab.spawn(server, ["iperf3", "--server", f"--port={port}", "--one-off", "--forceflush"], log.name)

    def starting() -> str | None:
        _power.check_running(lab, server, "iperf3", log.name)
        return None if "listening" in log.read_text() else f"iperf3 has not started in {server}"

    _power.wait_for(starting)


def call(
    lab: Lab, client: str, address: IPv4Address | IPv6Address, options: Sequence[str], port: int = IPERF_PORT
) -> dict[str, Any]:
    """Return the client's report."""
    command = ["iperf3", f"--client={address}", f"--port={port}", "--json", "--connect-timeout=10000"]
    report = dict(json.loads(lab.run(client, [*command, *options])))
    if "error" in report:
        raise LabError(f"iperf3 failed from {client} to {address}: {report['error']}")
    return report
