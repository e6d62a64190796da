"""The events of a large file from libyaml, which is six times as quick as the parser proper.

It reads an older YAML, so it gets only the plain files on which the two agree, and never has the last word
on an error.
"""

import re

import yaml  # type: ignore[import-untyped, unused-ignore]
from ruamel.yaml import events

# Escapes, odd line breaks and marks, directives, a sign with a meaning at the start of a word, and a colon
# after a bracket, or after a quote and with no space.
_UNCOMMON = re.compile(
    r"""[\\\t\x85\u2028\u2029\ufeff]|^%|^\.\.\.|(?:^|[\s\[{,])[?&*!|>:]|[\]}] *:|["'] *:\S""", re.MULTILINE
)
_COMMENT_LINE = re.compile(r"^ *#[ -~]*$", re.MULTILINE)
_COLLECTIONS = {
    yaml.MappingStartEvent: events.MappingStartEvent,
    yaml.SequenceStartEvent: events.SequenceStartEvent,
}
_OTHERS = {
    yaml.MappingEndEvent: events.MappingEndEvent,
    yaml.SequenceEndEvent: events.SequenceEndEvent,
    yaml.DocumentStartEvent: events.DocumentStartEvent,
}


def quick_events(text: str) -> list[events.Event] | None:
    """None if the file is one for the parser proper."""
    if not yaml.__with_libyaml__ or _UNCOMMON.search(_COMMENT_LINE.sub("", text)):
        return None
    found: list[events.Event] = []
    try:
        for event in iter(yaml.CBaseLoader(text).get_event, None):
            kind, start, end = type(event), event.start_mark, event.end_mark
            if getattr(event, "anchor", None) or getattr(event, "tag", None):
                return None
            if kind is yaml.ScalarEvent:
                if start.line != end.line:
                    return None
                found.append(
                    events.ScalarEvent(None, None, None, event.value, start, end, event.style or None)
                )
            elif kind in _COLLECTIONS:
                found.append(_COLLECTIONS[kind](None, None, True, start, end, event.flow_style))
            elif kind in _OTHERS:
                found.append(_OTHERS[kind](start, end))
    except (yaml.YAMLError, UnicodeError):
        return None
    return found
