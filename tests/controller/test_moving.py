"""Whose plan is made anew when a switch calls from another address."""

from ipaddress import ip_address
from unittest.mock import Mock

import pytest

from hipwan_channel import Report
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._state import Conditions
from tests.planning.intents import desired_of

FLEET = """
defaults: {hubs: east}
switches:
  east: {role: hub}
  west: {role: hub, endpoint: west.example.net}
  ohio:
  idaho:
  texas: {hubs: west}
  utah:
networks:
  ring: {topology: mesh, ports: [{switch: [ohio, idaho], interface: lan0}]}
"""


@pytest.mark.parametrize(
    ("mover", "replanned"),
    [("utah", []), ("west", []), ("ohio", ["east", "idaho"]), ("east", ["idaho", "ohio", "utah", "west"])],
)
def test_only_the_peers_of_a_switch_that_is_dialled_at_its_own_address_hear_of_a_move(
    monkeypatch, mover, replanned
):
    fleet, stale = Fleet(desired_of(FLEET), Conditions(), lambda: None), []
    monkeypatch.setattr(LiveSwitch, "replan", lambda switch: stale.append(switch.name))
    switch = fleet._switches[mover]
    switch.agent = Mock(hello=Mock(address=ip_address("192.0.2.7")), report=Report(), tunnels={})
    fleet.note_change(switch)
    assert sorted(stale) == replanned
