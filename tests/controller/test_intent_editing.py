"""An edit changes the text at one place of the file, and the meaning of no other."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_controller.intent import IntentError, read_document
from hipwan_controller.intent._editing import ABSENT, edited, value_at

FILE = """\
# The plant
switches:
  east: &hub {role: hub}   # first
  west: *hub
  no:                      # Norway
  ohio:
    <<: &slow
      link: metered
    description: |
      Pump hall

  utah: {<<: *slow, keying}
networks:
  plant:
    ports:
    - switch: ohio
      interface: &lan lan0
    - {switch: [no, utah], interface: *lan}
    mac_acl:
      rules:
        # The old PLC
        - {action: deny, src: 10:20:30:40:50:59}  # stolen
        - {action: allow}
lab: {wan: {mtu: 1500}}    # stays
"""
RULES = ("networks", "plant", "mac_acl", "rules")
STOLEN = {"action": "deny", "src": "10:20:30:40:50:59"}


def edit(text, path, value):
    return edited(read_document(text.encode(), "f"), path, value).text


@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        (("switches", "on"), {"role": "hub"}, "networks:", '  "on": {role: hub}\nnetworks:'),
        (("switches", "no"), ABSENT, "  no:                      # Norway\n", ""),
        (("switches", "no", "keying"), "edge", "  no:", "  no: {keying: edge}"),
        (("switches", "west", "keying"), "edge", "*hub", "{role: hub, keying: edge}"),
        (
            ("switches", "east", "role"),
            "spoke",
            "hub}   # first\n  west: *hub",
            "spoke}   # first\n  west: {role: hub}",
        ),
        (("networks", "plant", "ports", 0, "vlan"), 20, "lan0\n", "lan0\n      vlan: 20\n"),
        (("networks", "plant", "isolate_spokes"), True, "lab:", "    isolate_spokes: true\nlab:"),
        (
            RULES,
            [STOLEN, {"action": "deny"}, {"action": "allow"}],
            "stolen\n",
            "stolen\n        - {action: deny}\n",
        ),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_edit_leaves_the_rest_of_the_text_alone(path, value, old, new, ending):
    assert edit(FILE.replace("\n", ending), path, value) == FILE.replace(old, new).replace("\n", ending)


def paths(value, path=()):
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield (*path, step)
            yield from paths(value[step], (*path, step))
        yield (*path, "new" if isinstance(value, dict) else len(value))


KEYS = st.sampled_from(["role", "link", "switch", "ohio", "null", "a: b"])
VALUES = st.recursive(
    st.none() | st.text(max_size=5) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
AS_JSON = read_document(FILE.encode(), "f").to_json()


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.sampled_from([FILE, AS_JSON]), st.data())
def test_any_value_can_be_set_or_removed_anywhere(text, data):
    document = read_document(text.encode(), "f")
    for _ in range(2):
        path = data.draw(st.sampled_from(list(paths(document.plain()))))
        value = data.draw(st.just(ABSENT) | VALUES)
        before, document = document, edited(document, path, value)
        assert value is ABSENT or value_at(document, path) == value
        assert path[0] == "lab" or value_at(document, ("lab",)) == value_at(before, ("lab",))
    assert text is FILE or json.loads(document.text) == document.plain()


FILLER = "lab:\n" + "- {a: b, c: d}\n" * 20_000
LAUGHS = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(20))
NEWER_YAML = """\
a: [{to: ::/0, via: "fd00::1"}, [::1, fd00::], {ohio:}]
b: {"description":"Pumps \\ud83d\\udea7", "ports":[], "why": "this &that.one"}
c: [&ohio.lan x, *ohio.lan, &zürich y, what?]
"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (5 << 20), "larger than 4 MiB"),
        (FILLER + "- " + "[" * 100_000, "nested more than"),
        (FILLER + LAUGHS, "more than 500,000 values"),
        ("lab: [" + "a," * 2_000_000 + "]", "more than 500,000 values"),
        (NEWER_YAML + FILLER + LAUGHS, "more than 500,000 values"),
    ],
    ids=["size", "nesting", "aliases", "values", "after what libyaml cannot read"],
)
def test_limit_refuses_within_a_second_even_at_the_end_of_a_large_file(text, cause):
    start = time.thread_time()
    with pytest.raises(IntentError, match=cause):
        read_document(text.encode(), "f")
    assert time.thread_time() - start < 1


@pytest.mark.parametrize(
    "text", ["a: {b: c, to: ::/0}", "a:\n  {b: c,\n   to: ::/0}", 'a: {"b":c, to: ::/0}']
)
def test_address_may_start_with_colons_in_any_mapping(text):
    assert read_document(text.encode(), "f").plain() == {"a": {"b": "c", "to": "::/0"}}
