"""Looking into switches, and following a packet through them."""

from apiflask import APIBlueprint

blueprint = APIBlueprint("diagnosis", __name__, tag="Diagnosis")
