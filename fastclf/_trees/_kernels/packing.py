"""Lay out stored trees as the table that `table` describes."""

from fastclf._compute import Array, simd
from fastclf._compute.jit import helper, kernel
from fastclf._trees._kernels.table import LEAF_MARK, MISSING_RIGHT, OUTPUT_BITS, NodeTable

_SIGNED_LEAF_MARK = LEAF_MARK - 2**64  # stores take the low 64 bits


@helper(inline=True)
def _write_shares(outputs: Array, votes: Array, shares: Array) -> int:
    """Return the class with the greatest share, and the lowest among equals."""
    total, most, leader = 0.0, -1.0, 0
    for vote in votes:
        total += vote
    for entry in range(len(outputs)):
        output, share = outputs[entry], votes[entry] / total
        shares[output] = share
        if share > most or (share == most and output < leader):
            most, leader = share, output
    return leader


@kernel
def pack(
    splits: tuple[Array, Array, Array],
    leaves: tuple[Array, Array, Array],
    are_votes: bool,
    table: NodeTable,
    free: int,
    n_values: int,
    places: Array,
) -> None:
    """Pack some trees from word `free` on, as if all splits were numeric; note each node's place.

    A tree takes four words per leaf, the first for its root; the root's sibling is a spare leaf.
    `n_values` rows of the table's values are taken. `places` needs twice as many elements as there
    are nodes, plus one: the right children that wait their turn are stacked after the nodes.
    """
    (feature, threshold, missing_left), (n_entries, output, value) = splits, leaves
    words, top, split, entry = table.words, len(feature), 0, 0
    for node in range(len(feature)):
        if top == len(feature):
            places[top] = free
            words[free + 1], words[free + 3] = _SIGNED_LEAF_MARK, free + 1
            top, free = top + 1, free + 4
        top -= 1
        at = places[node] = places[top]
        if feature[node] >= 0:
            words[at], words[at + 2] = (
                simd.ordered_bits(threshold[split]),
                feature[node] << 32 | free,
            )
            table.flags[at] = 0 if missing_left[split] else MISSING_RIGHT  # type: ignore[index]
            places[top], places[top + 1] = free + 1, free
            top, free, split = top + 2, free + 4, split + 1
            continue
        stop, payload = entry + n_entries[node - split], output[entry] + 0
        if stop > entry + 1 or not are_votes:
            if are_votes:
                payload = _write_shares(
                    output[entry:stop], value[entry:stop], table.values[n_values]
                )
            else:
                table.values[n_values, 0] = value[entry]
            n_values += 1
            payload |= n_values << OUTPUT_BITS
        words[at], words[at + 2], entry = payload | _SIGNED_LEAF_MARK, at, stop
