"""Our idea of the kernel's structures, against the C compiler's, here and on the processors of routers."""

import itertools
import struct
import subprocess

import pytest

from hipwan_agent._xfrm import layout, messages
from tests.packaging.targets import TARGETS, static_assertions

# To C, a __be number is like any other. Making it const lets the header itself say which they are.
_HEADER = """
#include <linux/types.h>
#define __be16 const __u16
#define __be32 const __u32
#include <linux/xfrm.h>
#define BIG(n, bits) (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (n) : __builtin_bswap##bits(n))
#define STORED(type, field, n) \\
    _Generic(&((struct type *)0)->field, const __u16 *: BIG(n, 16), const __u32 *: BIG(n, 32), default: n)
#pragma clang diagnostic ignored "-Wconstant-conversion"
"""


def _structures(u64_alignment):
    return {
        "xfrm_usersa_info": layout.usersa_info(u64_alignment),
        "xfrm_userpolicy_info": layout.userpolicy_info(u64_alignment),
        "xfrm_usersa_id": layout.USERSA_ID,
        "xfrm_userpolicy_id": layout.USERPOLICY_ID,
        "xfrm_user_tmpl": layout.USER_TMPL,
        "xfrm_encap_tmpl": layout.ENCAP_TMPL,
        "xfrm_user_mapping": layout.USER_MAPPING,
        "xfrm_algo": layout.ALGO,
        "xfrm_algo_auth": layout.ALGO_AUTH,
        "xfrm_algo_aead": layout.ALGO_AEAD,
        "xfrm_replay_state_esn": layout.REPLAY_STATE_ESN,
    }


def _claims(structure, fields):
    offset = 0
    for name, form in fields:
        if not form.endswith("x"):
            yield f"__builtin_offsetof(struct {structure}, {name}) == {offset}"
            yield f"sizeof(((struct {structure} *)0)->{name}) == {struct.calcsize(form)}"
        offset += struct.calcsize(form)
    yield f"sizeof(struct {structure}) == {offset}"


def _layout_claims(u64_alignment):
    # How `layout` finds the alignment on the machine that it runs on.
    claims = [f"sizeof(struct {{ char b; unsigned long long q; }}) - 8 == {u64_alignment}"]
    claims += [claim for item in _structures(u64_alignment).items() for claim in _claims(*item)]
    return "#include <linux/xfrm.h>\n" + static_assertions(claims)


def _filled(structure, fields, order):
    """A C initialiser that gives each number other bytes, and what our formats make of the same numbers."""
    counter = itertools.count()
    members, packed = [], b""
    for name, form in fields:
        size = struct.calcsize(form)
        if form[-1] in "xs":
            packed += bytes(size)
            continue
        number = int.from_bytes(bytes(1 + next(counter) % 127 for _ in range(size)))
        members.append(f".{name} = STORED({structure}, {name}, {number}ULL)")
        packed += struct.pack(form.replace("=", order), number)
    return "{" + ", ".join(members) + "}", packed


def test_every_field_lies_where_this_machines_header_puts_it():
    source = _layout_claims(layout.U64_ALIGNMENT)
    compiled = subprocess.run(
        ["cc", "-fsyntax-only", "-xc", "-"], input=source, text=True, capture_output=True
    )
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_every_field_has_the_place_size_and_byte_order_that_a_routers_compiler_gives_it(target):
    structures = _structures(target.u64_alignment)
    filled = {name: _filled(name, fields, target.order) for name, fields in structures.items()}
    # Each follows its name, by which it is found in the object file.
    source = "".join(
        f'struct {{ char mark[32]; struct {name} value; }} {name} = {{"<{name}>", {initialiser}}};\n'
        for name, (initialiser, _) in filled.items()
    )
    image = target.compile(_HEADER + _layout_claims(target.u64_alignment) + source)
    for name, (_, packed) in filled.items():
        start = image.index(f"<{name}>".encode()) + 32
        assert image[start : start + len(packed)].hex(" ", -4) == packed.hex(" ", -4), name


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_message_numbers_are_the_headers(target):
    names = ("NEWSA", "DELSA", "GETSA", "NEWPOLICY", "DELPOLICY", "GETPOLICY", "UPDPOLICY")
    claims = [f"XFRM_MSG_{name} == {getattr(messages, name)}" for name in names]
    for message in messages.REPLIES.values():
        claims += [f"{name} == {number}" for number, name, _ in message.nla_map]
    target.compile("#include <linux/xfrm.h>\n" + static_assertions(claims))
