from datetime import UTC, datetime, timedelta

import pytest

from hipwan_controller._accounts.throttle import Throttle, client_at
from hipwan_controller.service import ThrottledError


def wait(throttle, second):
    try:
        throttle.attempt("guesser", datetime.fromtimestamp(second, UTC))
    except ThrottledError as error:
        return error.wait
    return 0


@pytest.fixture
def exhausted():
    throttle = Throttle(timedelta(minutes=1))
    assert [wait(throttle, second) for second in range(5)] == [0] * 5
    return throttle


def test_sixth_attempt_waits_until_the_first_is_a_minute_old(exhausted):
    assert [wait(exhausted, second) for second in (10, 59.5, 60, 60)] == [50, 1, 0, 1]


def test_success_does_not_wipe_out_earlier_failures(exhausted):
    exhausted.forgive("guesser")
    assert [wait(exhausted, second) for second in (10, 10)] == [0, 50]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("192.0.2.1", "192.0.2.2", False),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
    ],
)
def test_client_is_an_ipv4_address_or_an_ipv6_subnet(one, other, is_same):
    assert (client_at(one) == client_at(other)) == is_same
