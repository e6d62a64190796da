"""Adding, changing and removing the ports of a network."""

from flask import url_for
from flask.typing import ResponseReturnValue

from hipwan_web._pages.editing.fields import Fault, Field, FormError
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal, offer, setting
from hipwan_web._pages.editing.routing import STEPS, editor, editor_pages, large
from hipwan_web._pages.editing.snapshot import Entry, Snapshot
from hipwan_web._pages.networks import NetworkRow
from hipwan_web._pages.port_entries import GROUP, PortRow, find_port, port_fields, without_lone_groups

blueprint = editor_pages("ports", section="networks")


@blueprint.route("/networks/<name>/new-port", methods=STEPS)
@editor
@large
def new(name: str) -> ResponseReturnValue:
    return _form(Snapshot(), name, None).respond()


@blueprint.route("/networks/<name>/ports/<port>", methods=STEPS)
@editor
@large
def edit(name: str, port: str) -> ResponseReturnValue:
    return _form(Snapshot(), name, port).respond()


@blueprint.route("/networks/<name>/ports/<port>/remove", methods=STEPS)
@editor
def remove(name: str, port: str) -> ResponseReturnValue:
    snapshot = Snapshot()
    index, row = find_port(snapshot, name, port)
    path = ("networks", name, "ports")
    ports = snapshot.entries(*path)
    rest = without_lone_groups([*ports[:index], *ports[index + 1 :]])
    proposal = Proposal(make=setting(path, rest), then=url_for("networks.show", name=name))
    return offer(
        f"Remove port {row.name}", NetworkRow(name, snapshot.network(name)).trail, snapshot, proposal
    )


def _form(snapshot: Snapshot, name: str, key: str | None) -> Form:
    network, path = NetworkRow(name, snapshot.network(name)), ("networks", name, "ports")
    ports = snapshot.entries(*path)
    index, row = find_port(snapshot, name, key) if key else (len(ports), None)
    others = {each.key: each.name for each in map(PortRow, ports) if each.key != key}
    # A group of one is refused, so its first two ports have to join it in one change.
    partner = Field(
        "partner",
        "Add to that group too",
        "The other port on the same LAN, if it is not in the group yet.",
        options={"": "No other port"} | others,
        folded=True,
    )

    def propose(typed: Entry) -> Proposal:
        entry = {key: value for key, value in typed.items() if key != partner.name}
        rest = ports
        if joining := typed.get(partner.name):
            if not entry.get(GROUP):
                raise FormError(Fault(GROUP, "name the group that the two ports form"))
            rest = [each | {GROUP: entry[GROUP]} if PortRow(each).key == joining else each for each in ports]
        return Proposal(
            make=setting(path, without_lone_groups([*rest[:index], entry, *rest[index + 1 :]], spared=entry)),
            then=url_for("networks.show", name=name),
            focus=(*path, index),
        )

    return Form(
        title=f"Edit port {row.name}" if row else f"Add a port to {name}",
        trail=network.trail,
        version=snapshot,
        fields=[*port_fields(snapshot, routed=network.kind == "l3"), *([partner] if others else [])],
        entry=row.entry if row else {},
        propose=propose,
        is_new=row is None,
        removal=url_for(".remove", name=name, port=key) if row else "",
    )
