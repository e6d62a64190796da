"""`hipwan import hip-vpls`. What the result lets through is asked of simulated switches."""

import json
import random
import subprocess
import sys
from ipaddress import IPv6Address
from itertools import permutations, product

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from hipwan_cli._import import import_
from hipwan_cli._vpls_network import convert
from hipwan_hip import PrivateIdentity, PublicIdentity
from tests.planning.fabric import Lan, fabric_of
from tests.planning.frames import ARP_REQUEST, BROADCAST, mac
from tests.planning.intents import intent_of

KEYS = {name: PrivateIdentity.generate().public for name in ("idaho", "ohio", "texas", "utah")}
HITS = {name: key.hit.exploded for name, key in KEYS.items()}
A, B, ALL = "02:00:00:00:00:0a", "02:00:00:00:00:0b", "ff:ff:ff:ff:ff:ff"
TALK = [(A, B, "allow"), (B, A, "allow"), (A, ALL, "allow"), (B, ALL, "allow")]


def write(root, name, among=("idaho", "ohio"), *, called=None, **files):
    """A switch in a full mesh. A file is text, None, or rows in which a switch's name stands for its HIT."""
    config = {"switch": {"l2interface": "eth1"}, "controller": {"switch_name": called or name}}
    usual = {
        "config.py": f"config = {config!r}\n",
        "public.pem": KEYS[name].to_pem().decode(),
        "hosts": [(each, f"192.0.2.{number}") for number, each in enumerate(among, 1)],
        "mesh": [(name, peer) for peer in among if peer != name],
        "rules": [(*pair, "allow") for pair in permutations(among, 2)],
    }
    (root / name).mkdir(parents=True)
    for file, rows in (usual | {key.replace("_", "."): value for key, value in files.items()}).items():
        if isinstance(rows, list):
            rows = "".join(" ".join(HITS.get(word, word) for word in row) + "\n" for row in rows)
        if rows is not None:
            (root / name / file).write_text(rows)
    return root / name


def run(*arguments):
    return CliRunner().invoke(import_, ["hip-vpls", *map(str, arguments)], catch_exceptions=False)


def test_two_switches_become_a_mesh(tmp_path):
    result = run(write(tmp_path, "ohio", acl=TALK), write(tmp_path, "idaho", acl=TALK))
    assert (result.exit_code, result.stderr) == (0, "")
    assert intent_of(result.stdout) == intent_of(f"""
        switches:
          idaho: {{endpoint: 192.0.2.1, description: "From hip-vpls, HIT {KEYS["idaho"].hit}"}}
          ohio: {{endpoint: 192.0.2.2, description: "From hip-vpls, HIT {KEYS["ohio"].hit}"}}
        networks:
          vpls:
            topology: mesh
            ports: [{{switch: [idaho, ohio], interface: eth1}}]
            mac_acl:
              default: deny
              rules:
                - {{action: allow, between: [{A}, {B}]}}
                - {{action: allow, src: {A}, dst: broadcast}}
                - {{action: allow, src: {B}, dst: broadcast}}
        firewall: {{default: deny, rules: [{{action: allow, between: [idaho, ohio]}}]}}
    """)


def test_warnings_go_beside_the_file_and_hold_no_secret(tmp_path):
    config = 'config = {"swtich": {"l2interface": "eth1"}, "controller": {"master_secret": "hush"}}'
    write(tmp_path / "hiplib", "ohio", config_py=config).rename(tmp_path / "hiplib/config")
    plain, as_json = run(tmp_path), json.loads(run(tmp_path, "--json").stdout)
    assert as_json["text"] == plain.stdout
    assert [f"warning: {each}" for each in as_json["warnings"]] == plain.stderr.splitlines()
    assert "controller.master_secret" in plain.stderr
    assert "hush" not in plain.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_spelling_changes_nothing(tmp_path, encoding):
    folders = [write(tmp_path, name, acl=TALK) for name in ("idaho", "ohio")]
    clean = convert(folders)
    spellings = {
        HITS["ohio"]: str(IPv6Address(HITS["ohio"])).upper(),
        HITS["idaho"]: HITS["idaho"].replace(":", ""),
        A: "0200.0000.000A",
        B: "02-00-00-00-00-0B",
        ALL: "FFFFFFFFFFFF",
        " ": " \t",
        "\n": "  # Süd\n\n",
    }
    for path in folders[0].iterdir():
        text = path.read_text()
        for old, new in spellings.items() if path.name != "public.pem" else ():
            text = text.replace(old, new)
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert convert(folders) == clean


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"hosts": "\n2001:21::g 192.0.2.1"}, 'hosts:2: "2001:21::g" cannot be a HIT'),
        ({"hosts": [("ohio", "192.0.2.256")]}, 'hosts:1: "192.0.2.256" cannot be'),
        ({"mesh": [("ohio",)]}, 'mesh:1: expected "OWN-HIT PEER-HIT"'),
        ({"rules": [("ohio", "idaho", "alow")]}, 'rules:1: "alow" cannot be a verdict'),
        ({"acl": [*TALK, (A, "any", "allow")]}, 'acl:5: "any" cannot be a MAC address'),
        ({"config_py": None}, "config.py:1: there is no such file"),
        ({"config_py": "\nconfig = {"}, "config.py:2: this is not valid Python"),
        ({"config_py": "config = dict()"}, 'config.py:1: there is no "config = {...}"'),
        ({"config_py": 'config = {"switch":\n{"l2interface": f()}}'}, "config.py:2: no string gives switch"),
        ({"config_py": 'config = {"switch": {"l2interface": "lo"}}'}, 'config.py:1: interface "lo"'),
        ({"public_pem": None, "mesh": ""}, "mesh:1: neither this file nor public.pem"),
        ({"public_pem": KEYS["idaho"].to_pem().decode(), "mesh": ""}, "has the same HIT"),
    ],
)
def test_bad_line_is_named_and_nothing_is_printed(tmp_path, files, fault):
    result = run(write(tmp_path, "idaho"), write(tmp_path, "ohio", **files))
    assert (result.exit_code, result.stdout) == (1, "")
    assert fault in result.stderr


def public(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"among": ("idaho", "ohio", "utah")}, f"{KEYS['utah'].hit} at 192.0.2.3 has no folder"),
        ({"public_pem": KEYS["utah"].to_pem().decode()}, f"its HIT is {KEYS['utah'].hit}, but mesh calls"),
        ({"public_pem": public(ed25519.Ed25519PrivateKey.generate())}, "a kind that HIP does not use"),
        ({"mesh": ""}, "the mesh of idaho lists ohio, but not the reverse"),
        ({"rules": [("ohio", "idaho", "allow")]}, "the rules of ohio let no tunnel join"),
        ({"rules": None}, "counts as empty, which denies everything"),
        ({"acl": ""}, "the acl of ohio allows nothing"),
        ({"acl": TALK}, "ohio took every frame from idaho"),
        ({"acl": TALK[:2]}, "its ARP requests were dropped"),
        ({"shaper": "10"}, "not carried over: shaper"),
    ],
)
def test_what_cannot_be_carried_over_is_said(tmp_path, files, warning):
    _, warnings = convert([write(tmp_path, "idaho"), write(tmp_path, "ohio", **files)])
    assert warning in "\n".join(warnings)


def test_weak_key_still_tells_which_switch_it_is(tmp_path):
    key = rsa.generate_private_key(65537, 1024)
    text, warnings = convert([write(tmp_path, "ohio", (), public_pem=public(key))])
    assert str(PublicIdentity(key.public_key()).hit) in text
    assert "1024 bits is too weak; enrol this switch without --key" in warnings[0]


def test_config_is_never_run(tmp_path):
    trace = tmp_path / "ran"
    code = f'open({str(trace)!r}, "w")'
    config = f'config = {{"switch": {{"l2interface": "eth1", "x": {code}}}}}\n{code}'
    _, warnings = convert([write(tmp_path, "ohio", config_py=config)])
    assert "config.py:2: this statement is not run" in warnings[0]
    assert not trace.exists()


def test_names_are_made_valid_and_unique(tmp_path):
    names = dict(zip(KEYS, ["Süd.plant", "sud-plant", "any", "null"], strict=True))
    text, warnings = convert([write(tmp_path, each, tuple(KEYS), called=names[each]) for each in KEYS])
    assert set(intent_of(text).switches) == {"Sud-plant-2", "sud-plant", "any-2", "null"}
    assert len(warnings) == 2


def test_endpoint_is_the_address_that_most_peers_used(tmp_path):
    views = dict(zip(KEYS, ["192.0.2.7", "10.0.0.1", "192.0.2.8", "192.0.2.8"], strict=True))
    text, warnings = convert(
        [write(tmp_path, each, tuple(KEYS), hosts=[("ohio", views[each])]) for each in KEYS]
    )
    assert intent_of(text).switches["ohio"].endpoint.host == "192.0.2.8"
    assert "different addresses, 192.0.2.8 and 192.0.2.7" in "\n".join(warnings)


def test_ipv6_address_becomes_an_endpoint(tmp_path):
    text, _ = convert([write(tmp_path, each, hosts=[("ohio", "FD00:1::")]) for each in ("idaho", "ohio")])
    assert intent_of(text).switches["ohio"].endpoint.host == "fd00:1::"


def test_denied_broadcast_still_stops_arp(tmp_path):
    acl = [*TALK, (A, ALL, "deny")]
    fabric = fabric_of(convert([write(tmp_path, name, acl=acl) for name in ("idaho", "ohio")])[0])
    assert not fabric.send(Lan("ohio", "eth1"), mac(10), BROADCAST, ARP_REQUEST).lans
    assert fabric.send(Lan("idaho", "eth1"), mac(11), BROADCAST, ARP_REQUEST).sites == ["ohio"]


def test_switch_without_an_acl_can_answer_one_that_has_it(tmp_path):
    fabric = fabric_of(convert([write(tmp_path, "idaho"), write(tmp_path, "ohio", acl=TALK[:1])])[0])
    assert fabric.send(Lan("idaho", "eth1"), mac(11), mac(10)).sites == ["ohio"]
    assert not fabric.send(Lan("ohio", "eth1"), mac(12), mac(11)).sites


def random_files(chance, name, hosts, style):
    """`style` says whose frames the acl has lines for."""
    sources = hosts if style == "anyone's" else [host for host in hosts if hosts[host] == name]
    acl = [
        (
            chance.choice(list(sources)),
            chance.choice([*hosts, ALL]),
            chance.choice(["allow", "allow", "deny"]),
        )
        for _ in range(chance.randrange(30))
    ]
    rules = [(*pair, "allow") for pair in permutations(KEYS, 2) if chance.random() < 0.93]
    rules += [(*chance.sample(list(KEYS), 2), "deny") for _ in range(3)]
    chance.shuffle(rules)
    mesh = [(name, peer) for peer in KEYS if peer != name and chance.random() < 0.6]
    return {"mesh": mesh, "rules": rules, "acl": None if style == "no acl" else acl}


def verdict(rows, *pair):
    return next((row[2] for row in rows if row[:2] == pair), None)


def had_tunnel(files, a, b):
    listed = (a, b) in files[a]["mesh"] or (b, a) in files[b]["mesh"]
    return listed and verdict(files[a]["rules"], b, a) == verdict(files[b]["rules"], a, b) == "allow"


@pytest.mark.parametrize("style", ["no acl", "its own hosts'", "anyone's"])
@pytest.mark.parametrize("seed", range(8))
def test_frames_fare_as_they_did(tmp_path, seed, style):
    """Exactly so where each acl is about its own LAN. Otherwise, each difference has its warning."""
    chance = random.Random(seed)
    hosts = {f"02:00:00:00:00:0{number}": name for number, name in enumerate([*KEYS, "ohio"], 1)}
    files = {name: random_files(chance, name, hosts, style) for name in KEYS}
    text, warnings = convert([write(tmp_path, name, tuple(KEYS), **files[name]) for name in KEYS])
    fabric, said = fabric_of(text), "\n".join(warnings)

    for (src, here), dst in product(hosts.items(), [*hosts, ALL]):
        sites = fabric.send(Lan(here, "eth1"), *(int(each.replace(":", ""), 16) for each in (src, dst))).sites
        line = "allow" if style == "no acl" else verdict(files[here]["acl"][::-1], src, dst)
        for there in {hosts[dst]} - {here} if dst != ALL else set(KEYS) - {here}:
            tunnel, arrives = had_tunnel(files, here, there), there in sites
            if style != "anyone's" or not tunnel or line == "deny":
                assert arrives == (tunnel and line == "allow"), (src, dst, there)
            elif line == "allow" and not arrives:
                assert verdict(files[there]["acl"][::-1], src, dst) == "deny"
                assert f"the acl of {there} denies" in said
            elif line is None and arrives:
                assert any(verdict(each["acl"][::-1], src, dst) == "allow" for each in files.values())
                assert f"{here} must let in" in said


def test_missing_extra_is_named(tmp_path):
    script = "import sys, hipwan_cli; sys.modules['pydantic'] = None; hipwan_cli.main()"
    done = subprocess.run([sys.executable, "-c", script, "import", "hip-vpls", tmp_path], capture_output=True)
    assert done.returncode == 1
    assert b"needs the [controller] extra" in done.stderr
