"""Every table and register, and the values that they hold. The tables that a switch writes are `LocalTable`.

    from a LAN     ADMISSION → LAN_TAG → LAN_PORT → LAN_ENTRY ─┐
    from a tunnel  ADMISSION → TUNNEL_TAG → ARRIVAL ───────────┴→ FILTER → VERDICT ─→ RETRACE ──┐
                                                                              ↓                  ↓
                    LEARNING → SOURCE → FORWARDING → DECISION → DELIVER, TO_TUNNELS, or FLOOD to both

A spoke passes its hubs' unicast through DELIVERABLE, which skips LEARNING for a frame that must go back.
The other tables answer a question in a register, and return. Between admission and the way out, a frame has
no tag. `routed` draws the way through a routed network's tables, and `tokens` that through a gateway's.
"""

from enum import IntEnum

from hipwan_channel import ANSWER_REGISTER, DOMAIN_REGISTER, MAC_REGISTER, PORT_REGISTER


class Table(IntEnum):
    ADMISSION = 0
    HUB_CHOICE = 2
    HUB_ORDER = 3
    HUB_FALLBACK = 4
    LAN_TAG = 6
    TUNNEL_TAG = 8
    LAN_PORT = 10
    ECHO = 11
    LAN_ENTRY = 12
    ARRIVAL = 14
    UNSETTLED = 15
    LISTENING = 16
    FILTER = 20
    VERDICT = 22
    DELIVERABLE = 24
    LEARNING = 30
    SOURCE = 32
    NOVELTY = 34
    MOVE = 36
    FORWARDING = 40
    DECISION = 42
    RETRACE = 44
    FLOOD = 46
    LOOKUP = 50
    USABLE = 52
    UNUSABLE = 54
    TO_LANS = 60
    DELIVER = 62
    EMIT = 64
    TO_TUNNELS = 70
    SEND = 72
    AUDIENCE = 74
    SCREEN = 80
    TRACKED = 82
    SCREENED = 84
    RESUME = 86
    ACL = 90
    GATEWAY = 120
    NEIGHBOUR = 122
    NEIGHBOUR_ROOM = 123
    OWN = 124
    ROUTED_ARRIVAL = 126
    ORIGINS = 130
    ORIGIN_KNOWN = 132
    FIRST_HOP = 134
    ROUTES = 140
    RETRY = 141
    ATTEMPT = 142
    TARGET = 144
    WAY = 146
    UPLINK_CHECK = 148
    PORT_CHECK = 150
    NAMING = 152
    LAST_HOP = 154
    NEXT_HOP = 156
    PLAUSIBLE = 157
    RESOLVED = 158
    LEAVE = 160
    RATION = 162
    TOKEN_INBOUND = 170
    TOKEN_OUTBOUND = 171
    TOKEN_JUDGING = 172
    TOKEN_SERVICES = 173
    TOKEN_USERS = 174
    TOKEN_REVOKED = 175
    TOKEN_RULING = 176
    TOKEN_KNOCK = 177
    TOKEN_ACROSS = 178


DOMAIN = DOMAIN_REGISTER
PORT = PORT_REGISTER
"""The port that a question is about, or that a frame is to leave by."""
NETWORK = "reg2"
FROM = "reg3"
"""The place where the frame came in."""
ANSWER = ANSWER_REGISTER
FROM_SIDE = "reg5"
TO_SIDE = "reg6"
KIND = "reg7"
"""That of the label with which the frame came, and then of the one with which it goes."""
MODE = "reg8"
TAG = "reg9"
"""The TCI that the frame has inside the network, or 0 for none."""
ACTIVE_HUB = "reg10"
CHOSEN_HUB = "reg11"
WHICH_ACL = "reg12"
MAC = MAC_REGISTER
"""The address that a question is about."""
RESUME = "reg13"
"""The table in which a packet goes on once the IP ACL has passed it. 0 until it has been checked."""

# A routed packet has other uses for some of them.
TARGETS = MAC
"""Four times 16 bits: where its prefix is offered, the best first."""
CARRIER = LAST_RESORT = TO_SIDE
NEXT_HOP = ("reg12", "reg13", "reg14", "reg15")

# So has a frame at a gateway for flow tokens, which belongs to no network.
SERVICE, COVERED, KEY_MARK, TOKEN_KIND = WHICH_ACL, FROM_SIDE, TO_SIDE, KIND

UPLINK_PLACE = 0xFFF0
DEAD = 0xFFFF
"""What `FirstAlive` answers when no port is."""


class Kind(IntEnum):
    """How far a frame has come. No switch sends on a kind that could lead back to the one that it received.

    So frames cannot loop even between switches that run two revisions, and disagree on who is a hub. One kind
    follows itself: an isolated spoke's frame goes to the next hub as DOWN, and on from there as DOWN.
    """

    UP = 0
    UP_FLOOD = 1
    ACROSS = 2
    ACROSS_FLOOD = 3
    DOWN = 4
    DOWN_FLOOD = 5
    RETURN = 6
    """A spoke could not deliver a DOWN frame. In a routed network: a hub could not pass on an ACROSS."""
    BOUNCE = 7
    """A hub could not deliver another hub's frame."""
    DETOUR = 7
    """In a routed network: a hub passes on another hub's packet to a third, for its own spoke or LAN."""


class Side(IntEnum):
    """What a port is to this switch, in one network."""

    LAN = 1
    UPLINK = 2
    """One of a spoke's hubs."""
    SPOKE = 3
    ISOLATED = 4
    """A spoke that may not talk to other spokes."""
    HUB = 5
    """A fellow hub, or a fellow member of a mesh."""
    HUB_OF_ISOLATED = 6
    """As a source only: a fellow hub, passing on the frame of an isolated spoke."""
    SAME_LAN = 7
    """As a destination only: the LAN port that the frame came from."""


NOWHERE = 0
"""In TO_SIDE: the destination is unknown, or behind a port that is dead or blocked."""


class Mode(IntEnum):
    UNICAST = 0
    FLOOD = 1
    RETURNED = 2
    NOTICE = 3
    """A back end's "too big", which goes to a known destination or nowhere."""
    STANDING_BY = 4
    """A routed packet has met a gateway whose gate is closed."""
    UNVOUCHED = 5
    """Only a hub can tell whether a routed packet's source is true."""
