"""Signing in the users of a lab's remote hosts, and starting their switches."""

import json
import secrets
from collections.abc import Iterator

from hipwan_lab import _power, _rest
from hipwan_lab._lab import Lab
from hipwan_lab._layout import Kind


def sign_in(lab: Lab) -> None:
    """Each chooses every service that is open to them. The password stays on their switch's disk."""
    passwords = {"admin": lab.password()}
    for client in lab.layout.of_kind(Kind.CLIENT):
        if (user := str(client.user)) not in passwords:
            passwords[user] = secrets.token_urlsafe(15)
            _rest.post(lab, "users", name=user, role="remote", password=passwords[user])
        (lab.disk(client.name) / "password").write_text(f"{passwords[user]}\n")
        key = _rest.post(lab, "login", name=user, password=passwords[user])["key"]
        key["chosen"] = [service["name"] for service in key["services"]]
        lab.run(client.name, ["hipwan-agent", "tokens", "install", "-"], json.dumps(key))
        _power.start_client(lab, client.name)


def unready(lab: Lab) -> Iterator[str]:
    for client in lab.layout.of_kind(Kind.CLIENT):
        if not (
            _power.is_off(lab, client.name) or (lab.disk(client.name) / "run/tokens/status.json").exists()
        ):
            _power.check_running(lab, client.name, "hipwan-agent", "agent.log")
            yield f"{client.name} has not started"
