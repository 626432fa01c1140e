"""What kernels share: compilation, threads, explicit vectors, random streams."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
