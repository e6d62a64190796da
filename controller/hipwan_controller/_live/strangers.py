"""Callers whose certificate is from this CA, and in no enrolment: revoked, or lost from the store."""

from contextlib import suppress

from cryptography import x509
from cryptography.x509.oid import NameOID

from hipwan_channel import Hello, Refusal
from hipwan_controller._live.alarms import UNKNOWN_SWITCH, Alarms
from hipwan_controller._live.hold import Hold
from hipwan_controller._state import Desired


def refuse_stranger(certificate: bytes, hello: Hello, desired: Desired, alarms: Alarms) -> Refusal:
    # A connection that has just closed shows no certificate.
    with suppress(ValueError):
        issued = x509.load_der_x509_certificate(certificate)
        name = str(issued.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value)
        names = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        (hit,) = names.get_values_for_type(x509.IPAddress)
        is_revoked = desired.lineage is not None and hit in desired.lineage.revoked
        enrolment = desired.enrolments.get(name)
        is_superseded = enrolment and enrolment.identity.hit == hit and not Hold.has_lost(hello, desired)
        if not (is_revoked or is_superseded):
            message = (
                f"{name} ({hit}) has a certificate from this CA, but the store has lost its enrolment, so it "
                "is left to run as it is; restore a newer backup, or put it in the network file and enrol it "
                f"again with `hipwan {'replace' if enrolment else 'token'} {name}`"
            )
            alarms.note_caller(name, UNKNOWN_SWITCH, hello, message)
            return Refusal(
                reason="no enrolment has that certificate; restore the controller's backup, or enrol again"
            )
    return Refusal(reason="no enrolment has that certificate; a switch that was revoked needs a new identity")
