"""The networks: their list, and the settings of each."""

from copy import deepcopy
from dataclasses import dataclass

from flask import render_template, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import quote
from hipwan_web._pages.editing.fields import PROSE, YES_OR_NO, Fault, Field, FormError
from hipwan_web._pages.editing.forms import Form
from hipwan_web._pages.editing.review import Proposal, Trail, offer, setting
from hipwan_web._pages.editing.routing import STEPS, editor, editor_pages
from hipwan_web._pages.editing.snapshot import Entry, Snapshot, as_list
from hipwan_web._pages.listing import listed
from hipwan_web._pages.port_entries import PortRow

blueprint = editor_pages("networks", section="networks")


@dataclass(frozen=True)
class NetworkRow:
    name: str
    entry: Entry

    @property
    def kind(self) -> str:
        return str(self.entry.get("kind") or "l2")

    @property
    def description(self) -> str:
        return str(self.entry.get("description") or "")

    @property
    def switches(self) -> list[str]:
        """One for each port."""
        return [switch for port in self.entry.get("ports") or () for switch in as_list(port["switch"])]

    @property
    def settings(self) -> list[tuple[str, str]]:
        """The label and the value of kind and topology, and of whatever else the file states."""
        shown = [
            (field, field.text_in(self.entry))
            for field in _fields(self.entry)
            if field.name != "description" and (not field.folded or self.entry.get(field.name))
        ]
        return [(field.label, field.options.get(text, text)) for field, text in shown]

    @property
    def trail(self) -> Trail:
        return [*_trail(), (self.name, url_for("networks.show", name=self.name))]


@blueprint.get("/networks")
def index() -> str:
    snapshot = Snapshot()
    page = listed(
        [NetworkRow(name, entry or {}) for name, entry in snapshot.entry("networks").items()],
        text=lambda row: " ".join([row.name, row.kind, row.description, *row.switches]),
        orders={
            "name": lambda row: row.name.casefold(),
            "kind": lambda row: row.kind,
            "switches": lambda row: len(set(row.switches)),
            "ports": lambda row: len(row.switches),
        },
    )
    return render_template("networks/index.html", page=page, snapshot=snapshot)


@blueprint.get("/networks/<name>")
def show(name: str) -> str:
    snapshot = Snapshot()
    network = NetworkRow(name, snapshot.network(name))
    page = listed(
        map(PortRow, snapshot.entries("networks", name, "ports")),
        text=lambda row: row.searched,
        orders={
            "switch": lambda row: row.switches[0].casefold(),
            "interface": lambda row: row.entry["interface"],
        },
    )
    return render_template("networks/show.html", network=network, page=page, snapshot=snapshot)


@blueprint.route("/new-network", methods=STEPS)
@editor
def new() -> ResponseReturnValue:
    snapshot = Snapshot()

    def propose(typed: Entry) -> Proposal:
        if (name := typed["name"]) in snapshot.entry("networks"):
            raise FormError(Fault("name", f"there is already a network {quote(name)}; choose another name"))
        return _saving(name, {key: value for key, value in typed.items() if key != "name"})

    return Form(
        title="Add a network",
        trail=_trail(),
        version=snapshot,
        fields=[Field("name", "Name", 'Letters, digits, "-" and "_".', required=True), *_fields({})],
        entry={},
        propose=propose,
        is_new=True,
    ).respond()


@blueprint.route("/networks/<name>/edit", methods=STEPS)
@editor
def edit(name: str) -> ResponseReturnValue:
    snapshot = Snapshot()
    entry = snapshot.network(name)
    return Form(
        title=f"Edit network {name}",
        trail=NetworkRow(name, entry).trail,
        version=snapshot,
        fields=_fields(entry),
        entry=entry,
        propose=lambda typed: _saving(name, typed),
        removal=url_for(".remove", name=name),
    ).respond()


@blueprint.route("/networks/<name>/remove", methods=STEPS)
@editor
def remove(name: str) -> ResponseReturnValue:
    snapshot = Snapshot()
    trail = NetworkRow(name, snapshot.network(name)).trail
    proposal = Proposal(make=setting((), _without(snapshot.root, name)), then=url_for(".index"))
    return offer(f"Remove network {name}", trail, snapshot, proposal)


def _trail() -> Trail:
    return [("Networks", url_for("networks.index"))]


def _saving(name: str, entry: Entry) -> Proposal:
    path = ("networks", name)
    return Proposal(make=setting(path, entry), then=url_for(".show", name=name), focus=path)


def _without(file: Entry, network: str) -> Entry:
    """The management addresses in a network go with it."""
    file = deepcopy(file)
    del file["networks"][network]
    for switch in filter(None, file["switches"].values()):
        if (switch.get("management") or {}).get("network") == network:
            del switch["management"]
    return file


def _fields(entry: Entry) -> list[Field]:
    return [
        Field(
            "kind",
            "Kind",
            "L2 is one Ethernet LAN across the sites. L3 routes between their subnets.",
            "l2",
            {"l2": "L2, bridged", "l3": "L3, routed"},
        ),
        Field(
            "topology",
            "Topology",
            "A mesh joins every member directly to every other, and needs no hub.",
            "hub-spoke",
            {"hub-spoke": "Hub and spoke", "mesh": "Mesh"},
        ),
        Field("description", "Description", shape=PROSE),
        Field(
            "aging" if entry.get("aging") else "ageing",
            "Ageing",
            "L2 only. How long a silent host's MAC is remembered: 5s to 18h.",
            "300s",
            folded=True,
        ),
        Field(
            "dhcp",
            "DHCP",
            "L2 only. Covers router advertisements too.",
            "shared",
            {"shared": "Shared by all sites", "local": "Kept at its site"},
            folded=True,
        ),
        Field(
            "bpdu", "Spanning-tree BPDUs", "L2 only.", "pass", {"pass": "Pass", "drop": "Drop"}, folded=True
        ),
        Field(
            "isolate_spokes",
            "Isolate spokes",
            "L2 only, and not in a mesh. Keeps spokes from reaching each other.",
            "false",
            YES_OR_NO,
            folded=True,
        ),
    ]
