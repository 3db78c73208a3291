"""A device's limits and capabilities, from its attributes."""

from __future__ import annotations

import os
from dataclasses import replace

from ...adapter import (
    DEVICE_HEAP,
    GRAPHS,
    HOST_ATOMICS,
    KERNELS,
    MANAGED_MEMORY,
    MIRRORED_MEMORY,
    DeviceInfo,
)
from .api import Attribute
from .driver import Driver


def managed_memory_is_forbidden() -> bool:
    return os.environ.get("USMRT_MANAGED", "").strip().lower() in ("0", "false", "no", "off")


def describe(driver: Driver, device: int) -> DeviceInfo:
    """Creates no context on the device."""

    def limit(name: str) -> int:
        return driver.attribute(device, Attribute["hipDeviceAttribute" + name])

    subject = f"device {device}"
    name = driver.ffi.new("char[256]")
    driver.call("hipDeviceGetName", name, len(name) - 1, device, subject=subject)
    info = DeviceInfo(
        name=bytes(driver.ffi.buffer(name)).partition(b"\0")[0].decode(errors="replace"),
        is_gpu=True,
        capabilities=_capabilities(driver, device),
        total_memory=driver.query("hipDeviceTotalMem", "size_t", device, subject=subject),
        warp_size=limit("WarpSize"),
        compute_units=limit("MultiprocessorCount"),
        max_threads_per_unit=limit("MaxThreadsPerMultiProcessor"),
        max_block_size=limit("MaxThreadsPerBlock"),
        max_block=(limit("MaxBlockDimX"), limit("MaxBlockDimY"), limit("MaxBlockDimZ")),
        max_grid=(limit("MaxGridDimX"), limit("MaxGridDimY"), limit("MaxGridDimZ")),
        max_shared_memory=limit("MaxSharedMemoryPerBlock"),
        page_size=os.sysconf("SC_PAGE_SIZE"),
    )
    info = driver.platform.describe(device, info)
    driver.forget_error()
    if managed_memory_is_forbidden() and MANAGED_MEMORY in info.capabilities:
        return replace(
            info,
            capabilities=info.capabilities - {MANAGED_MEMORY},
            remarks=(*info.remarks, "USMRT_MANAGED=0 forbids managed memory"),
        )
    return info


def _capabilities(driver: Driver, device: int) -> frozenset[str]:
    def says(name: str) -> bool:
        return driver.platform.has_attribute(device, Attribute["hipDeviceAttribute" + name])

    has = driver.api.has
    offered = {
        KERNELS: True,
        # Without concurrent access a prefetch fails on NVIDIA, and does nothing on AMD.
        MANAGED_MEMORY: has("managed")
        and says("ManagedMemory")
        and says("ConcurrentManagedAccess"),
        MIRRORED_MEMORY: has("mirrors") and says("VirtualMemoryManagementSupported"),
        HOST_ATOMICS: says("HostNativeAtomicSupported"),
        GRAPHS: has("graphs"),
        DEVICE_HEAP: has("heap"),
    }
    return frozenset(name for name, is_offered in offered.items() if is_offered)
