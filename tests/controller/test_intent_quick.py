"""libyaml stands in for the parser proper only where nobody could tell."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_controller.intent import _layout, _tree
from hipwan_controller.intent._quick_events import quick_events

EXAMPLES = [file.read_text() for file in sorted((Path(__file__).parents[2] / "topologies").glob("*.yaml"))]
SIGNS = [*"[]{},:-#'\"?&*!|>%@`~ \né", ": ", "- ", "::", " #", "a:b", "---\n", "\n  ", "null", "<<: "]
SAMPLE = """\
a:
  b: {c: d, "e": [f, 1:2]}  # g
  h:
  i: 'j'
k:
  - l: m
    n: [{o: }, p]
  - "q r"
  -
s: t u
"""


def read(text, *, quickly):
    """The tree with its lines, and where each value stands."""
    usual, _tree._QUICK_FROM = _tree._QUICK_FROM, 0 if quickly else len(text) + 1
    try:
        tree = _tree.read_tree(text)
        places = _layout.lay_out(text).walk() if tree.value else ()
        return tree, [(place.start, place.end, place.flow, place.value) for place in places]
    except _tree.UnreadableError as error:
        return error.line, str(error)
    finally:
        _tree._QUICK_FROM = usual


def test_most_examples_are_read_quickly_and_all_alike():
    assert sum(quick_events(text) is not None for text in EXAMPLES) > len(EXAMPLES) // 2
    for text in EXAMPLES:
        assert read(text, quickly=True) == read(text, quickly=False)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 110), st.integers(0, 2), st.sampled_from(SIGNS)), max_size=3))
def test_mangled_file_is_read_alike(changes):
    text = SAMPLE
    for at, dropped, sign in changes:
        text = text[:at] + sign + text[at + dropped :]
    assert read(text, quickly=True) == read(text, quickly=False)
