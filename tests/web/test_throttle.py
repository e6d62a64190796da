import pytest

from hipwan_web._throttle import Throttle


def exhausted(address):
    throttle = Throttle()
    assert [throttle.attempt(address, now) for now in range(5)] == [0] * 5
    return throttle


def test_sixth_attempt_waits_until_the_first_is_a_minute_old():
    throttle = exhausted("192.0.2.1")
    assert [throttle.attempt("192.0.2.1", now) for now in (10, 59.5, 60, 60)] == [50, 1, 0, 1]


@pytest.mark.parametrize(
    ("guesser", "other", "is_held"),
    [
        ("192.0.2.1", "192.0.2.2", False),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
    ],
)
def test_only_the_guessing_client_is_held(guesser, other, is_held):
    assert bool(exhausted(guesser).attempt(other, 10)) == is_held
