"""The penalty on a linear model's coefficients."""

from typing import NamedTuple, Self

_STRONGEST = 1e300


class Penalty(NamedTuple):
    """The elastic net, l2 / 2 * |coef|_2^2 + l1 * |coef|_1; ridge and lasso have one part zero."""

    l2: float = 0.0
    l1: float = 0.0

    @classmethod
    def mixed(cls, strength: float, l1_ratio: float = 0.0) -> Self:
        strength = min(strength, _STRONGEST)
        return cls(strength * (1 - l1_ratio), strength * l1_ratio)

    @property
    def strength(self) -> float:
        return self.l2 + self.l1

    def divided(self, divisor: float) -> "Penalty":
        return Penalty(min(self.l2 / divisor, _STRONGEST), min(self.l1 / divisor, _STRONGEST))
