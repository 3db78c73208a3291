"""What sets NVIDIA's devices apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .....adapter import (
    CUDA_INTRINSICS,
    HOST_ATOMICS,
    DeviceInfo,
    NativeCalls,
    NativeCopy,
    Texture,
    Toolchain,
    Unavailable,
)
from .....errors import DeviceError
from ...api import FAULTS, Attribute, MissingSymbolsError
from ...library import Library
from ..base import Platform
from . import textures
from .cuda import Constant
from .table import Translation, pitched_parameters
from .toolchain import Nvrtc

_OLDEST_DRIVER = 12000  # as cuDriverGetVersion spells CUDA 12.0
_DLPACK_CUDA = 2


class NvidiaPlatform(Platform):
    name = "nvidia"

    def __init__(self, library: Library, searched: Sequence[str] = ()) -> None:
        self.location = library.path
        self.searched = searched
        try:
            self._translation = Translation(library)
        except MissingSymbolsError as error:
            reason = f"{library.path} is not a CUDA driver that usmrt can use"
            places = [*searched, f"{library.path}: {error}"]
            raise Unavailable(reason, places, has_hardware=True) from None
        super().__init__(self._translation.api)
        self._driver = self._translation.driver
        version = self.api.ffi.new("int*")
        # A failure is left for hipInit to report, with its cause.
        if self.api.hipRuntimeGetVersion(version) == 0 and version[0] < _OLDEST_DRIVER:
            reason = f"the driver supports CUDA {version[0] // 1000}, and usmrt needs 12 or later"
            raise Unavailable(reason, [*searched, f"{library.path}: too old"], has_hardware=True)
        self._cuda_major: int = version[0] // 1000

    def describe(self, device: int, info: DeviceInfo) -> DeviceInfo:
        is_integrated = self.has_attribute(device, Attribute.hipDeviceAttributeIntegrated)
        remarks: tuple[str, ...] = ()
        if HOST_ATOMICS not in info.capabilities:
            remarks = ("atomics on host memory hold among this GPU's threads, not with the CPU's",)
        # The GPU carries out its own atomics, on any memory, so none of them is lost.
        return replace(
            info,
            capabilities=info.capabilities | {HOST_ATOMICS, CUDA_INTRINSICS},
            architecture=f"sm_{self._compute_capability(device)}",
            mirrors_by_default=not is_integrated,  # or both copies would be in the one memory
            dlpack_device_type=_DLPACK_CUDA,
            remarks=remarks,
        )

    def toolchain(self, device: int, check: bool) -> Toolchain:
        return Nvrtc(self._compute_capability(device), self._cuda_major)

    def activation(self, device: int) -> tuple[Callable[[int], int], int]:
        return self._driver.cuCtxSetCurrent, self._translation.contexts[device]

    def amend_native_calls(self, calls: NativeCalls) -> NativeCalls:
        address, driver = self.api.address_of, self._driver
        return calls._replace(
            copy=address(driver.cuMemcpyAsync),
            copy_kind=None,
            copies_between_hosts=False,  # see copies.py
            query_stream=address(driver.cuStreamQuery) if driver.cuStreamQuery else 0,
        )

    def native_copy(self, copy: Any) -> NativeCopy:
        ffi = self._translation.ffi
        ends = (ffi.offsetof("CUDA_MEMCPY3D", end) for end in ("dstDevice", "srcDevice"))
        function = self.api.address_of(self._driver.cuMemcpy3DAsync_v2)
        parameters = pitched_parameters(copy)
        return NativeCopy(function, bytes(ffi.buffer(parameters)), *ends)

    def prepare_function(self, function: int, dynamic_shared: int) -> int:
        # A kernel loaded at its first launch could have to wait for those that are running.
        status: int = self._driver.cuFuncLoad(function) if self._driver.cuFuncLoad else 0
        limit = Constant.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        return status or int(self._driver.cuFuncSetAttribute(function, limit, dynamic_shared))

    def create_texture(self, texture: Texture) -> int:
        return textures.create(self._translation.ffi, self._driver, texture)

    def destroy_texture(self, handle: int) -> None:
        self._driver.cuTexObjectDestroy(handle)

    def explain(self, status: int) -> str:
        if status in FAULTS:
            return "NVIDIA's driver will refuse this device until the process ends"
        return ""

    def _compute_capability(self, device: int) -> int:
        major, minor = self.api.ffi.new("int*"), self.api.ffi.new("int*")
        read = self._driver.cuDeviceGetAttribute
        status = read(major, Constant.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        status = status or read(
            minor, Constant.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device
        )
        if status:
            raise DeviceError(f"device {device} did not give its architecture: status {status}")
        return int(major[0] * 10 + minor[0])
