"""Which switches may hold a tunnel."""

from flask import url_for

from hipwan_web._pages.editing.fields import Field
from hipwan_web._pages.editing.routing import editor_pages
from hipwan_web._pages.editing.rules import ACTION, RuleList, add_routes
from hipwan_web._pages.editing.snapshot import Snapshot

blueprint = editor_pages("firewall", section="firewall")


def _firewall() -> RuleList:
    snapshot = Snapshot()
    switches, hint = snapshot.entry("switches"), "A switch's name or HIT."
    return RuleList(
        snapshot=snapshot,
        path=("firewall",),
        name="the firewall",
        trail=[("Firewall", url_for("firewall.index"))],
        fields=[
            ACTION,
            Field("src", "One switch", hint, "any", suggestions=switches),
            Field("dst", "Other switch", hint, "any", suggestions=switches),
        ],
        template="firewall/index.html",
        both_ways=True,
    )


add_routes(blueprint, _firewall, "/firewall")
