"""Rows as small integers, from which a score bounds the distance: the higher, the nearer.

A row is centred, scaled, projected on a convex set and rounded. Projection never lengthens a
distance, and rounding moves a row only so far. So a row whose score is below `limit` for the k-th
distance cannot be a neighbour. A coding's class chooses the compiled code, as a measure's does.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple, TypeAlias

from numba.core import types

from fastclf._compute import cpu, simd
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Value, llvm_call

_LANES = cpu.VECTOR_BYTES // 4
_VECTORS = 4 if cpu.INSTRUCTION_SET == "AVX-512" else 2
PANEL = _VECTORS * _LANES  # rows in a tile
GROUP = 6  # queries in a tile
STEP = 8  # columns coded at once
SEGMENT = 256
_PAIR_PRODUCT, _BYTE_GAPS = {
    "AVX-512": ("llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.psad.bw.512"),
    "AVX2": ("llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.psad.bw"),
}.get(cpu.INSTRUCTION_SET, (None, None))

Tile: TypeAlias = list[list[Value]]  # for each query of a group, vectors over a panel's rows


class Operands(NamedTuple):
    """A panel of rows and a group of queries. A word holds the codes of several columns."""

    panels: Memory  # (panel, word, slot)
    panel: Index
    codes: Memory  # (query, word)
    first: Index

    def add_up(
        self,
        combine: Callable[[Value, Value], Value],
        initial: list[Value],
        words: tuple[Index, Index],
        slot: int = 0,
    ) -> Tile:
        """For each query, `initial` plus the sum over the words of `combine(its word, rows')`."""
        width, sums = simd.lanes(self.codes), [[*map(Variable, initial)] for _ in range(GROUP)]
        for word in loop(*words):
            at = (self.panel * self.panels.shape[1] + word) * PANEL + slot
            columns = [simd.load(self.panels, at + v * width) for v in range(_VECTORS)]
            for member, totals in enumerate(sums):
                factor = simd.splat(self.codes, self.codes[self.first + member, word])
                for total, column in zip(totals, columns, strict=True):
                    total.value += combine(factor, column)
        return [[total.value for total in totals] for totals in sums]


def _centred(X: Memory, row: Index, at: Index, centre: Memory) -> Value:
    count = X.shape[1] - at
    values = simd.convert(simd.load_first(X, (row, at), count, STEP), centre)
    return values - simd.load_first(centre, at, count, STEP)


def _rounded(values: Value) -> Value:
    return (values + 1.5 * 2.0**52) - 1.5 * 2.0**52


def _store_codes(codes: Memory, row: Index, word: Index, code: Value, dtype: types.Type) -> None:
    narrowed = simd.convert(simd.convert(code, types.int32), dtype)
    simd.store(codes, (row, word), simd.reinterpret(narrowed, codes))


def _sum_pairs(values: Value, dtype: types.Type) -> Value:
    even, odd = (simd.shuffle(values, values, range(at, values.lanes, 2)) for at in (0, 1))
    return simd.convert(even, dtype) + simd.convert(odd, dtype)


def _pair_products(first: Value, second: Value) -> Value:
    """Products of int16 halves: summed in pairs where one instruction does that, else not yet."""
    halves = [simd.reinterpret(vector, types.int16) for vector in (first, second)]
    if _PAIR_PRODUCT:
        return llvm_call(_PAIR_PRODUCT, first.kind, *halves)
    return simd.convert(halves[0], first) * simd.convert(halves[1], first)


class BallCoding(NamedTuple):
    """For Euclid's distance: int16, whose products are exact and twice as fast as float32's.

    Each `SEGMENT` of columns lies in a ball of its own, so that wide rows keep as many bits a
    column. The codes of rows at distance d are at most scale * d + slack apart.
    The score is code . query's code - |code|^2 / 2, shifted right so that all segments fit int32.
    """

    scale: float
    radius: float  # after scaling; small enough that codes fit int16, and scores int32
    slack: float  # by which rounding may lengthen a distance: sqrt(columns)
    shift: int | None  # None for one segment

    def encode(self, X: Memory, row: Index, centre: Memory, codes: Memory) -> Value:
        """Write a row's code, two columns to an int32, and return its part of a score."""
        code_squares = Variable(simd.splat(centre, 0, STEP))
        for start in loop(0, X.shape[1], SEGMENT):
            columns = start, simd.minimum(start + SEGMENT, X.shape[1]), STEP
            squares = Variable(simd.splat(centre, 0, STEP))
            for at in loop(*columns):
                values = _centred(X, row, at, centre)
                squares.value = simd.fma(values, values, squares.value)
            length = simd.sqrt(simd.sum_lanes(squares.value))
            factor = simd.minimum(self.radius / length, self.scale)
            for at in loop(*columns):
                code = _rounded(_centred(X, row, at, centre) * factor)
                code_squares.value = simd.fma(code, code, code_squares.value)
                _store_codes(codes, row, at >> 1, code, types.int16)
        return -(simd.convert(simd.sum_lanes(code_squares.value), types.int64) >> self._bits() + 1)

    def _bits(self) -> int:
        return 0 if self.shift is None else self.shift

    def scores(self, operands: Operands, offsets: list[Value]) -> Tile:
        n_words = operands.panels.shape[1]
        zeros = [simd.splat(types.int32, 0, _LANES if _PAIR_PRODUCT else 2 * _LANES)] * _VECTORS
        if self.shift is None and _PAIR_PRODUCT:
            return operands.add_up(_pair_products, offsets, (0, n_words))
        sums = [[*map(Variable, offsets)] for _ in range(GROUP)]
        for start in loop(0, n_words, SEGMENT // 2):
            words = start, simd.minimum(start + SEGMENT // 2, n_words)
            parts = operands.add_up(_pair_products, zeros, words)
            for total, part in zip(chain(*sums), chain(*parts), strict=True):
                total.value += (
                    part if _PAIR_PRODUCT else _sum_pairs(part, types.int32)
                ) >> self._bits()
        return [[total.value for total in totals] for totals in sums]

    def limit(self, offset: Value, bound: Value) -> Value:
        """The score to exceed, for a query with this part of a score and a squared `bound`."""
        reach, unit = simd.sqrt(bound) * self.scale + self.slack, 1 << self._bits()
        # Shifting loses less than one for each segment, and there are at most `unit` of them.
        return -offset - reach * reach * 0.5 / unit - (unit + 2)


def _byte_gaps(first: Value, second: Value) -> Value:
    """The sum of the absolute differences of the eight bytes in each int64."""
    first, second = (simd.reinterpret(vector, types.uint8) for vector in (first, second))
    if _BYTE_GAPS:
        return llvm_call(_BYTE_GAPS, simd.splat(types.int64, 0).kind, first, second)
    gaps = simd.maximum(first, second) - simd.minimum(first, second)
    return _sum_pairs(_sum_pairs(_sum_pairs(gaps, types.uint16), types.uint32), types.int64)


class BoxCoding(NamedTuple):
    """For the Manhattan distance: a byte a column, of which one instruction compares a vector.

    The score is the row's rounding error less the distance between the codes.
    """

    scale: float

    def encode(self, X: Memory, row: Index, centre: Memory, codes: Memory) -> Value:
        """Write a row's code, eight columns to an int64, and return its part of a score."""
        errors = Variable(simd.splat(centre, 0, STEP))
        for at in loop(0, X.shape[1], STEP):
            scaled = simd.fma(_centred(X, row, at, centre), self.scale, 128.0)
            inside = simd.minimum(simd.maximum(scaled, 0.0), 255.0)
            errors.value += simd.absolute(_rounded(inside) - inside)
            _store_codes(codes, row, at >> 3, _rounded(inside), types.uint8)
        return simd.convert(simd.sum_lanes(errors.value), types.int64) + 1

    def scores(self, operands: Operands, offsets: list[Value]) -> Tile:
        zeros, words = [simd.splat(types.int64, 0)] * _VECTORS, (0, operands.panels.shape[1])
        halves = [operands.add_up(_byte_gaps, zeros, words, slot) for slot in (0, PANEL // 2)]
        tile = []
        for low, high in zip(*halves, strict=True):
            sums = [simd.reinterpret(total, types.int32) for total in low + high]
            pairs = zip(offsets, sums[::2], sums[1::2], strict=True)
            tile.append([o - simd.shuffle(a, b, range(0, 2 * _LANES, 2)) for o, a, b in pairs])
        return tile

    def limit(self, offset: Value, bound: Value) -> Value:
        return -offset - bound * self.scale - 2.0


Coding: TypeAlias = BallCoding | BoxCoding
