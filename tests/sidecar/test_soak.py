import pytest

from bench.soak import soak


@pytest.mark.parametrize("power_cuts", [False, True], ids=["kills", "power cuts"])
def test_nothing_acknowledged_is_lost_or_counted_twice(power_cuts):
    counts = soak(6, power_cuts=power_cuts, seed=2)
    assert counts["records sent"] > 1000
    assert counts["records lost"] == counts["records counted twice"] == 0
