"""Where a network's numbers lie in flat arrays, and the views that traced code takes of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fastclf._compute import simd
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory, Value

IDENTITY, LOGISTIC, TANH, RELU = range(4)
# Weights are shared out in strips: a whole number of tiles and of 4 x 4 transpositions.
STRIP_ROWS = 12
LINE_BYTES = 64


class Layer(NamedTuple):
    """One row of `Network.layers`. Layer 0 is the input, which has no weights.

    The weights into a layer have a row for each unit below, then a row of biases. Its values
    have a row for each sample, followed by a one, which the biases multiply.
    """

    width: Any
    value_step: Any
    values_at: Any  # for each sample that the buffer holds
    weight_step: Any
    weights_at: Any
    transposed_at: Any
    first_row: Any  # in a numbering of all layers' rows of weights


class Network(NamedTuple):
    """Rows of weights are padded with zeros, which training leaves as they are."""

    layers: Any
    weights: Any
    activation: Any
    n_classes: Any


class Rows(NamedTuple):
    """A dense or CSR matrix of either precision; what it does not use is empty.

    One type for all four kinds of input means one compilation.
    """

    singles: Any
    doubles: Any
    columns: Any
    starts: Any


class Matrix(NamedTuple):
    """For traced code: a matrix within a flat array."""

    array: Memory
    start: Any
    row_step: Any
    column_step: Any = 1

    def at(self, row: Any, column: Any = 0) -> Value:
        return self.start + row * self.row_step + column * self.column_step

    def load(self, row: Any, column: Any, width: int | None = None) -> Value:
        return simd.load(self.array, self.at(row, column), width)

    def first_of(self, row: Any) -> Value:
        return self.array[self.at(row)]

    def store(self, row: Any, column: Any, vector: Value) -> None:
        simd.store(self.array, self.at(row, column), vector)

    def from_row(self, row: Any) -> "Matrix":
        return self._replace(start=self.at(row))

    def transposed(self) -> "Matrix":
        return self._replace(row_step=self.column_step, column_step=self.row_step)

    def vector_columns(self, width: Any) -> Iterator[Value]:
        """Loop over the columns at which a row's vectors start."""
        return loop(0, width, simd.lanes(self.array))

    def vectors(self, n_rows: Any, width: Any) -> Iterator[tuple[Value, Value]]:
        """Loop over the row and column of each vector."""
        for row in loop(0, n_rows):
            for column in self.vector_columns(width):
                yield row, column


class Block(NamedTuple):
    """For traced code: `count` consecutive samples in buffers that hold `capacity`."""

    capacity: Any
    first: Any
    count: Any
    is_shared: Any = False  # whether other threads read the buffers

    def of(self, buffer: Memory, layer: Layer) -> Matrix:
        return Matrix(buffer, self.capacity * layer.values_at, layer.value_step).from_row(
            self.first
        )


def keep_first(vector: Value, count: Any, filler: float = 0.0) -> Value:
    return simd.select(simd.first_lanes(vector, count), vector, filler)


def read_layer(network: Network, index: Any) -> Layer:
    n_fields = len(Layer._fields)
    return Layer(*(network.layers[index * n_fields + field] for field in range(n_fields)))


def last_index(network: Network) -> Value:
    return network.layers.shape[0] - 1


def like_weights(array: Memory, layer: Layer) -> Matrix:
    return Matrix(array, layer.weights_at, layer.weight_step)
