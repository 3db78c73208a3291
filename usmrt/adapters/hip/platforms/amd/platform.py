"""What sets AMD's devices apart. Each point was read in the source of ROCm 5.6 and later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .....adapter import (
    BLOCKING_TRANSFERS,
    GRAPHS,
    HOST_ATOMICS,
    MANAGED_MEMORY,
    AtomicsNeed,
    DeviceInfo,
    Memory,
    Toolchain,
    Unavailable,
)
from .....errors import DeviceError
from .....support.elf import MAGIC, Elf
from ... import api
from ...library import Library
from ..base import Platform
from . import pointers
from .atomics import Machine
from .queues import HardwareQueues
from .toolchain import Hiprtc

_FIRST_WITH_GRAPHS = (5, 6)  # known to take a hipFunction_t in a kernel node
_FIRST_TO_INFER_PITCHED_COPIES = (6, 1)
_FIRST_WITH_LARGE_STACKS = (6, 4)  # earlier ones take a larger size, and give a kernel 16 KiB
_MOST_GRAPH_UPDATES = 1024
_MIGRATION_UNIT = 2 << 20  # a CPU fault can bring back a page's neighbours too; err large
_DLPACK_ROCM = 10
_HOST_REACHES_ITS_MEMORY = api.Attribute.hipDeviceAttributeDirectManagedMemAccessFromHost
_XGMI = 4  # HSA_AMD_LINK_INFO_TYPE_XGMI

# Only a kernel that recurses or calls through a pointer has such a stack. HIP's default holds a
# few frames. The larger size is what LLVM assumed before it left the choice to the runtime.
_HIPS_STACK_BYTES, _STACK_BYTES = 1024, 16384


class AmdPlatform(Platform):
    name = "amd"

    def __init__(self, library: Library, searched: Sequence[str] = ()) -> None:
        self.location = library.file("hipInit")
        self.searched = searched
        self._queues = HardwareQueues(library)
        self._machines: dict[int, Machine] = {}
        try:
            with self._queues.starting():
                self.version = _version(library)  # which starts the runtime
            if self.version[0] < api.OLDEST_MAJOR:
                raise api.MissingSymbolsError(f"it is HIP {self.version[0]}.{self.version[1]}")
            super().__init__(api.Api.from_library(library, self.version[0]))
        except api.MissingSymbolsError as error:
            reason = f"{library.path} is not the HIP runtime of ROCm {api.OLDEST_MAJOR} or later"
            raise Unavailable(reason, [*searched, f"{library.path}: {error}"]) from None
        if self.version < _FIRST_WITH_LARGE_STACKS:
            self.fixed_stack_bytes = _STACK_BYTES
        if self.version < _FIRST_TO_INFER_PITCHED_COPIES:
            # With hipMemcpyDefault, these add a pinned or managed pointer's offset into its
            # allocation twice. To them, all memory that they know is a device's.
            self.pitched_copy_kind = api.Constant.hipMemcpyDeviceToDevice

    def describe(self, device: int, info: DeviceInfo) -> DeviceInfo:
        major, minor = self.version
        machine = self._machines[device] = self._machine(device, info)
        remarks = []
        withheld = set()
        if major > api.NEWEST_MAJOR:
            remarks.append(f"HIP {major}.{minor} is unknown, and is used as {api.NEWEST_MAJOR} is")
        if self.version < _FIRST_WITH_GRAPHS:
            withheld.add(GRAPHS)
        added = {BLOCKING_TRANSFERS}
        (added if machine.keeps_host_atomics else withheld).add(HOST_ATOMICS)
        return replace(
            info,
            capabilities=(info.capabilities - withheld) | added,
            architecture=self._target(device),
            max_grid_threads=2**32 - 1,
            page_size=_MIGRATION_UNIT,
            dlpack_device_type=_DLPACK_ROCM,
            remarks=(*remarks, *machine.remarks()),
            atomics_survive_migration=True,
        )

    def toolchain(self, device: int, check: bool) -> Toolchain:
        return Hiprtc(self._target(device), self.location)

    def activation(self, device: int) -> tuple[Callable[[int], int], int]:
        size, limit = self.api.ffi.new("size_t*"), api.Constant.hipLimitStackSize
        if self.api.has("heap") and self.api.has("limits"):
            self.api.hipDeviceGetLimit(size, limit)
        if size[0] == _HIPS_STACK_BYTES:  # or else another library has chosen
            self.api.hipDeviceSetLimit(limit, _STACK_BYTES)
        return super().activation(device)

    def stream_priority(self, device: int) -> int:
        return self._queues.next_priority(device) if self.api.has("priorities") else 0

    def refusal_of(self, code: bytes) -> str:
        try:
            if not code.startswith(MAGIC) or ".strtab" in Elf(code).sections_by_name:
                return ""
        except (IndexError, ValueError):
            return "the names of its sections are damaged"
        return (
            "it has been stripped of its .strtab section, without which AMD's runtime crashes; "
            "load the file as it was built"
        )

    def read_atomics(
        self, device: int, code: bytes, symbol: str
    ) -> tuple[AtomicsNeed, bool | Callable[[], bool]]:
        machine = self._machines[device]
        try:
            return machine.need_of(code, symbol), partial(_may_poll, machine, code, symbol)
        except OSError:  # it has what looks like an atomic, and there is no way to read it
            return AtomicsNeed.PREFETCH, True

    def foreign_memory(self, address: int, nbytes: int) -> Memory | None:
        if not self.api.has("pointers"):
            return None
        return pointers.memory_at(self.api, self.version[0], address, nbytes)

    def explain(self, status: int) -> str:
        lacks_atomics = not all(machine.has_pcie_atomics for machine in self._machines.values())
        if status == api.Status.hipErrorIllegalState and lacks_atomics:
            return (
                "a kernel that uses assert, printf or malloc needs PCIe atomics, which are missing"
            )
        return ""

    def can_update_graph(self, changes_kernel: bool, updates_so_far: int) -> bool:
        # A launch in flight has its own copy of the node, so an update leaves it alone. But a new
        # kernel is checked against the old one's limits, and each update takes room for its
        # arguments that is only given back with the graph.
        return not changes_kernel and updates_so_far < _MOST_GRAPH_UPDATES

    def _machine(self, device: int, info: DeviceInfo) -> Machine:
        target = self._target(device)
        is_integrated = self.has_attribute(device, api.Attribute.hipDeviceAttributeIntegrated)
        # With XNACK, another GPU can fault on a page, and so need not have it in reach.
        has_xnack = "xnack+" in target
        migrates_for_all = MANAGED_MEMORY in info.capabilities and not has_xnack
        return Machine(
            processor=target.partition(":")[0],
            is_coherent=is_integrated or self.has_attribute(device, _HOST_REACHES_ITS_MEMORY),
            # ROCm 5 cannot say. Nearly every machine has them.
            has_pcie_atomics=HOST_ATOMICS in info.capabilities or self.version < (6, 0),
            unlinked_peers=self._unlinked(device) if migrates_for_all and not is_integrated else (),
            has_xnack=has_xnack,
        )

    def _unlinked(self, device: int) -> tuple[int, ...]:
        count = self.api.ffi.new("int*")
        self.api.hipGetDeviceCount(count)
        peers = (peer for peer in range(count[0]) if peer != device)
        return tuple(peer for peer in peers if not self._is_linked(device, peer))

    def _is_linked(self, device: int, peer: int) -> bool:
        if not self.api.has("links"):
            return False
        kind, hops = self.api.ffi.new("uint32_t*"), self.api.ffi.new("uint32_t*")
        status = self.api.hipExtGetLinkTypeAndHopCount(device, peer, kind, hops)
        return bool(not status and kind[0] == _XGMI)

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


def _may_poll(machine: Machine, code: bytes, symbol: str) -> bool:
    try:
        return not code.startswith(MAGIC) or machine.may_poll(code, symbol)
    except OSError:  # there is no way to read it
        return True


def _version(library: Library) -> tuple[int, int]:
    oldest = api.Api.from_library(library, api.OLDEST_MAJOR)
    version = oldest.ffi.new("int*")
    if not oldest.has("version"):
        raise api.MissingSymbolsError("it lacks hipRuntimeGetVersion")
    if oldest.hipRuntimeGetVersion(version):
        return api.OLDEST_MAJOR, 0  # ROCm 5 fails here if it has no device, as hipInit then says
    return version[0] // 10_000_000, version[0] // 100_000 % 100
