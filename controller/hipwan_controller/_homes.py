"""Which hubs each spoke has when all is well. The choice is balanced, and once made it stays."""

from collections import Counter
from collections.abc import Mapping

from hipwan_controller.intent import Intent, Role

Homes = Mapping[str, tuple[str, ...]]


def assign_homes(intent: Intent, before: Homes) -> Homes:
    """Give each spoke a primary and a standby. Only one that has lost a hub, or lacked one, gets another."""
    hubs = sorted(name for name, switch in intent.switches.items() if switch.role is Role.HUB)
    spokes = {name: switch for name, switch in sorted(intent.switches.items()) if switch.role is Role.SPOKE}
    homes = {
        name: switch.hubs or tuple(hub for hub in before.get(name, ()) if hub in hubs)
        for name, switch in spokes.items()
    }
    unasked = [name for name, switch in spokes.items() if not switch.hubs]

    primaries = Counter(chosen[0] for chosen in homes.values() if chosen)
    for name in unasked:
        if hubs and not homes[name]:
            homes[name] = (min(hubs, key=lambda hub: primaries[hub]),)
            primaries[homes[name][0]] += 1

    # A hub's spokes get different standbys, so that its failure is shared among all the others.
    pairs = Counter(chosen for chosen in homes.values() if len(chosen) > 1)
    standbys = Counter(chosen[1] for chosen in pairs.elements())
    for name in unasked:
        if len(hubs) > 1 and len(homes[name]) == 1:
            primary = homes[name][0]
            _, _, standby = min((pairs[primary, hub], standbys[hub], hub) for hub in hubs if hub != primary)
            homes[name] = (primary, standby)
            pairs[primary, standby] += 1
            standbys[standby] += 1
    return homes
