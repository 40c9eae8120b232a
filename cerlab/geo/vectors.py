"""Arithmetic on points and directions in space, for kernels."""

import math

from cerlab.core.compiled import row_kernel
from cerlab.geo.sphere import Array, Vector


@row_kernel
def vector(values: Array) -> Vector:
    """The first three `values`."""
    return values[0], values[1], values[2]


@row_kernel
def scaled(a: Vector, factor: float) -> Vector:
    """`a` times the `factor`."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@row_kernel
def plus(a: Vector, b: Vector) -> Vector:
    """`a` + `b`."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@row_kernel
def minus(a: Vector, b: Vector) -> Vector:
    """`a` - `b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@row_kernel
def dot(a: Vector, b: Vector) -> float:
    """The scalar product of `a` and `b`."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@row_kernel
def size(a: Vector) -> float:
    """The length of `a`."""
    return math.sqrt(dot(a, a))


@row_kernel
def distance(a: Vector, b: Vector) -> float:
    """The length of the straight line from the point `a` to the point `b`."""
    return size(minus(a, b))


@row_kernel
def angle(a: Vector, b: Vector) -> float:
    """The radians between `a` and `b`, or 0 if either has no length."""
    lengths = size(a) * size(b)
    return math.acos(max(-1.0, min(dot(a, b) / lengths, 1.0))) if lengths > 0 else 0.0


@row_kernel
def cross(a: Vector, b: Vector) -> Vector:
    """The vector product of `a` and `b`."""
    (x, y, z), (u, v, w) = a, b
    return y * w - z * v, z * u - x * w, x * v - y * u
