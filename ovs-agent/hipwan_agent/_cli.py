"""The `hipwan-agent` command. Each subcommand imports what it needs, since routers are slow to import."""

import json
import math
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from hipwan_agent import _footprint, _status
from hipwan_agent._command import (
    datapath_option,
    json_option,
    require_root,
    run_until_signalled,
    start_logging,
)
from hipwan_agent._error import AgentError
from hipwan_agent._home import Home, Membership
from hipwan_agent._tokens.cli import tokens
from hipwan_channel import Datapath

_Command = TypeVar("_Command", bound=Callable[..., Any])


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AgentError as error:
            raise click.ClickException(str(error)) from error
        except PermissionError as error:
            raise click.ClickException(f"{error.filename}: permission denied; use sudo") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}; `hipwan-agent doctor` may say more") from error


def _folder_option(flag: str, variable: str, default: str, purpose: str) -> Callable[[_Command], _Command]:
    kind = click.Path(file_okay=False, readable=False, path_type=Path)
    return click.option(
        flag, type=kind, envvar=variable, default=default, show_default=True, show_envvar=True, help=purpose
    )


@click.group(cls=_Commands)
@click.version_option(package_name="hipwan")
@_folder_option("--data", "HIPWAN_AGENT_DATA", "/var/lib/hipwan-agent", "Keys and the saved plan.")
@_folder_option("--run-dir", "HIPWAN_AGENT_RUN", "/run/hipwan-agent", "Sockets and the data path's log.")
@click.pass_context
def main(context: click.Context, data: Path, run_dir: Path) -> None:
    """Make this machine a hipwan switch."""
    context.obj = Home(data, run_dir)


main.add_command(tokens)


@main.command()
@click.argument("token")
@click.option(
    "--key",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="Keep this private key, in PEM form, and so its HIT.  [default: make a new one]",
)
@click.option(
    "--timeout",
    type=click.IntRange(min=0),
    metavar="SECONDS",
    help="Stop waiting for the WAN and the controller after this; 0 tries once.  [default: never]",
)
@json_option
@click.pass_obj
def enroll(home: Home, token: str, key: Path | None, timeout: int | None, as_json: bool) -> None:
    """Join a controller with the TOKEN that `hipwan token` printed. Waits until one answers."""
    from hipwan_agent._enrolment import enrol

    patience = math.inf if timeout is None else timeout
    name = enrol(home, token, key, timeout=patience, say=partial(click.echo, err=True)).name
    hit = home.identity().hit
    text = f'Enrolled as "{name}", HIT {hit}. Unless its service runs, start `hipwan-agent run`.'
    click.echo(json.dumps({"name": name, "hit": str(hit)}) if as_json else text)


@main.command()
@datapath_option("Where ESP runs. auto takes the kernel if it can.")
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="If the switch is not enrolled, wait for a token in this file and for the WAN, and enrol first.",
)
@click.option("--json", "as_json", is_flag=True, help="Log one JSON object a line.")
@click.pass_obj
def run(home: Home, datapath: str, token_file: Path | None, as_json: bool) -> None:
    """Run the switch in the foreground. Traffic keeps flowing when this stops."""
    require_root()
    start_logging(as_json)
    if token_file and not home.membership():
        from hipwan_agent._token_file import enrol_from

        with home.sole_agent():
            enrol_from(home, token_file)
        # What enrolment has imported would stay in memory for as long as the agent runs.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    membership = _enrolled(home)
    _footprint.reduce()
    from hipwan_agent._agent import Agent
    from hipwan_agent._doctor import choose_backend

    with home.sole_agent():
        backend = choose_backend(None if datapath == "auto" else Datapath(datapath), home.run)
        run_until_signalled(Agent(home, membership, backend).run())


@main.command()
@json_option
@click.pass_obj
def status(home: Home, as_json: bool) -> None:
    """Show this switch's tunnels and faults, as of at most 5 s ago."""
    name, hit = _enrolled(home).name, home.identity().hit
    now = _status.read(home)
    if now is None:
        raise AgentError(
            f'"{name}" is enrolled, but no agent is at work; start `hipwan-agent run` or read its log'
        )
    if as_json:
        click.echo(json.dumps({"name": name, "hit": str(hit), **asdict(now)}, indent=2))
        return
    lines = [
        ("switch", f"{name}, HIT {hit}, {now.datapath} back end"),
        ("controller", now.controller_trouble or "connected"),
        ("revision", "not confirmed yet" if now.revision is None else str(now.revision)),
        ("keying", f"by the {'agent' if now.keying == 'edge' else 'controller'}"),
        *(("tunnel", _describe(tunnel)) for tunnel in now.tunnels),
        *([("active hub", now.active_hub)] if now.active_hub else []),
        *(("blocked", port) for port in now.blocked),
        *((complaint.kind, complaint.message) for complaint in now.complaints),
        *(("port fault", f"{fault.interface}: {fault.cause}") for fault in now.port_faults),
        ("dropped", ", ".join(f"{n} {kind}" for kind, n in asdict(now.drops).items() if n) or "nothing"),
    ]
    for label, text in lines:
        click.echo(f"{label:<12}{text}")


@main.command()
@json_option
def doctor(as_json: bool) -> None:
    """Say what this machine lacks to be a switch, and how to get it."""
    from hipwan_agent._doctor import diagnose

    diagnosis = diagnose()
    sections = {
        "basics": diagnosis.basics,
        **{str(name): found for name, found in diagnosis.backends.items()},
    }
    if as_json:
        checks = {name: [asdict(finding) for finding in findings] for name, findings in sections.items()}
        click.echo(json.dumps({"ready": diagnosis.ready, "datapath": diagnosis.datapath, **checks}, indent=2))
    else:
        for name, findings in sections.items():
            click.echo("Every switch needs:" if name == "basics" else f"The {name} back end needs:")
            for finding in findings:
                click.echo(f"  {'LACKS' if finding.remedy else 'ok':<7}{finding.check}: {finding.detail}")
                if finding.remedy:
                    click.echo(f"         -> {finding.remedy}")
        if diagnosis.ready:
            click.echo(f"This machine can be a switch, on the {diagnosis.datapath} back end.")
    if not diagnosis.ready:
        raise AgentError("this machine cannot be a switch yet; supply the basics and one of the back ends")


@main.command()
@click.option("--purge", is_flag=True, help="Also delete the identity and the enrolment, for good.")
@json_option
@click.pass_obj
def uninstall(home: Home, purge: bool, as_json: bool) -> None:
    """Remove all that the agent has set up, which ends this switch's traffic. Stop the agent first."""
    require_root()
    from hipwan_agent import _uninstalling

    removed = _uninstalling.uninstall(home, purge=purge)
    lines = [f"Removed {what}." for what in removed] or ["There was nothing to remove."]
    if kept := home.identity_key.exists():
        lines.append(f"The identity and the enrolment stay in {home.state}; --purge deletes them.")
    click.echo(json.dumps({"removed": removed, "identity_kept": kept}) if as_json else "\n".join(lines))


def _describe(tunnel: _status.TunnelStatus) -> str:
    facts = ["up" if tunnel.up else "down"]
    if path := tunnel.path:
        facts.append(f"path MTU {path.mtu}, {path.payload_mtu} for a frame's payload")
        if path.fragments_pass is not None:
            facts.append("fragments pass" if path.fragments_pass else "fragments are lost")
    if tunnel.lost_frames:
        facts.append(f"frames lost that way: {tunnel.lost_frames}")
    return f"{tunnel.peer}: {', '.join(facts)}"


def _enrolled(home: Home) -> Membership:
    if membership := home.membership():
        return membership
    raise AgentError("this switch is not enrolled; run `hipwan-agent enroll TOKEN` first")
