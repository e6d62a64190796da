"""The least of rekeying and roaming, on each back end. `internet` has the rest."""

from hipwan_lab._moves import move
from tests.lab.running import PATIENCE
from tests.lab.traffic import Pings
from tests.waiting import wait_until

HISTORIAN = "198.18.0.4"


def test_a_spoke_rekeys_with_no_loss_and_the_hub_follows_it_to_a_new_address(demo):
    def found_at():
        tunnels = demo.ask("GET", "switches/east/state")["tunnels"]
        return next(tunnel["remote"] for tunnel in tunnels if tunnel["peer"] == "texas")

    with Pings(demo, "hmi", HISTORIAN, rate=20) as pings:
        pings.wait_for_answers()
        wait_until(lambda: demo.ask("POST", "switches/texas/rekey")["rekeyed"] == ["east"], "keys", PATIENCE)
        assert pings.lost() == []
        address = move(demo.lab, "texas").address
        wait_until(lambda: found_at() == f"{address}:10500", "the hub to follow", PATIENCE)
        pings.wait_for_answers()
