"""The agent spells out the numbers that Python lacks. Some differ between processors, MIPS above all."""

import ast
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

import hipwan_agent
from tests.packaging.targets import TARGETS

_HEADERS = "asm/socket asm/unistd linux/sockios linux/in linux/in6 linux/udp linux/if_packet linux/netlink"
_LINUX_NAME = re.compile(r"_(SO_|SIOC|IP_|IPV6_|UDP_|PACKET_|NETLINK_|NLM|PIDFD_)\w+")
_SYSTEM_CALLS = {"PIDFD_GETFD": "__NR_pidfd_getfd"}


def _numbers(target):
    """Yield the file, name and value of each such constant, as it would be on the target."""
    known = {"platform": SimpleNamespace(machine=lambda: target.machine), "struct": struct}
    known["sys"] = SimpleNamespace(maxsize=2 ** (63 if target.machine.endswith(("64", "s390x")) else 31) - 1)
    for file in Path(hipwan_agent.__file__).parent.rglob("*.py"):
        for statement in ast.parse(file.read_text()).body:
            if isinstance(statement, ast.Assign) and _LINUX_NAME.match(ast.unparse(statement)):
                values = {}
                exec(ast.unparse(statement), dict(known), values)
                yield from ((file.name, name[1:], n) for name, n in values.items() if isinstance(n, int))


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_socket_options_ioctls_and_system_calls_have_the_headers_numbers(target):
    numbers = list(_numbers(target))
    assert {"SO_RCVBUFFORCE", "SIOCGIFMTU", "PIDFD_GETFD"} <= {name for _, name, _ in numbers}
    source = "".join(f"#include <{header}.h>\n" for header in _HEADERS.split())
    for file, name, number in numbers:
        macro = _SYSTEM_CALLS.get(name, name)
        source += f'#ifdef {macro}\n_Static_assert({macro} == {number}, "{file}: {name}");\n#endif\n'
    target.compile(source)
