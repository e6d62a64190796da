"""`hipwan serve`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hipwan_cli import _addresses
from hipwan_cli._local import data_option, database_option, needing_the_controller
from hipwan_cli._output import CommandError, json_option, print_json

_log = logging.getLogger(__name__)

_PORT = click.IntRange(0, 65535)


@click.command()
@data_option
@database_option
@click.option(
    "--advertise",
    multiple=True,
    type=_addresses.advertised_name,
    metavar="NAME",
    help="A name or address at which switches reach this controller; may be repeated.  "
    "[default: this machine's addresses]",
)
@click.option(
    "--web-listen",
    type=_addresses.listening_address,
    default=_addresses.everywhere,
    metavar="ADDRESS[:PORT]",
    help="Where pages, REST and enrolment listen.  [default: every address, IPv4 and IPv6]",
)
@click.option(
    "--switch-listen",
    type=_addresses.listening_host,
    default=_addresses.everywhere,
    metavar="ADDRESS",
    help="Where OpenFlow and the agent channel listen.  [default: every address, IPv4 and IPv6]",
)
@click.option("--web-port", type=_PORT, default=8443, show_default=True, metavar="PORT", help="HTTPS.")
@click.option(
    "--openflow-port", type=_PORT, default=6653, show_default=True, metavar="PORT", help="OpenFlow."
)
@click.option("--channel-port", type=_PORT, default=6654, show_default=True, metavar="PORT", help="Agents.")
@click.option("--reset-admin", is_flag=True, help="Make user admin anew: its role, password and API token.")
@click.option(
    "--syslog",
    metavar="ADDRESS",
    help="Also send the audit log to a socket's path, or by UDP to HOST[:PORT].",
)
@click.option(
    "--webhook",
    metavar="URL",
    envvar="HIPWAN_WEBHOOK",
    show_envvar=True,
    help="POST each alarm here, as it is raised and cleared.",
)
@click.option(
    "--webhook-secret-file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Sign what goes to the webhook with the secret in this file.",
)
@json_option
def serve(**options: Any) -> None:
    """Run the controller until SIGTERM or Ctrl-C.

    The first start makes a CA and the user admin, and says where the credentials are. Port 0 picks a free
    port. With --json, one line gives the URL and the ports once the controller is ready.

    Of several controllers on one PostgreSQL database, one leads and the others stand by.
    """
    if options["webhook_secret_file"] and not options["webhook"]:
        raise click.UsageError("--webhook-secret-file needs --webhook.")
    with needing_the_controller("serving"):
        import hipwan_web
        from hipwan_controller.service import Settings, StartError, StoreError

    _log_to_stderr()
    web_host, web_port = options["web_listen"]
    advertised = options["advertise"] or _addresses.own_names(web_host, options["switch_listen"])
    settings = Settings(
        data=options["data"],
        database=options["database"],
        advertised=tuple(dict.fromkeys(advertised)),
        local_host=_addresses.reach_locally(web_host),
        switch_host=options["switch_listen"],
        openflow_port=options["openflow_port"],
        channel_port=options["channel_port"],
        reset_admin=options["reset_admin"],
        syslog=options["syslog"],
        webhook=options["webhook"],
        webhook_secret=options["webhook_secret_file"],
    )

    def announce(listening: hipwan_web.Listening) -> None:
        _log.info("new switches are told to find this controller at %s", ", ".join(settings.advertised))
        _log.info(
            "%s: pages and REST at %s, OpenFlow on port %d, agents on port %d, data in %s",
            "ready as the standby" if listening.standby else "ready",
            listening.url,
            listening.openflow_port,
            listening.channel_port,
            settings.data,
        )
        if options["as_json"]:
            print_json(asdict(listening))

    try:
        hipwan_web.serve(
            settings, web_host, options["web_port"] if web_port is None else web_port, on_ready=announce
        )
    except (StartError, StoreError) as error:
        raise CommandError(str(error)) from error


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("hipwan_keying", "hipwan_cli", "hipwan_controller", "hipwan_web"):
        logging.getLogger(package).setLevel(logging.INFO)
