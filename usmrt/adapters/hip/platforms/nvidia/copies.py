"""Copies on a CUDA stream, none of which makes the caller wait.

Asked to copy from host memory to host memory, the driver waits for the stream, whichever call
is used and even if both sides are pinned. So such a copy goes to the device and back.
"""

from __future__ import annotations

import threading
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

from ...api import Api
from . import cuda

SCRATCH_BYTES = 16 << 20

_UNIFIED = int(cuda.Constant.CU_MEMORYTYPE_UNIFIED)
_HOST = int(cuda.Constant.CU_MEMORYTYPE_HOST)
_MEMORY_TYPE = int(cuda.Constant.CU_POINTER_ATTRIBUTE_MEMORY_TYPE)


class Box(NamedTuple):
    width: int  # in bytes
    height: int = 1
    depth: int = 1


class Side(NamedTuple):
    address: int
    pitch: int = 0
    rows: int = 0  # in one plane

    def at(self, x: int, y: int, z: int) -> Side:
        return self._replace(address=self.address + (z * self.rows + y) * self.pitch + x)


def copy_parameters(box: Box, destination: Side, source: Side) -> Any:
    copy: Any = cuda.types().new("CUDA_MEMCPY3D*")
    copy.dstMemoryType = copy.srcMemoryType = _UNIFIED
    copy.dstDevice, copy.dstPitch, copy.dstHeight = destination
    copy.srcDevice, copy.srcPitch, copy.srcHeight = source
    copy.WidthInBytes, copy.Height, copy.Depth = box
    return copy


class Copies:
    """The stream's device is current in every call. Results are statuses."""

    def __init__(self, driver: SimpleNamespace, api: Api) -> None:
        self._driver = driver
        self._api = api
        self._scratch: dict[int, int] = {}  # device memory, by the stream whose order guards it
        self._lock = threading.Lock()  # keeps the two legs of a copy next to each other

    def submit(self, box: Box, destination: Side, source: Side, stream: int) -> int:
        if self._is_pinned(destination.address) and self._is_pinned(source.address):
            with self._lock:
                if scratch := self._scratch_of(stream):
                    return self._by_way_of(scratch, box, destination, source, stream)
        return self._direct(box, destination, source, stream)

    def forget(self, stream: int) -> None:
        with self._lock:
            scratch = self._scratch.pop(stream, 0)
        if scratch:
            self._api.hipFree(scratch)  # which waits for the copies that use it

    def _is_pinned(self, address: int) -> bool:
        memory_type = cuda.types().new("unsigned*")
        status = self._driver.cuPointerGetAttribute(memory_type, _MEMORY_TYPE, address)
        return not status and bool(memory_type[0] == _HOST)

    def _scratch_of(self, stream: int) -> int:
        """0 if the device is full."""
        if stream not in self._scratch:
            address = self._api.ffi.new("address*")
            if self._api.hipMalloc(address, SCRATCH_BYTES):
                return 0
            self._scratch[stream] = address[0]
        return self._scratch[stream]

    def _direct(self, box: Box, destination: Side, source: Side, stream: int) -> int:
        driver = self._driver
        if box.height == 1 and box.depth == 1:
            return int(driver.cuMemcpyAsync(destination.address, source.address, box.width, stream))
        return int(driver.cuMemcpy3DAsync_v2(copy_parameters(box, destination, source), stream))

    def _by_way_of(
        self, scratch: int, box: Box, destination: Side, source: Side, stream: int
    ) -> int:
        width = min(box.width, SCRATCH_BYTES)
        height = min(box.height, SCRATCH_BYTES // width)
        depth = min(box.depth, SCRATCH_BYTES // (width * height))
        for x, y, z in product(
            range(0, box.width, width), range(0, box.height, height), range(0, box.depth, depth)
        ):
            tile = Box(
                min(width, box.width - x), min(height, box.height - y), min(depth, box.depth - z)
            )
            packed = Side(scratch, tile.width, tile.height)
            status = self._direct(tile, packed, source.at(x, y, z), stream)
            status = status or self._direct(tile, destination.at(x, y, z), packed, stream)
            if status:
                return status
        return 0
