"""The secrets that the database holds. The migration that brings one in also makes it."""

from sqlalchemy.orm import Session

from hipwan_controller._store.tables import SecretRow


def load_probe_secret(session: Session) -> bytes:
    return session.get_one(SecretRow, "probes").value
