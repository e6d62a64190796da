"""A file means the same however it was typed or saved, or the error says why it cannot be read."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_controller.intent import IntentError, parse_intent, read_document

CLEAN = """\
switches:
  east: {role: hub}
  no:
    description: Café 🏭
  007:
networks:
  plant:
    ports:
      - {switch: [no, 007], interface: 1e3}
"""
AS_DATA = {
    "switches": {"east": {"role": "hub"}, "no": {"description": "Café 🏭"}, "007": None},
    "networks": {"plant": {"ports": [{"switch": ["no", "007"], "interface": "1e3"}]}},
}


def parse(data):
    return parse_intent(read_document(data, "f"))


def test_values_stay_as_they_were_written():
    intent = parse(CLEAN.encode())
    assert list(intent.switches) == ["east", "no", "007"]
    assert [(port.switch, port.interface) for port in intent.networks["plant"].ports] == [
        ("007", "1e3"),
        ("no", "1e3"),
    ]


SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "tabs between and after": CLEAN.replace(": ", ":\t").replace("\n", "\t\n\t\n\t# note\n").encode(),
    "no-break spaces": CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    "document markers": f"%YAML 1.1\n---\n{CLEAN}...\n---\n".encode(),
    "json": json.dumps(AS_DATA, separators=(",", ":")).encode(),
    "json with tabs": json.dumps(AS_DATA, indent="\t", ensure_ascii=False).encode(),
    "own json": read_document(CLEAN.encode(), "f").to_json().encode(),
    "merge": (
        "lab: [&a {role: hub}, &b {role: spoke}]\n" + CLEAN.replace("role: hub", "<<: [*a, *b]")
    ).encode(),
    "merge overridden": (
        "lab: &b {role: spoke}\n" + CLEAN.replace("role: hub", "role: hub, <<: *b")
    ).encode(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_does_not_change_the_intent(name):
    assert parse(SPELLINGS[name]) == parse(CLEAN.encode())


LAUGHS = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 20))
UNREADABLE = {
    "f:4: this line is not valid UTF-8": CLEAN.encode("cp1252", "ignore"),
    "f:2: this line is indented with a tab": b"switches:\n\teast:\n",
    "f:1: not valid YAML: a backtick": b"```yaml\nswitches: {}\n```\n",
    "f:3: not valid YAML: unexpected colon": b"switches:\n  east\n  ohio: {}\n",
    "f:3: not valid YAML: this does not line up": b"switches:\n    east:\n  ohio:\n",
    "that starts on line 2": b"switches:\n  east: {role: hub\n  ohio:\n",
    'f:2: the control character "\\x00"': b"switches: {}\n\x00\x00",
    "f:2: a second document": b"switches: {}\n---\nnetworks: {}\n",
    "f:1: the tag": b"switches: !!python/object/apply:os.getpid []",
    "f:1: expected keys": b"- east\n- ohio\n",
    "f:1: a key must be": b"[a]: b",
    'f:1: the alias "a" has no anchor': b"switches: &a {east: *a}",
    'f:1: "<<" takes a mapping': b"switches: {<<: east}",
    "check any %YAML line": b"%YAML 1.9\n---\nswitches: {}",
    "f:1: nested more than 32": b"lab: " + b"[" * 100_000,
    "f:2: nested more than 32": b"a: &a %s\nb: %s" % (b"[" * 20 + b"]" * 20, b"[" * 20 + b"*a" + b"]" * 20),
    "f:7: more than 500,000 values": LAUGHS.encode(),
    "f:1: the file is larger than 4 MiB": b"switches: {}\n" + b"#" * (4 << 20),
}


@pytest.mark.parametrize("message", UNREADABLE)
def test_unreadable_file_gets_its_line_and_cause(message):
    with pytest.raises(IntentError) as caught:
        parse(UNREADABLE[message])
    assert message in str(caught.value)


FRAGMENTS = [
    *"{}[]:,-?&*!|>'\"#%\\\t\n ",
    "<<",
    "~",
    "---",
    "\\U7fffffff",
    "\\ud800",
    "\x85",
    "role",
    "hubs",
    "a",
]


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), st.sampled_from(FRAGMENTS)), max_size=4)
)
def test_damaged_file_raises_nothing_but_intent_error(edits):
    text = CLEAN
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    try:
        parse(text.encode())
    except IntentError as error:
        lines = str(error).encode().splitlines()
        assert len(lines) == len(error.problems)  # noqa: PT017
