"""The controller can be upgraded first. `stored/` has what an agent of the first release said and heard.

The samples never change. Their keys are zeroed.
"""

import json
from pathlib import Path

import pytest

import hipwan_channel
from hipwan_channel import VERSION, Configure, Dial, Keying, Refusal, SendHip, Welcome, decode, encode
from tests.waiting import wait_until

STORED = Path(__file__).parent / "stored"


def samples(direction):
    return [json.loads(line) for line in (STORED / f"1-{direction}.jsonl").read_text().splitlines()]


def contains(now, then):
    """It has every field that it had, with the same value."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


@pytest.mark.parametrize("direction", ["from-agent", "to-agent"])
def test_every_message_of_the_first_release_is_read_and_is_written_with_all_that_it_had(direction):
    assert len(samples(direction)) > 10
    for then in samples(direction):
        message = decode(getattr(hipwan_channel, then["type"]), json.dumps(then).encode())
        assert contains(json.loads(encode(message)), then), then


def test_an_agent_of_the_first_release_is_welcomed_configured_and_keyed(site):
    said = samples("from-agent")
    hello, dial = said[0], next(message for message in said if message["type"] == Dial.__name__)
    hello |= {"hit": str(site.switch("ohio").hit), "datapath_id": site.switches["ohio"][1].datapath_id}
    ohio = site.connect("ohio")

    def say(*kinds):
        for message in (message for message in said if message["type"] in kinds):
            ohio.send(json.dumps(message).replace(dial["peer"], str(site.switch("east").hit)).encode())

    say("Hello", "Grant", "Terms", "Report")
    assert ohio.next(Welcome).name == "ohio"
    assert [tunnel.peer for tunnel in ohio.next(Configure).wiring.tunnels] == ["east"]
    say("Configured", "Dial")
    assert isinstance(ohio.next(Keying).orders[0], SendHip)
    wait_until(lambda: site.switch("ohio").revision == 1, "its report")
    assert site.controller.status().alarms == ()


def test_an_agent_of_a_later_version_is_told_what_to_upgrade(site):
    assert "upgrade the controller first" in site.call("ohio", version=VERSION + 1).next(Refusal).reason
