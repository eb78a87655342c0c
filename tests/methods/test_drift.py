import pytest

from tests.support import drift


@pytest.mark.parametrize("world", [drift.a_driver_who_learns, drift.prices_that_follow_the_day])
def test_drift_is_reported_only_after_a_real_change(world):
    reports = world(1, changes=True)
    assert (any(reports[:15]), any(reports[15:])) == (False, True)
