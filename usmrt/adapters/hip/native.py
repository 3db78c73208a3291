"""The C functions that the engine calls with no Python in between."""

from __future__ import annotations

from typing import Any

from ...adapter import Adapter, Command, Copy, NativeCalls, NativeCopy
from ...errors import DeviceError
from . import commands
from .api import Constant, Status
from .driver import Driver

_HIP_NAMES = {
    "launch": "hipModuleLaunchKernel",
    "copy": "hipMemcpyAsync",
    "fill": "hipMemsetAsync",
    "prefetch": "hipMemPrefetchAsync",
    "create_event": "hipEventCreateWithFlags",
    "record_event": "hipEventRecord",
    "stream_wait": "hipStreamWaitEvent",
    "query_event": "hipEventQuery",
    "is_capturing": "hipStreamIsCapturing",
    "launch_graph": "hipGraphLaunch",
}


def calls(adapter: Adapter, driver: Driver, has_managed_memory: bool) -> NativeCalls:
    api, platform = driver.api, driver.platform

    def address(name: str) -> int:
        function: Any = getattr(api, name, None)
        return api.address_of(function) if isinstance(function, api.ffi.CData) else 0

    table = NativeCalls(
        adapter,
        copy=address("hipMemcpyAsync"),
        copy_kind=int(Constant.hipMemcpyDefault),
        fills=(
            address("hipMemsetD8Async"),
            address("hipMemsetD16Async"),
            address("hipMemsetD32Async"),
        ),
        prefetch=address("hipMemPrefetchAsync") if has_managed_memory else 0,
        create_event=address("hipEventCreateWithFlags"),
        event_flags=(int(Constant.hipEventDisableTiming), int(Constant.hipEventDefault)),
        record_event=address("hipEventRecord"),
        stream_wait=address("hipStreamWaitEvent"),
        query_event=address("hipEventQuery"),
        is_capturing=address("hipStreamIsCapturing"),
        launch_graph=address("hipGraphLaunch"),
        not_ready=int(Status.hipErrorNotReady),
    )
    return platform.amend_native_calls(table)


def pitched_copy(driver: Driver, copy: Copy, max_pitch: int) -> NativeCopy | None:
    """None if the driver cannot do it in one call."""
    pieces = commands.split_copy(copy, max_pitch)
    piece, another = next(pieces, None), next(pieces, None)
    if piece is None or another is not None or commands.is_linear(piece):
        return None
    kind = driver.platform.pitched_copy_kind
    return driver.platform.native_copy(commands.pitched_copy_parameters(driver.ffi, piece, kind))


def error(driver: Driver, status: int, call: str, command: Command | None) -> Exception:
    if command is None:
        return driver.error(status, _HIP_NAMES[call], "queued work", DeviceError)
    subject = commands.describe(command)
    return driver.error(status, _HIP_NAMES[call], subject, commands.refusal(command))
