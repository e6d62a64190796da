"""The network file: reading it, checking it, and the intent that it states."""

from hipwan_controller.intent._algorithms import ALGORITHMS
from hipwan_controller.intent._document import Document, read_document, read_value
from hipwan_controller.intent._ip_rules import ip_rule_text
from hipwan_controller.intent._json_schema import json_schemas
from hipwan_controller.intent._mac_rules import ETHERTYPES, Mac, mac_pattern, pattern_text, rule_text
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
    ProtectedService,
    Redundancy,
    Role,
    Route,
    Switch,
    TokenPorts,
    Tokens,
    Verdict,
)
from hipwan_controller.intent._parse import parse_intent
from hipwan_controller.intent._problems import IntentError, KeyPath, Problem, quote, suggest
from hipwan_controller.intent._values import ANY_SWITCH, Endpoint, Interface

__all__ = [
    "ALGORITHMS",
    "ANY_SWITCH",
    "ETHERTYPES",
    "Document",
    "Endpoint",
    "Firewall",
    "FirewallRule",
    "HubEndpoint",
    "Intent",
    "IntentError",
    "Interface",
    "IpAcl",
    "IpRule",
    "KeyPath",
    "Mac",
    "MacAcl",
    "MacPattern",
    "MacRule",
    "Management",
    "Network",
    "Party",
    "Port",
    "Problem",
    "ProtectedService",
    "Redundancy",
    "Role",
    "Route",
    "Switch",
    "TokenPorts",
    "Tokens",
    "Verdict",
    "ip_rule_text",
    "json_schemas",
    "mac_pattern",
    "parse_intent",
    "pattern_text",
    "quote",
    "read_document",
    "read_value",
    "rule_text",
    "suggest",
]
