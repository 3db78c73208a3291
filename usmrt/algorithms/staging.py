"""Contiguous copies of arrays that a kernel cannot take, and the way back."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .. import Array, PointerError, Program, Queue
from . import elements, operands, programs

# A driver may need a call for each run of neighbouring bytes, and q.copy refuses too many.
_MOST_RUNS = 1024


def readable(q: Queue, array: Array, depends_on: Any) -> Array:
    """The array, or a contiguous copy in device memory."""
    if operands.is_plain(array):
        return array
    return _staged(q, array, depends_on, will_write=False)


def stand_in(q: Queue, name: str, array: Array, depends_on: Any) -> Array:
    """A contiguous copy in device memory, of an array that will not refuse `copy_back`."""
    operands.require_distinct(name, array)
    operands.require_writable(q, array)
    return _staged(q, array, depends_on, will_write=True)


def copy_back(q: Queue, array: Array, copy: Array, depends_on: Any = ()) -> Any:
    if span := _span_of(q, array, will_write=True):
        return _launch(q, "unpack", span, copy, depends_on)
    return q.copy(array, copy, depends_on=depends_on)


def _staged(q: Queue, array: Array, depends_on: Any, will_write: bool) -> Array:
    copy = q.malloc_device(array.shape, array.dtype)
    if span := _span_of(q, array, will_write):
        _launch(q, "pack", span, copy, depends_on)
    else:
        q.copy(copy, array, depends_on=depends_on)
    return copy


class _Span(NamedTuple):
    """A strided array as a kernel takes it."""

    memory: Array  # from its lowest byte to its highest
    word: int
    first: int  # this and the strides are in words
    extents: list[int]
    strides: list[int]


def _span_of(q: Queue, array: Array, will_write: bool) -> _Span | None:
    """None leaves the array to q.copy."""
    axes = _axes_of(array)
    run, _ = axes.pop()
    if not array.size or math.prod(extent for extent, _ in axes) <= _MOST_RUNS:
        return None
    address = array.device_ptr
    word = math.gcd(8, address, run, *(stride for _, stride in axes))
    if run > word:
        axes.append((run // word, word))
    below = sum((extent - 1) * -stride for extent, stride in axes if stride < 0)
    nbytes = word + sum((extent - 1) * abs(stride) for extent, stride in axes)
    try:
        memory = q.context.array_at(address - below, np.uint8, nbytes)
        if will_write:
            operands.require_writable(q, memory)
    except PointerError:  # where imports overlap, the address may lead to another one
        return None
    extents, strides = [n for n, _ in axes], [stride // word for _, stride in axes]
    return _Span(memory, word, below // word, extents, strides)


def _launch(q: Queue, kernel: str, span: _Span, copy: Array, depends_on: Any) -> Any:
    geometry, program = programs.plan_for(q, _compile, span.word, len(span.extents))
    n, layout = copy.nbytes // span.word, (span.first, span.extents, span.strides)
    blocks, chunk = geometry.split(n, geometry.threads)
    return q.launch(
        program[kernel], blocks, geometry.threads, span.memory, layout, n, chunk, copy,
        depends_on=depends_on, indirect=False,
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
