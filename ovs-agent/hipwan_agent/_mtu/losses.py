"""What the `mtu` alarm says. An alarm is known by its words, so they change as seldom as they can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hipwan_agent._backends.interface import Oversize
from hipwan_channel import Complaint, Datapath

FULL_PAYLOAD = 1504
"""That of a full frame, with its VLAN tag counted in."""

_IPV6_LEAST_MTU = 1280
_MOST_COMPLAINTS = 10


@dataclass(frozen=True, kw_only=True)
class Loss:
    """A tunnel whose path loses the fragments that a full frame needs."""

    peer: str
    path_mtu: int
    payload_mtu: int
    sample: Oversize | None
    """Taken whenever the count has gained a digit."""


def complaints(losses: Sequence[Loss], troubles: Sequence[str], datapath: Datapath) -> Iterator[Complaint]:
    """A hub whose own firewall is at fault must not raise an alarm for each of a thousand spokes."""
    worst_first = sorted(losses, key=lambda loss: (loss.sample is None, loss.peer))
    messages = [
        *troubles[:_MOST_COMPLAINTS],
        *(_tell(each, datapath) for each in worst_first[:_MOST_COMPLAINTS]),
    ]
    if len(losses) > _MOST_COMPLAINTS:
        messages.append(
            f"the paths to more than {_MOST_COMPLAINTS} peers lose IP fragments, and `hipwan status` lists "
            "them; look for a filter near this switch"
        )
    return (Complaint(kind="mtu", message=message) for message in messages)


def unheeded(peer: str, path_mtu: int) -> str:
    return (
        f"the path to {peer} has an MTU of {path_mtu}, but this switch's route does not take it, so longer "
        'packets may be lost; let ICMP "too big" pass on the interface lo, and set net.ipv4.ip_no_pmtu_disc=0'
    )


def _tell(loss: Loss, datapath: Datapath) -> str:
    kernel = datapath is Datapath.KERNEL
    kinds = ["non-IP", "IPv4 without DF", *(("IPv4 multicast", "tagged") if kernel else ("multicast",))]
    if loss.payload_mtu < _IPV6_LEAST_MTU:
        kinds.append("IPv6")
    spared = "TCP that connects from now on" if kernel else "TCP"
    seen = ""
    if sample := loss.sample:
        least = 10 ** (len(str(sample.frames)) - 1)
        seen = (
            f"; at least {least} so far, such as one of {sample.length} bytes "
            f"from {sample.source} to {sample.destination}"
        )
    return (
        f"the path to {loss.peer} has an MTU of {loss.path_mtu} and loses IP fragments, so frames with more "
        f"than {loss.payload_mtu} bytes of payload ({loss.payload_mtu - 4} if tagged) are lost if they are "
        f"{', '.join(kinds[:-1])} or {kinds[-1]}, except for {spared}{seen}; let fragments of UDP pass "
        f"between the two switches, or give the hosts an MTU of {loss.payload_mtu - 4}"
        + (", which rules out IPv6" if loss.payload_mtu - 4 < _IPV6_LEAST_MTU else "")
    )
