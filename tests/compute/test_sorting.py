import numpy as np
import pytest

from fastclf._compute.sorting import scratch_around, sort, sort_rows

DRAWS = {
    "any": lambda rng, shape: rng.integers(-(2**63), 2**63, shape),
    "few values": lambda rng, shape: rng.choice([-(2**63), -1, 0, 2**63 - 1], shape),
    "every magnitude": lambda rng, shape: (
        rng.integers(2**62, size=shape) >> rng.integers(62, size=shape)
    ),
    "equal": lambda rng, shape: np.full(shape, 7),
}


@pytest.mark.parametrize("count", [0, 1, 17, 513, 150_000])
@pytest.mark.parametrize("draw", DRAWS)
def test_sorting_equals_numpys(draw, count):
    keys = DRAWS[draw](np.random.default_rng(0), (2, count))
    rows = keys.copy()
    sort_rows(rows)
    assert np.array_equal(rows, np.sort(keys))

    expected, places = np.argsort(keys[0], kind="stable"), np.arange(count, dtype=float)
    sort(keys[0], places, scratch_around(np.empty(count, np.int64), np.empty(count)))
    assert np.array_equal(places, expected)
