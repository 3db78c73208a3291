"""Contiguous copies of arrays that a kernel cannot take, and the way back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import Array, Program, Queue
from . import elements, operands, programs

# A driver may need a call for each run of neighbouring bytes, and q.copy refuses too many.
_MOST_RUNS = 1024


def staged(q: Queue, array: Array, depends_on: Any) -> Array:
    """A contiguous copy in device memory."""
    copy = q.malloc_device(array.shape, array.dtype)
    _move(q, array, copy, depends_on, packs=True)
    return copy


def readable(q: Queue, array: Array, depends_on: Any) -> Array:
    return array if operands.is_plain(array) else staged(q, array, depends_on)


def copy_back(q: Queue, array: Array, copy: Array, depends_on: Any = ()) -> Any:
    return _move(q, array, copy, depends_on, packs=False)


def _move(q: Queue, array: Array, copy: Array, depends_on: Any, packs: bool) -> Any:
    axes = _axes_of(array)
    if not array.size or math.prod(extent for extent, _ in axes[:-1]) <= _MOST_RUNS:
        destination, source = (copy, array) if packs else (array, copy)
        return q.copy(destination, source, depends_on=depends_on)

    (run, _), address = axes.pop(), array.device_ptr
    word = math.gcd(8, address, run, *(stride for _, stride in axes))
    if run > word:
        axes.append((run // word, word))
    below = sum((extent - 1) * -stride for extent, stride in axes if stride < 0)
    nbytes = word + sum((extent - 1) * abs(stride) for extent, stride in axes)
    span = q.context.array_at(address - below, np.uint8, nbytes)
    layout = below // word, [n for n, _ in axes], [stride // word for _, stride in axes]

    geometry, program = programs.plan_for(q, _compile, word, len(axes))
    n = array.nbytes // word
    blocks, chunk = geometry.split(n, geometry.threads)
    return q.launch(
        program["pack" if packs else "unpack"], blocks, geometry.threads, span, layout, n, chunk,
        copy, depends_on=depends_on, indirect=False,
    )  # fmt: skip


def _axes_of(array: Array) -> list[tuple[int, int]]:
    """The fewest extents and strides that give its bytes in C order. The last is a run of bytes."""
    axes = [(array.dtype.itemsize, 1)]
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        inner, step = axes[0]
        if stride == inner * step:
            axes[0] = inner * extent, step
        elif extent != 1:
            axes.insert(0, (extent, stride))
    return axes


def _compile(q: Queue, word: int, axes: int) -> tuple[programs.Geometry, Program]:
    geometry = programs.geometry_of(q.device)
    source = f"using Word = {elements.unsigned(word)};\nconstexpr int AXES = {axes};"
    return geometry, programs.compiled(q, geometry, source, "strided")
