"""What the learned tables show to be wrong on a LAN."""

from hipwan_agent._ovs import flows
from hipwan_channel import ARRIVAL_TIMEOUT, Complaint, LocalTable, Wiring

_MOST_NAMED = 5


async def complaints(wiring: Wiring) -> tuple[Complaint, ...]:
    gates = {gate.domain: gate for gate in wiring.gates}
    if not gates:
        return ()
    # An entry that has outlived two timeouts has been renewed by two more moves at the least.
    arrivals = await flows.read_table(LocalTable.ARRIVALS)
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
    full = {(entry.domain, entry.port) for entry in await flows.read_table(LocalTable.FULL)}
    found += (
        Complaint(
            kind="mac_limit",
            message=f"port {gate.interface} of network {gate.network} has reached its mac_limit, "
            "and drops the frames of further hosts",
        )
        for gate in wiring.gates
        if (gate.domain, gate.ofport) in full
    )
    return tuple(dict.fromkeys(found))
