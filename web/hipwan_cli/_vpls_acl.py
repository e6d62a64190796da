"""From the `acl` files of one hip-vpls network to an ACL for each port.

A file judged only the frames from its own LAN, whereas a port's ACL also judges those that leave by the port.
So each port must allow what its peers' files allowed as well. Every line names one exact pair of MACs: once
the last line for each pair is known, their order means nothing.
"""

from collections.abc import Callable, Collection, Mapping

from hipwan_cli._vpls_folder import EXACT, MacPair
from hipwan_controller.intent import MacAcl, MacPattern, MacRule, Verdict

_BROADCAST = EXACT
_GROUP_BIT = 1 << 40

_File = Mapping[MacPair, Verdict]


def port_acls(
    files: Mapping[str, _File | None], peers: Mapping[str, Collection[str]], warn: Callable[[str], None]
) -> dict[str, MacAcl | None]:
    """Both mappings are by switch, and `peers` are those with which it exchanges frames."""
    allowed = {name: _with(Verdict.ALLOW, file) for name, file in files.items()}
    denied = {name: _with(Verdict.DENY, file) for name, file in files.items()}
    denied_anywhere = set[MacPair]().union(*denied.values())
    acls: dict[str, MacAcl | None] = dict.fromkeys(files)
    for name in (name for name, file in files.items() if file is not None):
        own = allowed[name]
        arriving = set[MacPair]().union(*(allowed[peer] for peer in peers[name]))
        if unfiltered := sorted(peer for peer in peers[name] if files[peer] is None):
            # To let in all that such a peer sent would be to let everything out too.
            arriving |= {(dst, src) for src, dst in own if not dst & _GROUP_BIT}
            warn(
                f"{name} took every frame from {', '.join(unfiltered)}, where there is no acl; it now takes "
                "only the listed pairs and the answers to its own, so add rules for anything else"
            )
        if not own:
            warn(f"the acl of {name} allows nothing, so no frame left its LAN; check that this is meant")
        if disputed := arriving & denied[name]:
            warn(
                f"the acl of {name} denies {_some(disputed)}, which a peer could send; such frames now "
                f"neither enter nor leave at {name}, so remove the rule if their source is at another site"
            )
        if gained := arriving - own - denied[name]:
            warn(
                f"{name} must let in {_some(gained)}, which its own acl did not allow; an ACL here holds in "
                f"both directions, so such frames would also pass if their source moved to {name}"
            )
        passing = (own | arriving) - denied[name]
        # Denials come first, or an allowing rule would let ARP past them.
        rules = (*_rules(Verdict.DENY, denied_anywhere - passing), *_rules(Verdict.ALLOW, passing))
        acls[name] = MacAcl(default=Verdict.DENY, rules=rules)
    pairs = set[MacPair]().union(*allowed.values())
    listed = pairs | denied_anywhere
    if mute := {(src, dst) for src, dst in pairs if not dst & _GROUP_BIT and (src, _BROADCAST) not in listed}:
        warn(
            f"the acl files allow {_some(mute)}, but no broadcast from the source, so its ARP requests were "
            "dropped; a rule here lets ARP and neighbour discovery pass with it, and no other broadcast"
        )
    return acls


def _with(verdict: Verdict, file: _File | None) -> set[MacPair]:
    return {pair for pair, last in (file or {}).items() if last is verdict}


def _rules(action: Verdict, pairs: set[MacPair]) -> list[MacRule]:
    return [
        MacRule(
            action=action,
            src=MacPattern(address=src, mask=EXACT),
            dst=MacPattern(address=dst, mask=EXACT),
            both_ways=src != dst and (dst, src) in pairs,
        )
        for src, dst in sorted(pairs)
        if src <= dst or (dst, src) not in pairs
    ]


def _some(pairs: set[MacPair]) -> str:
    first = " to ".join(mac.to_bytes(6).hex(":") for mac in min(pairs))
    return f"{first} and {len(pairs) - 1} more" if len(pairs) > 1 else first
