"""The types of what users pass in. Checked input is an `Array`, or `_data`'s `Dense` or `Csr`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
from scipy import sparse


class Shaped(Protocol):
    """A frame, a series or a sparse matrix, of whichever library."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Sparse: TypeAlias = sparse.csr_array | sparse.csr_matrix
VectorLike: TypeAlias = npt.ArrayLike | Shaped | Sequence[Hashable]  # labels, weights, scores
MatrixLike: TypeAlias = npt.ArrayLike | Shaped | Sequence[Sequence[object] | Mapping[str, object]]
Label: TypeAlias = Hashable
ClassWeight: TypeAlias = str | Mapping[str, float] | Mapping[int, float] | None
Seed: TypeAlias = int | np.random.RandomState | None
