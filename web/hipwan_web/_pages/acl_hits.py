"""What the switches have counted for the rules of one ACL."""

from collections import Counter

from hipwan_web._context import current_controller
from hipwan_web._pages.editing.rules import Hits
from hipwan_web._pages.editing.snapshot import Snapshot
from hipwan_web._pages.port_entries import PortRow


def count_hits(snapshot: Snapshot, network: str, kind: str, port: PortRow | None = None) -> Hits | None:
    """Summed over the switches of `port`. None if the rules have changed since `snapshot` was read."""
    controller = current_controller()
    report = controller.acls(network)
    if controller.export().revision != snapshot.revision:
        return None
    wanted = {_place(switch, port) for switch in port.switches} if port else {None}
    counts = Counter[int | None]()
    for acl in report.acls:
        place = acl.port and (acl.port.switch, acl.port.interface, acl.port.vlan or 0, bool(acl.port.trunk))
        if acl.kind == kind and place in wanted:
            counts.update({rule.number: rule.hits for rule in acl.rules})
    return Hits(by_rule=counts, silent=report.silent)


def _place(switch: str, port: PortRow) -> tuple[str, str, int, bool] | None:
    return switch, port.entry["interface"], int(port.entry.get("vlan") or 0), bool(port.entry.get("trunk"))
