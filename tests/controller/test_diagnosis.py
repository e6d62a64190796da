"""The parts of diagnosis that need no switch."""

import asyncio
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from hipwan_channel import AskState, Traffic, Unanswered
from hipwan_controller._diagnosis.queries import TraceQuery, parse_address
from hipwan_controller._diagnosis.rates import Rates
from hipwan_controller._live import agent
from hipwan_controller.service import MalformedError


@pytest.mark.parametrize(
    "text",
    [
        *("0A:20:30:40:50:59", "0a-20-30-40-50-59", "0a20.3040.5059", " 0A2030405059"),
        *("a:20:30:40:50:59", "0a20-3040-5059", "0a2030-405059"),
    ],
)
def test_a_mac_is_read_in_every_spelling(text):
    assert parse_address(text).hex() == "0a2030405059"


@pytest.mark.parametrize("text", ["", "0a:20-30:40:50:59", "198.18.0", "\x1b[2J", "\uff11" * 12])
def test_what_is_no_address_is_refused_in_plain_text(text):
    with pytest.raises(MalformedError, match=r"^[ -~]* is not an address"):
        parse_address(text)


@pytest.mark.parametrize("keys", [{"protocol": "256"}, {"protocol": "tpc"}, {"protocol": "icmp", "port": 1}])
def test_a_protocol_that_makes_no_sense_is_refused(keys):
    with pytest.raises(MalformedError):
        TraceQuery(src="", dst="", **keys).protocol_number(4)


def test_an_agent_that_ignores_a_question_did_not_answer(monkeypatch):
    monkeypatch.setattr(agent, "_PATIENCE", 0.01)
    answer = asyncio.run(agent.Agent("ohio", Mock(), Mock(), Mock(), Mock()).ask(AskState()))
    assert isinstance(answer, Unanswered)
    assert "too old" in answer.cause


def test_rates_leave_out_a_restart_and_a_time_when_nobody_looked():
    rates, start = Rates(), datetime.now(UTC)
    for second, size in ((0, 0), (2, 1000), (4, 10), (500, 9000), (501, 9100)):
        history = rates.note("ohio", {"east": Traffic(rx_bytes=size)}, start + timedelta(seconds=second))
    assert [rate.rx_bits_per_s for rate in history["east"]] == [4000, 800]
