"""What a `tunnel` alarm says of two switches that cannot reach each other."""

from ipaddress import ip_address

import pytest

from hipwan_controller._obstacles import End, Vantage, explain_silence
from hipwan_controller.intent import HubEndpoint, Role, Switch

FORWARDED = HubEndpoint(host="east.example.net", port=4500)


def end(name, own, seen=None, *, reaches=(), answers=False, endpoint=None):
    switch = Switch(name=name, role=Role.HUB if name in ("east", "west") else Role.SPOKE, endpoint=endpoint)
    addresses = {"own": ip_address(own), "seen": ip_address(seen or own)}
    return End(switch, Vantage(**addresses, reaches=frozenset(reaches), answers=answers))


def explain(near, far, meshes=()):
    return explain_silence(near, far, hubs={"east", "west", "north"}, meshes=meshes)


PUBLIC = end("ohio", "192.0.2.1")
AT_HOME = end("ohio", "10.0.0.2", "192.0.2.1")
CONNECTED = end("ohio", "192.0.2.1", reaches=["west"])


@pytest.mark.parametrize(
    ("near", "far", "cause"),
    [
        (AT_HOME, end("idaho", "10.0.0.2", "192.0.2.9"), 'both are behind NAT and neither has an "endpoint"'),
        (AT_HOME, end("idaho", "10.0.1.2", "192.0.2.1"), "both are behind the same NAT, at 192.0.2.1, but"),
        (PUBLIC, end("idaho", "10.0.0.2", "192.0.2.9"), "let UDP 10500 in at ohio"),
        (
            AT_HOME,
            end("east", "10.0.0.7", "192.0.2.9"),
            'hub east is behind NAT and has no "endpoint"; '
            'forward UDP 10500 to 10.0.0.7, and give east "endpoint: 192.0.2.9"',
        ),
        (AT_HOME, end("east", "10.0.0.7"), 'east has the private address 10.0.0.7 and no "endpoint"'),
        (end("ohio", "10.1.0.2"), end("east", "10.0.0.7"), "UDP is blocked at one of the two sites"),
        (
            PUBLIC,
            end("east", "2001:db8::9"),
            "no IP family in common, since ohio calls the controller over IPv4",
        ),
        (
            end("ohio", "2001:db8::1"),
            end("east", "2001:db8::9", endpoint=HubEndpoint(host="192.0.2.9")),
            'east is at 192.0.2.9; give ohio IPv4, or east an "endpoint" with an IPv6 address',
        ),
        (
            end("ohio", "2001:db8::1"),
            end("east", "10.0.0.7", "192.0.2.9", endpoint=FORWARDED),
            "nothing answers at the endpoint of east, east.example.net:4500; "
            "check that address, and the port forward to UDP 10500 of 10.0.0.7",
        ),
        (
            PUBLIC,
            end("east", "10.0.0.7", "192.0.2.9", endpoint=FORWARDED, answers=True),
            "east answers others, so UDP is blocked at the site of ohio; let UDP 4500 out",
        ),
        (CONNECTED, end("east", "192.0.2.9", answers=True), "UDP is blocked between the two"),
        (CONNECTED, end("east", "192.0.2.9"), "UDP is blocked at the site of east"),
    ],
)
def test_alarm_says_why(near, far, cause):
    assert cause in explain(near, far)


@pytest.mark.parametrize(
    ("near", "far", "meshes", "advice"),
    [
        (["ohio", "west"], ["east", "west"], [], 'as both reach hub west, give ohio "hubs: [west]"'),
        (["ohio", "west"], ["east"], [], 'as ohio reaches hub west, give ohio "hubs: [west]"'),
        (["ohio"], ["east"], [], "add a hub at a public address that both can reach"),
        (["east", "north"], ["west", "north"], [], "meanwhile, both reach hub north"),
        (
            ["ohio", "east", "west"],
            ["idaho", "west"],
            ["ring"],
            'as both reach hub west, give network ring "topology: hub-spoke"',
        ),
        (
            ["ohio", "east"],
            ["idaho", "west"],
            ["ring"],
            'as they reach hubs east and west, give network ring "topology: hub-spoke"',
        ),
        (
            ["ohio", "utah"],
            ["idaho", "utah"],
            ["ring"],
            'both reach utah, so give it "role: hub", and give network ring "topology: hub-spoke"',
        ),
    ],
)
def test_alarm_suggests_a_hub(near, far, meshes, advice):
    """Each end is its name, and then whom it reaches."""
    a, b = end(near[0], "192.0.2.1", reaches=near[1:]), end(far[0], "192.0.2.9", reaches=far[1:])
    assert explain(a, b, meshes).endswith(advice)


def test_no_hub_is_suggested_to_a_site_that_lets_no_udp_out():
    assert "hub" not in explain(PUBLIC, end("east", "192.0.2.9", answers=True))


def test_alarm_stays_the_same_while_the_spoke_roams():
    hub = end("east", "10.0.0.7", "192.0.2.9")
    assert explain(AT_HOME, hub) == explain(end("ohio", "10.9.9.9", "198.51.100.1"), hub)
