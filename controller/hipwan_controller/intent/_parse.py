"""From a document to an intent: defaults are filled in and references checked."""

from collections.abc import Iterable, Iterator, Mapping

from hipwan_controller.intent._document import Document
from hipwan_controller.intent._model import Intent, Network, Port, Role, Switch
from hipwan_controller.intent._problems import IntentError, KeyPath, quote, suggest, unsupported
from hipwan_controller.intent._schema import NetworkEntry, NetworkFile, SwitchEntry

_Faults = Iterator[tuple[KeyPath, str]]

# Looking for a near miss takes time in proportion to the number of switches.
_SUGGESTIONS = 50


def parse_intent(document: Document) -> Intent:
    """The intent that `document` states. Raises `IntentError` with every problem that it can see."""
    file = document.validate(NetworkFile)
    if file.switches is None:
        raise document.error(
            ("switches",), 'the file lists no switches; to remove every switch, write "switches: {}"'
        )
    switches = {name: _switch(name, entry, file.defaults) for name, entry in file.switches.items()}
    checks = _Checks(switches)
    faults = [
        *_lookalikes("switches", switches),
        *_lookalikes("networks", file.networks),
        *checks.one_hub(),
        *checks.defaults(file.defaults),
        *(fault for name, entry in file.switches.items() for fault in checks.switch(name, entry)),
        *(fault for name, entry in file.networks.items() for fault in checks.network(name, entry)),
    ]
    if faults:
        raise IntentError(document.problem(*fault) for fault in faults)
    networks = {name: _network(name, entry) for name, entry in file.networks.items()}
    return Intent(switches=switches, networks=networks)


def _switch(name: str, own: SwitchEntry, defaults: SwitchEntry) -> Switch:
    entry = defaults.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
    return Switch(
        name=name,
        role=entry.role,
        endpoint=entry.endpoint,
        hubs=tuple(entry.hubs) if entry.role is Role.SPOKE else (),
        description=entry.description,
    )


def _network(name: str, entry: NetworkEntry) -> Network:
    # Sorted, so that moving lines about is no change of intent.
    places = sorted((switch, port.interface) for port in entry.ports for switch in port.switch)
    ports = tuple(Port(switch=switch, interface=interface) for switch, interface in places)
    return Network(name=name, ports=ports, description=entry.description)


def _lookalikes(section: str, names: Iterable[str]) -> _Faults:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(name.lower(), name)) != name:
            yield (section, name), f"{quote(name)} differs from {quote(other)} only in case; rename one"


class _Checks:
    def __init__(self, switches: Mapping[str, Switch]) -> None:
        self._switches = switches
        self._hubs = [name for name, switch in switches.items() if switch.role is Role.HUB]
        self._network_on: dict[tuple[str, str], str] = {}
        self._undefined_so_far = 0

    def one_hub(self) -> _Faults:
        for name in self._hubs[1:]:
            message = (
                f"{unsupported('a second hub')}; {quote(self._hubs[0])} is one, so make {quote(name)} a spoke"
            )
            yield ("switches", name, "role"), message

    def defaults(self, entry: SwitchEntry) -> _Faults:
        if entry.endpoint:
            yield ("defaults", "endpoint"), "an endpoint belongs to one hub; move it there"
        yield from self._chosen_hubs(("defaults", "hubs"), entry.hubs)

    def switch(self, name: str, entry: SwitchEntry) -> _Faults:
        path = ("switches", name)
        is_hub = self._switches[name].role is Role.HUB
        if entry.endpoint and not is_hub:
            message = (
                f'{quote(name)} is a spoke, and only a hub has an endpoint; remove it or add "role: hub"'
            )
            yield (*path, "endpoint"), message
        if entry.hubs and is_hub:
            yield (*path, "hubs"), f'{quote(name)} is a hub, and only a spoke has "hubs"; remove them'
        else:
            yield from self._chosen_hubs((*path, "hubs"), entry.hubs)

    def network(self, name: str, entry: NetworkEntry) -> _Faults:
        for index, port in enumerate(entry.ports):
            path = ("networks", name, "ports", index, "switch")
            if not port.switch:
                yield path, "the list of switches is empty; name one or remove the port"
            for position, switch in enumerate(port.switch):
                yield from self._port((*path, position), name, switch, port.interface)
        members = {switch for port in entry.ports for switch in port.switch if switch in self._switches}
        if len(members) > 1 and not self._hubs:
            message = (
                f'network {quote(name)} spans several switches but there is no hub; give one "role: hub"'
            )
            yield ("networks", name), message

    def _port(self, path: KeyPath, network: str, switch: str, interface: str) -> _Faults:
        if switch not in self._switches:
            yield path, self._undefined(switch)
        elif other := self._network_on.get((switch, interface)):
            message = f"interface {quote(interface)} of {quote(switch)} is already in network {quote(other)}"
            yield path, f"{message}; use each interface once"
        else:
            self._network_on[switch, interface] = network

    def _chosen_hubs(self, path: KeyPath, hubs: list[str]) -> _Faults:
        seen = set()
        for index, hub in enumerate(hubs):
            if hub not in self._switches:
                yield (*path, index), self._undefined(hub)
            elif self._switches[hub].role is not Role.HUB:
                yield (*path, index), f'{quote(hub)} is not a hub; name one that has "role: hub"'
            elif hub in seen:
                yield (*path, index), f"hub {quote(hub)} is listed twice; keep one"
            seen.add(hub)

    def _undefined(self, name: str) -> str:
        self._undefined_so_far += 1
        choices = self._switches if self._undefined_so_far <= _SUGGESTIONS else ()
        remedy = suggest(name, choices, otherwise='add it under "switches"')
        return f"switch {quote(name)} is not defined; {remedy}"
