"""What sets AMD's devices apart. Each point was read in the source of ROCm 5.6 and later."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .....adapter import (
    BLOCKING_TRANSFERS,
    GRAPHS,
    HOST_ATOMICS,
    DeviceInfo,
    Toolchain,
    Unavailable,
)
from .....errors import DeviceError
from ... import api
from ...library import Library
from ..base import Platform
from .toolchain import Hiprtc

_FIRST_WITH_GRAPHS = (5, 6)  # known to take a hipFunction_t in a kernel node
_FIRST_TO_INFER_PITCHED_COPIES = (6, 1)
_MOST_GRAPH_UPDATES = 1024
_MIGRATION_UNIT = 2 << 20  # a CPU fault can bring back a page's neighbours too; err large
_DLPACK_ROCM = 10


class AmdPlatform(Platform):
    name = "amd"

    def __init__(self, library: Library, searched: Sequence[str] = ()) -> None:
        self.location = library.file("hipInit")
        self.searched = searched
        try:
            self.version = _version(library)
            if self.version[0] < api.OLDEST_MAJOR:
                raise api.MissingSymbolsError(f"it is HIP {self.version[0]}.{self.version[1]}")
            super().__init__(api.Api.from_library(library, self.version[0]))
        except api.MissingSymbolsError as error:
            reason = f"{library.path} is not the HIP runtime of ROCm {api.OLDEST_MAJOR} or later"
            raise Unavailable(reason, [*searched, f"{library.path}: {error}"]) from None
        if self.version < _FIRST_TO_INFER_PITCHED_COPIES:
            # With hipMemcpyDefault, these add a pinned or managed pointer's offset into its
            # allocation twice. To them, all memory that they know is a device's.
            self.pitched_copy_kind = api.Constant.hipMemcpyDeviceToDevice

    def describe(self, device: int, info: DeviceInfo) -> DeviceInfo:
        major, minor = self.version
        remarks = []
        withheld = set()
        if major > api.NEWEST_MAJOR:
            remarks.append(f"HIP {major}.{minor} is unknown, and is used as {api.NEWEST_MAJOR} is")
        if self.version < _FIRST_WITH_GRAPHS:
            withheld.add(GRAPHS)
        # The attribute means PCIe's atomics, which are only add, exchange and compare-and-swap.
        if not self.has_attribute(device, api.Attribute.hipDeviceAttributeIntegrated):
            withheld.add(HOST_ATOMICS)
        return replace(
            info,
            capabilities=(info.capabilities - withheld) | {BLOCKING_TRANSFERS},
            architecture=self._target(device),
            max_grid_threads=2**32 - 1,
            page_size=_MIGRATION_UNIT,
            dlpack_device_type=_DLPACK_ROCM,
            remarks=tuple(remarks),
        )

    def toolchain(self, device: int, check: bool) -> Toolchain:
        return Hiprtc(self._target(device), self.location)

    def can_update_graph(self, changes_kernel: bool, updates_so_far: int) -> bool:
        # A launch in flight has its own copy of the node, so an update leaves it alone. But a new
        # kernel is checked against the old one's limits, and each update takes room for its
        # arguments that is only given back with the graph.
        return not changes_kernel and updates_so_far < _MOST_GRAPH_UPDATES

    def _target(self, device: int) -> str:
        """With its modes, as in "gfx90a:sramecc+:xnack-"."""
        if self.api.has("properties"):
            call, layout = "hipGetDevicePropertiesR0600", "hipDeviceProp_tR0600*"
        else:
            call, layout = "hipGetDeviceProperties", "hipDeviceProp_tR0000*"
        properties: Any = self.api.ffi.new(layout)
        status = getattr(self.api, call)(properties, device)
        if status:
            raise DeviceError(f"{call} returned status {status} for device {device}")
        name = bytes(self.api.ffi.buffer(properties.gcnArchName))
        return name.partition(b"\0")[0].decode(errors="replace")


def _version(library: Library) -> tuple[int, int]:
    oldest = api.Api.from_library(library, api.OLDEST_MAJOR)
    version = oldest.ffi.new("int*")
    if not oldest.has("version"):
        raise api.MissingSymbolsError("it lacks hipRuntimeGetVersion")
    if oldest.hipRuntimeGetVersion(version):
        return api.OLDEST_MAJOR, 0  # ROCm 5 fails here if it has no device, as hipInit then says
    return version[0] // 10_000_000, version[0] // 100_000 % 100
