"""The pages of a list of rules with a default: a MAC ACL, an IP ACL or the firewall.

An address names a rule by what it says and not by its position, so an old link never leads to another rule.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from apiflask import APIBlueprint
from flask import render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import KeyPath, Verdict
from hipwan_controller.service import MalformedError, UnknownError
from hipwan_web._pages.editing.fields import Fault, Field, FormError
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal, Trail, offer, rivals_of, setting
from hipwan_web._pages.editing.routing import STEPS, editor, large
from hipwan_web._pages.editing.snapshot import Entry, Snapshot, digest
from hipwan_web._pages.listing import ROWS, listed

ACTION = Field("action", "Action", options={"deny": "Deny", "allow": "Allow"})
_BOTH = "both"


@dataclass(frozen=True, kw_only=True)
class Hits:
    by_rule: Mapping[int | None, int]
    """From 1. None is the default."""
    silent: Sequence[str]


@dataclass(frozen=True)
class _Row:
    number: int
    key: str
    texts: Mapping[str, str]

    @property
    def searched(self) -> str:
        """A MAC is found in colon form or bare, however the file spells it."""
        text = " ".join(self.texts.values())
        bare = re.findall(r"\b[0-9a-f]{12}\b", re.sub("[-:.]", "", text.lower()))
        return " ".join([text, *bare, *(bytes.fromhex(mac).hex(":") for mac in bare)])


@dataclass(frozen=True, kw_only=True)
class RuleList:
    snapshot: Snapshot
    path: KeyPath
    name: str
    """As in "the firewall"."""
    trail: Trail
    """It ends with the list's own page."""
    fields: Sequence[Field]
    template: str
    context: Mapping[str, object] = field(default_factory=dict)
    count: Callable[[], Hits | None] | None = None
    both_ways: bool = False
    """Whether a new rule starts so."""

    @property
    def entry(self) -> Entry:
        return self.snapshot.entry(*self.path)

    @property
    def default(self) -> str:
        return str(self.entry.get("default") or Verdict.ALLOW)

    @cached_property
    def rules(self) -> dict[str, Entry]:
        """In order, each under the key that its address has."""
        seen, rules = Counter[str](), {}
        for rule in self.snapshot.entries(*self.path, "rules"):
            seen[mark := digest(rule)] += 1
            rules[f"{mark}-{seen[mark]}"] = rule
        return rules

    def url(self, action: str, **values: Any) -> str:
        place = {name: value for name, value in (request.view_args or {}).items() if name != "rule"}
        return url_for(f".{action}", **place, **values)

    def number_of(self, key: str) -> int:
        if key not in self.rules:
            raise UnknownError(f"that rule of {self.name} has been changed or removed")
        return list(self.rules).index(key) + 1

    def without(self, key: str | None) -> list[Entry]:
        return [rule for each, rule in self.rules.items() if each != key]

    def putting(self, rule: Entry, number: int, others: list[Entry]) -> Proposal:
        rules = [*others[: number - 1], rule, *others[number - 1 :]]
        return replace(self.holding(rules, number), focus=(*self.path, "rules", number - 1))

    def holding(self, rules: list[Entry], number: int) -> Proposal:
        """Afterwards the operator is shown rule `number`."""
        page = (number - 1) // ROWS + 1
        then = self.url("index", page=page if page > 1 else None, _anchor=f"rule-{number}")
        return Proposal(make=setting((*self.path, "rules"), rules), then=then)

    def offer(self, title: str, proposal: Proposal) -> ResponseReturnValue:
        return offer(title, self.trail, self.snapshot, proposal)


def add_routes(blueprint: APIBlueprint, locate: Callable[..., RuleList], *prefixes: str) -> None:
    """`locate` takes the variables of a prefix."""

    def add(endpoint: str, suffix: str, view: Callable[..., ResponseReturnValue]) -> None:
        def located(rule: str | None = None, **place: str) -> ResponseReturnValue:
            return view(locate(**place), *([rule] if rule else []))

        guarded, methods = (editor(located), STEPS) if suffix else (located, ("GET",))
        if view in (_new, _edit):  # A rule may list thousands of addresses.
            guarded = large(guarded)
        for prefix in prefixes:
            blueprint.add_url_rule(prefix + suffix, endpoint, guarded, methods=methods)

    add("index", "", _index)
    add("new", "/new-rule", _new)
    add("edit", "/rules/<rule>", _edit)
    add("move", "/rules/<rule>/move", _move)
    add("remove", "/rules/<rule>/remove", _remove)
    add("set_default", "/default", _set_default)
    add("clear", "/clear", _clear)


def direction(one_way: str, both_ways: str) -> Field:
    return Field("direction", "Direction", default="one", options={"one": one_way, _BOTH: both_ways})


def _index(rules: RuleList) -> str:
    rows = [
        _Row(number, key, {each.name: each.text_in(_flat(rule)) for each in rules.fields})
        for number, (key, rule) in enumerate(rules.rules.items(), 1)
    ]
    page = listed(rows, text=lambda row: row.searched, orders={"number": lambda row: row.number})
    hits = rules.count() if rules.count and rules.entry else None
    return render_template(rules.template, rules=rules, page=page, hits=hits, **rules.context)


def _new(rules: RuleList) -> ResponseReturnValue:
    return _form(rules, None).respond()


def _edit(rules: RuleList, key: str) -> ResponseReturnValue:
    if key in rules.rules or "was.action" not in request.form:
        return _form(rules, key).respond()
    form = replace(_form(rules, None), address=rules.url("new"))
    typed = {each.name: request.form[each.name] for each in rules.fields if each.name in request.form}
    message = "someone has changed or removed the rule that you opened; yours can be added as a new one"
    return form.show(typed, [Fault(None, message)], rivals_of(rules.snapshot))


def _form(rules: RuleList, key: str | None) -> Form:
    others = rules.without(key)
    last = len(others) + 1
    if key:
        number, entry = rules.number_of(key), _flat(rules.rules[key])
    else:
        action = Verdict.DENY if rules.default == Verdict.ALLOW else Verdict.ALLOW
        number, entry = last, {"action": action.value} | ({"direction": _BOTH} if rules.both_ways else {})

    def propose(typed: Entry) -> Proposal:
        position = typed["position"]
        if not re.fullmatch("[0-9]{1,6}", position) or not 1 <= int(position) <= last:
            raise FormError(Fault("position", f"use a number from 1 to {last}"))
        return rules.putting(_as_rule(typed), int(position), others)

    hint = f"1 is first, and {last} is last. The first match wins." if others else "The first match wins."
    return Form(
        title=f"Edit rule {number} of {rules.name}" if key else f"Add a rule to {rules.name}",
        trail=rules.trail,
        version=rules.snapshot,
        fields=[*rules.fields, Field("position", "Position", hint, required=True)],
        entry=entry | {"position": str(number)},
        propose=propose,
        is_new=not key,
        removal=rules.url("remove", rule=key) if key else "",
    )


def _move(rules: RuleList, key: str) -> ResponseReturnValue:
    number = rules.number_of(key)
    target = min(max(number + request.args.get("by", 0, type=int), 1), len(rules.rules))
    proposal = rules.putting(rules.rules[key], target, rules.without(key))
    return rules.offer(f"Move rule {number} of {rules.name} to position {target}", proposal)


def _remove(rules: RuleList, key: str) -> ResponseReturnValue:
    number = rules.number_of(key)
    return rules.offer(f"Remove rule {number} of {rules.name}", rules.holding(rules.without(key), number))


def _set_default(rules: RuleList) -> ResponseReturnValue:
    verdict = request.args.get("to", "")
    if verdict not in tuple(Verdict):
        raise MalformedError('a default is "allow" or "deny"')
    proposal = Proposal(make=setting((*rules.path, "default"), verdict), then=rules.url("index"))
    return rules.offer(f"Make {rules.name} {verdict} by default", proposal)


def _clear(rules: RuleList) -> ResponseReturnValue:
    proposal = Proposal(make=setting(rules.path, None), then=rules.url("index"))
    return rules.offer(f"Clear {rules.name}", proposal)


def _flat(rule: Entry) -> Entry:
    """A form has two sides and a direction, where the file has "between" or else "src" and "dst"."""
    if "between" not in rule:
        return rule
    src, dst = rule["between"]
    rest = {key: value for key, value in rule.items() if key != "between"}
    return rest | {"src": src, "dst": dst, "direction": _BOTH}


def _as_rule(typed: Entry) -> Entry:
    rule = {key: value for key, value in typed.items() if key not in ("position", "direction")}
    if typed.get("direction") != _BOTH:
        return rule
    sides = [rule.pop("src", "any"), rule.pop("dst", "any")]
    return {"action": rule.pop("action", None), "between": sides} | rule
