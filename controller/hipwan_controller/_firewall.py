"""Which switches may hold a tunnel to each other."""

from hipwan_controller._state import Desired
from hipwan_controller.intent import Party, Verdict


def permits(desired: Desired, a: str, b: str) -> bool:
    firewall = desired.intent.firewall
    for rule in firewall.rules:
        for first, second in ((a, b), (b, a)):
            if _names(desired, rule.a, first) and _names(desired, rule.b, second):
                return rule.action is Verdict.ALLOW
    return firewall.default is Verdict.ALLOW


def _names(desired: Desired, party: Party, switch: str) -> bool:
    if party.hit is not None:
        return switch in desired.enrolments and desired.enrolments[switch].identity.hit == party.hit
    return party.name in (None, switch)
