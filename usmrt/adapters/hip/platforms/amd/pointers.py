"""What AMD's runtime says of memory that another library allocated."""

from __future__ import annotations

from .....adapter import Memory
from ...api import Api, Constant


def device_type(major: int) -> int:
    """hipMemoryTypeDevice, which ROCm 6 renumbered."""
    return 1 if major < 6 else 2


def memory_at(api: Api, major: int, address: int, nbytes: int) -> Memory | None:
    """As `Adapter.foreign_memory`. Where the runtime refuses to say, it keeps an error."""
    kind, grain, is_managed = (api.ffi.new("int*", start) for start in (-1, -1, 0))
    if api.hipPointerGetAttribute(kind, Constant.HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, address):
        return None
    if kind[0] == device_type(major):
        return "device"
    # Of pinned memory, it writes the answer and then asks the driver, which may refuse.
    attribute = Constant.hipMemRangeAttributeCoherencyMode
    api.hipMemRangeGetAttribute(grain, api.ffi.sizeof("int"), attribute, address, nbytes)
    if grain[0] == Constant.hipMemRangeCoherencyModeCoarseGrain:
        return "device"
    api.hipPointerGetAttribute(is_managed, Constant.HIP_POINTER_ATTRIBUTE_IS_MANAGED, address)
    return "managed" if is_managed[0] else "pinned"
