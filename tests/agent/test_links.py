"""Telling the WAN from a LAN, where no IPv4 default route gives it away."""

from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from hipwan_agent import _links
from hipwan_agent._mtu.route import interface_towards
from tests.agent.engine_rig import needs_root
from tests.agent.kernel_rig import Namespace

pytestmark = needs_root


@pytest.fixture
def box():
    with ExitStack() as cleanup:
        box = Namespace(cleanup)
        box.ip("link add eth0 type veth peer name eth1", "link set eth0 up", "link set eth1 up")
        yield box


def test_a_router_advertisement_makes_a_wan_only_of_the_way_to_the_controller(box):
    box.run("ip -6 route add default via fe80::1 dev eth0 proto ra")
    assert box.do(_links.survey)["eth0"].in_use is None
    ways = {box.do(interface_towards, ip_address("2001:db8::1")): "the controller's address"}
    links = box.do(_links.survey, ways)
    assert links["eth0"].in_use == "it is the WAN: the route to the controller's address leads over it"
    assert (links["eth0"].is_uplink, links["eth1"].in_use) == (True, None)


def test_a_static_ipv6_default_route_and_loopback_are_never_a_lan(box):
    box.run("ip -6 route add default via fe80::1 dev eth0")
    links = box.do(_links.survey)
    assert (links["eth0"].is_uplink, links["lo"].in_use) == (True, "it is the loopback interface")
