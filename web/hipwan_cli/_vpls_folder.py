"""What the folder of one hip-vpls switch says."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv6Address
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from hipwan_cli._vpls_config import ConfigError, Setting, read_config
from hipwan_controller.intent import Endpoint, Interface, Mac, MacPattern, Problem, Verdict, quote
from hipwan_hip import HipError, PublicIdentity
from hipwan_hip._identity import hit_of_pem

MacPair = tuple[int, int]
"""Source, then destination."""
EXACT = (1 << 48) - 1

_T = TypeVar("_T")
_MAX_MIB = 4
_PLACES = (".", "config", "hiplib/config")
_NAME, _INTERFACE = "controller.switch_name", "switch.l2interface"
_NAMED_BY = {
    "hosts": "resolver.hosts_file",
    "mesh": "switch.mesh",
    "rules": "firewall.rules_file",
    "acl": "firewall.acl_file",
    "public.pem": "security.public_key",
    "private.pem": "security.private_key",
}
_NEW_KEY = "enrol this switch without --key, which gives it a new HIT"
_MACS, _ENDPOINTS, _INTERFACES = (TypeAdapter[Any](kind) for kind in (Mac, Endpoint, Interface))


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    """With any of these, nothing is converted."""
    warnings: list[str] = field(default_factory=list)

    def refuse(self, path: Path, line: int, message: str) -> None:
        self.problems.append(Problem(filename=str(path), line=line, message=message))


@dataclass(frozen=True, kw_only=True)
class Folder:
    path: Path
    name: str
    """As it was written, and so perhaps not valid."""
    interface: str
    hit: IPv6Address
    """The one by which the files know this switch."""
    hosts: dict[IPv6Address, str]
    peers: frozenset[IPv6Address]
    """Those that it sent its LAN's frames to."""
    admitted: frozenset[IPv6Address]
    """Those whose HIP packets it took."""
    acl: dict[MacPair, Verdict] | None
    """For the frames from its own LAN. None lets all of them pass."""
    other_settings: frozenset[str]


def read_folder(given: Path, findings: Findings) -> Folder | None:
    """None comes with a problem among the findings."""
    for place in _PLACES:
        if (given / place / "config.py").is_file():
            return _Reader(given, given / place, findings).folder()
    findings.refuse(given / "config.py", 1, "there is no such file; name the folder of each switch")
    return None


class _Reader:
    def __init__(self, given: Path, path: Path, findings: Findings) -> None:
        self._given, self._path, self._findings = given, path, findings
        self._config = path / "config.py"
        self._settings: dict[str, Setting] = {}
        self._warn = findings.warnings.append

    def folder(self) -> Folder | None:
        before = len(self._findings.problems)
        self._read_config()
        if len(self._findings.problems) > before:
            return None
        interface = self._interface()
        hosts = dict(self._rows("hosts", "HIT ADDRESS", _hit, _address))
        mesh = list(self._rows("mesh", "OWN-HIT PEER-HIT", _hit, _hit))
        rules = list(self._rows("rules", "HIT HIT allow|deny", _hit, _hit, _verdict))
        acl = self._acl()
        if len(self._findings.problems) > before or not (hit := self._own_hit({own for own, _ in mesh})):
            return None
        if foreign := sum(own != hit for own, _ in mesh):
            self._warn(f"{self._file('mesh')}: lines that do not start with {hit} are left out: {foreign}")
        self._mention_other_files()
        # A switch judged only the packets that came to it, and by the first line that matched.
        verdicts = {sender: verdict for sender, receiver, verdict in reversed(rules) if receiver == hit}
        return Folder(
            path=self._path,
            name=self._name(),
            interface=interface,
            hit=hit,
            hosts=hosts,
            peers=frozenset(peer for own, peer in mesh if own == hit and peer != hit),
            admitted=frozenset(sender for sender, verdict in verdicts.items() if verdict is Verdict.ALLOW),
            acl=acl,
            other_settings=frozenset(self._settings) - {_NAME, _INTERFACE, *_NAMED_BY.values()},
        )

    def _read_config(self) -> None:
        if (text := self._text(self._config)) is None:
            return
        try:
            config = read_config(text)
        except ConfigError as error:
            self._findings.refuse(self._config, error.line, str(error))
            return
        self._settings = config.settings
        for line in config.code_lines:
            self._warn(f"{self._config}:{line}: this statement is not run; check that it changed no setting")

    def _setting(self, name: str) -> str | None:
        return self._settings[name].text if name in self._settings else None

    def _name(self) -> str:
        if name := self._setting(_NAME):
            return name
        whole = self._given.resolve().as_posix()
        name = PurePosixPath(re.sub(r"(/hiplib)?/config$", "", whole)).name
        self._warn(f"{self._config}: no string gives {_NAME}, so the switch is named after its folder")
        return name

    def _interface(self) -> str:
        setting = self._settings.get(_INTERFACE, Setting(1, None))
        try:
            if setting.text is None:
                raise ValueError(f'no string gives {_INTERFACE}; write the LAN\'s interface, as in "eth1"')
            return str(_checked(_INTERFACES, setting.text))
        except ValueError as error:
            self._findings.refuse(self._config, setting.line, str(error))
            return ""

    def _acl(self) -> dict[MacPair, Verdict] | None:
        # Versions without MAC ACLs have neither the setting nor the file.
        if _NAMED_BY["acl"] not in self._settings and not self._file("acl").exists():
            return None
        rows = self._rows("acl", "SOURCE-MAC DESTINATION-MAC allow|deny", _mac, _mac, _verdict)
        return {(src, dst): verdict for src, dst, verdict in rows}

    def _own_hit(self, in_mesh: set[IPv6Address]) -> IPv6Address | None:
        of_key = self._hit_of_key()
        if of_key and (of_key in in_mesh or not in_mesh):
            return of_key
        if len(in_mesh) != 1:
            message = "neither this file nor public.pem tells the switch's own HIT; start each line with it"
            self._findings.refuse(self._file("mesh"), 1, message)
            return None
        (own,) = in_mesh
        if of_key:
            self._warn(
                f"{self._file('public.pem')}: its HIT is {of_key}, but mesh calls this switch {own}; "
                "the lines are read by the latter, so check that the key is this switch's"
            )
        return own

    def _hit_of_key(self) -> IPv6Address | None:
        path = self._file("public.pem")
        if not path.exists():
            self._warn(f"{path}: there is no such file, so the switch's HIT cannot be checked")
            return None
        pem, hit = (self._text(path) or "").encode(), None
        try:
            hit = hit_of_pem(pem)
            PublicIdentity.from_pem(pem)
        except HipError as error:
            self._warn(f"{path}: {str(error).partition(';')[0]}; {_NEW_KEY}")
        return hit

    def _mention_other_files(self) -> None:
        known = {self._config.name, "__init__.py", "__pycache__", *(self._file(n).name for n in _NAMED_BY)}
        names = sorted(each.name for each in self._path.iterdir())
        if others := [name for name in names if name not in known and not name.startswith(".")]:
            self._warn(f"{self._path}: not read, and so not carried over: {', '.join(others)}")

    def _file(self, usual: str) -> Path:
        """A path in config.py is one on the switch, so only its last part is taken."""
        renamed = self._path / PurePosixPath(self._setting(_NAMED_BY[usual]) or usual).name
        return renamed if renamed.is_file() else self._path / usual

    def _rows(self, usual: str, form: str, *columns: Callable[[str], Any]) -> Iterator[Any]:
        path = self._file(usual)
        if not path.exists():
            effect = ", which denies everything" if _verdict in columns else ""
            self._warn(f"{path}: there is no such file, so it counts as empty{effect}")
            return
        for number, line in enumerate((self._text(path) or "").split("\n"), 1):
            if not (words := line.partition("#")[0].split()):
                continue
            try:
                if len(words) != len(columns):
                    raise ValueError(
                        f'expected "{form}", with spaces between, but found {quote(line.strip())}'
                    )
                yield tuple(read(word) for read, word in zip(columns, words, strict=True))
            except ValueError as error:
                self._findings.refuse(path, number, str(error))

    def _text(self, path: Path) -> str | None:
        try:
            with path.open("rb") as file:
                data = file.read((_MAX_MIB << 20) + 1)
        except OSError as error:
            self._findings.refuse(path, 1, f"cannot read it ({error.strerror}); make it a readable file")
            return None
        if len(data) > _MAX_MIB << 20:
            self._findings.refuse(path, 1, f"the file is larger than {_MAX_MIB} MiB; is it the right one?")
            return None
        # All that counts is ASCII, so a comment in some other encoding does no harm.
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))


def _checked(kind: TypeAdapter[_T], text: str) -> _T:
    """Read a value as the network file would."""
    try:
        return kind.validate_python(text)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _hit(word: str) -> IPv6Address:
    bare = word.removesuffix("/128").removeprefix("[").removesuffix("]")
    try:
        return IPv6Address(
            int(bare, 16) if re.fullmatch("[0-9A-Fa-f]{32}", bare) else IPv6Address(bare).packed
        )
    except ValueError:
        raise ValueError(f"{quote(word)} cannot be a HIT; write it as an IPv6 address") from None


def _address(word: str) -> str:
    if word.count(":") == 1 or "]:" in word:
        raise ValueError(f"{quote(word)} cannot be an address; write an IP address or a name, with no port")
    return str(_checked(_ENDPOINTS, word).host)


def _mac(word: str) -> int:
    try:
        pattern: MacPattern = _checked(_MACS, word)
    except ValueError:
        pattern = MacPattern()
    if pattern.mask != EXACT:
        raise ValueError(f'{quote(word)} cannot be a MAC address; write it as "02:00:00:00:00:01"')
    return pattern.address


def _verdict(word: str) -> Verdict:
    try:
        return Verdict(word.lower())
    except ValueError:
        raise ValueError(f'{quote(word)} cannot be a verdict; write "allow" or "deny"') from None
