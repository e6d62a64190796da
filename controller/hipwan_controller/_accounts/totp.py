"""One-time codes from an authenticator app (RFC 6238)."""

from datetime import datetime

import pyotp
from pydantic import BaseModel, Field
from pyotp.utils import strings_equal

from hipwan_controller._store.tables import UserRow

_STEP_SECONDS = 30


class TotpOffer(BaseModel):
    secret: str = Field(description="In base 32, to type into an authenticator app.")
    uri: str = Field(description="The same as an otpauth:// address, for a QR code.")


def offer(user: UserRow) -> TotpOffer:
    user.totp_secret = secret = pyotp.random_base32()
    return TotpOffer(secret=secret, uri=pyotp.TOTP(secret).provisioning_uri(user.name, issuer_name="hipwan"))


def is_required(user: UserRow) -> bool:
    return user.totp_step is not None


def spend(user: UserRow, code: str, now: datetime) -> bool:
    """Accept a code from one step either side of now, and none from before or with it again (§5.2)."""
    code = "".join(code.split())
    if user.totp_secret is None or not code.isascii():
        return False
    present, codes = int(now.timestamp()) // _STEP_SECONDS, pyotp.TOTP(user.totp_secret)
    for step in (present + 1, present, present - 1):
        if step > (user.totp_step or 0) and strings_equal(code, codes.generate_otp(step)):
            user.totp_step = step
            return True
    return False


def forget(user: UserRow) -> None:
    user.totp_secret = user.totp_step = None
