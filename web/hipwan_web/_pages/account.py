"""One's own password and one-time codes."""

from datetime import UTC, datetime

import segno
from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from hipwan_controller.service import DeniedError, ThrottledError, TotpOffer, UserRole, WeakPasswordError
from hipwan_web._context import current_controller
from hipwan_web._pages.visitors import pages, visitor

blueprint = pages("account", UserRole.REMOTE)

# Beyond any real one, and within what a QR code holds.
_LONGEST_URI = 400


@blueprint.get("/account")
def index() -> str:
    return _account_page()


@blueprint.post("/account/password")
def change_password() -> ResponseReturnValue:
    present, new, again = (request.form.get(key, "") for key in ("present", "new", "again"))
    if new != again:
        return _account_page(again="this differs from the new password; type both again"), 422
    try:
        current_controller().users.change_own_password(present, new, by=visitor(), now=datetime.now(UTC))
    except (DeniedError, ThrottledError) as error:
        return _account_page(present=str(error)), 422
    except WeakPasswordError as error:
        return _account_page(new=str(error)), 422
    return _done("Your password is changed, and your other logins have ended.")


@blueprint.post("/account/codes/offer")
def offer_totp() -> ResponseReturnValue:
    password = request.form.get("password", "")
    try:
        offer = current_controller().users.offer_totp(password, by=visitor(), now=datetime.now(UTC))
    except (DeniedError, ThrottledError) as error:
        return _account_page(password=str(error)), 422
    return _offer_page(offer)


@blueprint.post("/account/codes/on")
def confirm_totp() -> ResponseReturnValue:
    form = request.form
    try:
        current_controller().users.confirm_totp(form.get("code", ""), by=visitor(), now=datetime.now(UTC))
    except (DeniedError, ThrottledError) as error:
        # The controller gives the secret only for the password, so the form brings it back to be shown again.
        offer = TotpOffer(secret=form.get("secret", ""), uri=form.get("uri", "")[:_LONGEST_URI])
        return _offer_page(offer, code=str(error)), 422
    return _done("Codes are on, and your other logins have ended.")


@blueprint.post("/account/codes/off")
def drop_totp() -> ResponseReturnValue:
    password = request.form.get("password", "")
    try:
        current_controller().users.drop_own_totp(password, by=visitor(), now=datetime.now(UTC))
    except (DeniedError, ThrottledError) as error:
        return _account_page(password=str(error)), 422
    return _done("Codes are off. Your password alone logs you in.")


def _account_page(**errors: str) -> str:
    return render_template(
        "account/index.html", user=current_controller().users.own(visitor()), errors=errors
    )


def _offer_page(offer: TotpOffer, **errors: str) -> str:
    # Dark on light in either theme, since many apps read no other.
    picture = segno.make_qr(offer.uri).svg_inline(omitsize=True, dark="#000", light="#fff")
    return render_template("account/codes.html", offer=offer, picture=Markup(picture), errors=errors)


def _done(message: str) -> ResponseReturnValue:
    flash(message, "good")
    return redirect(url_for(".index"), 303)
