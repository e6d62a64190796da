"""Who keys the tunnels of a benchmark's hub and spokes."""

from typing import NamedTuple


class Keying(NamedTuple):
    hub: str
    spokes: str


KEYINGS = {
    "controller": Keying("controller", "controller"),
    "edge": Keying("edge", "edge"),
    "edge-hub": Keying("edge", "controller"),
    "edge-spokes": Keying("controller", "edge"),
}
