"""Which frames may cross a network, or one of its ports."""

from collections.abc import Iterator, Sequence

from flask import request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import ETHERTYPES, MacPattern, mac_pattern, pattern_text, quote
from hipwan_web._mac_list import MacList, Remark, decode_mac_list, read_mac_list
from hipwan_web._pages.acl_hits import count_hits
from hipwan_web._pages.editing.fields import Fault, Field, FormError, Shape
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal, setting
from hipwan_web._pages.editing.routing import STEPS, editor, editor_pages, large
from hipwan_web._pages.editing.rules import ACTION, RuleList, add_routes, direction
from hipwan_web._pages.editing.snapshot import Entry, Snapshot
from hipwan_web._pages.networks import NetworkRow
from hipwan_web._pages.port_entries import find_port

blueprint = editor_pages("mac_acl", section="networks")

_OF_NETWORK = "/networks/<name>/mac-acl"
_OF_PORT = "/networks/<name>/ports/<port>/mac-acl"
_REMARKS_SHOWN = 10
_ONE_HOST = (1 << 48) - 1
_GROUP_BIT = 1 << 40

_ADDRESS = "A MAC, a prefix such as 00:1b:1b:00:00:00/24, broadcast or multicast."
_FIELDS = (
    ACTION,
    Field("src", "Source", _ADDRESS, "any"),
    Field("dst", "Destination", _ADDRESS, "any", suggestions=("broadcast", "multicast")),
    direction("From source to destination", "Both ways"),
    Field("ethertype", "EtherType", "A name, or a number such as 0x88a4.", "any", suggestions=ETHERTYPES),
    Field("vlan", "VLAN", "One that a trunk carries, or untagged.", "any"),
)
_LIST_FIELDS = (
    Field(
        "macs",
        "MAC addresses",
        "One a line, or rows from a spreadsheet. Each becomes a rule for the frames that it sends.",
        shape=Shape(str, str, rows=12),
        decode=decode_mac_list,
    ),
    ACTION,
    Field(
        "place",
        "Put them",
        options={"last": "After the other rules", "first": "Before them", "alone": "In place of them all"},
    ),
    Field("default", "Everything else", "The default of the ACL.", options=ACTION.options),
    Field("column", "Column", "Its heading or number, if several hold MACs.", folded=True),
)


def _acl(name: str, port: str | None = None) -> RuleList:
    snapshot = Snapshot()
    network = NetworkRow(name, snapshot.network(name))
    index, row = find_port(snapshot, name, port) if port else (0, None)
    label = f"MAC ACL of {row.name}" if row else "MAC ACL"
    return RuleList(
        snapshot=snapshot,
        path=("networks", name, "ports", index, "mac_acl") if row else ("networks", name, "mac_acl"),
        name=f"the {label}" if row else f"{name}'s {label}",
        trail=[*network.trail, (label, url_for("mac_acl.index", name=name, port=port))],
        fields=_FIELDS,
        template="networks/mac_acl.html",
        context={"network": network, "port": row},
        count=lambda: count_hits(snapshot, name, "mac", row),
    )


add_routes(blueprint, _acl, _OF_NETWORK, _OF_PORT)


@blueprint.route("/networks/<name>/block", methods=STEPS)
@editor
def block(name: str) -> ResponseReturnValue:
    acl = _acl(name)

    def propose(typed: Entry) -> Proposal:
        rule = {"action": "deny", "between": [_host(typed["mac"]), "any"]}
        return acl.putting(rule, 1, [other for other in acl.rules.values() if other != rule])

    hint = "A rule that denies its frames, sent or received, goes before all others."
    form = Form(
        title=f"Block a MAC in {name}",
        trail=acl.trail,
        version=acl.snapshot,
        fields=[Field("mac", "MAC address", hint, required=True)],
        entry={},
        propose=propose,
        is_new=True,
    )
    if request.method != "POST" and "mac" in request.args:
        return form.submit({"mac": request.args["mac"]})
    return form.respond()


@blueprint.route(f"{_OF_NETWORK}/list", methods=STEPS)
@blueprint.route(f"{_OF_PORT}/list", methods=STEPS)
@editor
@large
def add_list(name: str, port: str | None = None) -> ResponseReturnValue:
    acl = _acl(name, port)
    return Form(
        title=f"Add a list to {acl.name}",
        trail=acl.trail,
        version=acl.snapshot,
        fields=_LIST_FIELDS,
        entry={"action": "allow", "place": "last", "default": acl.default},
        propose=lambda typed: _with_list(acl, typed),
        is_new=True,
    ).respond()


def _host(text: str) -> str:
    try:
        mac = mac_pattern(text)
    except ValueError:
        mac = MacPattern()
    if mac.mask != _ONE_HOST or mac.address & _GROUP_BIT:
        message = f'{quote(text)} is not the MAC of one host; write it as "02:00:00:00:00:01"'
        raise FormError(Fault("mac", message))
    return pattern_text(mac)


def _with_list(acl: RuleList, typed: Entry) -> Proposal:
    found = read_mac_list(typed.get("macs", "").encode(), typed.get("column"))
    if found.problems:
        raise FormError(*(Fault("macs", _for_a_page(problem), problem.line) for problem in found.problems))
    action, place = typed.get("action"), typed.get("place")
    listed = {entry.mac: {"action": action, "src": pattern_text(entry.mac)} for entry in found.entries}
    old = list(acl.rules.values())
    warnings = [*_overruled(found, action, old if place == "last" else ()), *found.warnings]
    remarks = [f"Line {remark.line}: {remark.message}" for remark in warnings[:_REMARKS_SHOWN]]
    if rest := warnings[_REMARKS_SHOWN:]:
        remarks.append(f"The list has {len(rest):,} more such lines")
    if place == "last":
        present = {_source_of(rule, action) for rule in old}
        rules = [*old, *(rule for mac, rule in listed.items() if mac not in present)]
    else:
        kept = [rule for rule in old if _source_of(rule, action) not in listed] if place == "first" else []
        rules = [*listed.values(), *kept]
    default = typed.get("default")
    if action == default and all(rule["action"] == action for rule in rules):
        remarks.append(f"The default is also to {action}, so these rules decide nothing yet")
    entry = acl.entry | ({"default": default} if default != acl.default else {}) | {"rules": rules}
    return Proposal(make=setting(acl.path, entry), then=acl.url("index"), focus=acl.path, remarks=remarks)


def _overruled(found: MacList, action: str | None, earlier: Sequence[Entry]) -> Iterator[Remark]:
    """The MACs whose every frame an earlier rule gives the other verdict."""
    first: dict[MacPattern, int] = {}
    for number, rule in enumerate(earlier, 1):
        for sender in _senders(rule):
            first.setdefault(sender, number)
    masks = {sender.mask for sender in first}
    for entry in found.entries:
        wider = (mask for mask in masks if not mask & ~entry.mac.mask)
        covering = (MacPattern(address=entry.mac.address & mask, mask=mask) for mask in wider)
        number = min((first[sender] for sender in covering if sender in first), default=0)
        if number and (verdict := earlier[number - 1]["action"]) != action:
            remedy = "put the list before the other rules, or remove that one"
            yield Remark(entry.line, f"rule {number} comes first, and will still {verdict} this; {remedy}")


def _senders(rule: Entry) -> list[MacPattern]:
    """Those whose every frame `rule` matches."""
    if any((rule.get(key) or "any") != "any" for key in ("ethertype", "vlan")):
        return []
    src, dst = (
        mac_pattern(side or "any") for side in rule.get("between") or (rule.get("src"), rule.get("dst"))
    )
    ways = [(src, dst), (dst, src)] if rule.get("between") else [(src, dst)]
    return [sender for sender, receiver in ways if not receiver.mask]


def _source_of(rule: Entry, action: str | None) -> MacPattern | None:
    """Of a rule such as a list makes."""
    is_plain = rule.keys() == {"action", "src"} and rule["action"] == action
    return mac_pattern(rule["src"]) if is_plain else None


def _for_a_page(problem: Remark) -> str:
    return problem.message.replace("(--column)", "(under More settings)")
