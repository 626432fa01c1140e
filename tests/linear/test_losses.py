import numpy as np
import pytest

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import loop
from fastclf._linear import losses

DEFINITIONS = [
    (losses.Log(), lambda m: np.logaddexp(0, -m)),
    (losses.Hinge(0.0), lambda m: np.maximum(0, -m)),
    (losses.SquaredHinge(), lambda m: np.maximum(0, 1 - m) ** 2),
    (losses.ModifiedHuber(), lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2)),
    (losses.SquaredError(), lambda m: (1 - m) ** 2 / 2),
    (losses.Huber(0.5), lambda m: np.where(abs(1 - m) < 0.5, (1 - m) ** 2, abs(1 - m) - 0.25) / 2),
    (losses.EpsilonInsensitive(0.5), lambda m: np.maximum(0, abs(1 - m) - 0.5)),
    (losses.SquaredEpsilonInsensitive(0.5), lambda m: np.maximum(0, abs(1 - m) - 0.5) ** 2),
]


@traced_kernel
def tabulate(loss, margins, out):
    for at in loop(0, margins.size):
        value, out[1, at], out[2, at], factor = loss.at(margins[at])
        out[0, at], out[3, at] = value, 1.0 if factor is None else factor
        out[4, at] = simd.lane(loss.at(simd.splat(margins, margins[at])).slope, 0)


@pytest.mark.parametrize(("loss", "definition"), DEFINITIONS, ids=lambda x: type(x).__name__)
def test_values_and_derivatives(loss, definition):
    margins, h = np.linspace(-4, 4, 81) + 0.01, 1e-4
    value, slope, curvature, factor, vector_slope = out = np.empty((5, len(margins)))
    tabulate(loss, margins, out)
    below, here, above = (definition(margins + step) for step in (-h, 0, h))
    np.testing.assert_allclose(value + np.log(factor), here, atol=1e-14)
    np.testing.assert_allclose([slope, vector_slope], [(above - below) / (2 * h)] * 2, atol=1e-8)
    np.testing.assert_allclose(curvature, (above - 2 * here + below) / h**2, atol=1e-5)
