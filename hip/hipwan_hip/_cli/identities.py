"""`keygen` and `hit`."""

import contextlib
import os
from ipaddress import AddressValueError, IPv6Address
from pathlib import Path

import click

from .._error import HipError
from .._identity import KeyType, PrivateIdentity, hit_of_pem
from . import key_files, options
from .eddsa import generate_eddsa, read_eddsa
from .orchids import LARGEST_AUTHORITY, Hierarchy, derive_hierarchical, take_apart
from .output import Fields, show, table

_ED25519 = "ed25519"

_authority = click.IntRange(0, LARGEST_AUTHORITY)
_raa_option = click.option(
    "--raa", type=_authority, metavar="N", help="For Ed25519: the Registered Assigning Authority."
)
_hda_option = click.option(
    "--hda", type=_authority, metavar="N", help="For Ed25519: the HHIT Domain Authority."
)
_explain_option = click.option("--explain", is_flag=True, help="Also print the parts of the HIT.")


@click.command()
@click.argument("keyfile", type=options.PATH)
@click.option(
    "--type",
    "key_type",
    type=click.Choice([*(each.value for each in KeyType), _ED25519]),
    default=KeyType.P384.value,
    show_default=True,
    help="ECDSA on that curve, RSA with 3072 bits, or EdDSA for a hierarchical HIT (RFC 9374).",
)
@_raa_option
@_hda_option
@_explain_option
@options.as_json
def keygen(
    keyfile: Path, key_type: str, raa: int | None, hda: int | None, explain: bool, as_json: bool
) -> None:
    """Write a new private key to KEYFILE, and print its HIT."""
    hierarchy = _hierarchy(raa, hda)
    if key_type == _ED25519:
        hierarchy = _require(hierarchy)
        public, pem = generate_eddsa(hierarchy)
        made = derive_hierarchical(public, hierarchy)
    elif hierarchy:
        raise HipError(f"a {key_type} key has no hierarchy; add --type ed25519, or leave out --raa and --hda")
    else:
        identity = PrivateIdentity.generate(KeyType(key_type))
        made, pem = identity.hit, identity.to_pem()
    key_files.create(keyfile, pem)
    _show(made, {"type": key_type, "file": str(keyfile)}, explain, as_json)


@click.command()
@click.argument("subject", metavar="KEYFILE|HIT")
@_raa_option
@_hda_option
@_explain_option
@options.as_json
def hit(subject: str, raa: int | None, hda: int | None, explain: bool, as_json: bool) -> None:
    """Print the HIT of the public or private PEM key in KEYFILE, or the parts of a HIT."""
    hierarchy = _hierarchy(raa, hda)
    if (given := _as_address(subject)) is None:
        _show(key_files.load(Path(subject), lambda pem: _hit_of(pem, hierarchy)), {}, explain, as_json)
    elif hierarchy:
        raise HipError("a HIT cannot move to another hierarchy without its key; name the key's file")
    else:
        _show(given, {}, explain=True, as_json=as_json)


def _hierarchy(raa: int | None, hda: int | None) -> Hierarchy | None:
    if raa is None and hda is None:
        return None
    if raa is None or hda is None:
        raise HipError("a hierarchy has two levels; give both --raa and --hda")
    return Hierarchy(raa, hda)


def _require(hierarchy: Hierarchy | None) -> Hierarchy:
    if hierarchy is None:
        raise HipError("the HIT of an Ed25519 key depends on its hierarchy; give --raa and --hda")
    return hierarchy


def _as_address(subject: str) -> IPv6Address | None:
    """A file that is named after its HIT is still a file."""
    with contextlib.suppress(AddressValueError):
        return None if os.path.lexists(subject) else IPv6Address(IPv6Address(subject).packed)
    return None


def _hit_of(pem: bytes, hierarchy: Hierarchy | None) -> IPv6Address:
    if key := read_eddsa(pem):
        return derive_hierarchical(key.public, _require(hierarchy or key.hierarchy))
    flat = hit_of_pem(pem)
    if hierarchy:
        raise HipError("only an Ed25519 key has a hierarchy; leave out --raa and --hda")
    return flat


def _show(address: IPv6Address, more: Fields, explain: bool, as_json: bool) -> None:
    parts = _explanation(address) if explain else {}
    show(as_json, table(str(address), parts), {"hit": str(address), **more, **parts})


def _explanation(address: IPv6Address) -> Fields:
    if (parts := take_apart(address)) is None:
        raise HipError(
            f"{address} is not a HIT; give one in 2001:10::/28, 2001:20::/28 or 2001:30::/28, or a key's file"
        )
    raa, hda = parts.hierarchy or (None, None)
    return {
        "kind": parts.kind,
        "prefix": str(parts.prefix),
        "raa": raa,
        "hda": hda,
        "suite": parts.suite,
        "suite_name": parts.suite_name,
        "hash": parts.hash,
    }
