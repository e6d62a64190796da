"""The commands for users and API tokens."""

import click

from hipwan_cli._asking import ask
from hipwan_cli._client import Client, item_path
from hipwan_cli._listing import fetch_list, local_time, print_table
from hipwan_cli._output import confirm, json_option, print_json, yes_option

_ROLE = click.Choice(["remote", "viewer", "operator", "admin"])


@click.group()
def user() -> None:
    """Manage users, and your own password and codes.

    A password is asked for on a terminal, and is otherwise a line of standard input.
    """


@user.command("list")
@json_option
def list_users(as_json: bool) -> None:
    """List the users."""
    users = fetch_list("/users")
    if as_json:
        print_json(users)
        return
    rows = [
        (u["name"], u["role"], "yes" if u["totp"] else "no", local_time(u["last_login_at"]))
        for u in users["items"]
    ]
    print_table(("NAME", "ROLE", "TOTP", "LAST LOGIN"), rows)


@user.command()
@json_option
def whoami(as_json: bool) -> None:
    """Show whose token HIPWAN_TOKEN is, and its role."""
    me = Client().call("GET", "/me")
    _report(me, as_json, f"{me['name']}, as {me['acting_as']}")


@user.command()
@click.argument("name")
@click.option("--role", type=_ROLE, default="viewer", show_default=True, help="What the user may do.")
@json_option
def add(name: str, role: str, as_json: bool) -> None:
    """Add a user."""
    added = Client().send("POST", "/users", name=name, role=role, password=_new_password())
    _report(added, as_json, f"Added {added['name']} as {role}.")


@user.command("role")
@click.argument("name")
@click.argument("role", type=_ROLE)
@json_option
def set_role(name: str, role: str, as_json: bool) -> None:
    """Change a user's role."""
    changed = Client().send("PATCH", item_path("/users", name), role=role)
    _report(changed, as_json, f"{changed['name']} now has the role {role}.")


@user.command()
@click.argument("name", required=False)
@json_option
def password(name: str | None, as_json: bool) -> None:
    """Change your password, or as an admin set that of NAME.

    Your own needs the present one first. The user's logins end; API tokens stay.
    """
    client = Client()
    if name is None:
        current = ask("Present password")
        changed = client.send("PUT", "/me/password", current_password=current, password=_new_password())
    else:
        changed = client.send("PUT", f"{item_path('/users', name)}/password", password=_new_password())
    _report(changed, as_json, f"{changed['name']} has a new password, and must log in again.")


@user.command()
@click.argument("name")
@yes_option
@json_option
def remove(name: str, yes: bool, as_json: bool) -> None:
    """Remove a user, with their logins, API tokens and client keys."""
    path, client = item_path("/users", name), Client()
    confirm(f"Remove {name} and their API tokens?", yes, otherwise=f"{name} was not removed")
    removed = client.call("DELETE", path)
    _report(removed, as_json, f"Removed {removed['name']}.")


@user.group()
def totp() -> None:
    """Have logins need a code from an authenticator app."""


@totp.command()
@json_option
def enroll(as_json: bool) -> None:
    """Print a secret for your app. This needs your password."""
    offer = Client().send("POST", "/me/totp", password=ask("Password"))
    _report(offer, as_json, f"{offer['secret']}\n{offer['uri']}")
    click.echo("Give either line to your app, then run `hipwan user totp confirm CODE`.", err=True)


@totp.command("confirm")
@click.argument("code")
@json_option
def confirm_totp(code: str, as_json: bool) -> None:
    """Show that your app has the secret. From then on, logins need a code."""
    _report(Client().send("PUT", "/me/totp", code=code), as_json, "Your logins now need a code.")


@totp.command()
@click.argument("name")
@json_option
def reset(name: str, as_json: bool) -> None:
    """Let a user who has lost the app log in without a code."""
    changed = Client().call("DELETE", f"{item_path('/users', name)}/totp")
    _report(changed, as_json, f"{changed['name']} now logs in without a code.")


@click.group("api-token")
def api_token() -> None:
    """Manage the tokens that go in HIPWAN_TOKEN."""


@api_token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the API tokens, without their secrets."""
    tokens = fetch_list("/api-tokens")
    if as_json:
        print_json(tokens)
        return
    rows = [
        (
            t["id"],
            t["name"],
            t["owner"],
            t["role"],
            "expired" if t["expired"] else local_time(t["expires_at"]),
            local_time(t["last_used_at"]),
        )
        for t in tokens["items"]
    ]
    print_table(("ID", "NAME", "OWNER", "ROLE", "EXPIRES", "LAST USED"), rows)


@api_token.command()
@click.argument("name")
@click.option("--role", type=_ROLE, default="viewer", show_default=True, help="At most its owner's.")
@click.option("--owner", metavar="USER", help="In whose name it acts.  [default: you]")
@click.option("--expires", metavar="TIME", default="90d", show_default=True, help="1s to 365d, or never.")
@json_option
def create(name: str, role: str, owner: str | None, expires: str, as_json: bool) -> None:
    """Print a new API token. NAME says what it is for."""
    made = Client().send("POST", "/api-tokens", name=name, role=role, owner=owner, expires=expires)
    _report(made, as_json, made["token"])
    if not as_json:
        until = local_time(made["expires_at"])
        click.echo(f"It is shown only now. Id: {made['id']}, role: {role}, expires: {until}.", err=True)


@api_token.command()
@click.argument("token_id", metavar="ID")
@json_option
def revoke(token_id: str, as_json: bool) -> None:
    """End an API token at once."""
    gone = Client().call("DELETE", item_path("/api-tokens", token_id))
    _report(gone, as_json, f'Revoked "{gone["name"]}" of {gone["owner"]}.')


def _report(result: object, as_json: bool, text: str) -> None:
    if as_json:
        print_json(result)
    else:
        click.echo(text)


def _new_password() -> str:
    return ask("New password", twice=True)
