"""Switches whose address, uplink or NAT binding changes."""

from contextlib import ExitStack, contextmanager

import pytest

from hipwan_lab._cuts import cut, heal
from hipwan_lab._moves import move, rebind
from tests.lab.running import PATIENCE
from tests.waiting import wait_until

SPOKES = ("ohio", "idaho", "texas")
EVENTS = (
    lambda lab: move(lab, "ohio"),
    lambda lab: move(lab, "idaho"),
    lambda lab: move(lab, "texas", uplink=True),
    lambda lab: rebind(lab, "home"),
    lambda lab: rebind(lab, "carrier", address=True),
)


@contextmanager
def controller_is(lab, condition):
    if condition == "off":
        lab.kill("controller", "hipwan serve")
    yield
    if condition == "off":
        lab.start_controller()


@contextmanager
def conversations(lab, *switches):
    with ExitStack() as stack:
        each = [stack.enter_context(lab.connection(switch)) for switch in switches]
        yield lambda: [converse() for converse in each]


@pytest.mark.parametrize(("controller", "hub"), [("on", "controller"), ("off", "controller"), ("on", "edge")])
def test_open_connections_survive_every_kind_of_move(internet, controller, hub):
    internet.change(east={"keying": hub})
    with conversations(internet, *SPOKES) as converse:
        with controller_is(internet, controller):
            for event in EVENTS:
                event(internet.lab)
                converse()
        internet.settle()
        converse()


def test_a_hub_does_not_wait_for_a_controller_that_has_gone_silent(internet):
    with conversations(internet, "idaho") as converse:
        logged = len(internet.log("east", "agent.log"))
        cut(internet.lab, "controller")
        try:
            move(internet.lab, "idaho", uplink=True)
            rebind(internet.lab, "home")
            converse()
        finally:
            heal(internet.lab, "controller")
    assert "keying without the controller" in internet.log("east", "agent.log")[logged:]


def test_a_hub_that_moves_behind_its_port_forward_keeps_its_tunnels(internet):
    with conversations(internet, *SPOKES) as converse:
        move(internet.lab, "east")
        converse()


def test_a_tunnel_changes_to_ipv6_when_ipv4_goes_and_back_again(internet):
    def is_on_ipv6():
        return internet.switch("texas")["online"] and internet.facts_of("east", "texas")["remote"][0] == "["

    with conversations(internet, "texas") as converse:
        logged = len(internet.log("texas", "agent.log"))
        move(internet.lab, "texas", ip=6)
        converse()
        assert "silent for" not in internet.log("texas", "agent.log")[logged:]
        wait_until(is_on_ipv6, "the switch to be back over IPv6", PATIENCE)
        move(internet.lab, "texas", ip=4)
        converse()
        move(internet.lab, "texas", ip="both")
