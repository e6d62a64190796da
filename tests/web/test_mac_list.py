"""Lists of MACs from spreadsheets, and `hipwan import macs`."""

import json
import textwrap

import pytest
from click.testing import CliRunner

from hipwan_cli._import import import_
from hipwan_web._mac_list import read_mac_list
from tests.planning.intents import intent_of

A, B = "02:00:00:00:00:0a", "00:1b:1b:00:00:01"


def found(data, column=None):
    result = read_mac_list(data.encode() if isinstance(data, str) else data, column)
    assert not result.problems
    return [(entry.line, entry.mac.address.to_bytes(6).hex(":")) for entry in result.entries]


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"{A}\r{B}\r{A.upper()}\r",
        "0200.0000.000A\n00-1B-1B-00-00-01\n",
        '\'02000000000a\n="001B1B000001"\n',
        "02 00 00 00 00 0A\n\u00a00:1b:1b:0:0:1\u200b\n",
        f"# Hall 2\n{A} pump\n# 02:00:00:00:00:66\n{B}   main valve\n",
        f'Name,MAC\n"Pump; big, ""old""",{A}\nany, "{B}"\n',
        f'sep=;\nHall 2, north;;\n25.12.2026;;\n;;\n#;Hardware;Note\n1;{A};"two\nlines"\n;;\n2;{B};1,5\n',
        f"Allowed MACs;;\nNo;Name;MAC\n1;pump;{A}\n2;valve;{B}\n",
        f"MAC list\n2026\nMAC address\tName\n{A}\tPump, big\nMAC address\tName\n{B}\t\n",
    ],
)
def test_layout_changes_nothing(text):
    assert [mac for _, mac in found(text)] == [A, B]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_column_is_found_by_its_heading_in_any_encoding(encoding):
    data = f"Süd\r\n\r\nAlt;Gerät\r\n{B};{A}\r\n{B};{A}\r\n{A};{B}\r\n".encode(encoding)
    assert found(data, "GERÄT") == found(data, "2") == [(4, A), (6, B)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2.00E+10", "a rounded number"),
        ("2,00E+10", "a rounded number"),
        ("20000000001", "lost its leading zeros"),
        ("20,000,000,001", "into a number"),
        ("10:20:30", "into a time"),
        ("10:20:30 AM", "into a time"),
        ("#VALUE!", "cannot show"),
        ("02:00:00:00:00", "cannot be a MAC"),
        ("O2:00:00:00:00:01", "cannot be a MAC"),
        ("02000000000g", "cannot be a MAC"),
    ],
)
@pytest.mark.parametrize(
    ("layout", "line"),
    [("{}", 1), ("{}\n" + A, 1), (A + "\n{}", 2), ("Name;MAC\npump;{}", 2), ("pump;{}\nvalve;" + A, 1)],
)
def test_damaged_address_is_refused_wherever_it_stands(value, cause, layout, line):
    result = read_mac_list(layout.format(value).encode())
    (problem,) = result.problems
    assert (problem.line, result.entries) == (line, ())
    assert f'"{value}"' in problem.message
    assert cause in problem.message


@pytest.mark.parametrize(
    ("text", "column", "line", "cause"),
    [
        (f"From,To\n{A},{B}", None, 2, "columns 1 and 2 both hold"),
        ("Serial,MAC\n123456789012,2.00E+10", None, 2, "columns 1 and 2 both hold"),
        (f"MAC,MAC\n{A},{B}", "mac", 1, "several columns"),
        (f"MAC\n{A}", "Address", 1, 'no column is headed "Address"'),
        (f"{A} (old),pump\n{B},valve", None, 1, "cannot be a MAC"),
        (f"{A}\nany", None, 2, '"any" cannot be a MAC'),
        (f'{A},pump\n{B},"valve\n{A},fan', None, 2, "check its quotes"),
        ("", None, 1, "no MAC address"),
        ("PK\x03\x04", None, 1, "save the sheet as CSV"),
        pytest.param(
            "\n".join(f"02{n:010x}" for n in range(10_001)), None, 10_001, "10,000 rules", id="long"
        ),
        pytest.param(" " * (5 << 20), None, 1, "larger than 4 MiB", id="large"),
    ],
)
def test_nothing_is_guessed(text, column, line, cause):
    (problem,) = read_mac_list(text.encode(), column).problems
    assert problem.line == line
    assert cause in problem.message


def run(text, *options):
    return CliRunner().invoke(import_, ["macs", "-", *options], input=text, catch_exceptions=False)


def test_command_prints_rules_that_a_network_file_takes():
    result = run(f"pump,{A},allow\nspare,,\nvendor,00:1b:1b:00:00:00/24,\n", "--action", "deny")
    text = "switches: {}\nnetworks:\n plant:\n  mac_acl:\n" + textwrap.indent(result.stdout, "   ")
    rules = intent_of(text).networks["plant"].mac_acl.rules
    assert [(rule.action, rule.src.address, rule.src.mask.bit_count()) for rule in rules] == [
        ("deny", 0x02000000000A, 48),
        ("deny", 0x001B1B000000, 24),
    ]
    assert "<stdin>:2: this row has no MAC address" in result.stderr
    assert '<stdin>:1: "allow" and "deny" in the list are not read' in result.stderr


def test_command_fails_with_the_line():
    result = run(f"{A}\n2.00E+10\n", "--json")
    assert result.exit_code == 1
    assert result.stderr.startswith('<stdin>:2: "2.00E+10"')
    assert json.loads(result.stdout)["problems"][0]["line"] == 2
