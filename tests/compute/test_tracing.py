import itertools

import numpy as np

from fastclf._compute import lanes, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, debug_print, either, loop, repeat_while


@traced_kernel
def divisions(a, b):
    return a // b, a % b, a // 8, a % 8, a // 6, 100 // b


def test_integer_division_is_pythons():
    for a, b in itertools.product([-17, -8, -1, 0, 5, 24], [-3, 1, 8]):
        assert divisions(a, b) == (a // b, a % b, a // 8, a % 8, a // 6, 100 // b)


@traced_kernel
def collatz_lengths(table):
    for row in loop(table.shape[0] - 1, -1, -1):
        number = Variable(table[row, 0])
        with repeat_while(lambda: number.value > 1):
            table.view((row, 0))[1] += 1
            with either(number.value & 1) as (odd, even):
                with odd:
                    number.value = 3 * number.value + 1
                with even:
                    number.value //= 2


def test_control_flow_and_indices():
    table = np.array([[1, 0], [6, 0], [27, 0]])
    collatz_lengths(table)
    assert table[:, 1].tolist() == [0, 8, 111]


@traced_kernel
def show(x):
    debug_print("100% of", x.size, simd.load(x, 0, 2), x[1] > 0)


def test_debug_print(capfd):
    show(np.array([0.5, 3.0]))
    assert capfd.readouterr().out == "100% of 2 [0.5 3] 1\n"


@traced_kernel
def move_lanes(x, table, out):
    vector = simd.load(x, 0)
    moved = lanes.prefix_sums(vector), lanes.suffix_sums(vector), lanes.gather(table, vector)
    columns = lanes.transpose([simd.load(table, row * LANES) for row in range(LANES)])
    for row, result in enumerate([lanes.compress(vector, vector & 1 != 0), *moved, *columns]):
        simd.store(out, (row, 0), result)
    return simd.count_lanes(vector & 1 != 0)


def test_moves_between_lanes():
    table, out = np.arange(LANES**2) ** 2, np.zeros((4 + LANES, LANES), np.int64)
    for x in np.random.default_rng(0).integers(LANES**2, size=(100, LANES)):
        assert out[0, : move_lanes(x, table, out)].tolist() == x[x % 2 == 1].tolist()
        np.testing.assert_array_equal(out[1:4], [x.cumsum(), x[::-1].cumsum()[::-1], table[x]])
    np.testing.assert_array_equal(out[4:], table.reshape(LANES, LANES).T)
