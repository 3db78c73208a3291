"""sort: a radix sort, or for a short array one launch of a merge sort."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import ArgumentError, Array, Kernel, Program, Queue
from . import elements, operands, programs, staging
from .elements import DType

_RADIX = 256
_SHORT = 2048  # up to this length, a GPU sorts in one launch
_LONG = 1 << 32  # from this length on, a key's place takes 64 bits


def sort(
    q: Queue,
    keys: Array,
    values: Array | None = None,
    *,
    descending: bool = False,
    depends_on: Any = (),
) -> Any:
    """Sorts `keys` in place, and moves `values[i]`, of any dtype and shape, with `keys[i]`.

    Equal keys keep their order, in either direction. The order is NumPy's: -0.0 equals 0.0, and
    a NaN is above every number. Gives an `Event`, or a `Node` during a capture.
    """
    operands.require_queue(q)
    operands.require_array("keys", keys)
    operands.require_flag("descending", descending)
    if keys.ndim != 1:
        raise ArgumentError(f"keys must have one dimension, not shape {keys.shape}")
    is_short = keys.size <= _SHORT
    if is_short and values is None and operands.is_plain(keys):
        return _sort_words(q, keys, None, 0, descending, depends_on)
    if isinstance(depends_on, Iterator):  # several commands need it
        depends_on = list(depends_on)
    arrays = [keys]
    if values is not None:
        operands.require_array("values", values)
        if values.shape[:1] != keys.shape:
            raise ArgumentError(f"values has shape {values.shape}, but there are {len(keys)} keys")
        if operands.overlap(keys, values):
            raise ArgumentError("values overlaps keys")
        arrays.append(values)

    # Every pass would cross the bus to reach host memory.
    workable = [
        array
        if operands.is_plain(array) and (is_short or not _is_across_bus(q, array))
        else staging.stand_in(q, name, array, depends_on)
        for name, array in zip(("keys", "values"), arrays, strict=False)
    ]
    done = _sort_plain(q, workable, descending, depends_on)
    for array, copy in zip(arrays, workable, strict=True):
        if copy is not array:
            done = staging.copy_back(q, array, copy, done)
    return done


def _is_across_bus(q: Queue, array: Array) -> bool:
    kind = array.kind
    is_on_host = kind == "host" or (kind == "shared" and q.context.migration == "none")
    return is_on_host and q.device.platform != "cpu"


def _sort_plain(q: Queue, arrays: list[Array], descending: bool, depends_on: Any) -> Any:
    keys, values = arrays[0], arrays[-1]
    if len(arrays) == 1 or not values.nbytes:
        return _sort_words(q, keys, None, 0, descending, depends_on)
    n = len(keys)
    width = values.nbytes // n
    word = math.gcd(width, values.device_ptr, 8)
    if word == width:
        return _sort_words(q, keys, values, width, descending, depends_on)

    geometry, gather = programs.plan_for(q, _compile_gather, word)
    unsorted = staging.stand_in(q, "values", values, depends_on)
    rows = q.malloc_device(n, np.uint64)
    blocks, chunk = geometry.split(n, geometry.threads)
    q.launch(gather["number_rows"], blocks, geometry.threads, rows, n, chunk)
    _sort_words(q, keys, rows, 8, descending, depends_on)
    words = values.nbytes // word
    blocks, chunk = geometry.split(words, geometry.threads)
    return q.launch(
        gather["gather_rows"], blocks, geometry.threads, unsorted, rows, width // word, words,
        chunk, values, indirect=False,
    )  # fmt: skip


def _sort_words(
    q: Queue, keys: Array, values: Array | None, width: int, descending: bool, depends_on: Any
) -> Any:
    """`width` is the size of a value: 1, 2, 4 or 8, or 0 for none."""
    n = keys.size
    if n <= _SHORT and (short := programs.plan_for(q, _compile_merge_sort, keys.dtype, width)):
        _, kernel, threads = short
        return q.launch(
            kernel, 1, threads, keys, values, n, descending, depends_on=depends_on, indirect=False
        )
    radix_sort = programs.plan_for(q, _RadixSort, keys.dtype, width, n >= _LONG)
    return radix_sort.run(q, keys, values, descending, depends_on)


def tile_shape(key_bytes: int, value_bytes: int) -> tuple[int, int, int]:
    """For a GPU: threads in a block, keys for each, and blocks that a compute unit should hold."""
    widest = max(key_bytes, value_bytes)
    if widest > 4:
        return 256, 128 // widest, 2
    return 256, 20 if value_bytes else 32, 2


class _RadixSort:
    def __init__(self, q: Queue, key: DType, value_bytes: int, is_long: bool) -> None:
        geometry, place_bytes = programs.geometry_of(q.device), 8 if is_long else 4
        items = resident = 1
        self.shared = 0
        if geometry.threads > 1:
            threads, items, resident = tile_shape(key.itemsize, value_bytes)
            self.shared = (4 * (threads // geometry.lanes) + place_bytes) * _RADIX
            self.shared += threads * items * max(key.itemsize, value_bytes)
            geometry = geometry._replace(threads=threads, least_chunk=1)
        self.geometry, self.tile = geometry, geometry.threads * items
        self.passes = key.itemsize + (key.kind == "c")  # one more, for where the NaNs are
        source = f"""{declarations(key, value_bytes)}
            using Place = {elements.unsigned(place_bytes)};
            constexpr int ITEMS = {items}, RESIDENT_BLOCKS = {resident};
            constexpr int SHARED_BYTES = {self.shared};"""
        self.program = program = programs.compiled(q, geometry, source, "keys", "radix_sort")
        self.count, self.offsets = program["sort_count"], program["sort_offsets"]
        self.scatter, self.finish = program["sort_scatter"], program["sort_finish"]
        self.progress = self.finish.params[-1].pointee

    def run(
        self, q: Queue, keys: Array, values: Array | None, descending: bool, depends_on: Any
    ) -> Any:
        n, threads = keys.size, self.geometry.threads
        chunks, chunk = self.geometry.split(n, self.tile)
        tiles, digit_blocks = (-(-n // self.tile), _RADIX) if threads > 1 else (chunks, 1)
        spare_keys = q.malloc_device(n, keys.dtype)
        spare_values = None if values is None else q.malloc_device(values.nbytes, np.uint8)
        buffers = keys, spare_keys, values, spare_values
        counts = q.malloc_device(_RADIX * chunks, np.uint64)
        in_chunk = q.malloc_device(_RADIX * tiles, np.uint32)
        progress = q.malloc_device(1, self.progress)
        passes = self.passes if n > 1 else 0
        if passes and threads == 1:
            inspect, reverse = self.program["sort_inspect"], self.program["sort_reverse"]
            q.launch(
                inspect, chunks, threads, keys, n, chunk, descending, in_chunk,
                depends_on=depends_on, indirect=False,
            )  # fmt: skip
            q.launch(reverse, chunks, threads, keys, values, n, chunk, in_chunk, indirect=False)
        for byte in range(passes):
            q.launch(
                self.count, chunks, threads, keys, spare_keys, n, chunk, byte, progress, counts,
                in_chunk, depends_on=depends_on, indirect=False,
            )  # fmt: skip
            q.launch(self.offsets, digit_blocks, threads, n, chunks, byte, progress, counts)
            q.launch(
                self.scatter, tiles, threads, *buffers, n, chunk, chunks, byte, descending,
                progress, counts, in_chunk, shared=self.shared, indirect=False,
            )  # fmt: skip
        return q.launch(
            self.finish, chunks, threads, *buffers, n, chunk, passes, progress,
            depends_on=depends_on, indirect=False,
        )  # fmt: skip


def declarations(key: DType, value_bytes: int) -> str:
    elements.require_number(key, "sort")
    kind = {"b": "u", "c": "f"}.get(key.kind, elements.kind_of(key))
    part = np.zeros((), key).real.dtype if key.kind == "c" else key
    infinity = np.array(np.inf, part).view(f"u{part.itemsize}") if kind == "f" else 0
    return f"""{elements.declare(Element=key)}
        using Bits = {elements.unsigned(part.itemsize)};
        using Value = {elements.unsigned(value_bytes or 1)};
        constexpr char KIND = '{kind}';
        constexpr Bits INFINITY_BITS = {int(infinity):#x};
        constexpr bool HAS_VALUES = {int(value_bytes > 0)};"""


def _compile_merge_sort(q: Queue, key: DType, width: int) -> tuple[Program, Kernel, int] | None:
    geometry = programs.geometry_of(q.device)
    if geometry.threads == 1:
        return None
    geometry = geometry._replace(threads=min(1024, q.device.max_block_size))
    source = f"{declarations(key, width)}\nconstexpr int LENGTH = {_SHORT};"
    program = programs.compiled(q, geometry, source, "keys", "merge_sort")
    return program, program["merge_sort"], geometry.threads


def _compile_gather(q: Queue, word: int) -> tuple[programs.Geometry, Program]:
    geometry, source = programs.geometry_of(q.device), f"using Word = {elements.unsigned(word)};"
    return geometry, programs.compiled(q, geometry, source, "gather")
