"""Where a network's numbers lie in flat arrays, and the views that traced code takes of them."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Cells, Index, Memory, Operand, Value

IDENTITY, LOGISTIC, TANH, RELU = range(4)
# Weights are shared out in strips: a whole number of tiles and of 4 x 4 transpositions.
STRIP_ROWS = 12
LINE_BYTES = 64


class Matrix(NamedTuple):
    """For traced code: a matrix within a flat array, whose rows are padded to whole vectors."""

    array: Memory
    start: Index
    n_rows: Index
    width: Index
    row_step: Index
    column_step: Index = 1

    def at(self, row: Index, column: Index = 0) -> Index:
        return self.start + row * self.row_step + column * self.column_step

    def cell(self, row: Index, column: Index = 0) -> Value:
        return self.array[self.at(row, column)]

    def load(self, row: Index, column: Index, width: int | None = None) -> Value:
        return simd.load(self.array, self.at(row, column), width)

    def store(self, row: Index, column: Index, vector: Value) -> None:
        simd.store(self.array, self.at(row, column), vector)

    def rows(self, top: Index, count: Index) -> "Matrix":
        return self._replace(start=self.at(top), n_rows=count)

    def transposed(self) -> "Matrix":
        array, start, n_rows, width, row_step, column_step = self
        return Matrix(array, start, width, n_rows, column_step, row_step)

    def columns(self) -> Iterator[Value]:
        """Loop over the columns at which a row's vectors start."""
        return loop(0, self.width, simd.lanes(self.array))

    def vectors(self) -> Iterator[tuple[Value, Value]]:
        """Loop over the row and column of each vector."""
        for row in loop(0, self.n_rows):
            for column in self.columns():
                yield row, column


class Layer(NamedTuple):
    """One row of `Network.layers`. Layer 0 is the input, which has no weights.

    The weights into a layer have a row for each unit below, then a row of biases. Its values
    have a row for each sample, followed by a one, which the biases multiply.
    """

    width: int
    value_step: int
    values_at: int  # for each sample that the buffer holds
    depth: int = 0  # the units below
    weight_step: int = 0
    weights_at: int = 0
    transposed_step: int = 0
    transposed_at: int = 0
    first_row: int = 0  # in a numbering of all layers' rows of weights

    def weights(self, array: Memory) -> Matrix:
        """In any array laid out like the weights; the biases follow the last row."""
        return Matrix(array, self.weights_at, self.depth, self.width, self.weight_step)

    def transposed(self, array: Memory) -> Matrix:
        return Matrix(array, self.transposed_at, self.width, self.depth, self.transposed_step)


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


class SampleBlock(NamedTuple):
    """For traced code: `n_rows` consecutive samples in buffers that hold `capacity`."""

    capacity: Index
    first: Index
    n_rows: Index
    is_shared: Operand = False  # whether other threads read the buffers

    def of(self, buffer: Memory, layer: Layer) -> Matrix:
        start = self.capacity * layer.values_at + self.first * layer.value_step
        return Matrix(buffer, start, self.n_rows, layer.width, layer.value_step)


def read_layer(network: Network[Memory], index: Index) -> Layer:
    return Layer._make(network.layers[index, field] for field in range(len(Layer._fields)))


def last_index(network: Network[Memory]) -> Value:
    return network.layers.shape[0] - 1


def nonzeros(rows: Inputs[Memory], row: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the column and the float64 value of each stored cell in a sparse row."""
    for cell in loop(rows.starts[row], rows.starts[row + 1]):
        number = Variable(0.0)
        for source in (rows.singles, rows.doubles):
            with when(source.size > 0):
                number.value = source[cell]
        yield rows.columns[cell], number.value
