"""What each end of a tunnel is told about its keys and keepalives, and the warning when they disagree."""

import pytest

from hipwan_channel import Protection
from hipwan_controller._changes.plans import make_plan
from hipwan_controller._state import Observed
from tests.planning.intents import desired_of, planner_of

GCM, CHACHA, CBC = "aes-256-gcm", "chacha20-poly1305", "aes-128-cbc"


def pair(spoke="", hub=""):
    return f"""
switches: {{east: {{role: hub, {hub}}}, ohio: {{{spoke}}}}}
networks: {{plant: {{ports: [{{switch: [east, ohio], interface: lan0}}]}}}}
"""


def ends(spoke="", hub=""):
    """The tunnel as the spoke has it, which initiates, and as the hub has it."""
    planner = planner_of(pair(spoke, hub))
    return [*planner.tunnels("ohio"), *planner.tunnels("east")]


def plan_of(before, after, **options):
    old = desired_of(before, **options)
    nothing = Observed(sightings={}, hubs={}, tunnels=(), alarms=())
    return make_plan(old, desired_of(after, after=old, **options), nothing, etag="", diff="")


def warnings_of(plan):
    return [warning for warning in plan.warnings if "keyed" in warning]


def test_file_that_says_nothing_gives_the_defaults_of_the_channel():
    assert [end.protection for end in ends()] == [Protection()] * 2


@pytest.mark.parametrize(
    ("spoke", "hub", "offers"),
    [
        (f"[{CHACHA}, {GCM}]", "any", [(CHACHA, GCM)] * 2),
        ("any", f"[{CBC}, {GCM}]", [(CBC, GCM)] * 2),
        (f"[{CHACHA}, {CBC}, {GCM}]", f"[{GCM}, {CHACHA}]", [(CHACHA, GCM)] * 2),
        (CHACHA, f"[{GCM}, {CBC}]", [(CHACHA,), (GCM, CBC)]),
    ],
)
def test_ends_offer_what_they_have_in_common_or_else_their_own(spoke, hub, offers):
    assert [end.protection.ciphers for end in ends(f"ciphers: {spoke}", f"ciphers: {hub}")] == offers


def test_groups_and_limits_are_shared_and_the_rest_is_each_ends_own():
    spoke, hub = ends(
        "dh_groups: [p256, p521], identities: p256, rekey_interval: 10s, rekey_volume: 1TB",
        "dh_groups: [p521, p384], post_quantum: require, rekey_volume: 2GB",
    )
    shared = {"dh_groups": ("p521",), "rekey_interval_s": 10, "rekey_volume": 2 * 10**9}
    assert spoke.protection == Protection(**shared, identities=("p256",), post_quantum="require")
    assert hub.protection == Protection(**shared, post_quantum="require")


@pytest.mark.parametrize(
    ("spoke", "hub", "probes"),
    [
        ("link: metered", "", (20_000, 3)),
        ("link: metered, keepalive: 7s", "", (6666, 9)),
        ("link: metered", "keepalive: 10s", (10_000, 6)),
        ("detection: 14s, keepalive: 1s", "", (1000, 14)),
        ("detection: 120s, keepalive: 1s", "", (1000, 120)),
        ("detection: 120s, keepalive: 60s", "keepalive: 60s", (40_000, 3)),
        ("detection: 700ms, keepalive: 1s", "", (100, 7)),
    ],
)
def test_keepalive_quickens_the_probes_of_both_ends_and_keeps_the_detection_time(spoke, hub, probes):
    assert [(end.probe_ms, end.misses) for end in ends(spoke, hub)] == [probes] * 2


@pytest.mark.parametrize(
    ("spoke", "hub", "offers"),
    [
        (
            f"ciphers: {CHACHA}",
            f"ciphers: [{GCM}, {CBC}]",
            (f"ciphers [{CHACHA}]", f"ciphers [{GCM}, {CBC}]"),
        ),
        ("dh_groups: p256", "dh_groups: p384", ("dh_groups [p256]", "dh_groups [p384]")),
        ("post_quantum: off", "post_quantum: require", ("post_quantum off", "post_quantum require")),
        ("", "identities: p384", ("an identity of kind p256", "identities [p384]")),
        ("identities: rsa", "", ("identities [rsa]", "an identity of kind p256")),
    ],
)
def test_plan_warns_of_a_tunnel_with_nothing_in_common_and_names_both_offers(spoke, hub, offers):
    plan = plan_of(pair(), pair(spoke, hub))
    [warning] = warnings_of(plan)
    assert "from ohio, with {}, to east, with {},".format(*offers) in warning
    assert [(each.effect, each.sites) for each in plan.reachability] == [("may_change", ("east", "ohio"))]


def test_plan_is_silent_about_ends_that_can_agree_or_have_no_key_yet():
    after = pair(f"ciphers: {CHACHA}, post_quantum: require", "dh_groups: p256, identities: rsa")
    plan = plan_of(pair(), after, unenrolled=["ohio"])
    assert (warnings_of(plan), plan.reachability) == ([], ())


def test_spokes_that_disagree_alike_share_one_warning():
    hub = f"{{role: hub, ciphers: {GCM}}}"
    fleet = f"defaults: {{ciphers: {CBC}}}\nswitches: {{east: {hub}, west: {hub}, ohio: , idaho: }}"
    [warning] = warnings_of(plan_of("switches: {}", fleet))
    assert f"from idaho and ohio, with ciphers [{CBC}], to east and west, with" in warning
