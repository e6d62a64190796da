"""What the commands print, as text or as JSON."""

import json
from collections.abc import Callable

import click

from .._actions import Closed, Endpoint, Established, Failed, Notified, Rekeyed
from .._driver import Event

Fields = dict[str, object]


def show(as_json: bool, text: str, fields: Fields) -> None:
    """It is one write, which keeps the lines of several processes whole."""
    click.echo(json.dumps(fields) if as_json else text)


def table(heading: str, rows: Fields) -> str:
    """Rows with no value are left out."""
    lines = (
        f"  {name.replace('_', ' '):14}{('yes' if value else 'no') if isinstance(value, bool) else value}"
        for name, value in rows.items()
        if value is not None
    )
    return "\n".join([heading, *lines])


def place(endpoint: Endpoint) -> Fields:
    return {"address": str(endpoint.address), "port": endpoint.port or None}


def refusal_log(verbose: bool) -> Callable[[str], None] | None:
    return (lambda reason: click.echo(f"refused: {reason}", err=True)) if verbose else None


def report(event: Event, as_json: bool) -> None:
    peer = str(event.peer)
    fields: Fields
    match event:
        case Established() | Rekeyed():
            name, rows = "established" if isinstance(event, Established) else "rekeyed", _agreed(event)
            text, fields = table(f"{name} with {peer} at {event.remote}", rows), place(event.remote) | rows
        case Closed():
            name, text, fields = "closed", f"closed with {peer}", {}
        case Failed():
            name, text, fields = "failed", f"failed with {peer}: {event.reason}", {"reason": event.reason}
        case Notified():
            name, text = "notified", f"notified by {peer}: {event.text}"
            fields = {"kind": event.kind, "text": event.text}
    show(as_json, text, {"event": name, "peer": peer, **fields})


def _agreed(event: Established | Rekeyed) -> Fields:
    keys: Fields = {
        "post_quantum": event.post_quantum,
        "inbound_spi": f"{event.inbound_spi:#010x}",
        "outbound_spi": f"{event.outbound_spi:#010x}",
    }
    if isinstance(event, Rekeyed):
        return keys
    return {
        "identity": event.identity.type.value,
        "dh_group": event.dh_group.name,
        "hip_cipher": event.cipher.name,
        "esp_suite": event.esp_suite.name,
        "esp_cipher": event.esp_cipher.value,
        "esp_key_bits": event.esp_cipher.key_bits,
        **keys,
    }
