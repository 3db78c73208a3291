"""A started platform: making a device current, and turning a status into an exception."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...adapter import Unavailable
from ...errors import AllocationError, DeviceError, Error, KernelError
from .api import FAULTS, Attribute, Status
from .platforms.base import Platform

_REFUSALS = frozenset(
    {
        Status.hipErrorInvalidValue,
        Status.hipErrorInvalidConfiguration,
        Status.hipErrorNotFound,
        Status.hipErrorLaunchOutOfResources,
    }
)

# ROCm 5 gives the second. The third is from the stub of libcuda that comes with a CUDA toolkit.
_NO_HARDWARE = (Status.hipErrorNoDevice, Status.hipErrorInvalidDevice, 34)


class Driver:
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.api = platform.api
        self.ffi = platform.api.ffi
        self._activations: dict[int, tuple[Callable[[int], int], int]] = {}
        count = self.ffi.new("int*")
        for call, argument in (("hipInit", 0), ("hipGetDeviceCount", count)):
            status = getattr(self.api, call)(argument)
            if status:
                cause = "no device" if status == Status.hipErrorNoDevice else "the driver failed"
                reason = f"{cause}: {call} returned {self._status_name(status)}"
                raise Unavailable(reason, has_hardware=status not in _NO_HARDWARE)
        self.device_count: int = count[0]
        if self.device_count == 0:
            raise Unavailable("no device: hipGetDeviceCount found none")

    def check_device(self, device: int) -> None:
        if not 0 <= device < self.device_count:
            raise DeviceError(
                f"the {self.platform.name} platform has no device {device}: "
                f"it has {self.device_count}"
            )

    def activation(self, device: int) -> tuple[Callable[[int], int], int]:
        if device not in self._activations:
            self.check_device(device)
            self.call("hipSetDevice", device, subject=f"device {device}")
            self._activations[device] = self.platform.activation(device)
        return self._activations[device]

    def activate(self, device: int) -> None:
        """Done before every call, since another library may change the thread's device."""
        function, argument = self._activations.get(device) or self.activation(device)
        status = function(argument)
        if status:
            raise self.error(status, "hipSetDevice", f"device {device}")

    def error(
        self, status: int, call: str, subject: str, refused: type[Error] = DeviceError
    ) -> Error:
        """The exception for a failed call. `refused` is the class for a bad argument."""
        explanation = self.platform.explain(status)
        self.forget_error()
        if status in FAULTS:  # the call only came upon it, so to name the call would mislead
            cause = f": {explanation}" if explanation else ""
            return KernelError(f"a kernel failed{cause} [{self._status_name(status)}]")
        outcome = f"{call} returned {self._status_name(status)} for {subject}"
        message = f"{outcome}: {explanation}" if explanation else outcome
        if status == Status.hipErrorOutOfMemory:
            return AllocationError(message)
        return refused(message) if status in _REFUSALS else DeviceError(message)

    def forget_error(self) -> None:
        """HIP keeps a thread's last error, which another library would take for its own."""
        if self.api.has("last error"):
            self.api.hipGetLastError()

    def call(
        self, name: str, *arguments: Any, subject: str, refused: type[Error] = DeviceError
    ) -> None:
        status = getattr(self.api, name)(*arguments)
        if status:
            raise self.error(status, name, subject, refused)

    def query(
        self,
        name: str,
        result_type: str,
        *arguments: Any,
        subject: str,
        refused: type[Error] = DeviceError,
    ) -> int:
        """Calls a function whose first parameter receives its result."""
        result = self.ffi.new(result_type + "*")
        self.call(name, result, *arguments, subject=subject, refused=refused)
        return int(result[0])

    def release(self, device: int, name: str, handle: int, *arguments: Any) -> None:
        """Gives a resource back. After a fault or at exit the driver has let go of it already."""
        self.activate(device)
        status = getattr(self.api, name)(handle, *arguments)
        if status and status not in FAULTS and status != Status.hipErrorDeinitialized:
            raise self.error(status, name, f"{handle:#x}")

    def attribute(self, device: int, attribute: Attribute) -> int:
        subject = f"{attribute.name} of device {device}"
        return self.query("hipDeviceGetAttribute", "int", attribute, device, subject=subject)

    def _status_name(self, status: int) -> str:
        name = self.api.hipGetErrorName(status)
        text = self.ffi.string(name) if name else b"an unknown status"
        assert isinstance(text, bytes)
        return f"{text.decode(errors='replace')} ({status})"
