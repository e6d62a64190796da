"""Who may open a connection to whom in a network."""

from flask import url_for

from hipwan_web._pages.acl_hits import count_hits
from hipwan_web._pages.editing.fields import LIST, Field
from hipwan_web._pages.editing.routing import editor_pages
from hipwan_web._pages.editing.rules import ACTION, RuleList, add_routes, direction
from hipwan_web._pages.editing.snapshot import Snapshot
from hipwan_web._pages.networks import NetworkRow

blueprint = editor_pages("ip_acl", section="networks")

_ADDRESSES = "Addresses and prefixes, as in 198.18.1.10, 198.18.2.0/24."
_FIELDS = (
    ACTION,
    Field("src", "Source", _ADDRESSES, "any", shape=LIST),
    Field("dst", "Destination", _ADDRESSES, "any", shape=LIST),
    direction("The source connects", "Either side connects"),
    Field(
        "protocol",
        "Protocol",
        "Names or numbers, as in tcp, udp.",
        "any",
        suggestions=("tcp", "udp", "tcp, udp", "icmp"),
        shape=LIST,
    ),
    Field("port", "Port", "For tcp and udp, as in 502, 1000-2000.", "any", shape=LIST),
    Field("source_port", "Source port", default="any", shape=LIST, folded=True),
)


def _acl(name: str) -> RuleList:
    snapshot = Snapshot()
    network = NetworkRow(name, snapshot.network(name))
    return RuleList(
        snapshot=snapshot,
        path=("networks", name, "ip_acl"),
        name=f"{name}'s IP ACL",
        trail=[*network.trail, ("IP ACL", url_for("ip_acl.index", name=name))],
        fields=_FIELDS,
        template="networks/ip_acl.html",
        context={"network": network},
        count=lambda: count_hits(snapshot, name, "ip"),
    )


add_routes(blueprint, _acl, "/networks/<name>/ip-acl")
