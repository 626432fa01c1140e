"""From scores to the counts above every threshold, and the area under those."""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Memory, Value


def _as_key(score: Value) -> Value:
    """An int64 that sorts as the score does; -0.0 and 0.0 share one."""
    if not score.is_real:
        return score
    bits = simd.reinterpret(simd.convert(score, types.float64), types.int64)
    return simd.select(bits < 0, -(bits & (2**63 - 1)), bits)


def _as_score(key: Value, like: Memory) -> Value:
    if like.dtype == types.int64:
        return key
    return simd.reinterpret(simd.select(key < 0, -key | -(2**63), key), types.float64)


@traced_kernel
def split(
    scores: Memory,
    weights: Memory | None,
    is_positive: Memory,
    keys: Memory,
    key_weights: Memory | None,
) -> Value:
    """Turn scores into sort keys, negative rows first and positive ones last; count the former."""
    n_negative = Variable(0)
    for row in loop(0, scores.size):
        front, positive = n_negative.value, simd.convert(is_positive[row], types.int64)
        place = front + positive * (scores.size - 1 - row)
        keys[place] = _as_key(scores[row])
        if weights is not None and key_weights is not None:
            key_weights[place] = weights[row]
        n_negative.value = front + 1 - positive
    return n_negative.value


@traced_kernel
def merge(
    keys: Memory,
    weights: Memory | None,
    n_negative: Value,
    thresholds: Memory,
    fp: Memory,
    tp: Memory,
) -> Value:
    """Walk down two ascending runs of keys, negatives and positives, which are not both empty.

    Writes the distinct scores, descending, and returns their number. `fp[i + 1]` and `tp[i + 1]`
    are the weights of the rows that score at least `thresholds[i]`; `fp[0]` and `tp[0]` are zero.
    """
    negative, positive = Variable(n_negative - 1), Variable(keys.size - 1)
    fp_sum, tp_sum = Variable(0.0), Variable(0.0)
    n_cuts, previous = Variable(0), Variable(keys[0])
    fp[0] = tp[0] = 0.0
    for step in loop(0, keys.size):
        i, j = negative.value, positive.value
        # Which class comes next is a coin toss, so nothing here branches. Once a class has run
        # out its read is of some other valid place, and is ignored.
        low, high = keys[simd.maximum(i, 0)], keys[j]
        is_positive = (j >= n_negative) & ((i < 0) | (high >= low))
        key = simd.select(is_positive, high, low)
        weight = 1.0 if weights is None else weights[simd.select(is_positive, j, i)]
        taken = simd.convert(is_positive, i)
        negative.value, positive.value = i - 1 + taken, j - taken
        share = simd.convert(is_positive, fp) * weight
        tp_sum.value += share
        fp_sum.value += weight - share
        cut = n_cuts.value + simd.convert((step == 0) | (key != previous.value), i)
        thresholds[cut - 1] = _as_score(key, thresholds)
        fp[cut], tp[cut] = fp_sum.value, tp_sum.value
        n_cuts.value, previous.value = cut, key
    return n_cuts.value


@traced_kernel
def area(x: Memory, y: Memory, x_scale: Value, y_scale: Value) -> Value:
    """The trapezoid rule on the points (x * x_scale, y * y_scale)."""
    total = Variable(simd.splat(x, 0.0))
    for at in loop(1, x.size, simd.lanes(x)):
        x0, x1, y0, y1 = (
            simd.load_first(array, at - back, x.size - at) for array in (x, y) for back in (1, 0)
        )
        total.value += (x1 - x0) * x_scale * (y0 * y_scale + y1 * y_scale)
    return simd.sum_lanes(total.value) / 2
