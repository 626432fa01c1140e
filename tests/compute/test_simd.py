import numpy as np
import pytest

from fastclf._compute import simd, tile, vmath
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import traced

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def elementary_functions(x, out):
    for at in range(0, len(x), simd.lanes(x)):
        left = len(x) - at
        vector = simd.load_first(x, at, left)
        simd.store_first(out, at, vmath.exp(vector), left)
        simd.store_first(out, len(x) + at, vmath.log(vector), left)
        simd.store_first(out, 2 * len(x) + at, vmath.tanh(vector), left)
        simd.store_first(out, 3 * len(x) + at, vmath.log1p(vector), left)


@kernel
def scalar_functions(x):
    return vmath.exp(x), vmath.log(x), vmath.tanh(x), vmath.log1p(x)


def evaluate(name, x):
    out = np.empty((4, len(x)), x.dtype)
    elementary_functions(x, out)
    return out[["exp", "log", "tanh", "log1p"].index(name)]


@FLOATS
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "log1p"])
def test_error_is_below_four_epsilon(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    top = np.log(info.max) - 1e-3
    small = 10 ** rng.uniform(-30, 0, 50_000) * rng.choice([-1, 1], 50_000)
    wide = {
        "exp": rng.uniform(-86 if dtype == np.float32 else -707, top, 200_001),
        "log": np.exp(rng.uniform(np.log(info.smallest_subnormal) + 1, top, 200_001)),
        "tanh": rng.normal(0, 6, 200_001),
        "log1p": rng.uniform(-0.999, 5, 200_001),
    }[name]
    x = np.r_[wide, 1 + small / 2 if name == "log" else small * 0.99].astype(dtype)
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert np.all(np.abs(evaluate(name, x) - exact) <= 4 * info.eps * np.abs(exact))


@FLOATS
def test_special_values(dtype):
    x = np.array([np.nan, np.inf, -np.inf, 0, 1e4, -1e4], dtype)
    np.testing.assert_array_equal(evaluate("exp", x), [np.nan, np.inf, 0, 1, np.inf, 0])
    np.testing.assert_array_equal(evaluate("tanh", x), [np.nan, 1, -1, 0, 1, -1])
    np.testing.assert_array_equal(evaluate("log", x)[:4], [np.nan, np.inf, np.nan, -np.inf])


@FLOATS
def test_scalars_take_the_same_functions(dtype):
    expected = [np.exp(0.75), np.log(0.75), np.tanh(0.75), np.log1p(0.75)]
    np.testing.assert_allclose(scalar_functions(dtype(0.75)), expected, 4 * np.finfo(dtype).eps)


@kernel
def summarise(x):
    vector = simd.load(x, 0)
    bits = simd.mask_bits(vector > 0)
    extremes = simd.min_lane(vector), simd.max_lane(vector)
    return simd.sum_lanes(2 * vector - 1), *extremes, simd.count_bits(bits), simd.lowest_bit(bits)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_reductions_and_masks(dtype):
    x = np.roll(np.arange(simd.lanes(dtype)) * 3 - 2, 2).astype(dtype)
    assert summarise(x) == ((2 * x - 1).sum(), x.min(), x.max(), (x > 0).sum(), np.argmax(x > 0))


@traced
def rectified_tile(left, right, bias, out):
    depth, width = right.shape
    starts = [row * depth for row in range(tile.TILE_ROWS)]
    for row, sums in enumerate(tile.multiply(left, starts, 1, right, 0, width, depth)):
        for index, total in enumerate(sums):
            at = index * total.lanes
            simd.store(out, row * width + at, simd.maximum(total + simd.load(bias, at), 0))


@kernel
def rectified_product(left, right, bias, out):
    rectified_tile(left, right, bias, out)


@FLOATS
@pytest.mark.parametrize("depth", [0, 1, 37])
def test_tile_with_a_fused_epilogue(dtype, depth):
    rng, width = np.random.default_rng(0), tile.TILE_VECTORS * simd.lanes(dtype)
    shapes = (tile.TILE_ROWS, depth), (depth, width), width
    left, right, bias = (rng.integers(-9, 9, shape).astype(dtype) for shape in shapes)
    out = simd.aligned_empty((tile.TILE_ROWS, width), dtype)
    rectified_product(left, right, bias, out)
    assert out.ctypes.data % 64 == 0
    np.testing.assert_array_equal(out, np.maximum(left @ right + bias, 0))
