"""Reading from the store which changes it has been through."""

from datetime import UTC, datetime, timedelta
from ipaddress import IPv6Address

from sqlalchemy import select
from sqlalchemy.orm import Session

from hipwan_controller._state import Lineage
from hipwan_controller._store.tables import AuditRow, RevisionRow, RevocationRow

# What changes plans without making a revision. Each is audited in the transaction that makes it.
_BARRING = ("switch.revoke", "switch.replace")
_CHANGES = ("switch.enroll", "switch.drain", "switch.undrain", "key.revoke", *_BARRING)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_lineage(session: Session, known: Lineage | None) -> Lineage:
    """Only what has happened since `known` is read."""
    revisions = select(RevisionRow.number, RevisionRow.created_at)
    if known:
        revisions = revisions.where(RevisionRow.number > known.revision)
    revised = {number: _microseconds(at) for number, at in session.execute(revisions)}
    last = session.scalar(
        select(AuditRow.id).filter_by(anonymous=False).order_by(AuditRow.id.desc()).limit(1)
    )
    entries = session.execute(
        select(AuditRow.at, AuditRow.action)
        .where(AuditRow.id > (known.last_entry if known else 0), AuditRow.action.in_(_CHANGES))
        .order_by(AuditRow.id)
    ).all()
    changes = [_microseconds(at) for at, _ in entries]
    if known is None:
        return Lineage(
            revision=max(revised),
            revised_us=revised,
            changed_us=changes[-1] if changes else 0,
            changes_us=frozenset(changes),
            remembers_from_us=_oldest_entry(session),
            revoked=_revoked(session),
            last_entry=last or 0,
        )
    return Lineage(
        revision=max(revised, default=known.revision),
        revised_us={**known.revised_us, **revised},
        changed_us=changes[-1] if changes else known.changed_us,
        changes_us=known.changes_us.union(changes),
        remembers_from_us=known.remembers_from_us,
        revoked=_revoked(session) if any(action in _BARRING for _, action in entries) else known.revoked,
        last_entry=last or 0,
    )


def _oldest_entry(session: Session) -> int:
    at = session.scalar(select(AuditRow.at).filter_by(anonymous=False).order_by(AuditRow.id).limit(1))
    return _microseconds(at) if at else 0


def _revoked(session: Session) -> frozenset[IPv6Address]:
    return frozenset(map(IPv6Address, session.scalars(select(RevocationRow.hit))))


def _microseconds(at: datetime) -> int:
    return (at - _EPOCH) // timedelta(microseconds=1)
