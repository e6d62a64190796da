"""When a switch dials a peer, and which hub it settles on, on a stepped clock."""

from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent._hub_choice import Choice, HubChoice
from hipwan_agent._tunnels import Tunnels
from hipwan_channel import Tunnel

PRIMARY, STANDBY = HUBS = (1, 2)
HOLD_DOWN = 5


def tunnel(number, **keys):
    place = {"hit": IPv6Address("2001:22::") + number, "lsi": IPv4Address("241.0.0.0") + number}
    return Tunnel(peer=f"hub{number}", number=number, ofport=number, host="192.0.2.1", **place, **keys)


def choice_at(hubs, alive_since, now, order=HUBS):
    hubs.update(order, alive_since, HOLD_DOWN, now)
    return hubs.choice


def test_a_spoke_that_starts_waits_a_little_for_its_primary():
    hubs = HubChoice()
    assert choice_at(hubs, {STANDBY: 0}, 1) is None
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 1.5}, 1.5) == Choice(PRIMARY, deaf=True)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 1.5}, 1.8) == Choice(PRIMARY)
    assert choice_at(HubChoice(), {PRIMARY: 0}, 0) == Choice(PRIMARY)
    assert choice_at(HubChoice(), {STANDBY: 0}, 3) == Choice(STANDBY)


def test_the_choice_follows_a_failover_once_frames_in_flight_have_landed():
    hubs = HubChoice(PRIMARY)
    assert choice_at(hubs, {STANDBY: 0}, 10) == Choice(PRIMARY)
    assert choice_at(hubs, {STANDBY: 0}, 10.25) == Choice(STANDBY)


def test_failback_waits_for_the_hold_down_and_is_deaf_for_a_moment():
    hubs = HubChoice(STANDBY)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 10}, 14.9) == Choice(STANDBY)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 14}, 15.1) == Choice(STANDBY)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 14}, 19) == Choice(PRIMARY, deaf=True)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 14}, 19.1) == Choice(PRIMARY, deaf=True)
    assert choice_at(hubs, {STANDBY: 0, PRIMARY: 14}, 19.25) == Choice(PRIMARY)


def test_a_hub_that_is_moved_down_the_list_is_left_at_once():
    assert choice_at(HubChoice(PRIMARY), {STANDBY: 0, PRIMARY: 0}, 60, (STANDBY, PRIMARY)).ofport == STANDBY


def watching(*each):
    tunnels = Tunnels()
    tunnels.set_tunnels(each, 0)
    return tunnels


def test_the_initiator_dials_at_once_and_for_every_new_owner():
    tunnels = watching(own := tunnel(1, initiates=True), tunnel(2))
    assert tunnels.take_due({}, 0) == [own]
    tunnels.set_alive({1, 2}, 0.5)
    assert tunnels.take_due({}, 60) == []
    tunnels.owe()
    assert tunnels.take_due({}, 61) == [own]
    tunnels.set_tunnels([moved := replace(own, host="192.0.2.2")], 62)
    assert tunnels.take_due({}, 62) == [moved]


def test_either_end_dials_a_dead_tunnel_soon_and_then_patiently():
    tunnels = watching(far := tunnel(1), replace(tunnel(2), host=None))
    tunnels.set_alive({1, 2}, 0.5)
    tunnels.set_alive(set(), 5)
    keyed = {far.hit: 0.2}
    assert [now for now in range(5, 30) if tunnels.take_due(keyed, now) == [far]] == [6, 16, 26]


def failed(tunnels, now):
    return [report.failed for report in tunnels.reports(now)]


def test_a_path_has_failed_only_if_the_switch_has_others():
    tunnels = watching(tunnel(1), tunnel(2))
    tunnels.set_alive({1, 2}, 1)
    tunnels.set_alive({2}, 20)
    assert (failed(tunnels, 20.1), failed(tunnels, 20.4)) == ([False, False], [True, False])


def test_a_switch_that_lost_its_whole_wan_blames_no_path_even_as_they_return():
    tunnels = watching(tunnel(1), tunnel(2))
    tunnels.set_alive({1, 2}, 1)
    tunnels.set_alive({2}, 20)
    tunnels.set_alive(set(), 20.1)
    assert failed(tunnels, 25) == [False, False]
    tunnels.set_alive({2}, 30)
    assert (failed(tunnels, 32), failed(tunnels, 41)) == ([False, False], [True, False])


def test_a_slow_tunnel_vouches_for_the_wan_only_once_it_would_have_died_too():
    tunnels = watching(tunnel(1, probe_ms=100, misses=7), tunnel(2, probe_ms=20_000, misses=3))
    tunnels.set_alive({1, 2}, 1)
    tunnels.set_alive({2}, 20)
    assert (failed(tunnels, 79), failed(tunnels, 80)) == ([False, False], [True, False])
