"""From the folders of hip-vpls switches to one network file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, count
from pathlib import Path

from hipwan_cli._vpls_acl import port_acls
from hipwan_cli._vpls_folder import Findings, Folder, read_folder
from hipwan_controller.intent import (
    ANY_SWITCH,
    IntentError,
    MacAcl,
    parse_intent,
    quote,
    read_document,
    rule_text,
)

_MAX_NAME = 63
_YAML_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}

_Warn = Callable[[str], None]


def convert(paths: Sequence[Path]) -> tuple[str, list[str]]:
    """The network file, and warnings of what it leaves out. Raises `IntentError` with every bad line."""
    findings = Findings()
    distinct = {path.resolve(): path for path in paths}
    folders = [folder for _, path in sorted(distinct.items()) if (folder := read_folder(path, findings))]
    holders = {folder.hit: folder for folder in reversed(folders)}
    for folder in folders:
        if (first := holders[folder.hit]) is not folder:
            message = f"{first.path} has the same HIT, {folder.hit}; name one folder for each switch"
            findings.refuse(folder.path / "public.pem", 1, message)
    if findings.problems:
        raise IntentError(findings.problems)
    warn = findings.warnings.append
    text = "".join(f"{line}\n" for line in _Conversion(_named(folders, warn), warn).lines())
    # The format's limits, as on the number of rules, are known only to its parser.
    parse_intent(read_document(text.encode(), "the converted file"))
    return text, findings.warnings


def _named(folders: Sequence[Folder], warn: _Warn) -> dict[str, Folder]:
    named, taken = {}, {ANY_SWITCH}
    # A name that can stay as it is has the first claim.
    for folder in sorted(folders, key=lambda folder: _valid(folder.name) != folder.name):
        name, numbers = _valid(folder.name), count(2)
        while name.lower() in taken:
            suffix = f"-{next(numbers)}"
            name = _valid(folder.name)[: _MAX_NAME - len(suffix)] + suffix
        if name != folder.name:
            cause = "is taken" if _valid(folder.name) == folder.name else "cannot be a name here"
            warn(f'{folder.path / "config.py"}: {quote(folder.name)} {cause}, so the switch is "{name}"')
        taken.add(name.lower())
        named[name] = folder
    return dict(sorted(named.items()))


def _valid(name: str) -> str:
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.sub(r"[^A-Za-z0-9_-]+", "-", plain).strip("-_")[:_MAX_NAME].rstrip("-_") or "switch"


class _Conversion:
    def __init__(self, folders: Mapping[str, Folder], warn: _Warn) -> None:
        self._folders, self._warn = folders, warn

    def lines(self) -> Iterator[str]:
        self._mention_what_is_left_out()
        yield "switches:"
        for name, folder in self._folders.items():
            yield f"  {_scalar(name)}:"
            yield f'    description: "From hip-vpls, HIT {folder.hit}"'
            if endpoint := self._endpoint(name):
                yield f"    endpoint: {_scalar(endpoint)}"
        yield from ("", "networks:")
        network_of: dict[str, str] = {}
        for number, members in enumerate(self._meshes(), 1):
            network = "vpls" if number == 1 else f"vpls-{number}"
            network_of |= dict.fromkeys(members, network)
            yield from self._network(network, members)
        # Within a mesh, only the firewall can keep two switches apart.
        tunnels = [
            f"    - {{action: allow, between: [{_scalar(a)}, {_scalar(b)}]}}"
            for a, b in combinations(self._folders, 2)
            if self._admitted(a, b) and (self._meshed(a, b) or network_of[a] != network_of[b])
        ]
        yield from ("", "firewall:", "  default: deny", "  rules:" if tunnels else "  rules: []", *tunnels)

    def _lists(self, name: str, peer: str) -> bool:
        return self._folders[peer].hit in self._folders[name].peers

    def _meshed(self, a: str, b: str) -> bool:
        """One line was enough, since the other switch learned where to send its answers."""
        return self._lists(a, b) or self._lists(b, a)

    def _admits(self, name: str, peer: str) -> bool:
        return self._folders[peer].hit in self._folders[name].admitted

    def _admitted(self, a: str, b: str) -> bool:
        """A base exchange has packets in both directions."""
        return self._admits(a, b) and self._admits(b, a)

    def _meshes(self) -> Iterator[list[str]]:
        left = list(self._folders)
        while left:
            members = [left.pop(0)]
            for member in members:
                members += [name for name in left if self._meshed(member, name)]
                left = [name for name in left if name not in members]
            yield sorted(members)

    def _network(self, network: str, members: list[str]) -> Iterator[str]:
        self._mention_gaps(network, members)
        peers = {a: [b for b in members if self._meshed(a, b) and self._admitted(a, b)] for a in members}
        acls = port_acls({name: self._folders[name].acl for name in members}, peers, self._warn)
        agreed = len(set(acls.values())) == 1
        yield from (f"  {network}:", "    kind: l2", "    topology: mesh", "    ports:")
        for name in members:
            switch, interface = _scalar(name), _scalar(self._folders[name].interface)
            if agreed or not (acl := acls[name]):
                yield f"      - {{switch: {switch}, interface: {interface}}}"
            else:
                yield from (f"      - switch: {switch}", f"        interface: {interface}")
                yield from (f"        {line}" for line in _acl_lines(acl))
        if agreed and (acl := acls[members[0]]):
            yield from (f"    {line}" for line in _acl_lines(acl))

    def _mention_gaps(self, network: str, members: list[str]) -> None:
        if len(members) == 1:
            self._warn(f"no mesh joins {members[0]} to another switch, so it is alone in network {network}")
        apart = "the firewall keeps them apart, and an alarm will say so until you allow the pair"
        for a, b in combinations(members, 2):
            sides = ((a, b), (b, a))
            if not self._meshed(a, b):
                self._warn(f"network {network} is a partial mesh, which does not join {a} and {b}; {apart}")
            elif refusing := [name for name, peer in sides if not self._admits(name, peer)]:
                self._warn(f"the rules of {' and '.join(refusing)} let no tunnel join {a} and {b}; {apart}")
            else:
                for name, peer in (side for side in sides if not self._lists(*side)):
                    self._warn(
                        f"the mesh of {peer} lists {name}, but not the reverse; a tunnel has no direction "
                        f"here, so the broadcasts of {name} now reach {peer} too"
                    )

    def _endpoint(self, name: str) -> str | None:
        own = self._folders[name]
        # Behind a port forward, only the others know the address that works.
        others = [
            folder for folder in self._folders.values() if folder is not own and own.hit in folder.hosts
        ]
        votes = Counter(folder.hosts[own.hit] for folder in others or [own] if own.hit in folder.hosts)
        usable = [address for address, _ in votes.most_common()]
        outcome = f"its endpoint is {usable[0]}" if usable else "peers will use the address that it reports"
        if not votes:
            self._warn(f"no hosts file has an address for {name}; {outcome}")
        if len(usable) > 1:
            self._warn(f"the hosts files give {name} different addresses, {' and '.join(usable)}; {outcome}")
        return usable[0] if usable else None

    def _mention_what_is_left_out(self) -> None:
        folders = self._folders.values()
        named = {hit for folder in folders for hit in (*folder.peers, *folder.admitted, *folder.hosts)}
        for hit in sorted(named - {folder.hit for folder in folders}):
            where = next((f" at {folder.hosts[hit]}" for folder in folders if hit in folder.hosts), "")
            self._warn(f"the peer {hit}{where} has no folder, and is left out; name its folder too")
        # Only the names, since one of the values is a secret.
        if settings := sorted({setting for folder in folders for setting in folder.other_settings}):
            self._warn(f"these settings of config.py are not carried over: {', '.join(settings)}")


def _acl_lines(acl: MacAcl) -> Iterator[str]:
    yield from ("mac_acl:", f"  default: {acl.default}", "  rules:" if acl.rules else "  rules: []")
    yield from (f"    - {rule_text(rule)}" for rule in acl.rules)


def _scalar(text: str) -> str:
    """A valid name, interface or address, quoted where some YAML tool would not take it for text."""
    is_plain = text.count(".") == 3 or (text[0].isalpha() and text.lower() not in _YAML_WORDS)
    return text if is_plain and ":" not in text else f'"{text}"'
