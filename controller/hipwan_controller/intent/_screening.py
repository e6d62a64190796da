"""The limits on nesting and on values, and a quick look for a large file that is past them.

The parser proper is in Python and would take many seconds to reach the end of such a file. libyaml is quick,
but reads an older YAML, so only the counting is left to it.
"""

import re

import yaml  # type: ignore[import-untyped, unused-ignore]

_MAX_DEPTH = 32
_MAX_VALUES = 500_000

_QUICK_ANYWAY = 8000
_TOO_DEEP = f"nested more than {_MAX_DEPTH} levels deep"
# What libyaml would stop at, and the parser proper reads on from: the colons of `[::/0, fd00::]`, the
# halves of a character that JSON escapes, and anchors such as `&ohio.lan`.
_COLON_IN_A_WORD = re.compile(r":(?=[:,?\]}])")
_SURROGATE = re.compile(r"\\u[dD](?=[89a-fA-F])")
_ODD_ANCHOR = re.compile(r"""([&*])(?<![^\s\[{,].)([A-Za-z0-9_-]*+[^\s,\[\]{}"'\\]++)""")


def excess(*, values: int, depth: int) -> str | None:
    if depth > _MAX_DEPTH:
        return _TOO_DEEP
    return f"more than {_MAX_VALUES:,} values, with aliases spelt out" if values > _MAX_VALUES else None


def first_excess(text: str) -> tuple[int, str] | None:
    """The line at which `text` passes a limit, if it is seen to, and which limit."""
    if len(text) < _QUICK_ANYWAY or not yaml.__with_libyaml__:
        return None
    try:
        return _count(_for_libyaml(text))
    except yaml.MarkedYAMLError as error:
        # libyaml looks ahead, and so may reach its own, far deeper, limit before it tells of any bracket.
        if error.problem_mark and "nesting depth" in str(error.problem):
            return error.problem_mark.line + 1, _TOO_DEEP
    except (yaml.YAMLError, UnicodeError):
        pass
    return None


def _for_libyaml(text: str) -> str:
    """The same shape and lines, with other letters."""
    text = _SURROGATE.sub(r"\\u0", _COLON_IN_A_WORD.sub("x", text))
    return _ODD_ANCHOR.sub(lambda name: name[1] + name[2].encode().hex(), text)


def _count(text: str) -> tuple[int, str] | None:
    values = deepest = 0
    anchors: dict[str, tuple[int, int]] = {}
    parents: list[tuple[str, int, int]] = []
    for event in iter(yaml.CBaseLoader(text).get_event, None):
        kind, depth = type(event), len(parents)
        if kind is yaml.ScalarEvent:
            values += 1
        elif kind is yaml.AliasEvent:
            size, height = anchors.get(event.anchor, (1, 0))
            values, depth = values + size, depth + height
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            parents.append((event.anchor, values, deepest))
            values, deepest = values + 1, depth
        elif kind is yaml.SequenceEndEvent or kind is yaml.MappingEndEvent:
            anchor, start, outer = parents.pop()
            anchors[anchor] = values - start, deepest - len(parents)
            deepest = max(deepest, outer)
            continue
        if depth > deepest:
            deepest = depth
        if values > _MAX_VALUES or depth > _MAX_DEPTH:
            return event.start_mark.line + 1, str(excess(values=values, depth=depth))
    return None
