"""A user's own client keys, and the services for which to get one."""

from datetime import UTC, datetime

from flask import Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_channel import encode
from hipwan_controller.service import UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import EVERYTHING, listed
from hipwan_web._pages.visitors import pages, visitor

blueprint = pages("remote_access", UserRole.REMOTE)


@blueprint.get("/remote-access")
def index() -> str:
    keys = current_controller().client_keys
    page = listed(
        keys.page(None, by=visitor(), now=datetime.now(UTC), limit=EVERYTHING, offset=0).items,
        text=lambda key: f"{key.id} {key.user} {key.state}",
        orders={
            "issued": lambda key: -key.created_at.timestamp(),
            "user": lambda key: key.user,
            "expiry": lambda key: key.expires_at.timestamp(),
        },
    )
    return render_template("tokens/remote_access.html", services=keys.offered_to(visitor()), page=page)


@blueprint.post("/remote-access/key")
def issue() -> Response:
    chosen = request.form.getlist("service")
    key = current_controller().client_keys.issue(chosen, None, by=visitor(), now=datetime.now(UTC))
    saving = {"Content-Disposition": 'attachment; filename="hipwan-key.json"'}
    return Response(encode(key), content_type="application/json", headers=saving)


@blueprint.post("/remote-access/keys/<key_id>/revoke")
def revoke(key_id: str) -> ResponseReturnValue:
    keys = current_controller().client_keys
    key = keys.revoke(key_id, by=visitor(), now=datetime.now(UTC))
    flash(f"Revoked the key {key.id} of {key.user}.", "good")
    for warning in keys.unreached(by=visitor()):
        flash(f"Warning: {warning}.", "warn")
    return redirect(url_for(".index"), 303)
