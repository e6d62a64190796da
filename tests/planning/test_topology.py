"""Homes, the firewall, drains and broken paths: which tunnels exist, and what each switch is told."""

from collections import Counter
from dataclasses import replace

import pytest

from hipwan_channel import Datapath
from hipwan_controller._homes import assign_homes
from hipwan_controller.intent import Intent, Network, Port, Role, Switch
from tests.planning.fabric import Lan, fabric_of
from tests.planning.frames import mac
from tests.planning.intents import EVERY_FEATURE, desired_of, enrolment, intent_of, planner_of, plant


def star(hubs, spokes, **own):
    """Hubs h0, h1, … and spokes s0, s1, …, with a port each. `own` gives a switch's further settings."""
    roles = {f"h{n}": Role.HUB for n in range(hubs)} | {f"s{n}": Role.SPOKE for n in range(spokes)}
    switches = {name: Switch(name=name, role=role, **own.get(name, {})) for name, role in roles.items()}
    ports = tuple(Port(switch=name, interface="lan0") for name in switches)
    return Intent(switches=switches, networks={"plant": Network(name="plant", ports=ports)})


def walled(intent, *denied, default="allow"):
    action = "deny" if default == "allow" else "allow"
    rules = ", ".join(f'{{action: {action}, between: ["{a}", "{b}"]}}' for a, b in denied)
    switches = ", ".join(f"{name}: " for name in intent.switches)
    text = f"switches: {{{switches}}}\nfirewall: {{default: {default}, rules: [{rules}]}}"
    return replace(intent, firewall=intent_of(text).firewall)


def plans(planner):
    made = {name: planner.plan(name, Datapath.KERNEL) for name in planner.desired.intent.switches}
    return {name: (plan.wiring, plan.program) for name, plan in made.items()}


def reached(fabric, name):
    return fabric.send(Lan(name), mac(int(name[1:]) + 100 * name.startswith("h"))).sites


def test_spokes_are_shared_evenly_and_so_are_those_of_a_hub_that_fails():
    homes = assign_homes(star(4, 24), {})
    assert set(Counter(homes.values()).values()) == {2}
    assert len(set(homes.values())) == 12


def test_spoke_gets_the_hubs_that_it_asks_for_and_the_others_make_room():
    homes = assign_homes(star(2, 4, s2={"hubs": ("h0",)}, s3={"hubs": ("h0", "h1")}), {})
    assert homes == {"s0": ("h1", "h0"), "s1": ("h1", "h0"), "s2": ("h0",), "s3": ("h0", "h1")}


def test_adding_a_spoke_changes_only_the_plans_of_its_hubs():
    before = desired_of(star(4, 10))
    after = desired_of(star(4, 11), after=before)
    assert before.homes.items() < after.homes.items()
    old, new = plans(planner_of(before)), plans(planner_of(after))
    assert {name for name in new if new[name] != old.get(name)} == {"s10", *after.homes["s10"]}


def test_adding_a_hub_moves_no_spoke_but_gives_a_standby_to_those_without():
    alone = assign_homes(star(1, 3), {})
    paired = assign_homes(star(2, 3), alone)
    assert set(paired.values()) == {("h0", "h1")}
    assert assign_homes(star(3, 3), paired) == paired


def test_removing_a_hub_moves_only_its_spokes_and_promotes_their_standby():
    before = assign_homes(star(4, 12), {})
    for name, hubs in assign_homes(star(3, 12), before).items():
        kept = tuple(hub for hub in before[name] if hub != "h3")
        assert hubs[: len(kept)] == kept
        assert len(set(hubs) - {"h3"}) == 2


def test_tunnels_number_two_for_each_spoke_and_one_for_each_pair_of_hubs():
    links = planner_of(star(4, 20)).topology.links
    assert len(links) == 2 * 20 + 6
    assert all(link.responder.startswith("h") for link in links)


def test_description_changes_no_plan():
    described = EVERY_FEATURE.replace("  plant:", "  plant:\n    description: Pumps")
    described = described.replace("west: {", "west: {description: Cellar, ")
    assert intent_of(described) != intent_of(EVERY_FEATURE)
    assert plans(planner_of(described)) == plans(planner_of(EVERY_FEATURE))


def test_switch_that_has_not_enrolled_gets_no_tunnel_and_is_no_hub():
    planner = planner_of(star(3, 3), unenrolled=["h0", "s1"])
    assert set(planner.peers("s0")) == {"h1", "h2"}
    assert set(planner.peers("h1")) == {"h2", "s0", "s2"}


def test_switch_that_has_left_the_intent_is_emptied():
    before = desired_of(star(2, 2))
    after = replace(desired_of(star(2, 1), after=before), enrolments=before.enrolments)
    wiring = planner_of(after).plan("s1", Datapath.KERNEL).wiring
    assert (wiring.ports, wiring.tunnels) == ((), ())


@pytest.mark.parametrize("by_hit", [False, True])
def test_spoke_that_is_denied_its_hub_gets_no_tunnel_to_it_and_another_hub(by_hit):
    open_house = desired_of(star(3, 2))
    assert "h0" in open_house.homes["s0"]
    spoke = open_house.enrolments["s0"].identity.hit if by_hit else "s0"
    intent = walled(open_house.intent, ("h0", spoke))
    planner = planner_of(intent)
    assert set(planner.peers("s0")) == {"h1", "h2"}
    assert "s0" not in planner.peers("h0")
    assert not planner.topology.shortfalls
    assert reached(fabric_of(intent), "s0") == ["h0", "h1", "h2", "s1"]


def test_rule_for_a_strangers_hit_denies_nobody():
    intent = walled(star(2, 2), (enrolment(99).identity.hit, "any"))
    assert plans(planner_of(intent)) == plans(planner_of(star(2, 2)))


def test_first_matching_rule_of_the_firewall_wins():
    rules = "[{action: allow, between: [west, ohio]}, {action: deny, between: [ohio, any]}]"
    assert set(planner_of(plant(rest=f"firewall: {{rules: {rules}}}")).peers("ohio")) == {"west"}


def test_hubs_that_are_denied_each_other_talk_through_a_third():
    intent = walled(star(3, 3), ("h0", "h1"))
    assert "h1" not in planner_of(intent).peers("h0")
    assert not planner_of(intent).topology.shortfalls
    assert reached(fabric_of(intent), "h1") == ["h0", "h2", "s0", "s1", "s2"]


def test_hub_that_a_spoke_depends_on_stays_in_the_core():
    intent = walled(star(3, 1), ("h0", "h1"), ("s0", "h0"), ("s0", "h2"))
    assert reached(fabric_of(intent), "s0") == ["h0", "h1", "h2"]


def test_plan_says_which_spoke_the_firewall_cuts_off():
    ((switch, words),) = planner_of(walled(star(1, 2), ("s0", "h0"), default="deny")).topology.shortfalls
    assert switch == "s1"
    assert "firewall denies it a tunnel to h0" in words


def test_plan_says_which_pair_of_a_mesh_the_firewall_parts():
    text = plant(network="topology: mesh", rest="firewall: {rules: [{action: deny, between: [ohio, utah]}]}")
    ((_, words),) = planner_of(text).topology.shortfalls
    assert words.startswith("ohio and utah cannot talk in mesh network plant")
    assert fabric_of(text).send(Lan("ohio"), mac(1)).sites == ["east", "idaho", "west"]


def test_broken_path_between_the_only_two_hubs_keeps_the_spokes_together_and_is_reported():
    planner = planner_of(star(2, 2), broken=[("h0", "h1")])
    ((switch, words),) = planner.topology.shortfalls
    assert switch == "h1"
    assert "no other hub can reach it" in words
    assert planner.topology.hubs == {"s0": ("h0", "h1"), "s1": ("h0", "h1")}
    assert "h1" in planner.peers("h0")


def test_drained_hub_carries_nothing_for_others_and_can_then_be_stopped(datapath):
    fabric = fabric_of(plant(), datapath)
    ohio, idaho = (Lan("ohio"), mac(1)), (Lan("idaho"), mac(2))
    fabric.send(*ohio)
    fabric.send(*idaho)
    fabric.wait(2)
    fabric.apply(planner_of(plant(), drained=["east"]))
    for _ in range(2):
        assert "ohio" in fabric.send(*idaho, mac(1)).sites
        assert "idaho" in fabric.send(*ohio, mac(2)).sites
        fabric.wait(6)
    for journey in (fabric.send(*idaho, mac(1)), fabric.send(*ohio, mac(2))):
        assert [hop.sender for hop in journey.hops[1:]] == ["west"]
    assert fabric.send(*ohio).sites == ["east", "idaho", "utah", "west"]


def test_drained_hub_is_the_last_resort_of_its_spokes(datapath):
    fabric = fabric_of(plant(), datapath, drained=["east"])
    fabric.send(Lan("idaho"), mac(2))
    fabric.fail(dead=["west"])
    assert fabric.send(Lan("ohio"), mac(1), mac(2)).sites.count("idaho") == 1


def test_drain_leaves_a_mesh_alone():
    mesh = plant(network="topology: mesh")
    calm, draining = (planner_of(mesh, drained=hubs) for hubs in ([], ["east"]))
    assert draining.plan("east", Datapath.KERNEL).program == calm.plan("east", Datapath.KERNEL).program


def test_spokes_of_a_drained_hub_get_a_stand_in_and_no_other_spoke_changes():
    calm, draining = planner_of(star(4, 12)).topology, planner_of(star(4, 12), drained=["h0"]).topology
    for name, hubs in calm.hubs.items():
        if "h0" in hubs:
            assert draining.hubs[name][::2] == (*(hub for hub in hubs if hub != "h0"), "h0")
        else:
            assert draining.hubs[name] == hubs


@pytest.mark.parametrize(
    ("hubs", "hub", "spoke", "timing"),
    [
        (2, {}, {}, (100, 7)),
        (1, {}, {}, (428, 7)),
        (2, {}, {"hubs": ("h0",)}, (428, 7)),
        (2, {}, {"detection_ms": 350}, (50, 7)),
        (1, {"detection_ms": 350}, {}, (50, 7)),
        (2, {"detection_ms": 1400}, {"detection_ms": 350}, (200, 7)),
        (2, {"detection_ms": 350}, {"detection_ms": 1400}, (200, 7)),
        (2, {}, {"metered": True}, (20_000, 3)),
        (2, {"metered": True}, {}, (20_000, 3)),
        (2, {"detection_ms": 350}, {"metered": True}, (20_000, 3)),
        (2, {}, {"metered": True, "detection_ms": 30_000}, (10_000, 3)),
        (2, {}, {"detection_ms": 120_000}, (20_000, 6)),
    ],
)
def test_both_ends_of_a_tunnel_probe_as_the_slower_one_asks(hubs, hub, spoke, timing):
    planner = planner_of(star(hubs, 1, h0=hub, s0=spoke))
    for name, peer in (("s0", "h0"), ("h0", "s0")):
        (tunnel,) = (t for t in planner.plan(name, Datapath.KERNEL).wiring.tunnels if t.peer == peer)
        assert (tunnel.probe_ms, tunnel.misses) == timing
