"""The `hipwan-hip` command."""

import contextlib
import errno
import json
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from ipaddress import AddressValueError, IPv4Address, IPv6Address
from pathlib import Path
from typing import TypeVar

import click

from ._actions import HIP_PORT, Closed, Endpoint, Established, Failed
from ._driver import Driver, Event
from ._error import HipError
from ._hit import Hit, has_known_suite
from ._identity import KeyType, PrivateIdentity, hit_of_pem
from ._sockets import Address, RawSocket, UdpSocket, resolve

_Loaded = TypeVar("_Loaded")

_ANY: dict[int, Address] = {4: IPv4Address(0), 6: IPv6Address(0)}
_LARGEST_KEY_FILE = 1 << 16
_CLOSE_WAIT = 2.0
# Anyone may connect to a listener and never close.
_ASSOCIATIONS_KEPT = 10_000

_path = click.Path(path_type=Path, readable=False)
_seconds = click.FloatRange(min=0, min_open=True)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
_key_option = click.option(
    "--key", required=True, type=_path, metavar="FILE", help="This host's private key."
)
_raw_option = click.option("--raw", is_flag=True, help="Use IP protocol 139, not UDP. Needs root.")
_verbose_option = click.option("--verbose", is_flag=True, help="Say on stderr why each packet is refused.")


def main() -> None:
    """Run the command. Every failure is one line on stderr."""
    try:
        _commands.main(prog_name="hipwan-hip", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "hipwan-hip"
        click.echo(f"hipwan-hip: {error.format_message()} See `{command} --help`.", err=True)
        sys.exit(2)
    except HipError as error:
        sys.exit(f"hipwan-hip: {error}")
    except click.Abort:
        sys.exit(128 + signal.SIGINT)


@click.group(no_args_is_help=False, context_settings={"help_option_names": ["-h", "--help"]})
def _commands() -> None:
    """Make HIPv2 identities, and run base exchanges with them."""


@_commands.command()
@click.argument("keyfile", type=_path)
@click.option(
    "--type",
    "key_type",
    type=click.Choice([each.value for each in KeyType]),
    default=KeyType.P384.value,
    show_default=True,
    help="ECDSA on that curve, or RSA with 3072 bits.",
)
@_json_option
def keygen(keyfile: Path, key_type: str, as_json: bool) -> None:
    """Write a new private key to KEYFILE, and print its HIT."""
    identity = PrivateIdentity.generate(KeyType(key_type))
    try:
        _create_private(keyfile, identity.to_pem())
    except FileExistsError:
        raise HipError(f"{keyfile} exists, and a key is never overwritten; name another file") from None
    except OSError as error:
        raise HipError(f"cannot write {keyfile}: {error.strerror}; name a file that you may create") from None
    _print(as_json, str(identity.hit), {"hit": str(identity.hit), "type": key_type, "file": str(keyfile)})


@_commands.command()
@click.argument("keyfile", type=_path)
@_json_option
def hit(keyfile: Path, as_json: bool) -> None:
    """Print the HIT of the public or private PEM key in KEYFILE."""
    text = str(_load(keyfile, hit_of_pem))
    _print(as_json, text, {"hit": text})


@_commands.command()
@_key_option
@_raw_option
@click.option("--address", help="Listen on this address only.  [default: all, IPv4 and IPv6]")
@click.option("--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {HIP_PORT}]")
@click.option("--timeout", type=_seconds, default=math.inf, metavar="SECONDS", help="Stop after this long.")
@_verbose_option
@_json_option
def listen(
    key: Path, raw: bool, address: str | None, port: int | None, timeout: float, verbose: bool, as_json: bool
) -> None:
    """Answer base exchanges from anyone, and print each, until interrupted."""
    identity = _load(key, PrivateIdentity.from_pem)
    sockets = [_open(_ANY[4] if address is None else _resolve(address), _port(raw, port), raw)]
    if address is None:
        with contextlib.suppress(HipError):  # This machine may have no IPv6.
            sockets.append(_open(_ANY[6], sockets[0].local.port, raw))
    driver = Driver(identity, sockets, _refusal_log(verbose))
    places = " and ".join(str(each.local) for each in sockets)
    peers: dict[Hit, None] = {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        _print(
            as_json,
            f"{identity.hit} listens on {places} ({'IP protocol 139' if raw else 'UDP'})",
            {"event": "listening", "hit": str(identity.hit), **_place(sockets[0].local)},
        )
        for event in driver.events([], timeout):
            _report(event, as_json)
            if isinstance(event, Established):
                peers.pop(event.peer, None)
                peers[event.peer] = None
            if len(peers) > _ASSOCIATIONS_KEPT:
                del peers[oldest := next(iter(peers))]
                driver.host.forget(oldest)


@_commands.command()
@_key_option
@_raw_option
@click.argument("peer", metavar="HIT")
@click.argument("address")
@click.option("--port", type=click.IntRange(1, 65535), help=f"The peer's UDP port.  [default: {HIP_PORT}]")
@click.option(
    "--timeout",
    type=_seconds,
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this long.",
)
@_verbose_option
@_json_option
def connect(
    key: Path,
    raw: bool,
    peer: str,
    address: str,
    port: int | None,
    timeout: float,
    verbose: bool,
    as_json: bool,
) -> None:
    """Run a base exchange with HIT at ADDRESS, print what was agreed, and close."""
    identity = _load(key, PrivateIdentity.from_pem)
    peer_hit = _parse_hit(peer)
    remote = Endpoint(_resolve(address), _port(raw, port))
    driver = Driver(identity, [_open(_ANY[remote.address.version], 0, raw)], _refusal_log(verbose))
    reasons = []
    for event in driver.events(driver.host.connect(peer_hit, remote, time.monotonic()), timeout):
        if isinstance(event, Failed):
            reasons.append(event.reason)
        elif isinstance(event, Established) and event.peer == peer_hit:
            _report(event, as_json)
            break
    else:
        cause = reasons[0] if reasons else f"nothing usable came from {remote}"
        raise HipError(
            f"no exchange with {peer_hit} in {timeout:g} s: {cause}; check the HIT, "
            f"that the peer listens there, and that {'protocol 139' if raw else 'UDP'} gets through"
        )
    for event in driver.events(driver.host.close(peer_hit, time.monotonic()), _CLOSE_WAIT):
        if event == Closed(peer_hit):
            break


def _create_private(path: Path, contents: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        path.unlink()
        raise


def _load(path: Path, decode: Callable[[bytes], _Loaded]) -> _Loaded:
    try:
        with path.open("rb") as file:
            return decode(file.read(_LARGEST_KEY_FILE))
    except OSError as error:
        raise HipError(f"cannot read {path}: {error.strerror}; `hipwan-hip keygen` makes a key") from None
    except HipError as error:
        raise HipError(f"{path}: {error}") from None


def _parse_hit(text: str) -> Hit:
    with contextlib.suppress(AddressValueError):
        if has_known_suite(parsed := Hit(text)):
            return Hit(parsed.packed)
    raise HipError(f'"{text}" is not a HIT; `hipwan-hip hit KEYFILE` prints that of the peer\'s key')


def _resolve(name: str) -> Address:
    try:
        return resolve(name)
    except (OSError, UnicodeError):
        raise HipError(f'"{name}" is not an address or a known name; a port goes in --port') from None


def _port(raw: bool, port: int | None) -> int:
    if raw and port is not None:
        raise HipError("IP protocol 139 has no ports; leave out --port or --raw")
    return 0 if raw else HIP_PORT if port is None else port


def _open(address: Address, port: int, raw: bool) -> UdpSocket | RawSocket:
    try:
        return RawSocket(address) if raw else UdpSocket(address, port)
    except OSError as error:
        if isinstance(error, PermissionError):
            remedy = "run as root, or " + ("leave out --raw" if raw else "choose a higher --port")
        elif error.errno == errno.EADDRINUSE:
            remedy = "stop what listens there, or choose another --port"
        else:
            remedy = "use an address that this machine has"
        raise HipError(
            f"cannot open a socket on {Endpoint(address, port)}: {error.strerror}; {remedy}"
        ) from None


def _refusal_log(verbose: bool) -> Callable[[str], None]:
    return lambda reason: click.echo(f"refused: {reason}", err=True) if verbose else None


def _report(event: Event, as_json: bool) -> None:
    peer = str(event.peer)
    match event:
        case Established():
            agreed = {
                "identity": event.identity.type.value,
                "dh_group": event.dh_group.name,
                "hip_cipher": event.cipher.name,
                "esp_suite": event.esp_suite.name,
                "esp_key_bits": 8 * event.cipher.key_size,
                "inbound_spi": f"{event.inbound_spi:#010x}",
                "outbound_spi": f"{event.outbound_spi:#010x}",
            }
            lines = [f"established with {peer} at {event.remote}"]
            lines += [f"  {name.replace('_', ' '):14}{value}" for name, value in agreed.items()]
            _print(
                as_json,
                "\n".join(lines),
                {"event": "established", "peer": peer, **_place(event.remote), **agreed},
            )
        case Closed():
            _print(as_json, f"closed with {peer}", {"event": "closed", "peer": peer})
        case Failed(reason=reason):
            _print(
                as_json, f"failed with {peer}: {reason}", {"event": "failed", "peer": peer, "reason": reason}
            )


def _place(endpoint: Endpoint) -> dict[str, object]:
    return {"address": str(endpoint.address), "port": endpoint.port or None}


def _print(as_json: bool, text: str, fields: dict[str, object]) -> None:
    click.echo(json.dumps(fields) if as_json else text)
