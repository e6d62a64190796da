"""What a switch is asked only once for each visit, since it takes work: its hosts, flows and checks."""

from collections.abc import Callable
from typing import Any

from flask import request

from hipwan_controller.service import TABLE_NAMES, ConflictError, LearnedHost, Page
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import ROWS, listed, offset
from hipwan_web._pages.switches import render_switch, survey_with
from hipwan_web._pages.visitors import pages

_AT_ONCE, _MOST_SEARCHED = 1000, 10_000

blueprint = pages("switch_insides")


@blueprint.get("/switches/<name>/hosts")
def hosts(name: str) -> str:
    controller = current_controller()

    def ask() -> dict[str, Any]:
        if request.args.get("q", "").strip():
            return _search_hosts(name)
        return {"page": controller.diagnosis.hosts(name, limit=ROWS, offset=offset())}

    bridged = {network.name for network in controller.intent.networks.values() if not network.routed}
    return _answer("hosts", name, ask, bridged=bridged)


@blueprint.get("/switches/<name>/flows")
def flows(name: str) -> str:
    asked = request.args.get("table", type=int)
    table = asked if asked in TABLE_NAMES else None

    def ask() -> dict[str, Any]:
        return {"page": current_controller().diagnosis.flows(name, table=table, limit=ROWS, offset=offset())}

    return _answer("flows", name, ask, table=table, tables=TABLE_NAMES)


@blueprint.get("/switches/<name>/doctor")
def doctor(name: str) -> str:
    return _answer("doctor", name, lambda: {"findings": current_controller().diagnosis.state(name).doctor})


def _answer(view: str, name: str, ask: Callable[[], dict[str, Any]], **more: Any) -> str:
    found = survey_with(name)
    if not found.switches[name].online:
        return render_switch("silent", found, name)
    try:
        return render_switch(view, found, name, **ask(), **more)
    except ConflictError as error:
        return render_switch("silent", found, name, silence=str(error))


def _search_hosts(name: str) -> dict[str, Any]:
    """An agent cannot search, so its list is fetched."""

    def fetch(start: int) -> Page[LearnedHost]:
        return current_controller().diagnosis.hosts(name, limit=_AT_ONCE, offset=start)

    first = fetch(0)
    rest = (fetch(start) for start in range(_AT_ONCE, min(first.total, _MOST_SEARCHED), _AT_ONCE))
    known = [host for page in (first, *rest) for host in page.items]
    return {
        "page": listed(known, text=_spellings, orders={"place": lambda host: host.interface is None}),
        "searched_only": _MOST_SEARCHED if first.total > _MOST_SEARCHED else None,
    }


def _spellings(host: LearnedHost) -> str:
    bare = host.mac.replace(":", "")
    macs = (host.mac, host.mac.replace(":", "-"), bare, f"{bare[:4]}.{bare[4:8]}.{bare[8:]}")
    return " ".join(filter(None, (*macs, host.ip, host.network, host.interface, host.behind)))
