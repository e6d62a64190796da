"""From a document to an intent: defaults are filled in and references checked."""

from collections import Counter
from collections.abc import Iterator

from hipwan_controller.intent._checks import find_faults
from hipwan_controller.intent._document import Document
from hipwan_controller.intent._model import (
    Firewall,
    FirewallRule,
    Intent,
    IpAcl,
    MacAcl,
    MacRule,
    Management,
    Network,
    Port,
    Redundancy,
    Role,
    Route,
    Switch,
)
from hipwan_controller.intent._problems import IntentError
from hipwan_controller.intent._schema import (
    FirewallEntry,
    IpAclEntry,
    MacAclEntry,
    NetworkEntry,
    NetworkFile,
    PortEntry,
    SwitchEntry,
)


def parse_intent(document: Document) -> Intent:
    """The intent that `document` states. Raises `IntentError` with every problem that it can see."""
    file = document.validate(NetworkFile)
    if file.switches is None:
        raise document.error(
            ("switches",), 'the file lists no switches; to remove every switch, write "switches: {}"'
        )
    switches = {name: _switch(name, entry, file.defaults) for name, entry in file.switches.items()}
    if faults := list(find_faults(file, switches, document.line_of)):
        raise IntentError(document.problem(*fault) for fault in faults)
    networks = {name: _network(name, entry) for name, entry in file.networks.items()}
    return Intent(
        switches=switches, networks=networks, firewall=_firewall(file.firewall), tokens=file.tokens.tokens
    )


def _switch(name: str, own: SwitchEntry, defaults: SwitchEntry) -> Switch:
    entry = defaults.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
    management = own.management
    return Switch(
        name=name,
        role=entry.role,
        endpoint=entry.endpoint,
        hubs=tuple(entry.hubs) if entry.role is Role.SPOKE else (),
        description=entry.description,
        edge_keying=entry.keying == "edge",
        metered=entry.link == "metered",
        detection_ms=entry.detection,
        hold_down_ms=entry.hold_down,
        management=Management(network=management.network, address=management.address) if management else None,
        ciphers=entry.ciphers,
        dh_groups=entry.dh_groups,
        # Their order means nothing, so that changing it is no change of intent.
        identities=tuple(sorted(entry.identities)),
        post_quantum=entry.post_quantum,
        rekey_interval_s=entry.rekey_interval,
        rekey_volume=entry.rekey_volume,
        keepalive_ms=entry.keepalive,
    )


def _network(name: str, entry: NetworkEntry) -> Network:
    # Sorted, so that moving lines about is no change of intent.
    ports = sorted(
        _ports(entry.ports), key=lambda port: (port.switch, port.interface, port.trunk, port.vlan or 0)
    )
    return Network(
        name=name,
        ports=tuple(ports),
        description=entry.description,
        mesh=entry.topology == "mesh",
        mac_acl=_mac_acl(entry.mac_acl),
        ageing_s=entry.ageing or entry.aging or Network.ageing_s,
        local_dhcp=entry.dhcp == "local",
        drop_bpdus=entry.bpdu == "drop",
        isolate_spokes=entry.isolate_spokes,
        routed=entry.routed,
        ip_acl=_ip_acl(entry.ip_acl),
    )


def _ports(entries: list[PortEntry]) -> Iterator[Port]:
    ranked = Counter[str]()
    for entry in entries:
        mac_acl, routes = _mac_acl(entry.mac_acl), _routes(entry)
        for switch in entry.switch:
            redundancy = None
            if group := entry.redundancy_group:
                redundancy = Redundancy(group=group, rank=ranked[group])
                ranked[group] += 1
            yield Port(
                switch=switch,
                interface=entry.interface,
                vlan=entry.vlan,
                trunk=entry.trunk,
                rate_limit=entry.rate_limit,
                broadcast_limit=entry.broadcast_limit,
                mac_limit=entry.mac_limit,
                mac_acl=mac_acl,
                redundancy=redundancy,
                gateways=entry.gateways,
                routes=routes,
                preference=entry.preference,
                router_advertisements=entry.router_advertisements,
            )


def _routes(port: PortEntry) -> tuple[Route, ...]:
    routes = (
        Route(to=entry.prefix, via=entry.via, preference=entry.preference or port.preference)
        for entry in port.routes
    )
    return tuple(sorted(routes, key=lambda route: (route.to.version, route.to)))


def _mac_acl(entry: MacAclEntry | None) -> MacAcl | None:
    if entry is None:
        return None
    rules = tuple(
        MacRule(
            action=rule.action,
            src=rule.sides[0],
            dst=rule.sides[1],
            both_ways=bool(rule.between),
            ethertype=rule.ethertype,
            vlan=rule.vlan,
        )
        for rule in entry.rules
    )
    return MacAcl(default=entry.default, rules=rules)


def _ip_acl(entry: IpAclEntry | None) -> IpAcl | None:
    return IpAcl(default=entry.default, rules=tuple(each.rule for each in entry.rules)) if entry else None


def _firewall(entry: FirewallEntry) -> Firewall:
    rules = tuple(FirewallRule(action=rule.action, a=rule.sides[0], b=rule.sides[1]) for rule in entry.rules)
    return Firewall(default=entry.default, rules=rules)
