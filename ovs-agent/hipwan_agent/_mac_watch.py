"""What the learned tables show to be wrong on a LAN."""

from collections.abc import Sequence

from hipwan_agent._ovs.flows import Entry
from hipwan_channel import ARRIVAL_TIMEOUT, Complaint, Gate, Gateway, LocalTable, Wiring

_MOST_NAMED = 5


def complaints(wiring: Wiring, watched: Sequence[Entry]) -> tuple[Complaint, ...]:
    gates = {gate.domain: gate for gate in wiring.gates}
    # An entry that has outlived two timeouts has been renewed by two more moves at the least.
    arrivals = (entry for entry in watched if entry.table == LocalTable.ARRIVALS)
    flapping = sorted(
        (e.domain, e.mac) for e in arrivals if e.age > 2 * ARRIVAL_TIMEOUT + 1 and e.domain in gates
    )
    found = [
        Complaint(
            kind="mac_flap",
            message=f"{mac.hex(':')} keeps moving between here and elsewhere in network "
            f"{gates[domain].network}; look for two hosts with one MAC, or a loop",
        )
        for domain, mac in flapping[:_MOST_NAMED]
    ]
    full = {(entry.domain, entry.port) for entry in watched if entry.table == LocalTable.FULL}
    ports: tuple[Gate | Gateway, ...] = (*wiring.gates, *wiring.gateways)
    found += (
        Complaint(
            kind="mac_limit",
            message=f"port {port.interface} of network {port.network} has reached its mac_limit, "
            "and drops the frames of further hosts",
        )
        for port in ports
        if (port.domain, port.ofport) in full
    )
    return tuple(dict.fromkeys(found))
