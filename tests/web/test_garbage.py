"""When old garbage is collected."""

from hipwan_web._garbage import is_due


def test_busy_controller_collects_only_once_it_has_grown_much_and_a_steady_one_never():
    assert [is_due(growth, cores=0.1) for growth in (1, 1.5, 4)] == [False, True, True]
    assert [is_due(growth, cores=1) for growth in (1, 1.5, 4)] == [False, False, True]
