"""Copies within pinned and managed memory as kernels, for the graphs of a driver that blocks.

AMD's runtime carries out such a node on the thread that launches the graph, once the stream has
caught up. A kernel node does the same work in its turn, and holds nobody up.
"""

from __future__ import annotations

import math
import struct
import threading

from ... import compiler
from ...adapter import Adapter, Copy, Launch
from ...support.intervals import IntervalMap

_SOURCE = """
struct Side { char* start; long long row, plane; };

template <class Word>
__device__ void copy(Side to, Side from, size_t width, size_t height, size_t count) {
    size_t step = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        size_t x = i, y = 0, z = 0;
        if (width != count) x = i % width, y = i / width % height, z = i / width / height;
        auto row = [=](Side side) { return (Word*)(side.start + y * side.row + z * side.plane); };
        row(to)[x] = row(from)[x];
    }
}

#define COPY(size, Word) extern "C" __global__ void copy##size( \\
    Side to, Side from, size_t width, size_t height, size_t count) { \\
    copy<Word>(to, from, width, height, count); }
COPY(1, char) COPY(2, short) COPY(4, int) COPY(8, long long) COPY(16, int4)
"""
_ARGUMENTS = struct.Struct("<QqqQqqQQQ")
_OFFSETS = (0, 24, 48, 56, 64)
_BLOCK = 256
_MOST_BLOCKS = 1024


class CopyKernel:
    """Any thread may call. The kernel is compiled when a graph first needs it, and kept."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._lock = threading.Lock()
        self._host_visible: IntervalMap[range] = IntervalMap()
        self._compiling = threading.Lock()
        self._functions: dict[int, dict[str, int]] = {}

    def add_memory(self, address: int, nbytes: int) -> None:
        with self._lock:
            self._host_visible.add(address, address + nbytes, range(address, address + nbytes))

    def remove_memory(self, address: int) -> None:
        with self._lock:
            if self._host_visible.find(address) is not None:
                self._host_visible.remove(address)

    def suits(self, copy: Copy) -> bool:
        """Whether each side lies within one allocation that was added."""
        sides = (copy.destination, copy.destination_pitches), (copy.source, copy.source_pitches)
        with self._lock:
            return min(copy.width, copy.height, copy.depth) > 0 and all(
                start + (copy.height - 1) * row + (copy.depth - 1) * plane + copy.width - 1
                in (self._host_visible.find(start) or ())
                for start, (row, plane) in sides
            )

    def launch(self, device: int, copy: Copy) -> Launch:
        sides = (copy.destination, *copy.destination_pitches, copy.source, *copy.source_pitches)
        word = math.gcd(16, copy.width, *sides)
        width = copy.width // word
        count = width * copy.height * copy.depth
        function = self._functions_on(device)[f"copy{word}"]
        grid = min(-(-count // _BLOCK), _MOST_BLOCKS)
        arguments = _ARGUMENTS.pack(*sides, width, copy.height, count)
        return Launch("copy", function, (grid, 1, 1), (_BLOCK, 1, 1), 0, arguments, _OFFSETS)

    def _functions_on(self, device: int) -> dict[str, int]:
        with self._compiling:
            if device not in self._functions:
                toolchain = self._adapter.toolchain(device, False)
                image = compiler.build(compiler.Source.load(_SOURCE), toolchain).image
                module = self._adapter.load_module(device, image.code)
                self._functions[device] = {
                    name: self._adapter.function(device, module, symbol).handle
                    for name, symbol in image.symbols.items()
                }
            return self._functions[device]
