"""Replace each value by its rank in its column, around one sort.

The sort gets one signed word per cell: the leading bits of the value, then the row.
"""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES, ordered_bits
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf.tree._kernels import layout

_TILE_ROWS = 64
_MOVES_PER_ROW = 8


@traced_kernel
def make_keys(X: Memory, first: Value, row_bits: Value, cells: Memory, keys: Memory) -> Value:
    """Copy columns of X, from `first` on, to the rows of `cells`; tell whether any is infinite."""
    n_columns, n_rows = keys.shape
    has_infinity = Variable(simd.splat(types.boolean, False, LANES))
    for top in loop(0, n_rows, _TILE_ROWS):
        for column in loop(0, n_columns):
            for row in loop(top, simd.minimum(top + _TILE_ROWS, n_rows)):
                cells[column * n_rows + row] = X[row, first + column]
    for column in loop(0, n_columns):
        for row in loop(0, n_rows, LANES):
            at = column * n_rows + row
            values = simd.load_first(cells, at, n_rows - row, LANES)
            bits = simd.select(values != values, 2**64 - 1, ordered_bits(values)) ^ 2**63
            rows = simd.lane_numbers(bits) + row
            simd.store_first(keys, at, bits >> row_bits << row_bits | rows, n_rows - row)
            has_infinity.value |= simd.absolute(values) == float("inf")
    return simd.mask_bits(has_infinity.value) != 0


@traced_kernel
def find_spreads(X: Memory, step: Value, spreads: Memory) -> None:
    """Each column's range in every `step`th row; minus infinity if those have only NaN."""
    for column in loop(0, spreads.size):
        low, high = Variable(float("inf")), Variable(float("-inf"))
        for row in loop(0, X.shape[0], step):
            low.value = simd.minimum(X[row, column], low.value)
            high.value = simd.maximum(X[row, column], high.value)
        spreads[column] = high.value - low.value


def _finish_sort(cells: Memory, keys: Memory, at: Value, row_mask: Index, values: Memory) -> Value:
    """Fetch a column's values in order, mending ties in the leading bits. False if too many."""
    n_rows = keys.shape[1]
    for rank in loop(0, n_rows):
        values[rank] = cells[at + (keys[at + rank] & row_mask)]
    moves_left, place = Variable(_MOVES_PER_ROW * n_rows), Variable(1)
    with repeat_while(lambda: (place.value < n_rows) & (moves_left.value > 0)):
        value, hole = values[place.value], Variable(place.value)
        with when(values[place.value - 1] > value, likely=False):
            key = keys[at + place.value]
            with repeat_while(
                lambda: (hole.value > 0) & (values[simd.maximum(hole.value - 1, 0)] > value)
            ):
                values[hole.value] = values[hole.value - 1]
                keys[at + hole.value] = keys[at + hole.value - 1]
                hole.value -= 1
            values[hole.value], keys[at + hole.value] = value, key
            moves_left.value -= place.value - hole.value
        place.value += 1
    return moves_left.value > 0


@traced_kernel
def rank_columns(
    cells: Memory,
    keys: Memory,
    spec: layout.Ranking[Memory],
    values: Memory,
    ranks: Memory,
    levels: Memory,
    info: Memory,
    first: Value,
) -> Value:
    """Turn sorted keys into items and fill ranks, levels and info, whose extra row gets totals.

    Returns the column it stopped before; short of the end, that one needs a full sort.
    """
    n_columns, n_rows = keys.shape
    row_shift, rank_shift, is_categorical, list_from = spec
    row_mask = (1 << (rank_shift - row_shift)) - 1
    column, is_sorted = Variable(first), Variable(True)
    with repeat_while(lambda: (column.value < n_columns) & is_sorted.value):
        at, own = column.value * n_rows, column.value * layout.N_INFO
        is_sorted.value = _finish_sort(cells, keys, at, row_mask, values)
        with when(is_sorted.value):
            ranks_at, levels_at = info[own + layout.RANKS_AT], info[own + layout.LEVELS_AT]
            rank, previous, n_lowest = Variable(0), Variable(values[0]), Variable(0)
            for place in loop(0, n_rows):
                value = values[place]
                rank.value += (value != previous.value) & (previous.value == previous.value)
                n_lowest.value += rank.value == 0
                levels[levels_at + rank.value] = previous.value = value
                row = keys[at + place] & row_mask
                keys[at + place] = rank.value << rank_shift | row << row_shift
            size = simd.select(rank.value < 256, 0, simd.select(rank.value < 65536, 1, 2))
            for log_bytes, dtype in enumerate((types.uint8, types.uint16, types.uint32)):
                with when(size == log_bytes):
                    for place in loop(0, n_rows):
                        item = keys[at + place]
                        word = simd.splat(dtype, cast(item >> rank_shift, dtype), 1)
                        target = ranks_at + ((item >> row_shift & row_mask) << log_bytes)
                        simd.store(ranks, target, simd.reinterpret(word, ranks))
            info[own + layout.RANK_SIZE], info[own + layout.N_LOWEST] = size, n_lowest.value
            info[own + layout.N_LEVELS] = rank.value + (previous.value == previous.value)
            info[own + layout.HAS_MISSING] = previous.value != previous.value
            info[own + layout.N_INFO + layout.RANKS_AT] = ranks_at + (n_rows << size)
            info[own + layout.N_INFO + layout.LEVELS_AT] = levels_at + rank.value + 1
            is_listed = (info[own + layout.N_LEVELS] >= list_from) & ~is_categorical[column.value]
            info[own + layout.LIST] = simd.select(is_listed, info[n_columns, layout.LIST], -1)
            info[n_columns, layout.LIST] += is_listed
            column.value += 1
    return column.value
