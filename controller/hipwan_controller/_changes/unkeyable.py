"""The warnings about tunnels whose ends allow nothing in common."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hipwan_controller._changes.wording import listed
from hipwan_controller._protection import Mismatch, mismatches
from hipwan_controller._state import Desired
from hipwan_controller._topology import Link


def unkeyable(desired: Desired, links: Iterable[Link]) -> Iterator[str]:
    """A thousand spokes that disagree with two hubs in the same way make one sentence."""
    initiators = defaultdict[tuple[Mismatch, str], list[str]](list)
    for link in links:
        for mismatch in mismatches(desired, link):
            initiators[mismatch, link.responder].append(link.initiator)
    responders = defaultdict[tuple[Mismatch, tuple[str, ...]], list[str]](list)
    for (mismatch, responder), names in initiators.items():
        responders[mismatch, tuple(names)].append(responder)
    for (mismatch, near), far in responders.items():
        yield (
            f"no tunnel can be keyed from {listed(near)}, with {mismatch.initiator}, "
            f"to {listed(sorted(far))}, with {mismatch.responder}, and one that runs stops 10 s after the "
            f'change; make "{mismatch.key}" agree'
        )
