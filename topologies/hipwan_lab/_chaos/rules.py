"""What must hold, whatever fails."""

from dataclasses import dataclass
from enum import StrEnum


class Rule(StrEnum):
    CLEARTEXT = "cleartext"
    LOOP = "loop"
    LOSS = "loss"
    NONCE = "nonce"
    WRITE = "write"
    RECOVERY = "recovery"


WORDING = {
    Rule.CLEARTEXT: "No cleartext on the WAN, in or out",
    Rule.LOOP: "No frame twice, unless in flight at a change of hub",
    Rule.LOSS: "No packet lost to a controller or an agent that goes or returns",
    Rule.NONCE: "No SPI and sequence number used twice",
    Rule.WRITE: "No acknowledged change lost, and none applied by half",
    Rule.RECOVERY: "Full recovery after each round",
}


@dataclass(frozen=True)
class Violation:
    rule: Rule
    account: str
