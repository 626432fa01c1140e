"""Neighbours' votes for classes."""

import math
from typing import Any, NamedTuple

from fastclf._compute import Array, simd
from fastclf._compute.jit import kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value
from fastclf.neighbors._kernels.shortlist import STEP

UNIFORM, BY_DISTANCE, GIVEN = range(3)


class Ballot(NamedTuple):
    codes: Array  # each training row's class
    row_weights: Array  # positive; empty if every row counts once
    rule: int  # with GIVEN, the votes' strengths come in place of the distances
    k: int


@traced
def _count(ballot: Any, distances: Memory, rows: Memory, query: Any, votes: Memory) -> Value:
    """Add a query's votes to `votes`, and return their sum."""
    start = query * rows.shape[1]
    total = Variable(0.0)
    for at in loop(start, start + ballot.k):
        strength = Variable(1.0)
        with when(ballot.rule == GIVEN):
            strength.value = distances[at]
        with when(ballot.rule == BY_DISTANCE):
            # Relative to the nearest: nothing overflows, and exact matches outvote all others.
            nearest = distances[start]
            strength.value = simd.select(distances[at] > nearest, nearest / distances[at], 1.0)
        with when(ballot.row_weights.size > 0):
            strength.value *= ballot.row_weights[rows[at]]
        votes[ballot.codes[rows[at]]] += strength.value
        total.value += strength.value
    return total.value


@traced
def _take_winner(ballot: Any, rows: Memory, query: Any, votes: Memory) -> Value:
    """The first class with the most votes. Resets `votes`, touching only the classes voted for."""
    start = query * rows.shape[1]
    winner, most = Variable(0), Variable(-1.0)
    for at in loop(start, start + ballot.k):
        code = ballot.codes[rows[at]]
        count = votes[code]
        votes[code] = 0.0
        wins = (count > most.value) | ((count == most.value) & (code < winner.value))
        winner.value = simd.select(wins, code, winner.value)
        most.value = simd.maximum(count, most.value)
    return winner.value


@traced
def _plurality(ballot: Any, rows: Memory, query: Any) -> Value:
    """The winner of at most `STEP` equal votes, counted in registers."""
    places = simd.lane_numbers(ballot.codes, STEP)
    codes, counts = Variable(simd.splat(places, -1)), Variable(simd.splat(places, 0))
    for place in loop(0, ballot.k):
        code = ballot.codes[rows[query * rows.shape[1] + place]]
        codes.value = simd.select(places == place, code, codes.value)
        counts.value += simd.convert(codes.value == code, places)
    most = simd.max_lane(counts.value)
    return simd.min_lane(simd.select(counts.value == most, codes.value, 2**31 - 1))


@traced
def _prefetch_codes(ballot: Any, rows: Memory, query: Any) -> None:
    """For a later query: with many training rows, each vote would wait for memory."""
    start = simd.minimum(query + 16, rows.shape[0] - 1) * rows.shape[1]
    for at in loop(start, start + simd.minimum(ballot.k, 16)):
        simd.prefetch(ballot.codes, rows[at])


@kernel
def elect(ballot: Ballot, distances: Array, rows: Array, votes: Array, winners: Array) -> bool:
    """Whether every query had a positive, finite total. `votes` is a zero for each class."""
    is_sound = True
    is_plain = ballot.rule == UNIFORM and ballot.row_weights.size == 0 and ballot.k <= STEP
    for query in range(len(rows)):
        _prefetch_codes(ballot, rows, query)
        if is_plain:
            winners[query] = _plurality(ballot, rows, query)
            continue
        total = _count(ballot, distances, rows, query, votes)
        is_sound &= (total > 0) & (total < math.inf)
        winners[query] = _take_winner(ballot, rows, query, votes)
    return is_sound


@kernel
def share(ballot: Ballot, distances: Array, rows: Array, shares: Array) -> bool:
    """As `elect`, but gives each class's share of the votes, in zeroed `shares`."""
    is_sound = True
    for query in range(len(rows)):
        _prefetch_codes(ballot, rows, query)
        votes = shares[query]
        total = _count(ballot, distances, rows, query, votes)
        is_sound &= (total > 0) & (total < math.inf)
        for code in range(len(votes)):
            votes[code] /= total
    return is_sound
