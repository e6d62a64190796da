"""Routed networks in a network file."""

import time
from ipaddress import ip_address, ip_interface, ip_network

import pytest

from hipwan_controller.intent import IntentError, Network, Port, Route, parse_intent, read_document


def parse(text):
    return parse_intent(read_document(text.encode(), "office.yaml"))


def office(*ports, keys="", kind="l3"):
    """The first port is on line 3, and each further one on the next."""
    return (
        "switches: {east: {role: hub}, ohio, idaho, utah, iowa}\n"
        f"networks: {{office: {{kind: {kind}, {keys and keys + ','} ports: [\n"
        + ",\n".join(f"  {{{port}}}" for port in ports)
        + "]}}\n"
    )


def port(switch, gateways, keys=""):
    return f"switch: {switch}, interface: lan1, gateways: [{gateways}], {keys}"


def ohio(keys="", gateways="10.1.0.1/24"):
    return port("ohio", gateways, keys)


def idaho(keys="", gateways="10.2.0.1/24"):
    return port("idaho", gateways, keys)


def routes(*each):
    return "routes: [" + ", ".join(f"{{to: '{to}', via: '{via}'}}" for to, via in each) + "]"


def ports_of(text):
    return parse(text).networks["office"].ports


DUAL = "10.1.0.1/24, '2001:db8:1::1/64'"


def test_routed_port_reaches_the_model_sorted_and_with_defaults():
    intent = parse("""
        switches: {ohio}
        networks:
          office:
            kind: l3
            topology: mesh
            isolate_spokes: false
            ports:
              - switch: ohio
                interface: lan1
                gateways: [2001:DB8:1::1/64, 10.1.0.1/255.255.255.0]
                preference: 50
                router_advertisements: true
                routes:
                  - {to: default, via: "fe80::9"}
                  - {to: 10.9.0.7, via: 10.1.0.9, preference: 1000}
                  - {to: Default, via: 10.1.0.254}
    """)
    expected = Port(
        switch="ohio",
        interface="lan1",
        gateways=(ip_interface("10.1.0.1/24"), ip_interface("2001:db8:1::1/64")),
        preference=50,
        router_advertisements=True,
        routes=(
            Route(to=ip_network("0.0.0.0/0"), via=ip_address("10.1.0.254"), preference=50),
            Route(to=ip_network("10.9.0.7/32"), via=ip_address("10.1.0.9"), preference=1000),
            Route(to=ip_network("::/0"), via=ip_address("fe80::9"), preference=50),
        ),
    )
    assert intent.networks["office"] == Network(name="office", routed=True, mesh=True, ports=(expected,))


def test_single_gateway_needs_no_list():
    assert parse(office("switch: ohio, interface: lan1, gateways: 10.1.0.1/24")) == parse(office(ohio()))


def test_vlans_of_one_interface_are_routed_in_any_order():
    stick = [ohio(), ohio("vlan: 20", "10.20.0.1/24"), ohio("vlan: 3", "10.3.0.1/24")]
    assert [each.vlan for each in ports_of(office(*stick))] == [None, 3, 20]
    assert parse(office(*stick)) == parse(office(*reversed(stick)))


ACCEPTED = {
    "two gateways in one subnet": [ohio(gateways="10.1.0.1/24, 10.1.0.254/24")],
    "subnets of two": [ohio(routes(("default", "10.1.0.1")), "10.1.0.0/31, '2001:db8::/127'")],
    "last IPv6 address": [ohio(gateways="'2001:db8::ff/120'")],
    "one subnet with a preference": [ohio(), idaho("preference: 200", "10.1.0.2/24")],
    "one subnet in a group": [
        ohio("redundancy_group: hall", DUAL),
        idaho("redundancy_group: hall", "'2001:db8:1::1/64', 10.1.0.1/24"),
    ],
    "four offers": [port("[east, ohio, idaho, utah]", "10.1.0.1/24", "redundancy_group: hall")],
    "nested subnets": [ohio(gateways="10.0.0.1/8"), idaho()],
    "nested subnet that both offer": [ohio("preference: 9", "10.2.0.9/8, 10.2.0.2/24"), idaho()],
    "route within another's subnet": [ohio(routes(("10.2.0.128/25", "10.1.0.9"))), idaho()],
    "route that only covers multicast": [ohio(routes(("128.0.0.0/1", "10.1.0.9")))],
}


@pytest.mark.parametrize("ports", ACCEPTED.values(), ids=ACCEPTED)
def test_table_without_ambiguity_is_accepted(ports):
    assert all(each.gateways for each in ports_of(office(*ports)))


def test_networks_may_have_the_same_subnets():
    one, two = parse(f"""
        switches: {{ohio}}
        networks:
          one: {{kind: l3, ports: [{{{ohio()}}}]}}
          two: {{kind: l3, ports: [{{{ohio("vlan: 2")}}}]}}
    """).networks.values()
    assert one.ports[0].gateways == two.ports[0].gateways


def with_gateway(text):
    return office(ohio(gateways=f"'{text}'"))


def with_route(to, via, gateways="10.1.0.1/24"):
    return office(ohio(routes((to, via)), gateways))


def with_key(keys):
    return f"switches: {{ohio}}\nnetworks:\n  office: {{kind: l3, {keys}}}"


FAULTS_OF_ONE_LINE = [
    (with_key("ageing: 5s"), '"ageing" is for L2 networks, and "office" is routed, so it learns no MACs'),
    (with_key("aging: 5s"), '"aging" is for L2 networks'),
    (with_key("dhcp: shared"), "DHCP never leaves its site; remove the key"),
    (with_key("bpdu: drop"), "BPDUs never leave their site"),
    (with_key("isolate_spokes: true, topology: mesh"), 'in an "ip_acl"'),
    (with_key("mac_acl: {rules: [{action: deny, vlan: 5}]}"), "could never match"),
    (
        "networks: {n: {kind: l3}}\n\nswitches: {a: {management: {network: n, address: 10.0.0.1/8}}}",
        'network "n" is routed, and "management" joins a switch to a broadcast domain; name an L2',
    ),
    (office(ohio("trunk: [2]")), 'write one port with "vlan" and "gateways" for each'),
    (office(ohio("broadcast_limit: 5")), "broadcasts never leave their site"),
    (office(ohio("ip_acl: {}")), 'a port cannot have an "ip_acl"; move it to the network'),
    *(
        (office(f"switch: ohio, interface: lan1, {keys}", kind="l2"), 'is L2; add "kind: l3" to the network')
        for keys in (
            "gateways: 10.0.0.1/8, routes: []",
            "routes: []",
            "preference: 5",
            "router_advertisements: on",
        )
    ),
    (office("switch: ohio, interface: lan1"), 'a port of the routed network "office" needs "gateways"'),
    (office("switch: ohio, interface: lan1, gateway: 10.0.0.1/8"), 'did you mean "gateways"?'),
    (office(ohio(gateways="")), '"gateways" cannot be an empty list'),
    (office(ohio("router_advertisements: true")), "need an IPv6 gateway"),
    *((office(ohio(f"preference: {number}")), "must be from 1 to 1000") for number in (0, 1001)),
    (office(ohio(gateways=", ".join(f"10.{n}.0.1/24" for n in range(17)))), "16 gateways; this has 17"),
    (office(ohio(gateways="10.1.0.1/24, 10.1.0.1/16")), "10.1.0.1/24 and 10.1.0.1/16 have the same address"),
    (with_gateway("10.1.0.256/24"), "cannot be a gateway"),
    (with_gateway("10.1.0.1"), 'needs the prefix length of its subnet, as in "10.1.0.1/24"'),
    (with_gateway("10.1.0.1/32"), "the subnet 10.1.0.1/32 of gateway 10.1.0.1 has no room for a host"),
    (with_gateway("2001:db8::1/128"), 'as in "2001:db8::1/64"'),
    (with_gateway("10.1.0.1/0"), "the subnet 0.0.0.0/0 of gateway 10.1.0.1 is every address"),
    (with_gateway("10.1.0.0/24"), "gateway 10.1.0.0 is the network address of its subnet 10.1.0.0/24"),
    (with_gateway("10.1.0.3/30"), "gateway 10.1.0.3 is the broadcast address of its subnet 10.1.0.0/30"),
    (with_gateway("2001:db8::/64"), 'such as "2001:db8::1/64"'),
    *(
        (text, f"is {what}, which is never routed")
        for gateway, to, what in [
            ("224.0.0.1/24", "239.0.0.0/8", "multicast"),
            ("ff02::1/64", "ff00::/8", "multicast"),
            ("127.0.0.1/8", "127.0.0.0/8", "loopback"),
            ("::1/64", "::1", "loopback"),
            ("169.254.0.1/16", "169.254.7.7", "link-local"),
            ("fe80::1/64", "fe80::/64", "link-local"),
            ("::ffff:10.0.0.1/120", "::ffff:10.0.0.0/104", "IPv4-mapped"),
        ]
        for text in (with_gateway(gateway), with_route(to, "10.1.0.9"))
    ),
    (with_route("0.0.0.0", "10.1.0.9"), 'for every address, write "default"'),
    (with_route("defualt", "10.1.0.9"), 'did you mean "default"?'),
    (with_route("10.9.0.1/16", "10.1.0.9"), 'has host bits set; did you mean "10.9.0.0/16"'),
    (office(ohio("routes: [{to: default}]")), '"via" is missing'),
    (with_route("default", "router"), "cannot be a next hop"),
    (with_route("default", "10.1.0.9/24"), 'did you mean "10.1.0.9"?'),
    (with_route("default", "fe80::9%lan1", DUAL), 'did you mean "fe80::9"?'),
    (
        with_route("default", "10.2.0.9", DUAL),
        "next hop 10.2.0.9 of ohio/lan1 is outside that port's subnets (10.1.0.0/24, 2001:db8:1::/64)",
    ),
    (with_route("default", "169.254.0.9"), "is outside that port's subnets"),
    (with_route("default", "fe80::9"), "next hop fe80::9 of ohio/lan1 needs an IPv6 gateway"),
    (with_route("10.9.0.0/16", "fe80::9", DUAL), "is IPv6 and 10.9.0.0/16 is IPv4"),
    (
        with_route("default", "10.1.0.2", "10.1.0.1/24, 10.1.0.2/24"),
        "is the switch's own gateway 10.1.0.2/24",
    ),
    (with_route("default", "10.1.0.0"), "is the network address of its subnet 10.1.0.0/24"),
    (with_route("default", "10.1.0.255"), "is the broadcast address of its subnet 10.1.0.0/24"),
    (with_route("10.1.0.0/24", "10.1.0.9"), "ohio/lan1 already offers 10.1.0.0/24 as its subnet"),
    (
        office(ohio(routes(("default", "10.1.0.8"), ("0.0.0.0/0", "10.1.0.9")))),
        "ohio/lan1 already offers 0.0.0.0/0 by another route",
    ),
    (office(port("[ohio, utah, iowa]", "10.1.0.1/24")), "by both ohio/lan1 on line 3 and utah/lan1"),
    (
        office(port("[east, ohio, idaho, utah, iowa]", "10.1.0.1/24", "redundancy_group: hall")),
        "iowa/lan1 cannot offer 10.1.0.0/24 as well as east/lan1 on line 3, ohio/lan1 on line 3, idaho/",
    ),
]
FAULTS_OF_TWO_LINES = [
    (
        office(ohio("vlan: 7"), idaho(gateways="10.1.0.2/24")),
        "10.1.0.0/24 is offered by both ohio/lan1 (VLAN 7) on line 3 and idaho/lan1 with preference 100",
    ),
    (
        office(ohio(routes(("default", "10.1.0.9"))), idaho(routes(("0.0.0.0/0", "10.2.0.9")))),
        "0.0.0.0/0 is offered by both ohio/lan1 on line 3 and idaho/lan1",
    ),
    (
        office(ohio("preference: 5"), idaho("routes: [{to: 10.1.0.0/24, via: 10.2.0.9, preference: 5}]")),
        "10.1.0.0/24 is offered by both ohio/lan1 on line 3 and idaho/lan1 with preference 5",
    ),
    (
        office(
            port("[ohio, utah]", "10.1.0.1/24", "redundancy_group: hall"),
            port("[idaho, iowa]", "10.1.0.2/24", "redundancy_group: yard"),
        ),
        "by both ohio/lan1 on line 3 and idaho/lan1",
    ),
    (
        office(ohio(), idaho(gateways="10.1.0.2/16")),
        "gateway 10.1.0.2 of idaho/lan1 lies in 10.1.0.0/24, the subnet of ohio/lan1 on line 3, "
        "which is more specific than its own 10.1.0.0/16",
    ),
    (
        office(ohio(gateways=DUAL), idaho(routes(("default", "2001:db8:1::9")), "'2001:db8::1/32'")),
        "next hop 2001:db8:1::9 of idaho/lan1 lies in 2001:db8:1::/64, the subnet of ohio/lan1 on line 3",
    ),
    (
        office(ohio(routes(("10.2.0.0/25", "10.1.0.9"))), idaho()),
        "gateway 10.2.0.1 of idaho/lan1 lies in 10.2.0.0/25, a route of ohio/lan1 on line 3",
    ),
    (office(ohio(), idaho(gateways="0.1.2.1/24")), 'gateway "0.1.2.1/24" is reserved, which is never routed'),
    (
        office(
            ohio("redundancy_group: hall"),
            idaho(f"redundancy_group: hall, {routes(('default', '10.1.0.9'))}", "10.1.0.1/24"),
        ),
        'are in redundancy group "hall" but differ in "routes"',
    ),
    (
        office(ohio("redundancy_group: hall"), idaho("redundancy_group: hall", "10.1.0.2/24")),
        'ohio/lan1 on line 3 and idaho/lan1 are in redundancy group "hall" but differ in "gateways"',
    ),
    (
        office(ohio("redundancy_group: hall"), idaho("redundancy_group: hall, vlan: 2", "10.1.0.1/24")),
        'and idaho/lan1 (VLAN 2) are in redundancy group "hall" but differ in "vlan"',
    ),
    (
        office(ohio("vlan: 2"), ohio("vlan: 2", "10.2.0.1/24")),
        'VLAN 2 on interface "lan1" of "ohio" is already',
    ),
]
FAULTS = [(*fault, 3) for fault in FAULTS_OF_ONE_LINE] + [(*fault, 4) for fault in FAULTS_OF_TWO_LINES]


@pytest.mark.parametrize(("text", "cause", "line"), FAULTS, ids=[cause for _, cause, _ in FAULTS])
def test_fault_is_reported_once_with_its_line_and_culprits(text, cause, line):
    with pytest.raises(IntentError) as caught:
        parse(text)
    [problem] = caught.value.problems
    assert cause in problem.message
    assert problem.line == line


def test_port_takes_a_thousand_routes_and_no_more():
    many = [(f"10.9.{n // 256}.{n % 256}", "10.1.0.9") for n in range(1001)]
    assert len(ports_of(office(ohio(routes(*many[1:]))))[0].routes) == 1000
    with pytest.raises(IntentError, match="can have 1,000 routes; this has 1,001"):
        parse(office(ohio(routes(*many))))


def test_checking_thousands_of_ports_takes_about_as_long_as_reading_them():
    def site(n):
        lan = f"10.{n // 256}.{n % 256}"
        return ohio(f"vlan: {n}, " + routes((f"1{lan}.0/24", f"{lan}.9")), f"{lan}.1/{24 + n % 4}")

    text = office(*map(site, range(1, 2001)))
    started = time.process_time()
    document = read_document(text.encode(), "office.yaml")
    read = time.process_time()
    assert len(parse_intent(document).networks["office"].ports) == 2000
    assert time.process_time() - read < 2 * (read - started)
