"""Where a network's numbers lie in flat arrays, and the views that traced code takes of them."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.tracing import loop
from fastclf._compute.values import Cells, Index, Memory, Operand, Value

IDENTITY, LOGISTIC, TANH, RELU = range(4)
# Weights are shared out in strips: a whole number of tiles and of 4 x 4 transpositions.
STRIP_ROWS = 12
LINE_BYTES = 64


class Layer(NamedTuple):
    """One row of `Network.layers`. Layer 0 is the input, which has no weights.

    The weights into a layer have a row for each unit below, then a row of biases. Its values
    have a row for each sample, followed by a one, which the biases multiply.
    """

    width: int
    value_step: int
    values_at: int  # for each sample that the buffer holds
    weight_step: int
    weights_at: int
    transposed_at: int
    first_row: int  # in a numbering of all layers' rows of weights


class Network(NamedTuple, Generic[Cells]):
    """Rows of weights are padded with zeros, which training leaves as they are."""

    layers: Cells
    weights: Cells
    activation: Index
    n_classes: Index


class Inputs(NamedTuple, Generic[Cells]):
    """`Dense` or `Csr` rows of either precision; what they do not use is empty.

    One type for all four kinds of input means one compilation of these large kernels.
    """

    singles: Cells
    doubles: Cells
    columns: Cells
    starts: Cells


class Matrix(NamedTuple):
    """For traced code: a matrix within a flat array."""

    array: Memory
    start: Index
    row_step: Index
    column_step: Index = 1

    def at(self, row: Index, column: Index = 0) -> Index:
        return self.start + row * self.row_step + column * self.column_step

    def load(self, row: Index, column: Index, width: int | None = None) -> Value:
        return simd.load(self.array, self.at(row, column), width)

    def first_of(self, row: Index) -> Value:
        return self.array[self.at(row)]

    def store(self, row: Index, column: Index, vector: Value) -> None:
        simd.store(self.array, self.at(row, column), vector)

    def from_row(self, row: Index) -> "Matrix":
        return self._replace(start=self.at(row))

    def transposed(self) -> "Matrix":
        return self._replace(row_step=self.column_step, column_step=self.row_step)

    def vector_columns(self, width: Index) -> Iterator[Value]:
        """Loop over the columns at which a row's vectors start."""
        return loop(0, width, simd.lanes(self.array))

    def vectors(self, n_rows: Index, width: Index) -> Iterator[tuple[Value, Value]]:
        """Loop over the row and column of each vector."""
        for row in loop(0, n_rows):
            for column in self.vector_columns(width):
                yield row, column


class SampleBlock(NamedTuple):
    """For traced code: `n_rows` consecutive samples in buffers that hold `capacity`."""

    capacity: Index
    first: Index
    n_rows: Index
    is_shared: Operand = False  # whether other threads read the buffers

    def of(self, buffer: Memory, layer: Layer) -> Matrix:
        return Matrix(buffer, self.capacity * layer.values_at, layer.value_step).from_row(
            self.first
        )


def keep_first(vector: Value, count: Index, filler: float = 0.0) -> Value:
    return simd.select(simd.first_lanes(vector, count), vector, filler)


def read_layer(network: Network[Memory], index: Index) -> Layer:
    n_fields = len(Layer._fields)
    return Layer._make(network.layers[index, field] for field in range(n_fields))


def last_index(network: Network[Memory]) -> Value:
    return network.layers.shape[0] - 1


def like_weights(array: Memory, layer: Layer) -> Matrix:
    return Matrix(array, layer.weights_at, layer.weight_step)
