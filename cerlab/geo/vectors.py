"""Arithmetic on points and directions in space, for kernels."""

import math

from cerlab.core.compiled import row_kernel
from cerlab.geo.sphere import Array, Vector


@row_kernel
def vector(values: Array) -> Vector:
    """The first three `values`."""
    return values[0], values[1], values[2]


@row_kernel
def minus(one: Vector, other: Vector) -> Vector:
    """`one` - `other`."""
    return one[0] - other[0], one[1] - other[1], one[2] - other[2]


@row_kernel
def dot(one: Vector, other: Vector) -> float:
    """The scalar product of `one` and `other`."""
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@row_kernel
def cross(one: Vector, other: Vector) -> Vector:
    """The vector product of `one` and `other`."""
    (x, y, z), (u, v, w) = one, other
    return y * w - z * v, z * u - x * w, x * v - y * u


@row_kernel
def distance(one: Vector, other: Vector) -> float:
    """The length of the straight line from `one` point to the `other`."""
    step = minus(one, other)
    return math.sqrt(dot(step, step))
