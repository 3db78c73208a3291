"""Strided arrays as the few pitched copies that a driver can make."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ..adapter import Copy
from ..errors import ArgumentError
from .region import NDArray

_MAX_COPIES = 65536


class _Axis(NamedTuple):
    extent: int
    destination: int  # strides
    source: int


def oriented(leader: NDArray, follower: NDArray) -> tuple[NDArray, NDArray]:
    """Both arrays flipped and transposed alike, so that `leader` runs forwards in C order."""
    if leader.flags.c_contiguous:
        return leader, follower
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in leader.strides)
    order = sorted(range(leader.ndim), key=lambda axis: -abs(leader.strides[axis]))
    return leader[flips].transpose(order), follower[flips].transpose(order)


def pieces(first: NDArray, second: NDArray, limit: int) -> Iterator[tuple[NDArray, NDArray]]:
    """Matching parts of two arrays of one shape, each within `limit` bytes or one element."""
    if first.nbytes <= limit or first.ndim == 0:
        yield first, second
    elif len(first) == 1:
        yield from pieces(first[0, ...], second[0, ...], limit)
    else:
        rows = max(limit // (first.nbytes // len(first)), 1)
        for row in range(0, len(first), rows):
            yield from pieces(first[row : row + rows], second[row : row + rows], limit)


def copies(destination: NDArray, source: NDArray) -> list[Copy]:
    """The commands that copy one array to another of the same shape and item size."""
    if destination.flags.c_contiguous and source.flags.c_contiguous:
        return [Copy(destination.ctypes.data, source.ctypes.data, source.nbytes)]
    destination, source = oriented(destination, source)
    axes = _merged_axes(destination, source)
    width = axes.pop().extent
    rows = planes = _Axis(1, 0, 0)
    if axes and min(axes[-1].destination, axes[-1].source) >= width:
        rows = axes.pop()
        if axes and _stacks(axes[-1], rows):
            planes = axes.pop()
    if (count := math.prod(axis.extent for axis in axes)) > _MAX_COPIES:
        raise ArgumentError(
            f"a copy from strides {source.strides} to {destination.strides} takes {count:,} "
            f"driver calls, and the limit is {_MAX_COPIES:,}: rearrange the data with a kernel"
        )
    return [
        Copy(
            destination.ctypes.data
            + sum(i * axis.destination for i, axis in zip(at, axes, strict=True)),
            source.ctypes.data + sum(i * axis.source for i, axis in zip(at, axes, strict=True)),
            width,
            rows.extent,
            planes.extent,
            (rows.destination, planes.destination),
            (rows.source, planes.source),
        )
        for at in itertools.product(*(range(axis.extent) for axis in axes))
    ]


def _merged_axes(destination: NDArray, source: NDArray) -> list[_Axis]:
    """Outermost first. The last is a run of bytes."""
    axes = [_Axis(destination.itemsize, 1, 1)]
    for outer in map(_Axis, source.shape[::-1], destination.strides[::-1], source.strides[::-1]):
        inner = axes[0]
        continues = (inner.extent * inner.destination, inner.extent * inner.source)
        if (outer.destination, outer.source) == continues:
            axes[0] = inner._replace(extent=inner.extent * outer.extent)
        elif outer.extent > 1:
            axes.insert(0, outer)
    return axes


def _stacks(planes: _Axis, rows: _Axis) -> bool:
    """A driver's planes are a whole number of rows apart."""
    return all(
        plane % row == 0 and plane >= row * rows.extent
        for plane, row in ((planes.destination, rows.destination), (planes.source, rows.source))
    )
