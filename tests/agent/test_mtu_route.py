"""The MTU of a route, as the agent reads and sets it, in a real kernel."""

import re
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from hipwan_agent._mtu import route
from tests.agent.kernel_rig import Namespace
from tests.waiting import wait_until

ADDRESSES = {
    4: ("192.0.2.{}", 24, "198.51.100.7", "198.51.100.8"),
    6: ("2001:db8::{}", 64, "2001:db8:7::7", "2001:db8:7::8"),
}


class Switch(Namespace):
    def __init__(self, cleanup, version):
        super().__init__(cleanup)
        self.version = version
        own, prefix, *others = ADDRESSES[version]
        self.peer, self.other = map(ip_address, others)
        self.gateway = own.format(1)
        self.ip(
            "link set lo up",
            "link add wan type veth peer name far",
            "link set wan up",
            "link set far up",
            f"address add {own.format(2)}/{prefix} dev wan{' nodad' * (version == 6)}",
            f"route add default via {self.gateway}",
        )
        # Even with nodad, it takes the kernel a moment to deliver to a new IPv6 address.
        local = f"ip -{version} route show table local {own.format(2)}"
        wait_until(lambda: self.run(local).strip(), "the address to be local")

    def mtus(self):
        return [self.do(route.mtu_towards, address) for address in (self.peer, self.other)]


@pytest.fixture(params=[4, 6])
def switch(request):
    with ExitStack() as cleanup:
        yield Switch(cleanup, request.param)


def test_one_peers_mtu_goes_down_and_up_and_leaves_anothers_alone(switch):
    switch.do(route.set_mtu, switch.other, 1333)
    for mtu in (1400, 1280, 1280, 1492, 1500):
        switch.do(route.set_mtu, switch.peer, mtu)
        assert switch.mtus() == [mtu, 1333]
        assert switch.do(route.ceiling_towards, switch.peer) == 1500


def test_mtu_lasts_for_days_and_the_machines_own_setting_stays(switch):
    setting = f"sysctl -n net.ipv{switch.version}.route.mtu_expires"
    usual = switch.run(setting)
    life = switch.do(route.set_mtu, switch.peer, 1400)
    left = int(re.search(r"expires (\d+)sec", switch.run(f"ip route get {switch.peer}"))[1])
    assert 24 * 3600 < left <= life
    assert switch.run(setting) == usual


def test_ceiling_is_the_uplinks_mtu_or_the_routes(switch):
    switch.ip("link set wan mtu 1492")
    assert switch.do(route.ceiling_towards, switch.peer) == 1492
    switch.ip(f"route replace default via {switch.gateway} mtu 1400")
    switch.do(route.set_mtu, switch.peer, 1300)
    assert switch.do(route.ceiling_towards, switch.peer) == 1400


def test_mtu_does_not_keep_a_route_that_has_gone(switch):
    switch.do(route.set_mtu, switch.peer, 1400)
    switch.ip(f"route delete default via {switch.gateway}")
    assert switch.mtus() == [None, None]
    assert switch.do(route.ceiling_towards, switch.peer) is None
    with pytest.raises(OSError, match="unreachable"):
        switch.do(route.set_mtu, switch.peer, 1400)
