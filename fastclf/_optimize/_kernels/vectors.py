"""The updates of L-BFGS and of conjugate gradients, on arrays of any shape."""

from fastclf._compute.jit import traced_kernel
from fastclf._compute.linalg import axpy, dot
from fastclf._compute.tracing import loop
from fastclf._compute.values import Memory, Value


@traced_kernel
def first_loop(
    steps: Memory, changes: Memory, order: Memory, products: Memory, factors: Memory, vector: Memory
) -> None:
    """Of L-BFGS's two-loop recursion, over the pairs in `order`, which is oldest first."""
    size = vector.size
    for place in loop(order.size - 1, -1, -1):
        i = order[place]
        factors[i] = dot(steps, i * size, vector, 0, size) / products[i]
        axpy(vector, 0, -factors[i], changes, i * size, size)


@traced_kernel
def second_loop(
    steps: Memory, changes: Memory, order: Memory, products: Memory, factors: Memory, vector: Memory
) -> None:
    size = vector.size
    for place in loop(0, order.size):
        i = order[place]
        excess = factors[i] - dot(changes, i * size, vector, 0, size) / products[i]
        axpy(vector, 0, excess, steps, i * size, size)


@traced_kernel
def advance(
    size: Value, direction: Memory, product: Memory, step: Memory, residual: Memory
) -> None:
    """Go `size` along a direction, whose `product` with the Hessian is given."""
    axpy(step, 0, size, direction, 0, step.size)
    axpy(residual, 0, -size, product, 0, step.size)


@traced_kernel
def turn(factor: Value, towards: Memory, direction: Memory) -> None:
    for at in loop(0, direction.size, unroll=True):
        direction[at] = towards[at] + factor * direction[at]
