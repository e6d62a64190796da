"""What a user's switch keeps: the client key, and the services for which the user wants it used."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from hipwan_agent._error import AgentError
from hipwan_agent._home import write_durably
from hipwan_channel import ChannelError, ClientKey, Service, decode, encode

_FORMAT = 1
_GET_ONE = "get one with `hipwan login`, or on the controller's page Remote access"


@dataclass(frozen=True, kw_only=True)
class Wallet:
    format: int = _FORMAT
    key: ClientKey
    discovered: tuple[Service, ...] = ()
    """What DNS has announced. None of it gets a token until it is chosen."""
    chosen: tuple[Service, ...] = ()
    """Each as it was when the user chose it."""

    def key_for(self, service: Service) -> bytes | None:
        return next((each.key for each in self.key.keys if each.gateway == service.gateway), None)

    def offers(self) -> dict[str, Service]:
        """What the controller said at signing in goes before what DNS says."""
        return {service.name: service for service in (*self.discovered, *self.key.services)}

    def with_discovered(self, services: Iterable[Service]) -> "Wallet":
        return replace(self, discovered=tuple(services))

    def allowing(self, names: Iterable[str]) -> "Wallet":
        offers, chosen = self.offers(), {service.name: service for service in self.chosen}
        for name in names:
            if name not in offers:
                raise _unknown(name, offers)
            if self.key_for(offers[name]) is None:
                raise AgentError(
                    f'your key is not for gateway "{offers[name].gateway}", behind which "{name}" is; '
                    "sign in again once you have been given access"
                )
            chosen[name] = offers[name]
        return replace(self, chosen=tuple(chosen.values()))

    def denying(self, names: Iterable[str]) -> "Wallet":
        known = self.offers().keys() | {service.name for service in self.chosen}
        if unknown := (denied := set(names)) - known:
            raise _unknown(min(unknown), known)
        return replace(self, chosen=tuple(service for service in self.chosen if service.name not in denied))


def with_key(old: Wallet | None, key: ClientKey) -> Wallet:
    """What was chosen at signing in becomes the choice. If there was none, that user's last stays."""
    wallet = Wallet(key=key)
    if old and old.key.user == key.user:
        kept = tuple(s for s in old.chosen if key.chosen is None and wallet.key_for(s))
        wallet = replace(old, key=key, chosen=kept)
    return wallet.allowing(key.chosen or ())


def read_key(data: bytes, filename: str) -> ClientKey:
    try:
        key = decode(ClientKey, data)
    except ChannelError as error:
        raise AgentError(f"{filename} is not a client key, or not all of one; {_GET_ONE}") from error
    if key.format > _FORMAT:
        raise AgentError(f"{filename} comes from a newer controller; upgrade this agent")
    return key


def load(file: Path) -> Wallet | None:
    try:
        wallet = decode(Wallet, file.read_bytes())
    except FileNotFoundError:
        return None
    except ChannelError as error:
        raise AgentError(f"{file} is damaged ({error}); delete it, and install a key again") from error
    if wallet.format > _FORMAT:
        raise AgentError(f"{file} was written by a newer agent; upgrade this one")
    return wallet


def require(file: Path) -> Wallet:
    if wallet := load(file):
        return wallet
    raise AgentError(f"no client key is installed; {_GET_ONE}, and run `hipwan-agent tokens install FILE`")


def save(file: Path, wallet: Wallet) -> None:
    write_durably(file, encode(wallet))


def _unknown(name: str, known: Iterable[str]) -> AgentError:
    near = get_close_matches(name, list(known), n=1)
    remedy = f'did you mean "{near[0]}"?' if near else "`hipwan-agent tokens status` lists those that are"
    return AgentError(f'no service "{name}" is known; {remedy}')
