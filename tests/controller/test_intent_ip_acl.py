"""IP ACLs in a network file."""

from ipaddress import ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_controller.intent import (
    IntentError,
    IpAcl,
    IpRule,
    Verdict,
    ip_rule_text,
    parse_intent,
    read_document,
)


def acl(keys, kind="l2"):
    text = f"switches: {{}}\nnetworks:\n  plant: {{kind: {kind}, ip_acl: {{{keys}}}}}\n"
    return parse_intent(read_document(text.encode(), "plant.yaml")).networks["plant"].ip_acl


def rule(keys):
    [only] = acl(f"rules: [{{action: deny, {keys}}}]").rules
    return only


def prefixes(*texts):
    return tuple(map(ip_network, texts))


@pytest.mark.parametrize("kind", ["l2", "l3"])
def test_acl_reaches_the_model_and_is_written_back_the_same(kind):
    text = '{action: allow, between: [[10.0.0.1, "2001:db8::/32"], any], protocol: [tcp, udp], '
    text += "port: [502, 1000-2000], source_port: 0}"
    expected = IpRule(
        action=Verdict.ALLOW,
        src=prefixes("10.0.0.1", "2001:db8::/32"),
        both_ways=True,
        protocols=(6, 17),
        ports=(range(502, 503), range(1000, 2001)),
        source_ports=(range(1),),
    )
    assert acl(f"default: deny, rules: [{text}]", kind) == IpAcl(default=Verdict.DENY, rules=(expected,))
    assert ip_rule_text(expected) == text


@pytest.mark.parametrize(
    ("keys", "meaning"),
    [
        ("src: Any, dst: [10.0.0.1, any], protocol: [tcp, ANY], port: any", {}),
        (
            "dst: ['::/0', 10.1.0.0/16, 10.0.0.0/9, 10.0.0.0/8, 9.0.0.1, 9.0.0.1/32]",
            {"dst": prefixes("9.0.0.1", "10.0.0.0/8", "::/0")},
        ),
        ("src: 0.0.0.0, dst: 224.0.0.0/4", {"src": prefixes("0.0.0.0"), "dst": prefixes("224.0.0.0/4")}),
        ("src: '10.0.0.2, 10.0.0.1'", {"src": prefixes("10.0.0.1", "10.0.0.2")}),
        ("protocol: [255, UDP, 17, Gre]", {"protocols": (17, 47, 255)}),
        ("protocol: [icmpv6, icmp]", {"protocols": (1,)}),
        ("protocol: ICMPv6", {"protocols": (58,)}),
        (
            "protocol: 6, port: [65535, 15 - 30, 10-20, 12, 31, 33]",
            {"protocols": (6,), "ports": (range(10, 32), range(33, 34), range(65535, 65536))},
        ),
    ],
)
def test_values_are_normalised(keys, meaning):
    assert rule(keys) == IpRule(action=Verdict.DENY, **meaning)


def listed(items):
    return st.lists(items, min_size=1, max_size=3).map(lambda each: str([str(item) for item in each]))


@st.composite
def _prefix(draw):
    address = draw(st.ip_addresses(v=4) | st.ip_addresses(network="2000::/3") | st.just(ip_network("::")[0]))
    return ip_network((address, draw(st.integers(0, address.max_prefixlen))), strict=False)


spans = st.lists(st.integers(0, 65535), min_size=2, max_size=2).map(lambda ends: f"{min(ends)}-{max(ends)}")


@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from(["src: %s", "dst: %s", "between: [any, %s]"]),
    listed(_prefix()),
    listed(spans).map("protocol: udp, source_port: {}".format)
    | listed(st.integers(59, 255)).map("protocol: {}".format),
)
def test_any_rule_that_is_written_back_reads_as_itself(form, side, rest):
    first = rule(f"{form % side}, {rest}")
    assert acl(f"rules: [{ip_rule_text(first)}]").rules == (first,)


def test_acl_may_expand_to_fifty_thousand_and_no_further():
    hosts = "[" + ", ".join(f"10.0.0.{n}" for n in range(50)) + "]"
    # 50 x 50 addresses, both ways, 2 protocols, and the five masks 1, 2-3, 4-7, 8-9 and 10.
    most = f"{{action: allow, between: [{hosts}, {hosts}], protocol: [tcp, udp], port: 1-10, "
    most += "source_port: 0-65535}"
    assert len(acl(f"rules: [{most}]").rules) == 1
    with pytest.raises(
        IntentError, match=r"expands to 50,001 .* 50,000 is the most.* rule 2, which makes 50,000"
    ):
        acl(f"rules: [{{action: deny}}, {most}]")


FAULTS = [
    *((f"{key}: ", f'"{key}" needs a value') for key in ("src", "dst", "protocol", "port", "source_port")),
    *((f"{key}: []", f'"{key}" cannot be an empty list') for key in ("src", "protocol", "port")),
    ("dst: ''", '"dst" needs a value'),
    ("dst: [10.0.0.1, ~]", 'each item of "dst" needs a value'),
    ("dst: {host: 10.0.0.1}", "not a mapping"),
    ("between: [any, []]", 'each side of "between" cannot be an empty list'),
    ("between: [10.0.0.1, 10.0.0.2, 10.0.0.3]", "takes two sides"),
    ("between: [any, any], src: any", "keep one form"),
    ("src: [any, 10.0.0]", '"10.0.0" cannot be an IP address'),
    ("src: 010.0.0.1", "cannot be an IP address"),
    ("src: 'fe80::1%lan0'", "cannot be an IP address"),
    ("src: 10.0.0.7/24", 'has host bits set; did you mean "10.0.0.0/24", or "10.0.0.7" alone?'),
    ("src: '::ffff:10.0.0.0/104'", 'is IPv4-mapped, which no packet carries; did you mean "10.0.0.0/8"?'),
    ("src: 10.0.0.1, dst: '2001:db8::/32'", "10.0.0.1/32 is IPv4 and 2001:db8::/32 is IPv6"),
    ("between: ['::/0', 0.0.0.0/0]", "could never match"),
    ("dst: 10.0.0.1, protocol: icmpv6", 'use "protocol: icmp"'),
    *((f"protocol: {protocol}", "use a number from 1 to 255") for protocol in (0, 256, "ip")),
    ("protocol: tpc", "cannot be a protocol"),
    ("protocol: ospf3", 'did you mean "ospf"?'),
    ("port: 502", '"port" needs a protocol; add "protocol: tcp"'),
    ("protocol: any, source_port: 502", '"source_port" needs a protocol'),
    ("protocol: [tcp, sctp], port: 502", "goes only with tcp and udp; give sctp a rule of its own"),
    *(
        (f"protocol: tcp, port: {port}", "a number from 0 to 65535")
        for port in (65536, "1-65536", -1, "http")
    ),
    ("protocol: tcp, port: 2000-1000", 'runs backwards; write "1000-2000"'),
    ("protocol: tcp, ports: 80", 'did you mean "port"?'),
]


@pytest.mark.parametrize(("keys", "cause"), FAULTS, ids=[keys for keys, _ in FAULTS])
def test_fault_is_reported_once_with_its_line_and_cause(keys, cause):
    with pytest.raises(IntentError) as caught:
        rule(keys)
    [problem] = caught.value.problems
    assert cause in problem.message
    assert problem.line == 3
