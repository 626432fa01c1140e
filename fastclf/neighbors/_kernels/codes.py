"""Rows as small integers, from which a score bounds the distance: the higher, the nearer.

A row is centred, scaled, projected on a convex set and rounded. Projection never lengthens a
distance, and rounding moves a row only so far. So a row whose score is below `limit` for the k-th
distance cannot be a neighbour. A coding's class chooses the compiled code, as a measure's does.

A coding's `encode` writes a row's code, and returns the row's part of a score and its rounding
error. The `slack` of `limit` is the query's error plus the greatest of the rows'.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple, TypeAlias

from numba.core import types

from fastclf._compute import cpu, simd
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Index, Memory, Operand, Value, llvm_call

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
_HAS_VNNI = {"AVX-512": "avx512vnni", "AVX2": "avxvnni"}.get(cpu.INSTRUCTION_SET) in cpu.FEATURES
_HAS_SDOT = cpu.INSTRUCTION_SET == "NEON" and ("dotprod" in cpu.FEATURES or "apple-m" in cpu.NAME)
MULTIPLIES_BYTES = _HAS_VNNI or _HAS_SDOT  # twice as fast as int16; otherwise no faster

Encoded: TypeAlias = tuple[Value, Operand]
Tile: TypeAlias = list[list[Value]]  # for each query of a group, vectors over a panel's rows


class Operands(NamedTuple):
    """A panel of rows and a group of queries. A word holds the codes of several columns."""

    panels: Memory  # (panel, word, slot)
    panel: Index
    codes: Memory  # (query, word)
    first: Index

    def add_up(
        self,
        add: Callable[[Value, Value, Value], Value],
        initial: list[Value],
        words: tuple[Index, Index],
        slot: int = 0,
    ) -> Tile:
        """For each query, `initial` after `add(sum, its word, the rows')` for all the words."""
        width, sums = simd.lanes(self.codes), [[*map(Variable, initial)] for _ in range(GROUP)]
        n_words = self.panels.shape[1]
        # The first sixteen groups fetch the next panel from memory, a share each.
        share = simd.minimum(self.first // GROUP, 15) * n_words
        ahead = self.panels.view((self.panel + 1) * n_words * PANEL + share * (PANEL // 16 or 1))
        for word in loop(*words):
            simd.prefetch(ahead, word * (PANEL // 16 or 1))
            at = (self.panel * n_words + word) * PANEL + slot
            columns = [simd.load(self.panels, at + v * width) for v in range(_VECTORS)]
            for member, totals in enumerate(sums):
                factor = simd.splat(self.codes, self.codes[self.first + member, word])
                for total, column in zip(totals, columns, strict=True):
                    total.value = add(total.value, factor, column)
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


def _add_pair_products(total: Value, first: Value, second: Value) -> Value:
    """Products of int16 halves: summed in pairs where one instruction does that, else not yet."""
    halves = [simd.reinterpret(vector, types.int16) for vector in (first, second)]
    if _PAIR_PRODUCT:
        return total + llvm_call(_PAIR_PRODUCT, first.kind, *halves)
    return total + simd.convert(halves[0], first) * simd.convert(halves[1], first)


class BallCoding(NamedTuple):
    """For Euclid's distance: int16, whose products are exact and twice as fast as float32's.

    Each `SEGMENT` of columns lies in a ball of its own, so that wide rows keep as many bits a
    column. The codes of rows at distance d are at most scale * d + slack apart.
    The score is code . query's code - |code|^2 / 2, shifted right so that all segments fit int32.
    """

    scale: float
    radius: float  # after scaling; small enough that codes fit int16, and scores int32
    shift: int | None  # None for one segment

    def encode(self, X: Memory, row: Index, centre: Memory, codes: Memory, _: Value) -> Encoded:
        """Two columns to an int32."""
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
        square = simd.convert(simd.sum_lanes(code_squares.value), types.int64)
        return -(square >> self._bits() + 1), simd.sqrt(X.shape[1] * 0.25) + 0.5

    def _bits(self) -> int:
        return 0 if self.shift is None else self.shift

    def scores(self, operands: Operands, offsets: list[Value]) -> Tile:
        n_words = operands.panels.shape[1]
        zeros = [simd.splat(types.int32, 0, _LANES if _PAIR_PRODUCT else 2 * _LANES)] * _VECTORS
        if self.shift is None and _PAIR_PRODUCT:
            return operands.add_up(_add_pair_products, offsets, (0, n_words))
        sums = [[*map(Variable, offsets)] for _ in range(GROUP)]
        for start in loop(0, n_words, SEGMENT // 2):
            words = start, simd.minimum(start + SEGMENT // 2, n_words)
            parts = operands.add_up(_add_pair_products, zeros, words)
            for total, part in zip(chain(*sums), chain(*parts), strict=True):
                total.value += (
                    part if _PAIR_PRODUCT else _sum_pairs(part, types.int32)
                ) >> self._bits()
        return [[total.value for total in totals] for totals in sums]

    def limit(self, offset: Value, slack: Value, bound: Value) -> Value:
        """The score to exceed, for a query with this part of a score and a squared `bound`."""
        reach, unit = simd.sqrt(bound) * self.scale + slack, 1 << self._bits()
        # Shifting loses less than one for each segment, and there are at most `unit` of them.
        return -offset - reach * reach * 0.5 / unit - (unit + 2)


def _add_byte_products(total: Value, query: Value, rows: Value) -> Value:
    """The sum of the products of the four bytes in each int32."""
    if _HAS_VNNI:
        name = f"llvm.x86.avx512.vpdpbusd.{8 * cpu.VECTOR_BYTES}"
        return llvm_call(name, total.kind, total, rows, query)
    query = simd.reinterpret(query, types.int8)
    rows = simd.reinterpret(rows, types.uint8 if cpu.IS_X86 else types.int8)
    if _HAS_SDOT:
        return llvm_call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.kind, total, rows, query)
    products = simd.convert(query, types.int16) * simd.convert(rows, types.int16)
    return total + _sum_pairs(_sum_pairs(products, types.int32), types.int32)


def _in_cube(values: Value, scale: Operand) -> Value:
    return simd.minimum(simd.maximum(values * scale, -128.0), 127.0)


class ByteCoding(NamedTuple):
    """For Euclid's distance: a byte a column, where that is fine enough to tell rows apart.

    The score is code . query's code - |code|^2 / 2. x86 multiplies unsigned by signed bytes, so
    there the rows' codes are lifted by 128, and the query's part takes out what that adds.
    """

    scale: float

    def encode(
        self, X: Memory, row: Index, centre: Memory, codes: Memory, is_query: Value
    ) -> Encoded:
        """Four columns to an int32."""
        lift = 128.0 * cpu.IS_X86
        stored_lift, paid_lift = simd.select(is_query, 0.0, lift), simd.select(is_query, lift, 0.0)
        parts, errors = (Variable(simd.splat(centre, 0, STEP)) for _ in range(2))
        for at in loop(0, X.shape[1], STEP):
            inside = _in_cube(_centred(X, row, at, centre), self.scale)
            code = _rounded(inside)
            parts.value = simd.fma(code, simd.fma(code, 0.5, paid_lift), parts.value)
            errors.value = simd.fma(code - inside, code - inside, errors.value)
            _store_codes(codes, row, at >> 2, code + stored_lift, types.int8)
        error = simd.sqrt(simd.sum_lanes(errors.value)) + 1e-6
        return -simd.convert(simd.sum_lanes(parts.value), types.int64), error

    def scores(self, operands: Operands, offsets: list[Value]) -> Tile:
        return operands.add_up(_add_byte_products, offsets, (0, operands.panels.shape[1]))

    def limit(self, offset: Value, slack: Value, bound: Value) -> Value:
        reach = simd.sqrt(bound) * self.scale + slack
        return -offset - reach * reach * 0.5 - 3.0  # both parts and the limit lose a fraction


def _add_byte_gaps(total: Value, first: Value, second: Value) -> Value:
    """The sum of the absolute differences of the eight bytes in each int64."""
    first, second = (simd.reinterpret(vector, types.uint8) for vector in (first, second))
    if _BYTE_GAPS:
        return total + llvm_call(_BYTE_GAPS, total.kind, first, second)
    gaps = simd.maximum(first, second) - simd.minimum(first, second)
    return total + _sum_pairs(_sum_pairs(_sum_pairs(gaps, types.uint16), types.uint32), types.int64)


class BoxCoding(NamedTuple):
    """For the Manhattan distance: a byte a column, of which one instruction compares a vector.

    The score is the row's rounding error less the distance between the codes.
    """

    scale: float

    def encode(self, X: Memory, row: Index, centre: Memory, codes: Memory, _: Value) -> Encoded:
        """Eight columns to an int64. The error is in the score, so none is left."""
        errors = Variable(simd.splat(centre, 0, STEP))
        for at in loop(0, X.shape[1], STEP):
            inside = _in_cube(_centred(X, row, at, centre), self.scale) + 128.0
            errors.value += simd.absolute(_rounded(inside) - inside)
            _store_codes(codes, row, at >> 3, _rounded(inside), types.uint8)
        return simd.convert(simd.sum_lanes(errors.value), types.int64) + 1, 0.0

    def scores(self, operands: Operands, offsets: list[Value]) -> Tile:
        zeros, words = [simd.splat(types.int64, 0)] * _VECTORS, (0, operands.panels.shape[1])
        halves = [operands.add_up(_add_byte_gaps, zeros, words, slot) for slot in (0, PANEL // 2)]
        tile = []
        for low, high in zip(*halves, strict=True):
            sums = [simd.reinterpret(total, types.int32) for total in low + high]
            pairs = zip(offsets, sums[::2], sums[1::2], strict=True)
            tile.append([o - simd.shuffle(a, b, range(0, 2 * _LANES, 2)) for o, a, b in pairs])
        return tile

    def limit(self, offset: Value, _: Value, bound: Value) -> Value:
        return -offset - bound * self.scale - 2.0


Coding: TypeAlias = BallCoding | ByteCoding | BoxCoding
