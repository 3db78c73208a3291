"""`usmrt.Adapter` over the table of HIP functions. Nothing here knows a vendor."""

from __future__ import annotations

import itertools
import mmap
from collections.abc import Sequence

from ...adapter import (
    BLOCKING_TRANSFERS,
    CHECK,
    DEVICE_HEAP,
    GRAPHS,
    MANAGED_MEMORY,
    MIRRORED_MEMORY,
    Adapter,
    Advice,
    Command,
    Copy,
    DeviceInfo,
    Fill,
    Function,
    Launch,
    Memory,
    Mirror,
    NativeCalls,
    NativeCopy,
    NativeLaunch,
    NodeCommand,
    Prefetch,
    Texture,
    Toolchain,
)
from ...errors import (
    AllocationError,
    ArgumentError,
    DeviceError,
    LaunchError,
    PointerError,
    UnknownNameError,
)
from ...support import elf
from . import commands, devices, host_memory, mirrors, native
from .api import Attribute, Constant, MemoryAdvice, Status
from .copy_kernel import CopyKernel
from .driver import Driver
from .graphs import Graph
from .platforms.base import Platform

_NOT_READY = int(Status.hipErrorNotReady)
_ANY_DIRECTION = int(Constant.hipMemcpyDefault)
_PINNED_FLAGS = (
    Constant.hipHostMallocPortable | Constant.hipHostMallocMapped | Constant.hipHostMallocCoherent
)
_ALLOCATORS: dict[str, tuple[str, tuple[int, ...]]] = {
    "device": ("hipMalloc", ()),
    "managed": ("hipMallocManaged", (Constant.hipMemAttachGlobal,)),
    "pinned": ("hipHostMalloc", (_PINNED_FLAGS,)),
}
_FILLS = {1: "hipMemsetD8Async", 2: "hipMemsetD16Async", 4: "hipMemsetD32Async"}
_ADVICE = {
    "read_mostly": MemoryAdvice.hipMemAdviseSetReadMostly,
    "unset_read_mostly": MemoryAdvice.hipMemAdviseUnsetReadMostly,
    "preferred_location": MemoryAdvice.hipMemAdviseSetPreferredLocation,
    "unset_preferred_location": MemoryAdvice.hipMemAdviseUnsetPreferredLocation,
    "accessed_by": MemoryAdvice.hipMemAdviseSetAccessedBy,
    "unset_accessed_by": MemoryAdvice.hipMemAdviseUnsetAccessedBy,
}


class HipAdapter(Adapter):
    def __init__(self, platform: Platform) -> None:
        self.name = platform.name
        self._platform = platform
        self._api = platform.api
        self._driver = driver = Driver(platform)
        self._activate = driver.activate
        indices = range(driver.device_count)
        self._devices = tuple(devices.describe(driver, index) for index in indices)
        self._max_pitch = min(
            driver.attribute(index, Attribute.hipDeviceAttributeMaxPitch) for index in indices
        )
        self._driver_addresses: dict[int, int] = {}  # of allocations that `allocate` aligned
        self._module_code: dict[int, bytes] = {}  # AMD's runtime reads it after loading
        self._pinned_offsets: dict[Mirror, list[int]] = {}
        self._graphs: dict[int, Graph] = {}
        self._graph_numbers = itertools.count(1)
        self._copy_kernel = CopyKernel(self)

    def devices(self) -> Sequence[DeviceInfo]:
        return self._devices

    def _require(self, device: int, capability: str) -> None:
        self._driver.check_device(device)
        if capability not in self._devices[device].capabilities:
            self._lacks(capability)

    # Memory

    def allocate(self, device: int, memory: Memory, nbytes: int) -> int:
        if memory not in _ALLOCATORS:
            raise ArgumentError(f"memory is one of {', '.join(_ALLOCATORS)}, not {memory!r}")
        if memory == "managed":
            if devices.managed_memory_is_forbidden():
                raise DeviceError("USMRT_MANAGED=0 forbids managed memory")
            self._require(device, MANAGED_MEMORY)
        if not 0 < nbytes < 2**63:
            raise AllocationError(f"cannot allocate {nbytes} bytes")
        self._activate(device)
        if memory == "pinned" and self._devices[device].is_gpu:
            host_memory.check_pinnable(nbytes)
        call, flags = _ALLOCATORS[memory]
        subject = f"{nbytes} bytes of {memory} memory on device {device}"
        # Managed memory starts on a unit of migration, which may be more than a driver aligns to.
        info = self._devices[device]
        unit = info.page_size if memory == "managed" and not info.atomics_survive_migration else 1
        slack = unit - 1 if unit > mmap.PAGESIZE else 0
        start = self._driver.query(
            call, "address", nbytes + slack, *flags, subject=subject, refused=AllocationError
        )
        address = start + -start % unit if slack else start
        if address != start:
            self._driver_addresses[address] = start
        if memory != "device" and BLOCKING_TRANSFERS in self._devices[device].capabilities:
            self._copy_kernel.add_memory(address, nbytes)
        return address

    def free(self, device: int, memory: Memory, address: int) -> None:
        self._copy_kernel.remove_memory(address)
        address = self._driver_addresses.pop(address, address)
        self._driver.release(device, "hipHostFree" if memory == "pinned" else "hipFree", address)

    def memory_info(self, device: int) -> tuple[int, int]:
        if not self._api.has("free memory"):
            return super().memory_info(device)
        self._activate(device)
        sizes = self._api.ffi.new("size_t[2]")
        self._driver.call("hipMemGetInfo", sizes, sizes + 1, subject=f"device {device}")
        return int(sizes[0]), int(sizes[1])

    def advise(self, device: int, address: int, nbytes: int, advice: Advice) -> None:
        self._require(device, MANAGED_MEMORY)
        if advice not in _ADVICE:
            raise ArgumentError(f"advice is one of {', '.join(_ADVICE)}, not {advice!r}")
        self._advise(device, address, nbytes, _ADVICE[advice], repr(advice))

    def set_grain(self, device: int, address: int, nbytes: int, is_coarse: bool) -> None:
        self._require(device, MANAGED_MEMORY)
        advice = MemoryAdvice[f"hipMemAdvise{'Set' if is_coarse else 'Unset'}CoarseGrain"]
        self._advise(device, address, nbytes, advice, advice.name)

    def foreign_memory(self, device: int, address: int, nbytes: int) -> Memory | None:
        self._activate(device)
        memory = self._platform.foreign_memory(address, nbytes)
        self._driver.forget_error()
        return memory

    def _advise(self, device: int, address: int, nbytes: int, advice: int, name: str) -> None:
        self._activate(device)
        subject = f"{name} on {nbytes} bytes at {address:#x}"
        self._driver.call(
            "hipMemAdvise", address, nbytes, advice, device, subject=subject, refused=PointerError
        )

    def enable_peer_access(self, device: int, peer: int) -> bool:
        driver = self._driver
        driver.check_device(peer)
        self._activate(device)
        if device == peer:
            return True
        subject = f"device {device} and its peer {peer}"
        if not self._api.has("peers") or not driver.query(
            "hipDeviceCanAccessPeer", "int", device, peer, subject=subject
        ):
            return False
        status = self._api.hipDeviceEnablePeerAccess(peer, 0)
        driver.forget_error()
        return status in (Status.hipSuccess, Status.hipErrorPeerAccessAlreadyEnabled)

    def set_heap_size(self, device: int, nbytes: int) -> None:
        self._require(device, DEVICE_HEAP)
        if not 0 <= nbytes <= self._devices[device].total_memory:
            raise AllocationError(
                f"a heap of {nbytes} bytes does not fit "
                f"a device of {self._devices[device].total_memory}"
            )
        self._activate(device)
        subject = f"a heap of {nbytes} bytes, which must be set before any kernel calls malloc"
        limit = Constant.hipLimitMallocHeapSize
        self._driver.call("hipDeviceSetLimit", limit, nbytes, subject=subject)

    def set_stack_size(self, device: int, nbytes: int) -> None:
        self._activate(device)
        subject = f"a stack_size of {nbytes} bytes"
        fixed = self._platform.fixed_stack_bytes
        most = fixed or self._devices[device].total_memory
        if nbytes > most:
            raise ArgumentError(f"{subject} is too large: {self.name}:{device} allows {most}")
        if not fixed:
            self._require(device, DEVICE_HEAP)  # which the same function sets
            limit = Constant.hipLimitStackSize
            self._driver.call(
                "hipDeviceSetLimit", limit, nbytes, subject=subject, refused=ArgumentError
            )

    def mirror_granularity(self, device: int) -> int:
        self._require(device, MIRRORED_MEMORY)
        return mirrors.granularity(self._driver, device)

    def create_mirror(self, device: int, nbytes: int) -> Mirror:
        self._require(device, MIRRORED_MEMORY)
        return mirrors.create(self._driver, device, nbytes)

    def pin_mirror(self, device: int, mirror: Mirror, offset: int, nbytes: int) -> bool:
        self._require(device, MIRRORED_MEMORY)
        is_pinned = mirrors.pin(self._driver, device, mirror, offset, nbytes)
        if is_pinned:
            self._pinned_offsets.setdefault(mirror, []).append(offset)
        return is_pinned

    def attach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._require(device, MIRRORED_MEMORY)
        mirrors.attach(self._driver, device, mirror, nbytes)

    def detach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._require(device, MIRRORED_MEMORY)
        mirrors.detach(self._driver, device, mirror, nbytes)

    def destroy_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._require(device, MIRRORED_MEMORY)
        mirrors.destroy(self._driver, device, mirror, nbytes, self._pinned_offsets.pop(mirror, []))

    # Streams

    def create_stream(self, device: int) -> int:
        self._activate(device)
        flags, subject = Constant.hipStreamNonBlocking, f"device {device}"
        if priority := self._platform.stream_priority(device):
            call = "hipStreamCreateWithPriority"
            return self._driver.query(call, "hipStream_t", flags, priority, subject=subject)
        return self._driver.query("hipStreamCreateWithFlags", "hipStream_t", flags, subject=subject)

    def destroy_stream(self, device: int, stream: int) -> None:
        self._driver.release(device, "hipStreamDestroy", stream)

    def enqueue(self, device: int, stream: int, command: Command) -> None:
        self._activate(device)
        api = self._api
        try:
            if isinstance(command, Launch):
                call = "hipModuleLaunchKernel"
                status = api.hipModuleLaunchKernel(
                    command.function,
                    *command.grid,
                    *command.block,
                    command.shared,
                    stream,
                    commands.argument_pointers(api.ffi, command),
                    api.ffi.NULL,
                )
            elif isinstance(command, Copy):
                call, status = self._copy(stream, command)
            elif isinstance(command, Fill):
                value = commands.fill_value(command, signed=len(command.pattern) == 4)
                call = _FILLS[len(command.pattern)]
                if command.repeats == 0:
                    return
                status = getattr(api, call)(command.address, value, command.repeats, stream)
            else:
                return self.prefetch(device, stream, *command)
        except OverflowError:
            raise commands.out_of_range(command) from None
        if status:
            subject = commands.describe(command)
            raise self._driver.error(status, call, subject, commands.refusal(command))

    def prefetch(self, device: int, stream: int, address: int, nbytes: int, to: int) -> None:
        self._require(device, MANAGED_MEMORY)
        self._activate(device)
        try:
            status = self._api.hipMemPrefetchAsync(address, nbytes, to, stream)
        except OverflowError:
            raise commands.out_of_range(Prefetch(address, nbytes, to)) from None
        if status:
            raise self.native_error(status, "prefetch", Prefetch(address, nbytes, to))

    def is_capturing(self, device: int, stream: int) -> bool:
        if not self._api.has("capture"):
            return False
        self._activate(device)
        state = self._api.ffi.new("hipStreamCaptureStatus*")
        self._driver.call("hipStreamIsCapturing", stream, state, subject=f"stream {stream:#x}")
        return bool(state[0])

    def native_calls(self, device: int) -> NativeCalls:
        self._driver.check_device(device)
        return native.calls(
            self, self._driver, MANAGED_MEMORY in self._devices[device].capabilities
        )

    def native_copy(self, device: int, copy: Copy) -> NativeCopy | None:
        return native.pitched_copy(self._driver, copy, self._max_pitch)

    def native_graph(self, device: int, graph: int) -> Sequence[int]:
        return self._graph(graph).executables()

    def native_error(self, status: int, call: str, command: Command | None) -> Exception:
        return native.error(self._driver, status, call, command)

    def _copy(self, stream: int, copy: Copy) -> tuple[str, int]:
        """The last call made, and its status."""
        api = self._api
        if commands.is_linear(copy) and copy.width:
            return "hipMemcpyAsync", api.hipMemcpyAsync(*copy[:3], _ANY_DIRECTION, stream)
        for piece in commands.split_copy(copy, self._max_pitch):
            if commands.is_linear(piece):
                call, status = self._copy(stream, piece)
            else:
                kind = self._platform.pitched_copy_kind
                parameters = commands.pitched_copy_parameters(api.ffi, piece, kind)
                call, status = "hipMemcpy3DAsync", api.hipMemcpy3DAsync(parameters, stream)
            if status:
                return call, status
        return "", 0

    # Events

    def create_event(self, device: int, timed: bool) -> int:
        self._activate(device)
        flags = Constant.hipEventDefault if timed else Constant.hipEventDisableTiming
        return self._driver.query(
            "hipEventCreateWithFlags", "hipEvent_t", flags, subject="an event"
        )

    def destroy_event(self, device: int, event: int) -> None:
        self._driver.release(device, "hipEventDestroy", event)

    def record_event(self, device: int, stream: int, event: int) -> None:
        self._activate(device)
        status = self._api.hipEventRecord(event, stream)
        if status:
            raise self._driver.error(status, "hipEventRecord", f"event {event:#x}")

    def stream_wait(self, device: int, stream: int, event: int) -> None:
        self._activate(device)
        status = self._api.hipStreamWaitEvent(stream, event, 0)
        if status:
            raise self._driver.error(status, "hipStreamWaitEvent", f"event {event:#x}")

    def wait_event(self, device: int, event: int, timeout: float) -> bool:
        self._activate(device)
        if timeout > 0:
            status = self._platform.wait_event(event, timeout)
        else:
            status = self._api.hipEventQuery(event)
        if not status:
            return True
        if status == _NOT_READY:
            return False
        raise self._driver.error(status, "hipEventQuery", f"event {event:#x}")

    def elapsed_ns(self, device: int, start: int, end: int) -> int:
        """HIP gives a float32, so the result has about seven digits."""
        self._activate(device)
        milliseconds = self._api.ffi.new("float*")
        subject = f"events {start:#x} and {end:#x}"
        self._driver.call("hipEventElapsedTime", milliseconds, start, end, subject=subject)
        return round(float(milliseconds[0]) * 1e6)

    # Kernels

    def toolchain(self, device: int, check: bool) -> Toolchain:
        self._driver.check_device(device)
        return self._platform.toolchain(device, check)

    def load_module(self, device: int, code: bytes) -> int:
        _check_complete(code)
        if refusal := self._platform.refusal_of(code):
            raise DeviceError(f"cannot load {len(code)} bytes of code: {refusal}")
        self._activate(device)
        subject = f"{len(code)} bytes of code on {self._devices[device].name}"
        image = self._api.ffi.from_buffer(code)
        module = self._driver.query("hipModuleLoadData", "hipModule_t", image, subject=subject)
        self._module_code[module] = code
        return module

    def unload_module(self, device: int, module: int) -> None:
        # Taken out first: once the module is unloaded, another thread's may get its handle.
        code = self._module_code.pop(module, None)
        if code is None:
            raise DeviceError(f"module {module:#x} is not loaded")
        self._driver.release(device, "hipModuleUnload", module)

    def function(self, device: int, module: int, symbol: str) -> Function:
        self._activate(device)
        subject = f"kernel {symbol!r}"
        handle = self._driver.query(
            "hipModuleGetFunction",
            "hipFunction_t",
            *(module, _c_name(symbol)),
            subject=subject,
            refused=UnknownNameError,
        )
        max_block_size, static_shared = (
            self._driver.query("hipFuncGetAttribute", "int", attribute, handle, subject=subject)
            for attribute in (
                Constant.HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                Constant.HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            )
        )
        dynamic_shared = self._devices[device].max_shared_memory - static_shared
        status = self._platform.prepare_function(handle, dynamic_shared)
        if status:
            subject += f" with {dynamic_shared} bytes of dynamic shared memory"
            raise self._driver.error(status, "hipFuncSetAttribute", subject)
        need, may_poll = self._platform.read_atomics(device, self._module_code[module], symbol)
        registers, local_bytes = (
            self._optional_attribute(handle, attribute)
            for attribute in (
                Constant.HIP_FUNC_ATTRIBUTE_NUM_REGS,
                Constant.HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
            )
        )
        return Function(
            handle, max_block_size, static_shared, need, registers, local_bytes, may_poll
        )

    def _optional_attribute(self, function: int, attribute: Constant) -> int:
        value = self._api.ffi.new("int*")
        if self._api.hipFuncGetAttribute(value, attribute, function):
            self._driver.forget_error()
            return 0
        return int(value[0])

    def variable(self, device: int, module: int, symbol: str) -> tuple[int, int]:
        self._activate(device)
        size = self._api.ffi.new("size_t*")
        address = self._driver.query(
            "hipModuleGetGlobal",
            "address",
            *(size, module, _c_name(symbol)),
            subject=f"variable {symbol!r}",
            refused=UnknownNameError,
        )
        return address, size[0]

    def create_textures(self, device: int, textures: Sequence[Texture]) -> list[int]:
        self._activate(device)
        return [self._platform.create_texture(texture) for texture in textures]

    def destroy_textures(self, device: int, handles: Sequence[int]) -> None:
        self._activate(device)
        for handle in filter(None, handles):
            self._platform.destroy_texture(handle)

    def cooperative_blocks(self, device: int, function: int, block: int, shared: int) -> int:
        resident = self.occupancy(device, function, block, shared)
        return resident * self._devices[device].compute_units

    def cooperative_function(self, device: int, function: int) -> int:
        return self._platform.cooperative_function(function)

    def occupancy(self, device: int, function: int, block: int, shared: int) -> int:
        self._activate(device)
        subject = f"a block of {block} threads with {shared} bytes of dynamic shared memory"
        if block < 1 or shared < 0:
            raise LaunchError(f"{subject} is not possible")
        info = self._devices[device]
        if block > info.max_block_size or shared > info.max_shared_memory:
            return 0
        return self._driver.query(
            "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
            "int",
            *(function, block, shared),
            subject=subject,
            refused=LaunchError,
        )

    def native_launch(self, device: int) -> NativeLaunch:
        activate, argument = self._driver.activation(device)
        launch = self._api.address_of(self._api.hipModuleLaunchKernel)
        return NativeLaunch(launch, self._api.address_of(activate), argument)

    def launch_error(self, status: int) -> Exception:
        return self._driver.error(status, "hipModuleLaunchKernel", "a launch", LaunchError)

    def cancel(self, streams: Sequence[tuple[int, int]]) -> None:
        self._platform.cancel([stream for _, stream in streams])

    def describe_allocation(self, address: int, nbytes: int, is_live: bool) -> None:
        self._require(0, CHECK)
        self._platform.describe_allocation(address, nbytes, is_live)

    def describe_arguments(self, ranges: Sequence[tuple[int, int, bool]]) -> None:
        self._require(0, CHECK)
        self._platform.describe_arguments(ranges)

    # Graphs

    def create_graph(self, device: int, nodes: Sequence[tuple[NodeCommand, Sequence[int]]]) -> int:
        self._require(device, GRAPHS)
        nodes = [(self._without_blocking(device, command), follows) for command, follows in nodes]
        number = next(self._graph_numbers)
        self._graphs[number] = Graph(self._driver, device, self._max_pitch, nodes)
        return number

    def update_graph(self, device: int, graph: int, node: int, command: Launch) -> bool:
        return self._graph(graph).update(node, command)

    def launch_graph(self, device: int, stream: int, graph: int) -> None:
        self._graph(graph).launch(stream)

    def destroy_graph(self, device: int, graph: int) -> None:
        self._graph(graph).destroy()
        del self._graphs[graph]

    def _without_blocking(self, device: int, command: NodeCommand) -> NodeCommand:
        if isinstance(command, Copy) and self._copy_kernel.suits(command):
            return self._copy_kernel.launch(device, command)
        return command

    def _graph(self, number: int) -> Graph:
        try:
            return self._graphs[number]
        except KeyError:
            raise DeviceError(f"there is no graph {number}") from None


def _c_name(symbol: str) -> bytes:
    if "\0" in symbol:
        raise UnknownNameError(f"no symbol is named {symbol!r}")
    return symbol.encode(errors="replace")


def _check_complete(code: bytes) -> None:
    """hipModuleLoadData takes no size: it would read past the end of a truncated ELF file."""
    try:
        elf.piece(code, 0, elf.HEADER_BYTES, "its header")  # which a driver looks for first
        if code.startswith(elf.MAGIC):
            elf.Elf(code)
    except ArgumentError as error:
        raise DeviceError(f"cannot load {len(code)} bytes of code: {error}") from None
