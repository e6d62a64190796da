"""The network file: reading it, checking it, and the intent that it states."""

from hipwan_controller.intent._document import Document, read_document
from hipwan_controller.intent._model import HubEndpoint, Intent, Network, Port, Role, Switch
from hipwan_controller.intent._parse import parse_intent
from hipwan_controller.intent._problems import IntentError, Problem

__all__ = [
    "Document",
    "HubEndpoint",
    "Intent",
    "IntentError",
    "Network",
    "Port",
    "Problem",
    "Role",
    "Switch",
    "parse_intent",
    "read_document",
]
