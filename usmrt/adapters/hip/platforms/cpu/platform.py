"""Binds the runtime library: HIP's table, and the few functions that are its own."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .....adapter import CHECK, CUDA_INTRINSICS, DeviceInfo, NativeCalls, Toolchain, Unavailable
from .....cpu import processor
from .....errors import DeviceError, PointerError
from ...api import Api
from ..base import Platform
from .library import open_library
from .settings import Settings

_ROCM_MAJOR = 6


class CpuPlatform(Platform):
    name = "cpu"
    fixed_stack_bytes = 512 << 10

    def __init__(self) -> None:
        self._settings = Settings.from_environment()
        searched: list[str] = []
        self._library = open_library(searched)
        super().__init__(Api.from_library(self._library, _ROCM_MAJOR))
        self.location = self._library.path
        self.searched = searched

        status, pointer, size = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t
        self._wait = self._bind("usmrtEventWait", status, pointer, ctypes.c_double)
        self._explain = self._bind("usmrtExplain", ctypes.c_char_p, status)
        self._allocation = self._bind("usmrtDescribeAllocation", status, pointer, size, status)
        self._arguments = self._bind("usmrtDescribeArguments", status, pointer, size)
        self._cooperative = self._bind("usmrtCooperativeFunction", status, pointer, pointer)
        self._cancel = self._bind("usmrtCancel", status, pointer, size)
        self._bind("usmrtConfigure", status, *[ctypes.c_int] * 3)(*self._settings)

    def describe(self, device: int, info: DeviceInfo) -> DeviceInfo:
        return replace(
            info,
            name=processor.name(),
            is_gpu=False,
            architecture=processor.architecture(),
            capabilities=info.capabilities | {CHECK, CUDA_INTRINSICS},
        )

    def toolchain(self, device: int, check: bool) -> Toolchain:
        from .....cpu.compiler.toolchain import CpuToolchain

        return CpuToolchain(self._settings.warp_size, check)

    def cooperative_function(self, function: int) -> int:
        handle = ctypes.c_size_t()
        if status := self._cooperative(ctypes.byref(handle), function):
            raise DeviceError(f"cannot make a launch cooperative: {self.explain(status)}")
        return handle.value

    def wait_event(self, event: int, timeout: float) -> int:
        status: int = self._wait(event, timeout)
        return status

    def amend_native_calls(self, calls: NativeCalls) -> NativeCalls:
        return calls._replace(wait_event=self._library.address("usmrtEventWait") or 0)

    def explain(self, status: int) -> str:
        reason: bytes = self._explain(status)
        return reason.decode(errors="replace")

    def cancel(self, streams: Sequence[int]) -> None:
        self._cancel((ctypes.c_void_p * len(streams))(*streams), len(streams))

    def describe_allocation(self, address: int, nbytes: int, is_live: bool) -> None:
        if status := self._allocation(address, nbytes, is_live):
            raise PointerError(
                f"cannot check {nbytes} bytes at {address:#x}: {self.explain(status)}"
            )

    def describe_arguments(self, ranges: Sequence[tuple[int, int, bool]]) -> None:
        words = [word for item in ranges for word in item]
        self._arguments((ctypes.c_size_t * (len(words) + 1))(*words), len(ranges))

    def _bind(self, symbol: str, result: Any, *parameters: Any) -> Any:
        address = self._library.address(symbol)
        if address is None:
            raise Unavailable(f"{self._library.path} lacks {symbol}; reinstall usmrt")
        return ctypes.CFUNCTYPE(result, *parameters)(address)
