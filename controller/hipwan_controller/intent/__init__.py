"""The network file: reading it, checking it, and the intent that it states."""

from hipwan_controller.intent._document import Document, read_document
from hipwan_controller.intent._ip_rules import ip_rule_text
from hipwan_controller.intent._mac_rules import rule_text
from hipwan_controller.intent._model import (
    Firewall,
    FirewallRule,
    HubEndpoint,
    Intent,
    IpAcl,
    IpRule,
    MacAcl,
    MacPattern,
    MacRule,
    Management,
    Network,
    Party,
    Port,
    Redundancy,
    Role,
    Route,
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
    "IpAcl",
    "IpRule",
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
    "Route",
    "Switch",
    "Verdict",
    "ip_rule_text",
    "parse_intent",
    "read_document",
    "rule_text",
]
