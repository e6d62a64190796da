"""Adding, changing and removing a switch."""

from copy import deepcopy
from dataclasses import replace

from flask import url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import ALGORITHMS, quote
from hipwan_web._pages.editing.fields import LIST, PROSE, Fault, Field, FormError
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal, Trail, offer, setting
from hipwan_web._pages.editing.routing import STEPS, editor, editor_pages
from hipwan_web._pages.editing.snapshot import Entry, Snapshot, as_list
from hipwan_web._pages.port_entries import without_lone_groups

blueprint = editor_pages("switch_editor", section="switches")


@blueprint.route("/new-switch", methods=STEPS)
@editor
def new() -> ResponseReturnValue:
    snapshot = Snapshot()

    def propose(typed: Entry) -> Proposal:
        if (name := typed["name"]) in snapshot.entry("switches"):
            raise FormError(Fault("name", f"there is already a switch {quote(name)}; choose another name"))
        path, entry = ("switches", name), {key: value for key, value in typed.items() if key != "name"}
        then = url_for("switches.enrol", name=name)
        return Proposal(make=setting(path, entry), then=then, posts_on=True, focus=path)

    name = Field("name", "Name", 'Letters, digits, "-" and "_". It cannot be changed later.', required=True)
    advice = "" if _hubs(snapshot) else "There is no hub yet: make one of a switch that all sites can reach. "
    return Form(
        title="Add a switch",
        note=f"{advice}After saving, you get the command to paste on the device.",
        trail=_trail(),
        version=snapshot,
        fields=[name, *_fields(snapshot)],
        entry={},
        propose=propose,
        is_new=True,
    ).respond()


@blueprint.route("/switches/<name>/edit", methods=STEPS)
@editor
def edit(name: str) -> ResponseReturnValue:
    snapshot, path = Snapshot(), ("switches", name)
    then = url_for("switches.show", name=name)
    return Form(
        title=f"Edit switch {name}",
        trail=[*_trail(), (name, then)],
        version=snapshot,
        fields=_fields(snapshot),
        entry=snapshot.switch(name),
        propose=lambda typed: Proposal(make=setting(path, typed), then=then, focus=path),
        removal=url_for(".remove", name=name),
    ).respond()


@blueprint.route("/switches/<name>/remove", methods=STEPS)
@editor
def remove(name: str) -> ResponseReturnValue:
    snapshot = Snapshot()
    snapshot.switch(name)
    proposal = Proposal(make=setting((), _without(snapshot.root, name)), then=url_for("switches.index"))
    trail = [*_trail(), (name, url_for("switches.show", name=name))]
    return offer(f"Remove switch {name}", trail, snapshot, proposal)


def _trail() -> Trail:
    return [("Switches", url_for("switches.index"))]


def _without(file: Entry, name: str) -> Entry:
    """A switch takes with it its ports and services, firewall rules that name it, and its place in `hubs`."""
    file = deepcopy(file)
    del file["switches"][name]
    for switch in filter(None, (file.get("defaults"), *file["switches"].values())):
        _strike(name, switch, "hubs")
    for network in filter(None, (file.get("networks") or {}).values()):
        if ports := network.get("ports"):
            for port in ports:
                _strike(name, port, "switch")
            network["ports"] = without_lone_groups([port for port in ports if "switch" in port])
    if rules := (file.get("firewall") or {}).get("rules"):
        rules[:] = [r for r in rules if name not in (r.get("src"), r.get("dst"), *r.get("between", ()))]
    if name in ((tokens := file.get("tokens") or {}).get("gateways") or {}):
        del tokens["gateways"][name]
        for service in [
            key for key, each in (tokens.get("services") or {}).items() if each["gateway"] == name
        ]:
            del tokens["services"][service]
    return file


def _strike(name: str, entry: Entry, key: str) -> None:
    if name in (names := as_list(entry.get(key))):
        entry[key] = [other for other in names if other != name]
        if not entry[key]:
            del entry[key]


def _hubs(snapshot: Snapshot) -> list[str]:
    usual = snapshot.entry("defaults").get("role")
    switches = snapshot.entry("switches")
    return [name for name, entry in switches.items() if ((entry or {}).get("role") or usual) == "hub"]


def _fields(snapshot: Snapshot) -> list[Field]:
    defaults = snapshot.entry("defaults")
    bridged = [
        name for name, entry in snapshot.entry("networks").items() if (entry or {}).get("kind") != "l3"
    ]
    fields = [
        Field("role", "Role", "Hubs pass frames between spokes.", "spoke", {"spoke": "Spoke", "hub": "Hub"}),
        Field(
            "endpoint",
            "Endpoint",
            "For a hub or a member of a mesh: its public DNS name or address, perhaps with a port, as in "
            "east.example.net:4500 or [2001:db8::1]:4500.",
            "the address it reports",
        ),
        Field("description", "Description", shape=PROSE),
        Field(
            "hubs",
            "Hubs",
            "For a spoke: one or two, primary first.",
            "the controller chooses",
            suggestions=_hubs(snapshot),
            shape=LIST,
            folded=True,
        ),
        Field(
            "keying",
            "Keying",
            "Who runs its HIP base exchanges.",
            "controller",
            {"controller": "The controller", "edge": "Its own agent"},
            folded=True,
        ),
        Field(
            "link",
            "Link",
            "Metered gives up quick failover for little idle traffic.",
            "normal",
            {"normal": "Normal", "metered": "Metered"},
            folded=True,
        ),
        Field(
            "detection",
            "Detection",
            "How long a tunnel is silent before it counts as dead: 200ms to 120s.",
            "automatic",
            folded=True,
        ),
        Field(
            "hold_down",
            "Hold-down",
            "How long the primary hub must be up before a spoke returns: 2.5s to 1h.",
            "5s",
            folded=True,
        ),
        Field(
            "keepalive",
            "Keepalive",
            "The longest that its tunnels are silent, so that a NAT remembers them: 1s to 120s.",
            "20s",
            folded=True,
        ),
        *_fields_of_keys(),
        Field(
            "management.network",
            "Management network",
            "An L2 network of which the switch itself is to be a host.",
            suggestions=bridged,
            folded=True,
        ),
        Field("management.address", "Management address", "As in 198.18.0.250/24.", folded=True),
    ]
    return [
        replace(field, default=field.text_in(defaults)) if defaults.get(field.name) else field
        for field in fields
    ]


def _fields_of_keys() -> list[Field]:
    def allowed(key: str, label: str, hint: str) -> Field:
        hint = f"{hint}: {', '.join(ALGORITHMS[key])}."
        return Field(key, label, hint, "any", suggestions=ALGORITHMS[key], shape=LIST, folded=True)

    return [
        allowed("ciphers", "Ciphers", "Those that it allows, the best first"),
        allowed("dh_groups", "Diffie-Hellman groups", "Those that it allows, the best first"),
        allowed("identities", "Identities of peers", "The kinds of key that they may have"),
        Field(
            "post_quantum",
            "Post-quantum keys",
            "Whether ML-KEM-768 is mixed into the keys. If required, nothing passes without it.",
            "prefer",
            {"prefer": "If the peer can", "require": "Required", "off": "Off"},
            folded=True,
        ),
        Field("rekey_interval", "Rekey interval", "The oldest that keys get: 5s to 7d.", "1h", folded=True),
        Field(
            "rekey_volume",
            "Rekey volume",
            "The most that one key carries: 1MB to 100TB.",
            "256GB",
            folded=True,
        ),
    ]
