"""Neighbours' votes for classes. Traced, since plain loops take thrice as long to compile."""

import math
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Cells, Memory, Value
from fastclf._data.access import row_weight

UNIFORM, BY_DISTANCE, GIVEN = range(3)
_FEW = 8  # votes, which fit in one vector


class Voters(NamedTuple, Generic[Cells]):
    codes: Cells  # each training row's class
    row_weights: Cells  # positive; empty if every row counts once
    rule: int  # with GIVEN, the votes' strengths come in place of the distances
    k: int


def _count(
    voters: Voters[Memory], distances: Memory, rows: Memory, query: Value, votes: Memory
) -> Value:
    """Add a query's votes to `votes`, and return their sum."""
    total, nearest = Variable(0.0), distances[query, 0]
    for place in loop(0, voters.k):
        row, distance = rows[query, place], distances[query, place]
        strength = Variable(simd.select(voters.rule == GIVEN, distance, 1.0))
        with when((voters.rule == BY_DISTANCE) & (distance > nearest)):
            # Relative to the nearest: nothing overflows, and exact matches outvote all others.
            strength.value = nearest / distance
        strength.value *= row_weight(voters.row_weights, row)
        votes[voters.codes[row]] += strength.value
        total.value += strength.value
    return total.value


def _take_winner(voters: Voters[Memory], rows: Memory, query: Value, votes: Memory) -> Value:
    """The first class with the most votes. Resets `votes`, touching only the classes voted for."""
    winner, most = Variable(0), Variable(-1.0)
    for place in loop(0, voters.k):
        code = voters.codes[rows[query, place]]
        count, votes[code] = votes[code], 0.0
        wins = (count > most.value) | ((count == most.value) & (code < winner.value))
        winner.value = simd.select(wins, code, winner.value)
        most.value = simd.maximum(count, most.value)
    return winner.value


def _plurality(voters: Voters[Memory], rows: Memory, query: Value) -> Value:
    """The winner of a few equal votes, counted in registers: each would wait for the last store."""
    places = simd.lane_numbers(voters.codes, _FEW)
    codes, counts = Variable(simd.splat(places, -1)), Variable(simd.splat(places, 0))
    for place in loop(0, voters.k):
        code = voters.codes[rows[query, place]]
        codes.value = simd.select(places == place, code, codes.value)
        counts.value += simd.convert(codes.value == code, places)
    is_top = counts.value == simd.max_lane(counts.value)
    return simd.min_lane(simd.select(is_top, codes.value, 2**31 - 1))


@traced_kernel
def hold_votes(
    voters: Voters[Memory], distances: Memory, rows: Memory, votes: Memory, out: Memory
) -> Value:
    """Write each query's class or, to a matrix of zeros, each class's share of its votes.

    `votes` is a zero for each class. Returns whether every query had a positive, finite total.
    """
    is_sound, n_queries = Variable(True), out.shape[0]
    is_plain = (voters.rule == UNIFORM) & (voters.row_weights.size == 0) & (voters.k <= _FEW)

    def count(query: Value, totals: Memory) -> Value:
        total = _count(voters, distances, rows, query, totals)
        is_sound.value &= (total > 0) & (total < math.inf)
        return total

    for query in loop(0, n_queries):
        for place in loop(0, simd.minimum(voters.k, 16)):  # or each vote would wait for memory
            simd.prefetch(voters.codes, rows[simd.minimum(query + 16, n_queries - 1), place])
        if len(out.shape) == 2:
            total = count(query, out.view((query, 0)))
            for code in loop(0, votes.size, unroll=True):
                out[query, code] /= total
        else:
            with either(is_plain) as (plain, weighted):
                with plain:
                    out[query] = _plurality(voters, rows, query)
                with weighted:
                    count(query, votes)
                    out[query] = _take_winner(voters, rows, query, votes)
    return is_sound.value
