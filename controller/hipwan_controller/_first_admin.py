"""The credentials with which an operator first gets in, left as files in the data folder."""

import logging
import re
import secrets
import shlex
from datetime import datetime

from hipwan_controller._accounts.api_tokens import new_api_token
from hipwan_controller._accounts.users import Users
from hipwan_controller._data_folder import DataFolder

_log = logging.getLogger(__name__)

_ADMIN = "admin"


def provide_admin(users: Users, folder: DataFolder, *, url: str, reset: bool, now: datetime) -> None:
    if users.any_exist() and not reset:
        return
    password, token = secrets.token_hex(12), new_api_token()
    # Files first: after a crash in between, the next start makes both anew, and nobody is locked out.
    folder.write(folder.admin_password, f"{password}\n".encode())
    folder.write(folder.admin_environment, _environment(folder, url, token))
    users.reset_admin(_ADMIN, password=password, api_token=token, now=now)
    _log.info('the password of user "%s" is in %s', _ADMIN, folder.admin_password)
    _log.info("to use the hipwan command, first run: . %s", shlex.quote(str(folder.admin_environment)))


def follow_move(folder: DataFolder, url: str) -> None:
    """Keep admin.env true when the address or the folder has changed, unless the operator took it away."""
    if not folder.admin_environment.exists():
        return
    old = folder.admin_environment.read_bytes()
    token = re.search(rb"^export HIPWAN_TOKEN=([\w-]+)$", old, re.MULTILINE)
    if token and (new := _environment(folder, url, token[1].decode())) != old:
        folder.write(folder.admin_environment, new)


def _environment(folder: DataFolder, url: str, token: str) -> bytes:
    values = {"HIPWAN_URL": url, "HIPWAN_TOKEN": token, "HIPWAN_CA": str(folder.ca_certificate)}
    lines = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items())
    return lines.encode(errors="surrogateescape")
