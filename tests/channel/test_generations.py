import time

from hipwan_keying._generations import Generations


def test_r1_generations_follow_a_clock_that_is_set_forward_and_never_go_back(monkeypatch):
    generations, counts = Generations(), []
    for clock in (-3600.0, 0.0, 2e9, 5.0):
        monkeypatch.setattr(time, "time", lambda clock=clock: clock)
        counts.append(generations.first())
    assert 0 < counts[0] <= counts[1] < 2e9 <= counts[2] <= counts[3]
