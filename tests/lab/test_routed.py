"""The routed examples."""

import secrets
from contextlib import ExitStack, contextmanager
from itertools import permutations

import pytest

from tests.lab.datagrams import converse, nothing_waits, udp
from tests.lab.running import KERNEL_IS_LONG, PATIENCE, TOPOLOGIES, RunningLab
from tests.lab.traffic import Capture, frame, mac_of, send, transfer
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(1800)

INTERNET = "192.0.2.80"


@contextmanager
def example(name, folder, datapath, detection):
    """Many switches may share two cores with other tests, and must not take that for a failure."""
    (file := folder / name).write_text(
        f"defaults: {{detection: {detection}}}\n{(TOPOLOGIES / name).read_text()}"
    )
    with RunningLab(file, datapath) as lab:
        yield lab


def addresses_of(lab, host):
    listing = lab.run(host, "ip", "-brief", "address", "show", "eth0", "scope", "global")
    return [word.partition("/")[0] for word in listing.split() if "/" in word]


def test_all_pairs_of_a_campus_talk_and_no_broadcast_leaves_its_site(tmp_path):
    with example("routed-campus.yaml", tmp_path, "userspace", "10s") as lab:
        hosts = {host: addresses_of(lab, host) for host in lab.facts["hosts"]}
        assert len(hosts) == 10
        with ExitStack() as stack:
            at = {host: stack.enter_context(Capture(lab, host)) for host in hosts}
            for host in hosts:
                send(lab, host, frame(b"a broadcast", mac_of(lab, host)))
                others = (address for other in hosts.keys() - {host} for address in hosts[other])
                lab.run(host, "sh", "-ec", "; ".join(f"ping -nqc1 -w{PATIENCE} {to}" for to in others))
        for host, capture in at.items():
            assert len({each[6:12] for each in capture.frames}) == 1, f"{host} heard more than its gateway"
            assert not capture.holding(b"a broadcast")
        for client, server in permutations(hosts, 2):
            assert len(hosts[server]) == 2
            for address in hosts[server]:
                sent, arrived = transfer(lab, client, server, address, 1, block=bytes(range(256)) * 400)
                assert arrived == sent


@pytest.fixture(scope="module", params=KERNEL_IS_LONG)
def routed(request, tmp_path_factory):
    detection = "3s" if request.param == "userspace" else "10s"
    with example("routed.yaml", tmp_path_factory.mktemp("routed"), request.param, detection) as lab:
        yield lab


def test_two_networks_with_the_same_subnets_stay_apart(routed):
    for address in ("198.18.2.2", "2001:db8:2::2"):
        for own, other in (("pc", "guest"), ("guest", "pc")):
            with udp(routed, f"idaho-{other}", address, 5000) as stranger:
                converse(routed, f"ohio-{own}", f"idaho-{own}", address, port=5000)
                assert nothing_waits(stranger)


def test_a_host_gets_its_address_and_router_from_advertisements(routed):
    wait_until(lambda: addresses_of(routed, "laptop"), "an address", PATIENCE)
    converse(routed, "laptop", "idaho-router", "2001:db8:1900::1")


def test_the_default_route_moves_to_the_second_site_while_the_first_is_unplugged_or_cut_off(routed):
    converse(routed, "ohio-pc", "east-exit", INTERNET)
    for fail, mend, what in (("unplug", "plug", "east/lan0"), ("cut", "heal", "east")):
        routed.command(fail, what)
        converse(routed, "ohio-pc", "west-exit", INTERNET)
        routed.command(mend, what)
        converse(routed, "ohio-pc", "east-exit", INTERNET)


def test_the_standby_of_a_redundant_gateway_takes_over_and_hands_back(routed):
    def talk():
        converse(routed, "texas-pc", "ohio-pc", "2001:db8:1::2")
        converse(routed, "ohio-pc", "texas-pc", "198.18.3.2")

    talk()
    assert routed.agent_status("texas-b")["blocked"]
    routed.stop("texas-a")
    talk()
    routed.start("texas-a")
    wait_until(lambda: routed.agent_status("texas-b")["blocked"], "the first to take over", PATIENCE)
    talk()
    with Capture(routed, "ohio-pc") as capture, udp(routed, "texas-pc", "198.18.3.2") as sender:
        sender.sendto(once := secrets.token_bytes(16), ("198.18.1.2", 9))
        talk()
    assert len(capture.holding(once)) == 1
