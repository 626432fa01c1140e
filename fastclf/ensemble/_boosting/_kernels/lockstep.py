"""Take a block of rows through small trees together, with a byte for each row.

A row's state is the leftmost leaf of the subtree that it has reached. The splits are taken in
preorder, and each moves the rows that are at its own leftmost leaf and go right. That is a few
vector operations per split for dozens of rows, and no row ever waits for memory.
"""

from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import lanes, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop
from fastclf._compute.values import Cells, Memory, Value, cast
from fastclf.ensemble._boosting._kernels.binning import find_bins

_BYTE_LANES, _VECTORS = 8 * simd.LANES, 4
BLOCK_ROWS = _VECTORS * _BYTE_LANES
# A row goes right if (byte & MASK) + SHIFT > LIMIT, in signed bytes.
MASK, SHIFT, LIMIT, FIRST_LEAF, RIGHT_LEAF = range(5)


class Tests(NamedTuple, Generic[Cells]):
    """A *channel* is a byte for each row: a bin of a number, or eight answers about a category."""

    sources: Cells  # each channel's column; those of numbers come first
    search_trees: Cells  # by channel of numbers
    answer_starts: Cells  # by channel of categories, and then the end
    answers: Cells  # for a missing value, and then by code
    first_splits: Cells  # by tree, and then the number of splits
    channels: Cells  # by split
    operands: Cells  # int8 (split, 5)
    values: Cells  # by leaf
    baseline: Cells


def _fill_channels(
    tests: Tests[Memory], X: Memory, first: Value, count: Value, out: Memory
) -> None:
    n_numeric = tests.search_trees.shape[0]
    for channel in loop(0, n_numeric):
        source = tests.sources[channel]

        def put(at: Value, found: Value) -> None:
            out[channel * BLOCK_ROWS + at] = found

        find_bins(lambda at: X[first + at, source], count, tests.search_trees, channel, put)
    for channel in loop(n_numeric, tests.sources.size):
        source, start = tests.sources[channel], tests.answer_starts[channel - n_numeric]
        n_codes = tests.answer_starts[channel - n_numeric + 1] - start - 1
        for at in loop(0, count):
            code = simd.minimum(
                simd.maximum(cast(X[first + at, source], types.float64), -1), n_codes - 1
            )
            out[channel * BLOCK_ROWS + at] = tests.answers[start + 1 + cast(code, types.int64)]


def _reach_leaves(tests: Tests[Memory], tree: Value, n_vectors: int, bytes_: Memory) -> None:
    """Leave each row's leaf in the channel after the last."""
    states = [Variable(simd.splat(bytes_, 0)) for _ in range(n_vectors)]
    for split in loop(tests.first_splits[tree], tests.first_splits[tree + 1]):
        channel = bytes_.view(tests.channels[split] * BLOCK_ROWS)
        mask, shift, limit, first_leaf, right_leaf = (
            simd.splat(bytes_, tests.operands[5 * split + operand]) for operand in range(5)
        )
        for at, state in enumerate(states):
            goes_right = (simd.load(channel, at * _BYTE_LANES) & mask) + shift > limit
            moves = goes_right & (state.value == first_leaf)
            state.value = simd.select(moves, right_leaf, state.value)
    for at, state in enumerate(states):
        simd.store(bytes_, tests.sources.size * BLOCK_ROWS + at * _BYTE_LANES, state.value)


@traced_kernel
def score_rows(
    tests: Tests[Memory],
    X: Memory,
    start: Value,
    stop: Value,
    bytes_: Memory,
    sums: Memory,
    out: Memory,
) -> None:
    """`bytes_` is int8 (channels + 1, BLOCK_ROWS), and `sums` is (outputs, BLOCK_ROWS)."""
    tests, n_outputs = Tests(*tests), out.shape[1]
    leaves = bytes_.view(tests.sources.size * BLOCK_ROWS)
    for first in loop(start, stop, BLOCK_ROWS):
        count, output = simd.minimum(stop - first, BLOCK_ROWS), Variable(0)
        _fill_channels(tests, X, first, count, bytes_)
        for at in loop(0, count, simd.LANES):
            for own in loop(0, n_outputs):
                simd.store(sums, (own, at), simd.splat(sums, tests.baseline[own]))
        for tree in loop(0, tests.first_splits.size - 1):
            with either(count <= _BYTE_LANES) as (few, many):
                with few:
                    _reach_leaves(tests, tree, 1, bytes_)
                with many:
                    _reach_leaves(tests, tree, _VECTORS, bytes_)
            values = tests.values.view(tests.first_splits[tree] + tree)
            totals = sums.view(output.value * BLOCK_ROWS)
            for at in loop(0, count, simd.LANES):
                reached = [cast(leaves[at + lane], types.uint8) for lane in range(simd.LANES)]
                simd.store(totals, at, simd.load(totals, at) + lanes.fetch(values, reached))
            output.value = simd.select(output.value + 1 < n_outputs, output.value + 1, 0)
        for at in loop(0, count):
            for own in loop(0, n_outputs):
                out[first + at, own] = sums[own, at]
