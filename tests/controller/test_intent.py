"""What a network file means, and what is said about one that is wrong."""

import subprocess
import sys
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from hipwan_controller.intent import (
    HubEndpoint,
    Intent,
    IntentError,
    Network,
    Port,
    Role,
    Switch,
    parse_intent,
    read_document,
)


def parse(text):
    return parse_intent(read_document(text.encode(), "plant.yaml"))


def refusal(text):
    with pytest.raises(IntentError) as caught:
        parse(text)
    return caught.value


def with_switch(body):
    return f"switches:\n  east: {{role: hub}}\n  ohio: {body}\n"


def with_network(body):
    return f"switches: {{east: {{role: hub}}, ohio: }}\nnetworks:\n  plant: {body}\n"


def with_port(body):
    return with_network(f"{{ports: [{body}]}}")


def with_endpoint(text):
    return f"switches:\n  east:\n    endpoint: '{text}'\n    role: hub\n"


def test_file_becomes_intent_with_defaults_filled_in():
    intent = parse("""
        defaults: {hubs: [east], description: A site, keying: controller}
        switches:
          east: {role: hub, endpoint: east.example.net}
          ohio: {description: Pump hall}
          idaho:
        networks:
          plant:
            kind: l2
            topology: hub-spoke
            description: Controls
            ports:
              - {switch: [ohio, idaho], interface: lan0}
              - {switch: east, interface: eth1.20}
          spare:
        lab: {anything: [at, all]}
    """)

    east = HubEndpoint(host="east.example.net", port=10500)
    places = [("east", "eth1.20"), ("idaho", "lan0"), ("ohio", "lan0")]
    ports = tuple(Port(switch=switch, interface=interface) for switch, interface in places)
    assert intent == Intent(
        switches={
            "east": Switch(name="east", role=Role.HUB, endpoint=east, description="A site"),
            "ohio": Switch(name="ohio", hubs=("east",), description="Pump hall"),
            "idaho": Switch(name="idaho", hubs=("east",), description="A site"),
        },
        networks={
            "plant": Network(name="plant", ports=ports, description="Controls"),
            "spare": Network(name="spare"),
        },
    )


def test_switch_can_override_a_default_with_the_built_in_value():
    intent = parse("defaults: {role: hub}\nswitches: {east: , ohio: {role: spoke}}")
    assert [switch.role for switch in intent.switches.values()] == [Role.HUB, Role.SPOKE]


def test_network_within_one_switch_needs_no_hub():
    ports = "[{switch: a, interface: lan0}, {switch: a, interface: lan1}]"
    assert len(parse(f"switches: {{a: }}\nnetworks: {{n: {{ports: {ports}}}}}").networks["n"].ports) == 2


def test_network_is_emptied_only_on_purpose():
    assert parse("switches: {}") == Intent()
    for text in ("", "# nothing\n", "---\n", "{}", "switches:\n", "lab: {}", "networks: {}"):
        assert 'write "switches: {}"' in str(refusal(text))


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("East.Example.NET.", "east.example.net", 10500),
        ("east:4500", "east", 4500),
        ("192.0.2.1:65535", "192.0.2.1", 65535),
        ("2001:DB8:0::1", "2001:db8::1", 10500),
        ("[2001:db8::]", "2001:db8::", 10500),
        ("[2001:db8::1]:4500", "2001:db8::1", 4500),
        ("[::ffff:192.0.2.1]:4500", "192.0.2.1", 4500),
    ],
)
def test_endpoint_is_a_host_and_perhaps_a_port(text, host, port):
    assert parse(with_endpoint(text)).switches["east"].endpoint == HubEndpoint(host=host, port=port)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "300.1.1.1",
        "010.1.1.1",
        "10.1",
        "0.0.0.0",
        "224.0.0.1",
        "a b",
        "udp://a",
        "a:0",
        "a:65536",
        "a:",
        "-a",
        "::",
        "ff02::1",
        "fe80::1%eth0",
        "2001:22::1",
        "2001:db8::1/64",
        "2001:db8::1:10500",
        "[2001:db8::1]:0",
        "[2001:db8::1]4500",
        "[east]:4500",
    ],
)
def test_unusable_endpoint_is_refused(text):
    assert str(refusal(with_endpoint(text))).startswith("plant.yaml:3: ")


@pytest.mark.parametrize("name", ["a b", "-a", "a-", "a/b", "a.b", "$(x)", "é", "a\\n", "x" * 64, ""])
def test_unsafe_name_is_refused(name):
    for text in (f'switches: {{"{name}": }}', f'switches: {{}}\nnetworks: {{"{name}": }}'):
        [line] = str(refusal(text)).splitlines()
        assert "cannot be a name" in line


@pytest.mark.parametrize("name", ["lo", "hipwan0", "x" * 16, "eth0:1", "-x", "a/b", "..", "a b"])
def test_unusable_interface_is_refused(name):
    assert f'"{name}"' in str(refusal(with_port(f"{{switch: ohio, interface: '{name}'}}")))


@pytest.mark.parametrize("entry", ["{}\n    role: hub", "{{{}, role: hub}}"])
@pytest.mark.parametrize("endpoint", ["[2001:db8::1]", "[2001:db8::1]:4500"])
def test_endpoint_that_yaml_takes_for_a_list_is_told_to_have_quotes(entry, endpoint):
    [problem] = refusal("switches:\n  east:\n    " + entry.format(f"endpoint: {endpoint}")).problems
    assert (problem.line, "quotes" in problem.message) == (3, True), problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_switch("{rol: hub}"), 'unknown key "rol"; did you mean "role"?'),
        (
            with_switch("{colour: red}"),
            'unknown key "colour"; the keys here are role, endpoint, hubs, keying',
        ),
        (with_switch("{role:hub}"), 'unknown key "role:hub"; put a space after the colon'),
        (with_switch("{role: Hub}"), '"role" cannot be "Hub"; did you mean "hub"?'),
        (with_switch("hub"), '"ohio" must be a mapping of "key: value" pairs, not "hub"'),
        (with_switch("{hubs: [est]}"), 'switch "est" is not defined; did you mean "east"?'),
        (with_switch("{hubs: [ohio]}"), '"ohio" is not a hub'),
        (with_switch("{hubs: [east, east]}"), 'hub "east" is listed twice'),
        (
            with_switch("{endpoint: ohio.example.net}"),
            '"ohio" is a spoke, and only a hub or a member of a mesh',
        ),
        (with_switch('{description: "\\e[2J"}'), 'a description cannot hold the control character "\\x1b"'),
        (
            "switches:\n  ohio:\n  east: {role: hub, hubs: [east]}",
            '"east" is a hub, and only a spoke has "hubs"',
        ),
        ("switches:\n  ohio:\n  Ohio:", '"Ohio" differs from "ohio" only in case'),
        ("switches:\n  ohio:\n  ohio:", '"ohio" is already given on line 2'),
        ("switches: {a: , b: }\n\ndefaults: {hubs: [c]}", 'switch "c" is not defined'),
        ("switches: {a: {role: hub}}\n\ndefaults: {endpoint: x}", "an endpoint belongs to one hub"),
        (with_port("{switch: ohoi, interface: lan0}"), 'switch "ohoi" is not defined; did you mean "ohio"?'),
        (with_port("{switch: ohio, interfce: lan0}"), 'unknown key "interfce"; did you mean "interface"?'),
        (with_port("{switch: ohio}"), '"interface" is missing'),
        (with_port("{switch: [], interface: lan0}"), "the list of switches is empty"),
        (with_port("{switch: [ohio, ohio], interface: lan0}"), 'interface "lan0" of "ohio" is already in'),
        (with_port("ohio"), 'item 1 of "ports" must be a mapping'),
        (
            "switches: {a: , b: }\nnetworks:\n  plant: {ports: [{switch: [a, b], interface: lan0}]}",
            'network "plant" spans several switches but there is no hub',
        ),
    ],
)
def test_fault_is_reported_once_with_its_line_and_cause(text, message):
    [line] = str(refusal(text)).splitlines()
    assert line.startswith(f"plant.yaml:3: {message}")


def test_every_fault_is_listed_in_the_order_of_the_file():
    error = refusal("""\
        networks:
          one: {ports: [{switch: a, interface: lan0}]}
          two:
            ports:
              - interface: lan0
                switch:
                  - a
                  - nowhere
        switches:
          a: {endpoint: a.example.net}
    """)
    assert [(problem.line, problem.path) for problem in error.problems] == [
        (7, ("networks", "two", "ports", 0, "switch", 0)),
        (8, ("networks", "two", "ports", 0, "switch", 1)),
        (10, ("switches", "a", "endpoint")),
    ]


def test_flood_of_faults_is_cut_short():
    error = refusal("switches:\n" + "".join(f"  s{index}: {{rol: hub}}\n" for index in range(80)))
    assert len(error.problems) == 80
    assert str(error).splitlines()[50:] == ["plant.yaml: and 30 more, from line 52 on"]


class Host(BaseModel):
    mac: str
    mtu: Annotated[int, Field(ge=576)] = 1500
    kind: Literal["linux", "plc"] = "linux"


class Lab(BaseModel):
    hosts: dict[str, Host | None] = {}


def section(text):
    return read_document(text.encode(), "plant.yaml").section("lab", Lab)


def test_section_keeps_text_and_lets_the_model_convert_numbers():
    assert section("lab: {hosts: {007: {mac: 10:20:30:40:50:59, mtu: 9000}}}") == Lab(
        hosts={"007": Host(mac="10:20:30:40:50:59", mtu=9000)}
    )


@pytest.mark.parametrize("text", ["switches: {}", "lab:"])
def test_absent_section_is_empty(text):
    assert section(text) == Lab()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("mut: 1", 'unknown key "mut"; did you mean "mtu"?'),
        ("mtu: big", '"mtu" must be a whole number, not "big"'),
        ("mtu: 9", '"mtu" cannot be "9": input should be greater than or equal to 576'),
        ("mtu:", '"mtu" needs a value'),
        ("kind: x", '"kind" cannot be "x"; use "linux" or "plc"'),
    ],
)
def test_section_reports_faults_like_the_rest_of_the_file(entry, message):
    with pytest.raises(IntentError) as caught:
        section(f"lab:\n  hosts:\n    plc:\n      mac: x\n      {entry}\n")
    assert str(caught.value) == f"plant.yaml:5: {message}"


def test_error_points_as_near_to_its_path_as_the_file_goes():
    document = read_document(b"lab:\n  cables:\n    - a\n    - b\n", "plant.yaml")
    assert str(document.error(("lab", "cables", 1), "no")) == "plant.yaml:4: no"
    assert str(document.error(("lab", "cables", 7, "end"), "no")) == "plant.yaml:2: no"


def test_parser_loads_without_the_rest_of_the_controller():
    script = "import sys, hipwan_controller.intent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"sqlalchemy", "flask", "os_ken"} & set(loaded.stdout.split())
