"""One run. The responder's workers, the load and the real peer are processes, and this one only watches."""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Address
from typing import NamedTuple

from ..._actions import Established
from ..._identity import KeyType, PrivateIdentity
from ..._policy import Policy
from ..binding import bind_workers
from ..listener import Listener
from ..processes import Child, Children, ended
from .ceiling import Ceiling, measure_ceiling
from .exchanges import Exchanges
from .i1s import I1s
from .initiators import make_identity
from .load import Progress, Share, Tally, Target, add_up
from .real_peer import PATIENCE, RealPeer, Visits
from .usage import Usage, usage_of, workers_of

_SAMPLE_INTERVAL = 0.1


@dataclass(frozen=True, kw_only=True)
class Plan:
    i1_only: bool
    count: int
    seconds: float
    concurrency: int
    processes: int
    rate: int | None
    key_type: KeyType


@dataclass(frozen=True)
class Subject:
    """The responder under test."""

    target: Target
    pid: int | None = None
    """If the user runs it, and has named its process."""
    own_policy: Policy | None = None
    """If this command has started it."""
    workers: Sequence[Child[None]] = ()


class Sample(NamedTuple):
    at: float
    done: int
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Outcome:
    plan: Plan
    subject: Subject
    agreed: Established
    ceiling: Ceiling | None
    tally: Tally
    workers: int
    samples: list[Sample]
    visits: Visits
    peer_has_own_address: bool


def start_responder(
    children: Children, key_type: KeyType, policy: Policy, workers: int, keep_limits: bool
) -> Subject:
    """The same as `hipwan-hip listen --quiet`, on a free port of loopback."""
    identity = PrivateIdentity.generate(key_type)
    own = policy
    if not keep_limits:
        own = replace(policy, r1_rate=sys.maxsize, busy_puzzle_difficulty=policy.puzzle_difficulty)
    sockets = bind_workers(IPv4Address("127.0.0.1"), 0, raw=False, workers=workers)
    started = Listener(identity, own).start_workers(children, sockets, math.inf)
    target = Target(identity.hit, sockets[0][0].local, policy)
    return Subject(target, own_policy=own, workers=started)


def run(children: Children, plan: Plan, subject: Subject) -> Outcome:
    initiator = make_identity(plan.key_type)
    peer = RealPeer(initiator, subject.target)
    # No load goes to an address before the holder of that HIT has answered there.
    agreed, _ = peer.visit(PATIENCE if subject.workers else min(PATIENCE, plan.seconds))
    # Now that it answers, a responder has its workers.
    pids = workers_of(subject.pid) if subject.pid else [each.pid for each in subject.workers]
    ceiling = None
    if not plan.i1_only:
        ceiling = measure_ceiling(agreed.dh_group, initiator, PrivateIdentity.generate(agreed.identity.type))

    progress, samples = Progress(plan.processes), []

    def sample() -> None:
        if pids:
            samples.append(Sample(time.monotonic(), progress.done, usage_of(pids)))

    sample()
    visitor = children.start("the real peer", partial(peer.visit_during, progress))
    loads = [
        children.start("an initiator", partial(_load, plan, subject.target, share))
        for share in _shares(plan, progress)
    ]
    tallies = []
    while loads:
        for child in ended([*subject.workers, *loads], _SAMPLE_INTERVAL):
            # A worker has no end of its own, so its result is an error.
            tallies.append(child.result())
            loads.remove(child)
        sample()
    progress.finish()
    return Outcome(
        plan=plan,
        subject=subject,
        agreed=agreed,
        ceiling=ceiling,
        tally=add_up(tallies),
        workers=len(pids),
        samples=samples,
        visits=visitor.result(),
        peer_has_own_address=peer.has_own_address,
    )


def _shares(plan: Plan, progress: Progress) -> list[Share]:
    return [
        Share(
            process=process,
            count=(plan.count + process) // plan.processes,
            concurrency=(plan.concurrency + process) // plan.processes,
            seconds=plan.seconds,
            progress=progress,
        )
        for process in range(plan.processes)
    ]


def _load(plan: Plan, target: Target, share: Share) -> Tally:
    if plan.i1_only:
        return I1s(target, plan.rate / plan.processes if plan.rate else None, share).run()
    return Exchanges(target, plan.key_type, share).run()
