"""`keygen` and `hit` with the hierarchical HITs of RFC 9374, and the explanation of any HIT."""

import sys

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.hip.command import SERVER, assert_fails, enter_folder_with_keys, objects, run

# The certificate of the HDA in RFC 9886's figure 14 binds this key to this tag, under RAA 16376 and HDA 10.
PUBLISHED_KEY = bytes.fromhex("ce681e36e1141aeb560d6e76bc796b7b7cb454e463ccb1f12de30a380101803f")
PUBLISHED_HIT = "2001:3f:fe00:a05:6615:ee45:d427:9a0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    key = Ed25519PublicKey.from_public_bytes(PUBLISHED_KEY)
    (tmp_path / "hda.pem").write_bytes(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    return enter_folder_with_keys(tmp_path, monkeypatch)


def test_published_key_gives_the_published_hit():
    assert run("hit hda.pem --raa 16376 --hda 10").stdout == f"{PUBLISHED_HIT}\n"


def test_new_key_remembers_its_hierarchy_and_runs_no_exchange():
    made = run("keygen new.pem --type ed25519 --raa 10 --hda 20").stdout
    assert made.startswith("2001:30:280:1405:")  # RFC 9374 appendix B.1
    assert run("hit new.pem").stdout == made
    assert run("hit new.pem --raa 0 --hda 16383").stdout.startswith("2001:30:3f:ff05:")
    assert_fails(run("listen --key new.pem"), "new.pem", "runs no exchanges", "--type p384")


def test_hierarchical_hit_is_explained():
    assert objects(run(f"hit {PUBLISHED_HIT} --json")) == [
        {
            "hit": PUBLISHED_HIT,
            "kind": "hierarchical",
            "prefix": "2001:30::/28",
            "raa": 16376,
            "hda": 10,
            "suite": 5,
            "suite_name": "EdDSA/cSHAKE128",
            "hash": "6615ee45d42709a0",
        }
    ]


def test_flat_hit_is_explained_without_a_hierarchy():
    first, *rows = run("hit public.pem --explain").stdout.splitlines()
    assert first == str(SERVER.hit)
    assert dict(row.strip().rsplit(None, 1) for row in rows) == {
        "kind": "hipv2",
        "prefix": "2001:20::/28",
        "suite": "2",
        "suite name": "ECDSA/SHA-384",
        "hash": SERVER.hit.packed[4:].hex(),
    }


def test_missing_library_names_the_extra_and_leaves_no_key(folder):
    script = "import sys; sys.modules['Cryptodome'] = None; from hipwan_hip._cli import main; main()"
    result = run("keygen new.pem --type ed25519 --raa 1 --hda 2", command=[sys.executable, "-c", script])
    assert_fails(result, ".[hhit]")
    assert not (folder / "new.pem").exists()


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        ("hit hda.pem", ("hda.pem", "give --raa and --hda")),
        ("hit hda.pem --raa 1", ("both",)),
        ("hit hda.pem --raa 16384 --hda 0", ("--raa", "16383")),
        ("hit public.pem --raa 0 --hda 0", ("only an Ed25519 key",)),
        ("hit 2001:db8::1", ("not a HIT",)),
        ("keygen new.pem --raa 0 --hda 0", ("--type ed25519",)),
        (f"connect --key client.pem {PUBLISHED_HIT} 127.0.0.1", ("hierarchical", "runs no exchanges")),
    ],
)
def test_mistake_gets_one_line(arguments, phrases):
    assert_fails(run(arguments), *phrases)
