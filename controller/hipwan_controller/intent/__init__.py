"""The network file: reading it, checking it, and the intent that it states."""

from hipwan_controller.intent._document import Document, read_document
from hipwan_controller.intent._mac_rules import rule_text
from hipwan_controller.intent._model import (
    Firewall,
    FirewallRule,
    HubEndpoint,
    Intent,
    MacAcl,
    MacPattern,
    MacRule,
    Management,
    Network,
    Party,
    Port,
    Redundancy,
    Role,
    Switch,
    Verdict,
)
from hipwan_controller.intent._parse import parse_intent
from hipwan_controller.intent._problems import IntentError, Problem

__all__ = [
    "Document",
    "Firewall",
    "FirewallRule",
    "HubEndpoint",
    "Intent",
    "IntentError",
    "MacAcl",
    "MacPattern",
    "MacRule",
    "Management",
    "Network",
    "Party",
    "Port",
    "Problem",
    "Redundancy",
    "Role",
    "Switch",
    "Verdict",
    "parse_intent",
    "read_document",
    "rule_text",
]
