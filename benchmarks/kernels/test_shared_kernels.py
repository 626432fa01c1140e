"""Timings of what all families build on: `pytest benchmarks/kernels`. Each result is checked."""

import numpy as np
import pytest

from fastclf._compute import simd, tile
from fastclf._compute.threads import run_tasks
from fastclf._data import Dense
from fastclf._data.checks import check_finite
from fastclf._estimator.labels import encode_labels
from tests.compute.test_simd import FLOATS, elementary_functions, rectified_product


@FLOATS
def test_exp_log_tanh_and_log1p(benchmark, dtype):
    x = np.linspace(0.1, 5, 4096, dtype=dtype)
    out = np.empty((4, len(x)), dtype)
    benchmark(elementary_functions, x, out)
    np.testing.assert_allclose(out[0], np.exp(x), 1e-6)


@FLOATS
def test_tile(benchmark, dtype):
    depth, width = 1024, tile.TILE_VECTORS * simd.lanes(dtype)
    right, out = (simd.aligned_empty((rows, width), dtype) for rows in (depth, tile.TILE_ROWS))
    right[:] = 1
    benchmark.extra_info["flop"] = 2 * out.size * depth
    left, bias = np.ones((tile.TILE_ROWS, depth), dtype), np.zeros(width, dtype)
    benchmark(rectified_product, left, right, bias, out)
    assert (out == depth).all()


@FLOATS
def test_finiteness_scan(benchmark, dtype):
    X = np.ones((10_000, 100), dtype)
    benchmark(check_finite, Dense(X), n_jobs=1)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match="column 99, row 9999"):
        check_finite(Dense(X))


@pytest.mark.parametrize("classes", [[0, 1, 2], [-1.0, 1.0], ["ham", "spam"]], ids=str)
def test_label_encoding(benchmark, classes):
    labels = np.random.default_rng(0).choice(classes, 1_000_000)
    assert benchmark(encode_labels, labels)[0].tolist() == classes


def test_dispatch_to_two_threads(benchmark):
    done = set()
    benchmark(run_tasks, lambda index, _: done.add(index), 2, 2)
    assert done == {0, 1}
