"""Hubs, VLAN ports, limits, MAC ACLs and the firewall in a network file."""

from ipaddress import IPv6Address, ip_interface

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_controller.intent import (
    Firewall,
    FirewallRule,
    HubEndpoint,
    IntentError,
    MacAcl,
    MacPattern,
    MacRule,
    Management,
    Network,
    Party,
    Port,
    Redundancy,
    Switch,
    Verdict,
    parse_intent,
    read_document,
    rule_text,
)

ALL = 0xFFFF_FFFF_FFFF
HUBS = "east: {role: hub}, west: {role: hub}, north: {role: hub}"


def parse(text):
    return parse_intent(read_document(text.encode(), "plant.yaml"))


def with_switch(keys):
    return f"networks: {{plant: }}\n\nswitches: {{{HUBS}, ohio: {{{keys}}}}}"


def with_network(keys):
    return f"switches: {{{HUBS}, ohio: }}\nnetworks:\n  plant: {{{keys}}}\n"


def ports(*each):
    return "ports: [" + ", ".join(f"{{switch: ohio, interface: lan0, {keys}}}" for keys in each) + "]"


def with_port(*each):
    return with_network(ports(*each))


def with_two_networks(first, second):
    return f"switches: {{ohio: }}\nnetworks: {{one: {{{ports(first)}}},\n  two: {{{ports(second)}}}}}"


def with_rules(rules):
    return with_network(f"{ports('trunk: [20]')}, mac_acl: {{rules: [{rules}]}}")


def with_rule(keys):
    return with_rules(f"{{action: deny, {keys}}}")


def with_address(address):
    return with_switch(f"management: {{network: plant, address: '{address}'}}")


def with_firewall(keys):
    return f"switches: {{east: , ohio: }}\n\nfirewall: {{rules: [{{action: deny, {keys}}}]}}"


def only_rule(text):
    [rule] = parse(text).networks["plant"].mac_acl.rules
    return rule


def test_switch_keys_reach_the_model_also_through_defaults():
    text = "defaults: {keying: edge, hold_down: 2.5s}\n" + with_switch(
        "hubs: [west, east], link: metered, detection: 2 min, "
        "management: {network: plant, address: 10.0.0.9/24}"
    )
    assert parse(text).switches["ohio"] == Switch(
        name="ohio",
        hubs=("west", "east"),
        edge_keying=True,
        metered=True,
        detection_ms=120_000,
        hold_down_ms=2500,
        management=Management(network="plant", address=ip_interface("10.0.0.9/24")),
    )


@pytest.mark.parametrize("spelling", ["ageing", "aging"])
def test_network_keys_reach_the_model(spelling):
    keys = f"{spelling}: 18h, dhcp: local, bpdu: drop, isolate_spokes: yes, mac_acl: {{default: deny}}"
    assert parse(with_network(keys)).networks["plant"] == Network(
        name="plant",
        ageing_s=64800,
        local_dhcp=True,
        drop_bpdus=True,
        isolate_spokes=True,
        mac_acl=MacAcl(default=Verdict.DENY),
    )


def test_mesh_needs_no_hub_and_its_members_may_have_endpoints():
    intent = parse("""
        switches:
          a: {endpoint: a.example.net}
          b: {endpoint: b.example.net, management: {network: ring, address: "2001:db8::b/64"}}
        networks: {ring: {topology: mesh, ports: [{switch: a, interface: lan0}]}}
    """)
    assert intent.networks["ring"].mesh
    assert intent.switches["b"].endpoint == HubEndpoint(host="b.example.net")


@pytest.mark.parametrize(
    ("keys", "meaning"),
    [
        ("vlan: 4094", {"vlan": 4094}),
        ("trunk: [30, 10-12, 11]", {"trunk": (10, 11, 12, 30)}),
        ("trunk: '7, 1 - 2'", {"trunk": (1, 2, 7)}),
        ("trunk: 1-256", {"trunk": tuple(range(1, 257))}),
        ("rate_limit: 64kbit", {"rate_limit": 64_000}),
        ("rate_limit: 100 Mbit/s", {"rate_limit": 100_000_000}),
        ("rate_limit: 100mbps", {"rate_limit": 100_000_000}),
        ("rate_limit: 2.5Gb/s", {"rate_limit": 2_500_000_000}),
        ("rate_limit: 100GBit", {"rate_limit": 100_000_000_000}),
        ("broadcast_limit: 100", {"broadcast_limit": 100}),
        ("broadcast_limit: 100 pps", {"broadcast_limit": 100}),
        ("mac_limit: 1", {"mac_limit": 1}),
        ("mac_acl: {rules: [{action: deny}]}", {"mac_acl": MacAcl(rules=(MacRule(action=Verdict.DENY),))}),
    ],
)
def test_port_key_reaches_the_model(keys, meaning):
    assert parse(with_port(keys)).networks["plant"].ports == (
        Port(switch="ohio", interface="lan0", **meaning),
    )


def test_ports_share_an_interface_in_any_order():
    assert parse(with_port("trunk: [20]", "vlan: 10")) == parse(with_port("vlan: 10", "trunk: [20]"))
    assert len(parse(with_two_networks("", "vlan: 10")).networks) == 2


def test_redundancy_group_ranks_its_ports_as_they_are_written_in_each_network():
    intent = parse(f"""
        switches: {{{HUBS}}}
        networks:
          one:
            ports:
              - {{switch: [west, east], interface: lan0, redundancy_group: hall}}
              - {{switch: [east, west], interface: lan1, redundancy_group: yard}}
              - {{switch: north, interface: lan0, redundancy_group: hall}}
          two: {{ports: [{{switch: [north, east], interface: lan2, redundancy_group: hall}}]}}
    """)
    found = {(p.switch, p.interface): p.redundancy for n in intent.networks.values() for p in n.ports}
    assert [found[switch, "lan0"] for switch in ("west", "east", "north")] == [
        Redundancy(group="hall", rank=rank) for rank in range(3)
    ]
    assert (found["east", "lan1"].rank, found["north", "lan2"].rank) == (0, 0)


@pytest.mark.parametrize(
    ("text", "address", "mask"),
    [
        *(
            (text, 0x0200_00AB_0059, ALL)
            for text in (
                "02:00:00:ab:00:59",
                "02-00-00-AB-00-59",
                "0200.00ab.0059",
                "020000AB0059",
                "2:0:0:ab:0:59",
            )
        ),
        ("10:20:30:40:50:59", 0x1020_3040_5059, ALL),
        ("001122334455", 0x0011_2233_4455, ALL),
        ("0000000001e5", 0x1E5, ALL),
        ("00:1b:1b:00:00:00/24", 0x001B_1B00_0000, 0xFFFF_FF00_0000),
        ("001b.1b00.0001/ffff.ff00.00ff", 0x001B_1B00_0001, 0xFFFF_FF00_00FF),
        ("any", 0, 0),
        ("Broadcast", ALL, ALL),
        ("multicast", 1 << 40, 1 << 40),
    ],
)
def test_mac_is_read_in_every_usual_form(text, address, mask):
    assert only_rule(with_rule(f"dst: {text}")).dst == MacPattern(address=address, mask=mask)


def test_rule_reaches_the_model_and_is_written_back_the_same():
    text = "{action: allow, between: [02:00:00:00:00:01, 00:1b:1b:00:00:00/24], "
    text += "ethertype: goose, vlan: untagged}"
    rule = only_rule(with_rules(text))
    assert rule == MacRule(
        action=Verdict.ALLOW,
        src=MacPattern(address=0x0200_0000_0001, mask=ALL),
        dst=MacPattern(address=0x001B_1B00_0000, mask=0xFFFF_FF00_0000),
        both_ways=True,
        ethertype=0x88B8,
        vlan=0,
    )
    assert rule_text(rule) == text


patterns = st.builds(
    lambda address, mask: MacPattern(address=address & mask, mask=mask),
    st.integers(0, ALL) | st.just(ALL),
    st.integers(0, ALL) | st.sampled_from([0, ALL, 1 << 40, 0xFFFF_FF00_0000]),
)


@settings(max_examples=60, deadline=None)
@given(
    st.builds(
        MacRule,
        src=patterns,
        dst=patterns,
        both_ways=st.booleans(),
        ethertype=st.sampled_from([None, 0x0600, 0x0806, 0xFFFF]),
        vlan=st.sampled_from([None, 0, 20]),
    )
)
def test_any_rule_that_is_written_back_reads_as_itself(rule):
    assert only_rule(with_rules(rule_text(rule))) == rule


def test_acl_takes_ten_thousand_rules_and_no_more():
    most = "&rule {action: deny}" + ", *rule" * 9999
    assert len(parse(with_rules(most)).networks["plant"].mac_acl.rules) == 10_000
    with pytest.raises(IntentError, match="can have 10,000 rules; this has 10,001"):
        parse(with_rules(most + ", *rule"))


def test_firewall_names_each_side_by_name_hit_or_any():
    hit = Party(hit=IPv6Address("2001:22::ab"))
    assert parse("""
        switches: {east: , ohio: }
        firewall:
          default: deny
          rules:
            - {action: allow, between: [east, any]}
            - {action: deny, between: [2001:0022:0:0:0:0:0:00AB, ohio]}
            - {action: allow, dst: 2001:22::ab}
    """).firewall == Firewall(
        default=Verdict.DENY,
        rules=(
            FirewallRule(action=Verdict.ALLOW, a=Party(name="east"), b=Party()),
            FirewallRule(action=Verdict.DENY, a=hit, b=Party(name="ohio")),
            FirewallRule(action=Verdict.ALLOW, a=Party(), b=hit),
        ),
    )


def test_switch_may_be_called_any_until_the_firewall_has_rules():
    assert "any" in parse("switches: {any: }\nfirewall: {default: deny}").switches
    with pytest.raises(IntentError, match='"any" means every switch'):
        parse("switches: {any: }\nfirewall: {rules: [{action: deny}]}")


MANAGED = "{management: {network: n, address: 10.0.0.1/%d}}"
FAULTS = [
    (with_switch("hubs: [east, west, north]"), "name two hubs at most"),
    (with_switch("detection: 700"), "write a time with its unit"),
    (with_switch("detection: 199ms"), "must be from 200ms to 120s"),
    (with_switch("hold_down: 61m"), "must be from 2.5s to 1h"),
    (with_switch("hold_down: [5s]"), '"hold_down" must be a single value'),
    (with_switch("management: {network: plnt, address: 10.0.0.1/8}"), 'did you mean "plant"?'),
    (with_address("10.0.0.1"), 'needs its prefix length, as in "10.0.0.1/24"'),
    (with_address("10.0.0.256/24"), "cannot be an address"),
    *(
        (with_address(address), "not an address that a host can use")
        for address in (
            "10.0.0.0/24",
            "10.0.0.255/24",
            "10.0.0.1/32",
            "127.0.0.2/8",
            "ff02::1/64",
            "fe80::250/64",
            "2001:db8::/64",
        )
    ),
    (f"networks: {{n: }}\nswitches: {{}}\ndefaults: {MANAGED % 8}", "belongs to one switch"),
    (
        f"networks: {{n: {{topology: mesh}}}}\nswitches: {{a: {MANAGED % 8},\n  b: {MANAGED % 24}}}",
        '"a" already has 10.0.0.1 in network "n"',
    ),
    (
        f"switches: {{a: {MANAGED % 8}, b: }}\nnetworks:\n  n: {{ports: [{{switch: b, interface: lan0}}]}}",
        "there is no hub",
    ),
    (with_network("ageing: 4s"), "must be from 5s to 18h"),
    (with_network("ageing: 5s, aging: 6s"), "keep one"),
    (with_network("isolate_spokes: maybe"), 'must be "true" or "false"'),
    (with_network("isolate_spokes: true, topology: mesh"), "a mesh has no spokes to isolate"),
    *((with_port(f"vlan: {vlan}"), "a number from 1 to 4094") for vlan in (0, 4095, "0x10")),
    (with_port("vlan: 1, trunk: [2]"), "not both"),
    (with_port("trunk: []"), '"trunk" is empty'),
    (with_port("trunk: [20-10]"), 'write "10-20"'),
    (with_port("trunk: [1-256, 300]"), "256 VLANs at most"),
    *(
        (with_port(f"rate_limit: {rate}"), "cannot be taken for bytes")
        for rate in ("100000", "100M", "100mb", "100MB/s", "100MBps", "'1,5mbit'")
    ),
    (with_port("rate_limit: 63kbit"), "must be from 64kbit to 100gbit"),
    (with_port("broadcast_limit: 5%"), "write frames a second"),
    (with_port("mac_limit: 0"), "must be from 1 to"),
    (with_port("redundancy_group: hall"), 'redundancy group "hall" has one port'),
    (with_port("", "vlan: 5"), "already has a port without tags"),
    (with_port("trunk: [4]", "trunk: [5]"), "already has a trunk"),
    (with_two_networks("", ""), 'interface "lan0" of "ohio" is already in network "one"'),
    (with_two_networks("trunk: [4-6]", "vlan: 5"), 'VLAN 5 on interface "lan0" of "ohio" is already in'),
    (with_port("vlan: 5, mac_acl: {rules: [{action: deny, vlan: 5}]}"), "could never match"),
    (with_rule("vlan: 21"), "could never match"),
    (with_rule("vlan: 0"), 'or "untagged"'),
    (with_rule("src: 02:00:00:00:00"), "cannot be a MAC address"),
    (with_rule("src: 20000000001"), "cannot be a MAC address"),
    (with_rule("src: brodcast"), 'did you mean "broadcast"?'),
    (with_rule("src: 00:1b:1b:00:00:07/24"), 'did you mean "00:1b:1b:00:00:00/24"?'),
    (with_rule("src: 00:1b:1b:00:00:00/49"), "a number of bits up to 48"),
    (with_rule("src: "), "needs a value"),
    (with_rule("ethertype: "), "needs a value"),
    *((with_network(f"{acl}: {{default: }}"), '"default" has no value') for acl in ("mac_acl", "ip_acl")),
    ("switches: {ohio}\n\nfirewall: {default: ~}", '"default" has no value'),
    (with_rule("ethertype: 8892"), "write it in hexadecimal"),
    (with_rule("ethertype: 0x5ff"), "start at 0x0600"),
    *((with_rule(f"ethertype: {tag}"), 'use "vlan"') for tag in ("0x8100", "0x88A8")),
    (with_rule("between: [any]"), "takes two sides"),
    (with_rule("between: []"), "takes two sides"),
    (with_rule("between: [any, any], dst: any"), "keep one form"),
    (with_rule("scr: any"), 'did you mean "src"?'),
    (with_rules("{src: any}"), '"action" is missing'),
    (with_firewall("between: [east, ohoi]"), 'did you mean "ohio"?'),
    (with_firewall("between: [east, east]"), "the same switch"),
    (with_firewall("src: 2001:db8::1"), "is not a HIT"),
]


@pytest.mark.parametrize(("text", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_fault_is_reported_once_with_its_line_and_cause(text, cause):
    with pytest.raises(IntentError) as caught:
        parse(text)
    [problem] = caught.value.problems
    assert cause in problem.message
    assert problem.line == 3
