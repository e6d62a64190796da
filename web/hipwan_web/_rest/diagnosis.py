"""Looking into switches, and following a packet through them."""

from apiflask import APIBlueprint
from pydantic import BaseModel, ConfigDict, Field

from hipwan_controller._diagnosis import (
    FlowDetail,
    Found,
    LearnedHost,
    Rekeyed,
    SwitchState,
    Trace,
    TraceQuery,
)
from hipwan_controller.service import UserRole
from hipwan_web._api import PREFIX
from hipwan_web._auth import caller, requires
from hipwan_web._context import current_controller
from hipwan_web._paging import Page, PageQuery

blueprint = APIBlueprint("diagnosis", __name__, tag="Diagnosis")


class FindQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    address: str = Field(max_length=64, description="A MAC or IP address.")
    network: str | None = Field(default=None, max_length=64)


class StateQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    doctor: bool = Field(default=True, description="Also run the switch's checks.")


class FlowQuery(PageQuery):
    table: int | None = Field(default=None, ge=0, le=253, description="Also shows what a switch has learned.")


@blueprint.get(f"{PREFIX}/trace")
@requires(UserRole.VIEWER)
@blueprint.input(TraceQuery, location="query", arg_name="query")
@blueprint.output(Trace)
def trace(query: TraceQuery) -> Trace:
    """Follow one frame through the switches, without sending it"""
    return current_controller().diagnosis.trace(query)


@blueprint.get(f"{PREFIX}/find")
@requires(UserRole.VIEWER)
@blueprint.input(FindQuery, location="query", arg_name="query")
@blueprint.output(Found)
def find(query: FindQuery) -> Found:
    """Find the switch and port of a MAC or IP address"""
    return current_controller().diagnosis.find(query.address, query.network)


@blueprint.get(f"{PREFIX}/switches/<name>/state")
@requires(UserRole.VIEWER)
@blueprint.input(StateQuery, location="query", arg_name="query")
@blueprint.output(SwitchState)
def read_state(name: str, query: StateQuery) -> SwitchState:
    """Ask a switch about its tunnels and ports"""
    return current_controller().diagnosis.state(name, doctor=query.doctor)


@blueprint.get(f"{PREFIX}/switches/<name>/hosts")
@requires(UserRole.VIEWER)
@blueprint.input(PageQuery, location="query", arg_name="query")
@blueprint.output(Page[LearnedHost])
def list_hosts(name: str, query: PageQuery) -> Page[LearnedHost]:
    """List the MACs and neighbours that a switch has learned"""
    return current_controller().diagnosis.hosts(name, limit=query.limit, offset=query.offset)


@blueprint.get(f"{PREFIX}/switches/<name>/flows")
@requires(UserRole.VIEWER)
@blueprint.input(FlowQuery, location="query", arg_name="query")
@blueprint.output(Page[FlowDetail])
def list_flows(name: str, query: FlowQuery) -> Page[FlowDetail]:
    """List a switch's flows, each with the rule that caused it"""
    return current_controller().diagnosis.flows(
        name, table=query.table, limit=query.limit, offset=query.offset
    )


@blueprint.post(f"{PREFIX}/switches/<name>/rekey")
@requires(UserRole.OPERATOR)
@blueprint.output(Rekeyed)
def rekey(name: str) -> Rekeyed:
    """Give each tunnel of a switch new keys

    This waits for them, for 15 s at most. No packet is lost.
    """
    return current_controller().diagnosis.rekey(name, author=caller())
