"""What a platform gives the adapter: a function table, a toolchain and capabilities."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ....adapter import AtomicsNeed, DeviceInfo, Memory, NativeCalls, NativeCopy, Texture, Toolchain
from ....errors import DeviceError
from ..api import Api, Attribute, Constant, Status

_NOT_READY = int(Status.hipErrorNotReady)
_SPIN_SECONDS = 0.01  # waking from a sleep can take 0.1 ms, which a shorter wait would feel
_SLEEP_FRACTION = 1 / 64  # of the time already waited: the most by which a wait is late
_LONGEST_SLEEP = 2e-3


class Platform(ABC):
    """The adapter calls hipInit before any method here. Any thread may call."""

    name: str
    location = "the runtime"  # the library that fills the table
    searched: Sequence[str] = ()  # places tried before it, and what was there
    pitched_copy_kind = Constant.hipMemcpyDefault
    fixed_stack_bytes = 0  # what every thread has, where that cannot be set

    def __init__(self, api: Api) -> None:
        self.api = api

    @abstractmethod
    def describe(self, device: int, info: DeviceInfo) -> DeviceInfo:
        """Amends what the table says about a device.

        `info` describes a GPU, with the limits from its attributes. It has KERNELS, and
        every other that the attributes and the bound functions allow, but for CHECK,
        CUDA_INTRINSICS and BLOCKING_TRANSFERS.
        """

    @abstractmethod
    def toolchain(self, device: int, check: bool) -> Toolchain: ...

    def has_attribute(self, device: int, attribute: Attribute) -> bool:
        """A yes-or-no attribute. A runtime too old to know it says no."""
        value = self.api.ffi.new("int*")
        status = self.api.hipDeviceGetAttribute(value, attribute, device)
        return not status and bool(value[0])

    def activation(self, device: int) -> tuple[Callable[[int], int], int]:
        """A C function, and the argument with which it makes the device current.

        Asked once, after hipSetDevice has succeeded for the device.
        """
        return self.api.hipSetDevice, device

    def stream_priority(self, device: int) -> int:
        """For the next stream. 0 is the normal one."""
        return 0

    def refusal_of(self, code: bytes) -> str:
        """Why the driver must not be given this code, which is complete, if it must not."""
        return ""

    def read_atomics(
        self, device: int, code: bytes, symbol: str
    ) -> tuple[AtomicsNeed, bool | Callable[[], bool]]:
        """A Function's `atomics_need` and `may_poll`, from code that the driver has loaded."""
        return AtomicsNeed.NOTHING, True

    def foreign_memory(self, address: int, nbytes: int) -> Memory | None:
        return None

    def amend_native_calls(self, calls: NativeCalls) -> NativeCalls:
        """`calls` has those of the table's functions that are C."""
        return calls

    def native_copy(self, copy: Any) -> NativeCopy:
        """For a hipMemcpy3DParms."""
        ffi = self.api.ffi
        ends = (ffi.offsetof("hipMemcpy3DParms", end, "ptr") for end in ("dstPtr", "srcPtr"))
        function = self.api.address_of(self.api.hipMemcpy3DAsync)
        return NativeCopy(function, bytes(ffi.buffer(copy)), *ends)

    def prepare_function(self, function: int, dynamic_shared: int) -> int:
        """Readies a kernel for that much dynamic shared memory, and gives a status."""
        return Status.hipSuccess

    def cooperative_function(self, function: int) -> int:
        """A GPU starts every block that it has room for, however the kernel was launched."""
        return function

    def create_texture(self, texture: Texture) -> int:
        """On the current device. 0 leaves the sampling to software."""
        return 0

    def destroy_texture(self, handle: int) -> None:
        raise DeviceError(f"the {self.name} platform makes no textures")

    def wait_event(self, event: int, timeout: float) -> int:
        """hipEventQuery's status once the event has finished or `timeout` seconds have passed.

        HIP's own wait can be neither timed nor interrupted, so this one polls.
        `timeout` is above 0, and may be infinite.
        """
        query = self.api.hipEventQuery
        start = time.perf_counter()
        while True:
            status: int = query(event)
            if status != _NOT_READY:
                return status
            waited = time.perf_counter() - start
            if waited >= timeout:
                return status
            if waited > _SPIN_SECONDS:
                time.sleep(min(waited * _SLEEP_FRACTION, _LONGEST_SLEEP, timeout - waited))

    def can_update_graph(self, changes_kernel: bool, updates_so_far: int) -> bool:
        """Whether a kernel node may be changed in place. If not, the graph is built again."""
        return True

    def explain(self, status: int) -> str:
        """More about a failed call, such as a kernel's fault. Asked on the thread that made it."""
        return ""

    def cancel(self, streams: Sequence[int]) -> None:  # noqa: B027
        """HIP has no way to end a kernel."""

    def describe_allocation(self, address: int, nbytes: int, is_live: bool) -> None:
        raise DeviceError(f"the {self.name} platform lacks the capability 'check'")

    def describe_arguments(self, ranges: Sequence[tuple[int, int, bool]]) -> None:
        raise DeviceError(f"the {self.name} platform lacks the capability 'check'")
