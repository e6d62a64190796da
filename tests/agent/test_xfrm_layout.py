"""Our idea of the kernel's structures, against the C compiler's."""

import platform
import struct
import subprocess

import pytest

from hipwan_agent._xfrm import layout

_ABIS = [pytest.param([], layout.U64_ALIGNMENT, id="native")]
if platform.machine() == "x86_64":
    _X86_HEADERS = "-I/usr/include/x86_64-linux-gnu"
    _ABIS += [
        pytest.param(["-m32", _X86_HEADERS], 4, id="i386"),
        pytest.param(["-m32", "-malign-double", _X86_HEADERS], 8, id="32-bit-aligned-as-arm-and-mips"),
    ]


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


@pytest.mark.parametrize(("flags", "u64_alignment"), _ABIS)
def test_every_field_lies_where_the_header_puts_it(flags, u64_alignment):
    claims = [claim for item in _structures(u64_alignment).items() for claim in _claims(*item)]
    source = "#include <linux/xfrm.h>\n" + "".join(f'_Static_assert({c}, "{c}");\n' for c in claims)
    command = ["cc", *flags, "-fsyntax-only", "-xc", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr


def test_only_spis_and_ports_have_a_fixed_byte_order():
    for fields in _structures(8).values():
        for name, form in fields:
            assert (form[0] in "<>!") == name.endswith(("spi", "port", "port_mask")), name
