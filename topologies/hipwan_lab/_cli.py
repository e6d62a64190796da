"""The `hipwan-lab` command. Mininet and the parser are imported only where needed, so `exec` starts fast."""

import json
import shlex
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hipwan_lab import _cuts, _hindrances, _plugs, _wan_links
from hipwan_lab._bench.cli import bench
from hipwan_lab._chaos.cli import chaos
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import FILTERS, IP_VERSIONS, Kind
from hipwan_lab._terminal import datapath_option, json_option, lab_folder, narrator, prepare_to_build, report

if TYPE_CHECKING:
    from hipwan_lab._scenario import Scenario

_file_argument = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LabError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error}; `hipwan-lab down` clears up") from error


@click.group(cls=_Commands)
@click.version_option(package_name="hipwan")
def main() -> None:
    """Run a whole hipwan network on this machine, sealed off from every other.

    HIPWAN_LAB names the lab (default: "default"), so that several can run side by side.
    """


main.add_command(bench)
main.add_command(chaos)


@main.command()
@_file_argument
@datapath_option
@json_option
def up(file: Path, datapath: str, as_json: bool) -> None:
    """Start the network in FILE, and return once traffic flows."""
    started = time.monotonic()
    lab = _build(_read(file), datapath)
    facts = _facts(lab, started)
    click.echo(json.dumps(facts, indent=2) if as_json else f"{_summary(facts)}\n{_directions(facts)}")


@main.command()
@json_option
def down(as_json: bool) -> None:
    """Remove the lab and all that it made, also after a crash."""
    folder = lab_folder()
    removed = folder.remove()
    report(as_json, f'Lab "{folder.path.name}" {"is down" if removed else "was not up"}.', removed=removed)


@main.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("node")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_(node: str, command: tuple[str, ...]) -> None:
    """Run COMMAND in NODE: a host, a switch, `controller` or `wan`."""
    from hipwan_lab._exec import execute

    if not (words := command[1:] if command[0] == "--" else command):
        raise click.UsageError("name a command after --")
    sys.exit(execute(Lab(lab_folder()), node, words))


@main.command()
@click.argument("node")
@json_option
def stop(node: str, as_json: bool) -> None:
    """Pull NODE's power. Its disk survives."""
    from hipwan_lab import _power

    _power.stop(Lab(lab_folder()), node)
    report(as_json, f"{node} is off.", stopped=node)


@main.command()
@click.argument("node")
@json_option
def start(node: str, as_json: bool) -> None:
    """Restore NODE's power."""
    from hipwan_lab import _power

    _power.start(Lab(lab_folder()), node)
    report(as_json, f"{node} is on.", started=node)


@main.command()
@click.argument("a")
@click.argument("b", required=False)
@click.option("--one-way", is_flag=True, help="Drop only what A sends.")
@json_option
def cut(a: str, b: str | None, one_way: bool, as_json: bool) -> None:
    """Silently drop A's WAN traffic, or only that between A and B."""
    _cuts.cut(Lab(lab_folder()), a, b, one_way=one_way)
    text = f"{a} {'cannot send to' if one_way else 'is cut off from'} {b or 'the WAN'}."
    report(as_json, text, cut=[a, b] if b else [a], one_way=one_way)


@main.command()
@click.argument("a")
@click.argument("b", required=False)
@json_option
def heal(a: str, b: str | None, as_json: bool) -> None:
    """Undo every cut of A, or only those between A and B."""
    _cuts.heal(Lab(lab_folder()), a, b)
    report(as_json, f"No cut is left between {a} and {b or 'the WAN'}.", healed=[a, b] if b else [a])


@main.command()
@click.argument("link")
@click.option("--silent", is_flag=True, help="Keep the carrier, and drop every packet.")
@json_option
def fail(link: str, silent: bool, as_json: bool) -> None:
    """Fail LINK, such as ohio/wan0, in a WAN with OSPF. Both ends lose their carrier."""
    _wan_links.fail(Lab(lab_folder()), link, silent=silent)
    report(
        as_json, f"{link} {'drops every packet' if silent else 'has no carrier'}.", failed=link, silent=silent
    )


@main.command()
@click.argument("link")
@json_option
def restore(link: str, as_json: bool) -> None:
    """Make a failed LINK work again."""
    _wan_links.restore(Lab(lab_folder()), link)
    report(as_json, f"{link} works.", restored=link)


@main.command()
@click.argument("site")
@click.argument("mtu", type=int, required=False)
@json_option
def narrow(site: str, mtu: int | None, as_json: bool) -> None:
    """Send SITE's traffic through a link of this MTU, beyond its uplink. With no MTU, no longer."""
    _hindrances.narrow(Lab(lab_folder()), site, mtu)
    text = f"{site} is behind a link with an MTU of {mtu}." if mtu else f"{site} is behind no narrow link."
    report(as_json, text, narrowed=site, mtu=mtu)


@main.command("filter")
@click.argument("kinds", nargs=-1, type=click.Choice(FILTERS))
@json_option
def filter_(kinds: tuple[str, ...], as_json: bool) -> None:
    """Make the WAN drop exactly these kinds of packet. With none, it drops none."""
    _hindrances.set_filters(Lab(lab_folder()), kinds)
    report(as_json, f"The WAN drops {' and '.join(kinds) or 'nothing'}.", filtered=list(kinds))


@main.command()
@click.argument("switch")
@click.option("--uplink", is_flag=True, help="Change to its other uplink, and take this one down.")
@click.option(
    "--ip",
    type=click.Choice(list(IP_VERSIONS)),
    help="The IP versions that it has from now on. Alone, this changes no address.",
)
@json_option
def move(switch: str, uplink: bool, ip: str | None, as_json: bool) -> None:
    """Give SWITCH a new WAN address. The old one is dead."""
    from hipwan_lab import _moves

    lab = Lab(lab_folder())
    addresses = [str(address) for address in _moves.move(lab, switch, uplink=uplink, ip=ip).addresses]
    interface = lab.layout.uplink(switch).interface
    public = [str(address) for address in lab.layout.public_addresses(switch)]
    text = f"{switch} has {' and '.join(addresses)} on {interface}."
    report(as_json, text, moved=switch, interface=interface, addresses=addresses, public_addresses=public)


@main.command()
@click.argument("router")
@click.option("--address", is_flag=True, help="Give it a new public address too, which ends TCP connections.")
@json_option
def rebind(router: str, address: bool, as_json: bool) -> None:
    """Make the NAT ROUTER forget its UDP bindings and use other outside ports."""
    from hipwan_lab import _moves

    public = [str(each) for each in _moves.rebind(Lab(lab_folder()), router, address=address).addresses]
    text = f"{router} has forgotten its bindings. It has {' and '.join(public)}."
    report(as_json, text, rebound=router, public_addresses=public)


@main.command()
@click.argument("port")
@click.argument("other", required=False)
@json_option
def unplug(port: str, other: str | None, as_json: bool) -> None:
    """Pull the cable out of PORT, such as ohio/lan0, or the one between the LANs of PORT and OTHER."""
    _plugs.unplug(Lab(lab_folder()), port, other)
    ends = [port, other] if other else [port]
    report(as_json, f"{' to '.join(ends)} is unplugged.", unplugged=ends)


@main.command()
@click.argument("port")
@click.argument("other", required=False)
@json_option
def plug(port: str, other: str | None, as_json: bool) -> None:
    """Put back the cable of PORT, or the one between the LANs of PORT and OTHER."""
    _plugs.plug(Lab(lab_folder()), port, other)
    ends = [port, other] if other else [port]
    report(as_json, f"{' to '.join(ends)} is plugged in.", plugged=ends)


@main.command()
@json_option
def env(as_json: bool) -> None:
    """Print the variables that point `hipwan` at this lab: eval "$(hipwan-lab env)"."""
    variables = Lab(lab_folder()).credentials()
    report(as_json, "\n".join(f"export {k}={shlex.quote(v)}" for k, v in variables.items()), **variables)


@main.command()
@_file_argument
@datapath_option
@click.option("--once", is_flag=True, help="Check, clean up and exit.")
@json_option
def demo(file: Path, datapath: str, once: bool, as_json: bool) -> None:
    """Start FILE, show its tunnels and flow tokens at work, and stay up until Ctrl-C."""
    from hipwan_lab._building import require

    started, say = time.monotonic(), narrator(to_stderr=as_json)
    scenario = _read(file)
    from hipwan_lab import _demo

    require(_demo.PACKAGES)
    programme = _demo.programme_of(scenario)
    lab = _build(scenario, datapath, _demo.start_capture) if programme.talks else _build(scenario, datapath)
    try:
        facts = _facts(lab, started)
        say(_summary(facts))
        facts |= asdict(_demo.demonstrate(lab, programme, say))
        click.echo(json.dumps(facts, indent=2) if as_json else _directions(facts))
        if not once:
            say("Ctrl-C takes the lab down.")
            with suppress(KeyboardInterrupt):
                signal.pause()
    finally:
        lab.remove()
    say("The lab is down.")


def _read(file: Path) -> "Scenario":
    prepare_to_build()
    from hipwan_controller.intent import IntentError
    from hipwan_lab._scenario import read_scenario

    try:
        return read_scenario(file.read_bytes(), str(file))
    except IntentError as error:
        click.echo(error, err=True)
        sys.exit(1)


def _build(scenario: "Scenario", datapath: str, before_agents: Callable[[Lab], None] = lambda _: None) -> Lab:
    from hipwan_lab._building import build
    from hipwan_lab._drawing import draw

    layout = draw(scenario.intent, scenario.lab, datapath)
    return build(lab_folder(), layout, scenario.filename, scenario.text, before_agents)


def _facts(lab: Lab, started: float) -> dict[str, Any]:
    return {
        "lab": lab.folder.path.name,
        "seconds": round(time.monotonic() - started, 1),
        "switches": [node.name for node in lab.layout.of_kind(Kind.SWITCH)],
        "hosts": [node.name for node in lab.layout.of_kind(Kind.HOST)],
        "url": lab.credentials()["HIPWAN_URL"],
        "user": "admin",
        "password": lab.password(),
        "folder": str(lab.folder.path),
    }


def _summary(facts: dict[str, Any]) -> str:
    nodes = f"switches {', '.join(facts['switches']) or 'none'}; hosts {', '.join(facts['hosts']) or 'none'}"
    return f'Lab "{facts["lab"]}" is up after {facts["seconds"]} s: {nodes}.'


def _directions(facts: dict[str, Any]) -> str:
    return (
        f"Web:    {facts['url']}  (your browser does not know the lab's own CA, and will warn)\n"
        f"Login:  {facts['user']} / {facts['password']}\n"
        f"Logs:   {facts['folder']}"
    )
