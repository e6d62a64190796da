"""Rekeying, draining, revoking and replacing a switch. What can cut traffic has a page that asks first."""

from flask import flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import Role
from hipwan_controller.service import ConflictError, UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.conditions import Survey
from hipwan_web._pages.switches import TOKEN_LIFETIME, render_switch, survey_with
from hipwan_web._pages.visitors import needs, pages, visitor

_MOST_NAMED = 5

blueprint = pages("switch_upkeep")


@blueprint.post("/switches/<name>/rekey")
@needs(UserRole.OPERATOR)
def rekey(name: str) -> ResponseReturnValue:
    try:
        outcome = current_controller().diagnosis.rekey(name, author=visitor().name)
    except ConflictError as error:
        return _back(name, f"Nothing was rekeyed: {error}.", "bad")
    total = len(outcome.rekeyed) + len(outcome.failed)
    words = [f"Tunnels with new keys: {len(outcome.rekeyed)} of {total}."]
    words += (f"Not that to {failure.peer}: {failure.cause}." for failure in outcome.failed[:_MOST_NAMED])
    return _back(name, " ".join(words), "warn" if outcome.failed else "good")


@blueprint.get("/switches/<name>/drain")
@needs(UserRole.OPERATOR)
def ask_drain(name: str) -> ResponseReturnValue:
    found = survey_with(name)
    if found.switches[name].role is not Role.HUB:
        return _back(name, f"{name} is a spoke, and only a hub can be drained.", "bad")
    return _ask("drain", found, name)


@blueprint.post("/switches/<name>/drain")
@needs(UserRole.OPERATOR)
def drain(name: str) -> ResponseReturnValue:
    try:
        current_controller().set_drained(name, True, author=visitor().name)
    except ConflictError as error:
        return _back(name, f"{name} was not drained: {error}.", "bad")
    return _back(name, f"Draining {name}.")


@blueprint.post("/switches/<name>/undrain")
@needs(UserRole.OPERATOR)
def undrain(name: str) -> ResponseReturnValue:
    current_controller().set_drained(name, False, author=visitor().name)
    return _back(name, f"Spokes may use {name} again.")


@blueprint.get("/switches/<name>/revoke")
@needs(UserRole.OPERATOR)
def ask_revoke(name: str) -> str:
    return _ask("revoke", survey_with(name), name)


@blueprint.post("/switches/<name>/revoke")
@needs(UserRole.OPERATOR)
def revoke(name: str) -> ResponseReturnValue:
    if _has_changed_hands(name):
        return _refuse_stale(name)
    revoked = current_controller().revoke(name, author=visitor().name)
    barred = f"The identity {revoked.hit} is barred." if revoked.hit else "It had no identity to bar."
    done = f"Revoked {name}. {barred} Unused tokens voided: {revoked.voided_tokens}."
    return _back(name, " ".join([done, *(f"Warning: {each}." for each in revoked.warnings)]))


@blueprint.get("/switches/<name>/replace")
@needs(UserRole.OPERATOR)
def ask_replace(name: str) -> str:
    return _ask("replace", survey_with(name), name)


@blueprint.post("/switches/<name>/replace")
@needs(UserRole.OPERATOR)
def replace(name: str) -> ResponseReturnValue:
    if _has_changed_hands(name):
        return _refuse_stale(name)
    issued = current_controller().replace_switch(name, TOKEN_LIFETIME, author=visitor().name)
    return render_switch("enrol", survey_with(name), name, issued=issued, warnings=issued.warnings)


def _ask(action: str, found: Survey, name: str) -> str:
    spokes = [switch for switch in found.status.switches if name in switch.hubs]
    online = {switch.name for switch in found.status.switches if switch.online} - {name}
    return render_switch(
        action,
        found,
        name,
        users=[spoke.name for spoke in spokes if spoke.active_hub == name],
        unreachable=[spoke.name for spoke in spokes if spoke.enrolled and not spoke.online],
        stranded=[spoke.name for spoke in spokes if online.isdisjoint(spoke.hubs)],
    )


def _has_changed_hands(name: str) -> bool:
    """Reloading the answer to a replacement posts its form again, which must not bar the new device."""
    return request.form.get("hit", "") != str(survey_with(name).switches[name].hit or "")


def _refuse_stale(name: str) -> ResponseReturnValue:
    return _back(name, f"Nothing was changed: {name} no longer has the identity that you were shown.", "bad")


def _back(name: str, message: str, tone: str = "good") -> ResponseReturnValue:
    flash(message, tone)
    return redirect(url_for("switches.show", name=name), 303)
