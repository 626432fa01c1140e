"""Pieces of matrix products: above all, register tiles of dot products between rows."""

from collections.abc import Callable, Iterator, Sequence

from numba.core import types

from fastclf._compute import cpu, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Index, Memory, Value, as_value
from fastclf._data.access import TracedCsr, TracedRows, is_sparse, row_cells, row_dot

HAS_MANY_REGISTERS = cpu.VECTOR_REGISTERS > 16
RIGHT_ROWS = 4
LEFT_ROWS = (5, 2, 1) if HAS_MANY_REGISTERS else (2, 1)  # the sizes of `groups` that fit in a tile

Reader = Callable[[Memory, Index], Value]


def groups(count: Index, *sizes: int) -> Iterator[list[Value]]:
    """Run-time loops over range(count): in groups of the first size, the rest in the next."""
    done: Index = 0
    for size in sizes:
        stop = done + (count - done) // size * size
        if isinstance(count, int) and stop == done:
            continue
        for first in loop(done, stop, size):
            yield [first + k for k in range(size)]
        done = stop


def spans(count: Index, *widths: int) -> Iterator[tuple[Value, int]]:
    """The same groups, as the first of each and its size: for vectors of several widths."""
    return ((group[0], len(group)) for group in groups(count, *widths))


def count_groups(count: Index, *sizes: int) -> Index:
    """How many `groups` yields."""
    total: Index = 0
    for size in sizes:
        total, count = total + count // size, count - count // size * size
    return total


def sum_each(vectors: list[Value]) -> list[Value]:
    """Each vector's sum of lanes, in order, packed into as few vectors as will hold them."""
    for _ in range(vectors[0].lanes.bit_length() - 1):
        span = vectors[0].lanes * min(2, len(vectors))
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [
            simd.shuffle(a, b, range(0, span, 2)) + simd.shuffle(a, b, range(1, span, 2))
            for a, b in pairs
        ]
    return vectors


def add_into(array: Memory, at: Index, vectors: list[Value]) -> None:
    for index, vector in enumerate(vectors):
        place = at + index * vector.lanes
        simd.store(
            array, place, simd.load(array, place, vector.lanes) + simd.convert(vector, array)
        )


def dots(
    left: Memory,
    left_starts: Sequence[Index],
    right: Memory,
    right_starts: Sequence[Index],
    depth: Value,
    *,
    factors_at: Index | None = None,
    ragged: bool = False,
) -> list[list[Value]]:
    """For each left row, its dot products with the right rows, as `sum_each` packs them.

    The sums have `left`'s type. `depth` is a whole number of vectors unless `ragged`.
    `factors_at` names a row of `left` that weights every product.
    """
    width = simd.lanes(left)
    sums = [[Variable(simd.splat(left, 0)) for _ in right_starts] for _ in left_starts]

    def add(read: Reader) -> None:
        columns = [simd.convert(read(right, start), left) for start in right_starts]
        factor = None if factors_at is None else read(left, factors_at)
        for start, totals in zip(left_starts, sums, strict=True):
            vector = read(left, start) if factor is None else read(left, start) * factor
            for total, column in zip(totals, columns, strict=True):
                total.value = simd.fma(vector, column, total.value)

    whole = depth // width * width
    for at in loop(0, whole, width, unroll=True):
        add(lambda array, start: simd.load(array, start + at, width))
    if ragged:
        with when(whole < depth):
            add(lambda array, start: simd.load_first(array, start + whole, depth - whole, width))
    return [sum_each([total.value for total in totals]) for totals in sums]


def row_dots(
    left: Memory, n_left: Index, right: Memory, row: Value, count: Value
) -> Iterator[tuple[Value, Value, list[Value]]]:
    """Run-time loops over the left rows' products with `count` right rows from `row` on.

    Yields a left row, an offset among those right rows, and the products from there.
    """
    depth = right.shape[1]
    for offset in loop(0, count, RIGHT_ROWS):
        rights = [(row + simd.minimum(offset + r, count - 1)) * depth for r in range(RIGHT_ROWS)]
        for lefts in groups(n_left, *LEFT_ROWS):
            found = dots(left, [k * depth for k in lefts], right, rights, depth, ragged=True)
            for k, vectors in zip(lefts, found, strict=True):
                yield k, offset, vectors


@traced_kernel
def times_transpose(left: Memory, right: Memory, out: Memory) -> None:
    """out = left @ right.T without packing, which a few left rows could not repay."""
    count = right.shape[0]
    for k, offset, vectors in row_dots(left, left.shape[0], right, as_value(0), count):
        for v, vector in enumerate(vectors):
            at = offset + v * vector.lanes
            simd.store_first(out, (k, at), vector, count - at)


def add_weighted_gram(
    rows: Memory,
    at: Index,
    stride: Index,
    n_rows: Value,
    depth: Value,
    factors_at: Index,
    out: Memory,
    out_at: Index,
) -> None:
    """Add rows @ diag(factors) @ rows.T to an n_rows x n_rows matrix; its lower half is valid.

    Zero rows must pad `rows` to a multiple of four, and `out` needs `gram_slack` spare cells,
    to which the padding adds zeros.
    """
    size = 4 if HAS_MANY_REGISTERS else 2
    for i in loop(0, n_rows, size):
        for j in loop(0, i + 1, RIGHT_ROWS):
            lefts = [at + (i + r) * stride for r in range(size)]
            rights = [at + (j + r) * stride for r in range(RIGHT_ROWS)]
            for r, sums in enumerate(dots(rows, lefts, rows, rights, depth, factors_at=factors_at)):
                add_into(out, out_at + (i + r) * n_rows + j, sums)


def gram_slack(n_rows: int) -> int:
    return 4 * n_rows + 4


def row_square(X: TracedRows, row: Value) -> Value:
    if not is_sparse(X):
        return row_dot(X, row, X.values, row * X.values.shape[1])
    total = Variable(0.0)
    for _, value in row_cells(X, row):
        total.value = simd.fma(simd.convert(value, types.float64), value, total.value)
    return total.value


def prefetch_row(X: TracedRows, near: Value, far: Value, most_lines: int) -> None:
    """Shuffled rows each miss the cache: ask for the cells of one, and where a later one lies."""
    if is_sparse(X):
        simd.prefetch(X.indptr, far)
        for cell in (X.indptr[near], X.indptr[near] + 8, X.indptr[near + 1] - 1):
            simd.prefetch(X.data, cell)
            simd.prefetch(X.indices, cell)
    else:
        n_columns, line = X.values.shape[1], 512 // X.values.dtype.bitwidth
        for column in loop(0, simd.minimum(n_columns, most_lines * line) + line - 1, line):
            simd.prefetch(X.values, near * n_columns + column)


def prefetch_weights(X: TracedCsr, row: Value, weights: Memory) -> None:
    """Ask for the rows of `weights`, features x outputs, that a sparse row is about to need."""
    with when((row < X.indptr.size - 1) & (weights.shape[1] >= 8)):
        for column, _ in row_cells(X, row):
            for output in loop(0, weights.shape[1], 8):
                simd.prefetch(weights, (column, output))
