"""Neighbours' votes for classes. Traced, since plain loops take thrice as long to compile."""

import math
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Memory, Value

UNIFORM, BY_DISTANCE, GIVEN = range(3)


class Voters(NamedTuple, Generic[Cells]):
    codes: Cells  # each training row's class
    row_weights: Cells  # positive; empty if every row counts once
    rule: int  # with GIVEN, the votes' strengths come in place of the distances
    k: int


def _count(
    voters: Voters[Memory], distances: Memory, rows: Memory, query: Value, votes: Memory, at: Index
) -> Value:
    """Add a query's votes to `votes[at:]`, and return their sum."""
    total, nearest = Variable(0.0), distances[query, 0]
    for place in loop(0, voters.k):
        row, distance = rows[query, place], distances[query, place]
        strength = Variable(simd.select(voters.rule == GIVEN, distance, 1.0))
        with when((voters.rule == BY_DISTANCE) & (distance > nearest)):
            # Relative to the nearest: nothing overflows, and exact matches outvote all others.
            strength.value = nearest / distance
        with when(voters.row_weights.size > 0):
            strength.value *= voters.row_weights[row]
        votes[at + voters.codes[row]] += strength.value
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


def _prefetch_codes(voters: Voters[Memory], rows: Memory, query: Value) -> None:
    """For a later query: with many training rows, each vote would wait for memory."""
    for place in loop(0, simd.minimum(voters.k, 16)):
        simd.prefetch(voters.codes, rows[simd.minimum(query + 16, rows.shape[0] - 1), place])


@traced_kernel
def elect(
    voters: Voters[Memory], distances: Memory, rows: Memory, votes: Memory, winners: Memory
) -> Value:
    """Whether every query had a positive, finite total. `votes` is a zero for each class."""
    is_sound = Variable(True)
    for query in loop(0, winners.size):
        _prefetch_codes(voters, rows, query)
        total = _count(voters, distances, rows, query, votes, 0)
        is_sound.value &= (total > 0) & (total < math.inf)
        winners[query] = _take_winner(voters, rows, query, votes)
    return is_sound.value


@traced_kernel
def share(voters: Voters[Memory], distances: Memory, rows: Memory, shares: Memory) -> Value:
    """As `elect`, but gives each class's share of the votes, in zeroed `shares`."""
    is_sound, (n_queries, n_classes) = Variable(True), shares.shape
    for query in loop(0, n_queries):
        _prefetch_codes(voters, rows, query)
        total = _count(voters, distances, rows, query, shares, query * n_classes)
        is_sound.value &= (total > 0) & (total < math.inf)
        for code in loop(0, n_classes, unroll=True):
            shares[query, code] /= total
    return is_sound.value
