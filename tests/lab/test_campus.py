"""Three hubs and nine spokes."""

import secrets
from contextlib import ExitStack, suppress

import pytest

from tests.lab.running import PATIENCE, TOPOLOGIES, RunningLab
from tests.lab.traffic import Capture, frame, mac_of, send
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

BACK_DOOR = ("gym/lan0", "law/lan0")


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    # Twelve switches may share two cores with other tests, and must not take that for a failure.
    text = "defaults: {detection: 10s}\n" + (TOPOLOGIES / "campus.yaml").read_text()
    text += f"  cables: [[{', '.join(BACK_DOOR)}]]\n"
    (file := tmp_path_factory.mktemp("campus") / "campus.yaml").write_text(text)
    with RunningLab(file) as lab:

        def on_their_primaries():
            return all(s["active_hub"] == s["hubs"][0] for s in lab.status()["switches"] if s["hubs"])

        wait_until(on_their_primaries, "the spokes to settle", PATIENCE)
        yield lab


@pytest.mark.parametrize("back_door", [True, False])
def test_one_broadcast_arrives_once_at_every_other_site_and_in_no_other_network(campus, back_door):
    if not back_door:
        campus.command("unplug", *BACK_DOOR)
    wait_until(lambda: len(campus.alarms("loop")) == back_door, "the loop guard", PATIENCE)
    # A gate can be closed with no alarm, as in the first seconds of a block.
    wait_until(lambda: len(blocked(campus)) == back_door, "the gates", PATIENCE)
    campus.settle()
    hosts = campus.facts["hosts"]
    with ExitStack() as stack:
        at = {host: stack.enter_context(Capture(campus, host)) for host in hosts}
        rounds = [
            {host: frame(secrets.token_bytes(16), mac_of(campus, host)) for host in hosts} for _ in range(2)
        ]
        for sent in rounds:
            for host, each in sent.items():
                send(campus, host, each)
            with suppress(AssertionError):
                wait_until(lambda sent=sent: not missed(sent, at), "the broadcasts", PATIENCE)
            assert not missed(sent, at), f"with {blocked(campus)} blocked"
    for host, each in rounds[0].items():
        copies = {other: len(at[other].holding(each)) for other in hosts}
        assert copies == {other: int(other in audience(host, hosts)) for other in hosts}


def blocked(campus):
    return [port for port in BACK_DOOR if campus.agent_status(port.partition("/")[0])["blocked"]]


def missed(sent, at):
    return [(a, b) for a, each in sent.items() for b in audience(a, at) if not at[b].holding(each)]


def audience(host, hosts):
    network = host.partition("-")[0]
    return [other for other in hosts if other != host and other.startswith(network)]
