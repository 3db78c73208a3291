"""The seam between usmrt's policy and a device runtime.

An adapter is mechanism only: it keeps no record of ordering, residency or lifetimes.
Handles and addresses are integers, devices are indices into `devices()`. Any thread may call.
A failure is raised as one of the classes in `usmrt.errors`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, Protocol

from .errors import DeviceError

if TYPE_CHECKING:
    from .signature import Image, Unit

Dim3 = tuple[int, int, int]
Memory = Literal["managed", "device", "pinned"]
Advice = Literal[
    "read_mostly",
    "unset_read_mostly",
    "preferred_location",
    "unset_preferred_location",
    "accessed_by",
    "unset_accessed_by",
]

HOST = -1
"""The host, where a device index is expected."""

KERNELS = "kernels"  # compiles and launches HIP C++
MANAGED_MEMORY = "managed_memory"  # the driver migrates pages, and prefetches take effect
MIRRORED_MEMORY = "mirrored_memory"  # one address can name device memory and a host copy
HOST_ATOMICS = "host_atomics"  # atomics on pinned host memory are not lost
GRAPHS = "graphs"
DEVICE_HEAP = "device_heap"  # kernels may call malloc and free
CHECK = "check"  # kernels can be built to report their own mistakes
# Kernels have directed rounding, warp operations with masks, votes in tiles and bfloat16's __h*.
CUDA_INTRINSICS = "cuda_intrinsics"
# A limit: a prefetch, a fill of pinned memory, and a copy with device memory on neither side are
# carried out during the call, once the stream has caught up.
BLOCKING_TRANSFERS = "blocking_transfers"


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    is_gpu: bool
    capabilities: frozenset[str]
    architecture: str = ""
    total_memory: int = 0
    warp_size: int = 32
    compute_units: int = 1
    max_threads_per_unit: int = 2048
    max_block_size: int = 1024
    max_block: Dim3 = (1024, 1024, 64)
    max_grid: Dim3 = (2**31 - 1, 65535, 65535)
    max_grid_threads: int = 2**63 - 1  # grid times block, along one axis
    max_shared_memory: int = 65536  # static and dynamic together, for one block
    page_size: int = 4096  # the unit in which managed memory migrates
    mirrors_by_default: bool = False  # MIRRORED_MEMORY has been seen to work on this platform
    dlpack_device_type: int = 1
    remarks: tuple[str, ...] = ()  # shown by `usmrt devices`
    # A page that leaves under a running kernel costs it only time, unless its Function has an
    # `atomics_need`. Small arrays then share pages, and managed memory need not be aligned to one.
    atomics_survive_migration: bool = False


class AtomicsNeed(IntEnum):
    """What a kernel's atomics need of managed memory. With any need, pinned memory loses them."""

    NOTHING = 0
    PREFETCH = 1  # or else coarse grain
    COARSE_GRAIN = 2


class Function(NamedTuple):
    """A loaded kernel. It may be launched with all of the device's shared memory."""

    handle: int
    max_block_size: int  # with launch bounds and register use counted
    static_shared: int
    atomics_need: AtomicsNeed = AtomicsNeed.NOTHING
    registers: int = 0
    local_bytes: int = 0
    # It may be waiting for a write of the host's, as it runs. A function is called only at need.
    may_poll: bool | Callable[[], bool] = True


class Launch(NamedTuple):
    name: str
    function: int
    grid: Dim3
    block: Dim3
    shared: int
    arguments: bytes  # laid out as a C struct of the parameters
    offsets: tuple[int, ...]


class Copy(NamedTuple):
    """`depth` planes of `height` rows of `width` bytes, between any of the adapter's memory.

    Pitches are in bytes. A plane pitch is a multiple of the row pitch.
    """

    destination: int
    source: int
    width: int
    height: int = 1
    depth: int = 1
    destination_pitches: tuple[int, int] = (0, 0)  # row, plane
    source_pitches: tuple[int, int] = (0, 0)
    is_migration: bool = False  # it moves shared memory between its two copies


class Fill(NamedTuple):
    address: int  # aligned to the pattern's length
    pattern: bytes  # 1, 2 or 4 bytes
    repeats: int


class Prefetch(NamedTuple):
    address: int
    nbytes: int  # within one managed allocation
    device: int  # or HOST


Command = Launch | Copy | Fill | Prefetch
NodeCommand = Launch | Copy | Fill | None  # None only joins edges


class NativeLaunch(NamedTuple):
    """Addresses of C functions with which a launch needs no Python. Both return a status."""

    launch: int  # has the signature of hipModuleLaunchKernel
    activate: int  # int (*)(uintptr_t): makes a device current on the calling thread
    activate_argument: int


class NativeCalls(NamedTuple):
    """Addresses of C functions for the other common commands, with HIP's signatures.

    Each is called behind `NativeLaunch.activate`, and returns a status. For one that is 0, the
    adapter's method is called instead.
    """

    adapter: Adapter  # whose methods these replace; a wrapper's own must not be bypassed
    copy: int = 0  # hipMemcpyAsync
    copy_kind: int | None = None  # its fourth argument; None if the stream comes fourth
    copies_between_hosts: bool = True  # it also takes pinned memory on both sides
    fills: tuple[int, int, int] = (0, 0, 0)  # hipMemsetD8Async, D16 and D32
    prefetch: int = 0  # hipMemPrefetchAsync
    create_event: int = 0  # hipEventCreateWithFlags
    event_flags: tuple[int, int] = (0, 0)  # untimed, timed
    record_event: int = 0
    stream_wait: int = 0
    query_event: int = 0
    wait_event: int = 0  # int (*)(event, double seconds), where the driver can time a wait
    query_stream: int = 0  # where that answers sooner than an event
    is_capturing: int = 0
    launch_graph: int = 0
    not_ready: int = 0  # the status with which a query says no


class NativeCopy(NamedTuple):
    """A pitched copy as `function(&parameters, stream)`, once two addresses are filled in."""

    function: int
    parameters: bytes
    destination_at: int
    source_at: int


class Mirror(NamedTuple):
    """A range that is device memory to kernels and copies, and a host copy to the CPU."""

    address: int
    host_alias: int  # the host copy again: the address by which a Copy names it


class Texture(NamedTuple):
    """Rows of pixels in device memory, and how to sample them."""

    address: int
    pitch: int
    width: int
    height: int
    dtype: str  # of a channel, by NumPy's name
    channels: int
    address_mode: int  # wrap, clamp, mirror or border, from 0
    is_linear: bool  # integers are then read as floats
    is_normalized: bool


class Toolchain(Protocol):
    """Compiles HIP C++ for one device."""

    @property
    def identity(self) -> str:
        """All but the unit that decides the output. Found without starting the compiler."""

    @property
    def macros(self) -> Mapping[str, str]:
        """Predefined macros that source may test to tell this target from others."""

    def compile(self, unit: Unit) -> Image: ...


@dataclass
class Unavailable(Exception):
    """Raised by an adapter's factory when its platform cannot be used on this machine."""

    reason: str
    searched: list[str] = field(default_factory=list)  # each place tried, and what was there
    has_hardware: bool = False  # there is such a GPU, so the user would want to know

    def __str__(self) -> str:
        return self.reason


class Adapter(ABC):
    """One platform's devices. Methods that are not abstract belong to a capability."""

    name: str
    """The platform, as selectors spell it."""

    @abstractmethod
    def devices(self) -> Sequence[DeviceInfo]: ...

    @abstractmethod
    def allocate(self, device: int, memory: Memory, nbytes: int) -> int:
        """Page-aligned or 256-byte aligned memory, at one address for host and devices."""

    @abstractmethod
    def free(self, device: int, memory: Memory, address: int) -> None:
        """May wait for the whole device."""

    @abstractmethod
    def create_stream(self, device: int) -> int:
        """An in-order stream that is not ordered against any other."""

    @abstractmethod
    def destroy_stream(self, device: int, stream: int) -> None: ...

    @abstractmethod
    def enqueue(self, device: int, stream: int, command: Command) -> None: ...

    @abstractmethod
    def create_event(self, device: int, timed: bool) -> int: ...

    @abstractmethod
    def destroy_event(self, device: int, event: int) -> None: ...

    @abstractmethod
    def record_event(self, device: int, stream: int, event: int) -> None: ...

    @abstractmethod
    def stream_wait(self, device: int, stream: int, event: int) -> None:
        """Later commands wait for the event's latest record, which may be another device's."""

    @abstractmethod
    def wait_event(self, device: int, event: int, timeout: float) -> bool:
        """Whether the event finished within `timeout` seconds; 0 only asks.

        Releases the GIL. Raises KernelError for a kernel that failed before the event;
        the event then counts as finished.
        """

    @abstractmethod
    def elapsed_ns(self, device: int, start: int, end: int) -> int:
        """The time between two finished, timed events."""

    def memory_info(self, device: int) -> tuple[int, int]:
        """Free and total bytes of the device's memory, counting other processes' use."""
        raise DeviceError(f"the {self.name} platform cannot tell how much memory is free")

    def enable_peer_access(self, device: int, peer: int) -> bool:
        """Lets kernels on `device` use `peer`'s device memory, if they can."""
        return False

    def is_capturing(self, device: int, stream: int) -> bool:
        """Whether another library is recording the stream into a graph of its own."""
        return False

    def cancel(self, streams: Sequence[tuple[int, int]]) -> None:  # noqa: B027
        """Ends the running kernels of these (device, stream) pairs and drops their queued commands.

        Their events then finish. It is called again until they have, so it may do less, or nothing.
        """

    # Speed: each of these only saves the engine a call into Python

    def native_calls(self, device: int) -> NativeCalls | None:
        """Needs `native_launch` and `native_error` too."""
        return None

    def native_copy(self, device: int, copy: Copy) -> NativeCopy | None:
        """For copies of this shape. Its addresses are 0."""
        return None

    def native_graph(self, device: int, graph: int) -> Sequence[int]:
        """What `NativeCalls.launch_graph` is given, in turn. Updates must not change them."""
        return ()

    def native_error(self, status: int, call: str, command: Command | None) -> Exception:
        """The exception for a status other than 0. `call` is "launch", or a NativeCalls field."""
        return DeviceError(f"{call} failed with status {status}")

    # KERNELS

    def toolchain(self, device: int, check: bool) -> Toolchain:
        self._lacks(KERNELS)

    def load_module(self, device: int, code: bytes) -> int:
        self._lacks(KERNELS)

    def unload_module(self, device: int, module: int) -> None:
        self._lacks(KERNELS)

    def function(self, device: int, module: int, symbol: str) -> Function:
        self._lacks(KERNELS)

    def variable(self, device: int, module: int, symbol: str) -> tuple[int, int]:
        """A module global's address and size."""
        self._lacks(KERNELS)

    def create_textures(self, device: int, textures: Sequence[Texture]) -> list[int]:
        """A texture unit's handle for each, or 0 where kernels are to sample in software."""
        return [0] * len(textures)

    def destroy_textures(self, device: int, handles: Sequence[int]) -> None:
        """Called only if `create_textures` gave a handle."""
        self._lacks(KERNELS)

    def occupancy(self, device: int, function: int, block: int, shared: int) -> int:
        """How many such blocks one compute unit holds at once."""
        self._lacks(KERNELS)

    def cooperative_blocks(self, device: int, function: int, block: int, shared: int) -> int:
        """How many such blocks are sure to run at once, so that each can wait for the others."""
        return 1

    def cooperative_function(self, device: int, function: int) -> int:
        """The handle to launch so that they do. It lives as long as `function`."""
        return function

    def set_stack_size(self, device: int, nbytes: int) -> None:
        """Gives each thread of later kernels a stack of at least this size."""
        raise DeviceError(f"the {self.name} platform cannot set the size of a thread's stack")

    def native_launch(self, device: int) -> NativeLaunch | None:
        """None sends every launch through `enqueue`."""
        return None

    def launch_error(self, status: int) -> Exception:
        """The exception for a status other than 0 from a NativeLaunch function."""
        return DeviceError(f"the launch failed with status {status}")

    # MANAGED_MEMORY

    def prefetch(self, device: int, stream: int, address: int, nbytes: int, to: int) -> None:
        """Queues a move of managed pages to a device, or to HOST. By default, through `enqueue`."""
        self.enqueue(device, stream, Prefetch(address, nbytes, to))

    def advise(self, device: int, address: int, nbytes: int, advice: Advice) -> None:
        self._lacks(MANAGED_MEMORY)

    def set_grain(self, device: int, address: int, nbytes: int, is_coarse: bool) -> None:
        """Of whole pages, at once. Called only if some Function has an `atomics_need`."""
        self._lacks(MANAGED_MEMORY)

    def foreign_memory(self, device: int, address: int, nbytes: int) -> Memory | None:
        """What another library's memory is to atomics, or None if that is not known.

        Coarse-grained memory counts as "device". Called only for a Function with an `atomics_need`.
        """
        return None

    # MIRRORED_MEMORY

    def mirror_granularity(self, device: int) -> int:
        """A mirror's size is a multiple of this."""
        self._lacks(MIRRORED_MEMORY)

    def create_mirror(self, device: int, nbytes: int) -> Mirror:
        """The range and its host copy, with no device memory behind it yet."""
        self._lacks(MIRRORED_MEMORY)

    def pin_mirror(self, device: int, mirror: Mirror, offset: int, nbytes: int) -> bool:
        """Readies a piece of the host copy, before its first use. No Copy spans two pieces.

        False if it stays pageable, so that a copy of it may block.
        """
        return True

    def attach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        """Puts uninitialised device memory behind the range, or raises AllocationError."""
        self._lacks(MIRRORED_MEMORY)

    def detach_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        self._lacks(MIRRORED_MEMORY)

    def destroy_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        """Frees a detached mirror."""
        self._lacks(MIRRORED_MEMORY)

    # GRAPHS

    def create_graph(self, device: int, nodes: Sequence[tuple[NodeCommand, Sequence[int]]]) -> int:
        """A graph ready to launch. Each node lists the earlier ones that it follows."""
        self._lacks(GRAPHS)

    def update_graph(self, device: int, graph: int, node: int, command: Launch) -> bool:
        """Changes a launch node for later launches. False, with no change, if it cannot."""
        return False

    def launch_graph(self, device: int, stream: int, graph: int) -> None:
        self._lacks(GRAPHS)

    def destroy_graph(self, device: int, graph: int) -> None:
        """Called only once the graph's launches have finished."""
        self._lacks(GRAPHS)

    # DEVICE_HEAP

    def set_heap_size(self, device: int, nbytes: int) -> None:
        self._lacks(DEVICE_HEAP)

    # CHECK: called only in a context with check=True

    def describe_allocation(self, address: int, nbytes: int, is_live: bool) -> None:
        """A user's allocation begins or ends, inside memory from `allocate`."""
        self._lacks(CHECK)

    def describe_arguments(self, ranges: Sequence[tuple[int, int, bool]]) -> None:
        """What this thread's next launch may reach: (address, nbytes, writable).

        A range at address 0 stands for every live allocation of the adapter's own.
        """
        self._lacks(CHECK)

    def _lacks(self, capability: str) -> NoReturn:
        raise DeviceError(f"the {self.name} platform lacks the capability {capability!r}")
