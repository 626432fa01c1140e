"""A split, and the choice among the splits that a node's features offer."""

from typing import NamedTuple

from fastclf._compute import simd, vmath
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Value, as_value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import NO_SCORE, Context, Node


class Split(NamedTuple):
    score: Value  # NO_SCORE if no split is allowed
    feature: Value
    cut: Value
    variant: Value  # numbers: 1 if missing values go left; categories: which order
    threshold: Value  # of a random cut


class Sides(NamedTuple):
    """How a split divided a node."""

    n_left: Value
    below: Value  # the highest rank below the cut, or -1
    above: Value
    top: Value


class BestSplit:
    """The first of the highest score, if any beats `to_beat`."""

    def __init__(self, to_beat: Value | float = NO_SCORE) -> None:
        self._parts = [Variable(to_beat), Variable(0), Variable(0), Variable(0), Variable(0.0)]

    @property
    def value(self) -> Split:
        return Split(*(part.value for part in self._parts))

    def take_if(self, condition: Value, split: Split) -> None:
        for part, new in zip(self._parts, split, strict=True):
            part.value = simd.select(condition, cast(new, part.value.dtype), part.value)

    def offer(self, split: Split) -> None:
        self.take_if(split.score > self.value.score, split)


class SplitChoice:
    """Takes each feature's best split, and picks by score or by gain ratio."""

    def __init__(self, context: Context, node: Node) -> None:
        self._context, self._node, self._best = context, node, BestSplit()
        self._n_entered, self._gain_sum = Variable(0), Variable(0.0)
        self.by_ratio = as_value(context.options.by_ratio if context.options else False)

    def to_beat(self) -> Value:
        """A split that scores no higher cannot win."""
        return simd.select(self.by_ratio, NO_SCORE, self._best.value.score)

    def is_settled(self) -> Value:
        return self._best.value.score >= self._context.perfect_score(self._node)

    def enter(self, split: Split, right_weight: Value) -> None:
        """`right_weight` matters only to the gain ratio."""
        self._best.offer(split)
        if (options := self._context.options) is None:
            return
        with when(self.by_ratio & (split.score > NO_SCORE), likely=False):
            gain = split.score - self._context.unsplit_score(self._node)
            whole = cast(self._node.weight, gain.dtype)
            sides = cast(right_weight, gain.dtype), whole - right_weight
            information = sum(side * vmath.log(whole / side) for side in sides)
            for word, figure in enumerate((gain, gain / information, *split)):
                options.candidates[self._n_entered.value * layout.CANDIDATE_WORDS + word] = figure
            self._n_entered.value += 1
            self._gain_sum.value += gain

    def winner(self) -> Split:
        """By C4.5's rule (Quinlan 1993), the highest ratio among those of at least mean gain."""
        if options := self._context.options:
            count = simd.select(self.is_settled(), 0, self._n_entered.value)
            least = self._gain_sum.value - 1e-9 * simd.absolute(self._gain_sum.value)
            highest, width = Variable(NO_SCORE), layout.CANDIDATE_WORDS
            for at in loop(0, count * width, width):
                gain, ratio, *split = (options.candidates[at + word] for word in range(width))
                is_better = (gain * count >= least) & (ratio > highest.value)
                highest.value = simd.select(is_better, ratio, highest.value)
                self._best.take_if(is_better, Split(*split))
        return self._best.value
