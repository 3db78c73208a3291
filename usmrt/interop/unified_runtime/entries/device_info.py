"""What a device says of itself."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .... import __version__
from ....adapter import HOST_ATOMICS, KERNELS, MANAGED_MEMORY
from .. import internals, spec
from ..calls import entry
from ..query import Query
from .platform import Adapter, Device

_VENDORS = {"amd": ("AMD", 0x1002), "nvidia": ("NVIDIA", 0x10DE)}
_EXTENSIONS = (  # where SYCL looks for some aspects
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_il_program",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_subgroups",
    "cl_intel_required_subgroup_size",
)
_SUB_GROUP_SIZES = (8, 16, 32, 64)
_MAX_PARAMETER_BYTES = 4096
_LARGEST_TYPE_BITS = 1024  # SYCL's long16

# Counts and sets that are zero because the adapter lacks the feature.
_ABSENT = (
    "MAX_READ_IMAGE_ARGS",
    "MAX_WRITE_IMAGE_ARGS",
    "IMAGE2D_MAX_WIDTH",
    "IMAGE2D_MAX_HEIGHT",
    "IMAGE3D_MAX_WIDTH",
    "IMAGE3D_MAX_HEIGHT",
    "IMAGE3D_MAX_DEPTH",
    "IMAGE_MAX_BUFFER_SIZE",
    "IMAGE_MAX_ARRAY_SIZE",
    "MAX_READ_WRITE_IMAGE_ARGS",
    "MAX_SAMPLERS",
    "MAX_CONSTANT_BUFFER_SIZE",
    "MAX_CONSTANT_ARGS",
    "QUEUE_ON_DEVICE_PROPERTIES",
    "PARENT_DEVICE",
    "PARTITION_MAX_SUB_DEVICES",
    "PARTITION_AFFINITY_DOMAIN",
    "USM_SYSTEM_SHARED_SUPPORT",
    "COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP",
    "2D_BLOCK_ARRAY_CAPABILITIES_EXP",
)
# Figures that every device must give, and that usmrt does not collect.
_UNKNOWN = ("MAX_CLOCK_FREQUENCY",)
_CACHE_BYTES = 1 << 18  # nominal: dpctl takes 0 for an error


@entry("urDeviceGetInfo")
def get_device_info(device: Device, query: Query) -> None:
    query.answer("device_info", _answers(device))


@functools.cache
def memory_size(device: Device) -> int:
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return device.info.total_memory or host


@functools.cache
def _answers(device: Device) -> dict[str, Any]:
    types = spec.ANSWER_TYPES["device_info"]
    features = [name for name, c_type in types.items() if c_type == "ur_bool_t"]
    return {
        **dict.fromkeys([*features, *_ABSENT, *_UNKNOWN], 0),  # unless they are listed below
        **{name: 1 for name in types if "_VECTOR_WIDTH_" in name},  # a HIP thread is scalar
        **_identity(device),
        **_execution(device),
        **_arithmetic(device),
        **_memory(device),
    }


def _identity(device: Device) -> dict[str, Any]:
    vendor, vendor_id = _VENDORS.get(device.platform.name, ("usmrt", 0))
    return {
        "TYPE": device.type,
        "NAME": device.core.name,
        "VENDOR": vendor,
        "VENDOR_ID": vendor_id,
        "PLATFORM": device.platform,
        "REFERENCE_COUNT": 1,
        "AVAILABLE": True,
        "PROFILE": "FULL_PROFILE",
        "VERSION": Adapter.only.version(device.info.architecture or __version__),
        "DRIVER_VERSION": __version__,
        "BACKEND_RUNTIME_VERSION": __version__,
        "EXTENSIONS": " ".join(_EXTENSIONS),
        "BUILT_IN_KERNELS": "",
        "IL_VERSION": " ".join(f"SPIR-V_1.{minor}" for minor in range(7)),
        "SUPPORTED_PARTITIONS": [],
        "PARTITION_TYPE": [],
        "COMPONENT_DEVICES": [],
    }


def _execution(device: Device) -> dict[str, Any]:
    info = device.info
    queue_flags = spec.flags("queue_flag", "OUT_OF_ORDER_EXEC_MODE_ENABLE", "PROFILING_ENABLE")
    sub_groups = [size for size in _SUB_GROUP_SIZES if size < info.warp_size]
    sub_groups = [*sub_groups * Adapter.only.runs_sycl_kernels, info.warp_size]
    return {
        "MAX_COMPUTE_UNITS": info.compute_units,
        "NUM_COMPUTE_UNITS": info.compute_units,
        "MAX_WORK_ITEM_DIMENSIONS": 3,
        "MAX_WORK_ITEM_SIZES": info.max_block,
        "MAX_WORK_GROUP_SIZE": info.max_block_size,
        "MAX_WORK_GROUPS_3D": info.max_grid,
        "MAX_WORK_GROUPS": info.max_grid[0],
        "MAX_NUM_SUB_GROUPS": -(-info.max_block_size // sub_groups[0]),
        "SUB_GROUP_SIZES_INTEL": sub_groups,
        "MAX_PARAMETER_SIZE": _MAX_PARAMETER_BYTES,
        "MAX_COMPUTE_QUEUE_INDICES": 1,
        "QUEUE_PROPERTIES": queue_flags,
        "QUEUE_ON_HOST_PROPERTIES": queue_flags,
        "PROFILING_TIMER_RESOLUTION": 1000,
        "PRINTF_BUFFER_SIZE": 1 << 20,
        "PREFERRED_INTEROP_USER_SYNC": True,
        "COMPILER_AVAILABLE": KERNELS in info.capabilities,
        "LINKER_AVAILABLE": KERNELS in info.capabilities,
        "EXECUTION_CAPABILITIES": spec.flags("device_exec_capability_flag", "KERNEL"),
        "KERNEL_LAUNCH_CAPABILITIES": spec.flags(
            "kernel_launch_properties_flag", "WORK_GROUP_MEMORY"
        ),
        "GLOBAL_VARIABLE_SUPPORT": True,
        "USE_NATIVE_ASSERT": True,
        "ENQUEUE_HOST_TASK_SUPPORT_EXP": True,
    }


def _arithmetic(device: Device) -> dict[str, Any]:
    floats = spec.flags("device_fp_capability_flag", "ROUND_TO_NEAREST", "INF_NAN", "DENORM", "FMA")
    directed = spec.flags("device_fp_capability_flag", "ROUND_TO_ZERO", "ROUND_TO_INF")
    order, scope = "memory_order_capability_flag", "memory_scope_capability_flag"
    scopes = spec.flags(scope, "WORK_ITEM", "SUB_GROUP", "WORK_GROUP", "DEVICE")
    if HOST_ATOMICS in device.info.capabilities:
        scopes |= spec.flags(scope, "SYSTEM")
    orders = spec.flags(order, "RELAXED", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST")
    return {
        "HALF_FP_CONFIG": floats,
        "SINGLE_FP_CONFIG": floats,
        "DOUBLE_FP_CONFIG": floats | directed,
        "ATOMIC_64": True,
        "ATOMIC_MEMORY_ORDER_CAPABILITIES": orders,
        "ATOMIC_FENCE_ORDER_CAPABILITIES": orders,
        "ATOMIC_MEMORY_SCOPE_CAPABILITIES": scopes,
        "ATOMIC_FENCE_SCOPE_CAPABILITIES": scopes,
        "ADDRESS_BITS": 64,
        "ENDIAN_LITTLE": sys.byteorder == "little",
    }


def _memory(device: Device) -> dict[str, Any]:
    info = device.info
    access = spec.flags("device_usm_access_capability_flag", "ACCESS")
    atomic = access | spec.flags("device_usm_access_capability_flag", "ATOMIC_ACCESS")
    host = atomic if HOST_ATOMICS in info.capabilities else access
    migrates = internals.migrates(device.core)
    return {
        "GLOBAL_MEM_SIZE": memory_size(device),
        "MAX_MEM_ALLOC_SIZE": memory_size(device),
        "MEM_BASE_ADDR_ALIGN": _LARGEST_TYPE_BITS,
        "GLOBAL_MEM_CACHE_SIZE": _CACHE_BYTES,
        "GLOBAL_MEM_CACHELINE_SIZE": 128 if info.is_gpu else 64,
        "GLOBAL_MEM_CACHE_TYPE": "READ_WRITE_CACHE",
        "LOCAL_MEM_TYPE": "LOCAL" if info.is_gpu else "GLOBAL",
        "LOCAL_MEM_SIZE": info.max_shared_memory,
        "HOST_UNIFIED_MEMORY": not info.is_gpu,
        "USM_DEVICE_SUPPORT": atomic,
        "USM_HOST_SUPPORT": host,
        "USM_SINGLE_SHARED_SUPPORT": atomic if migrates else host,
        "USM_CROSS_SHARED_SUPPORT": atomic if MANAGED_MEMORY in info.capabilities else host,
    }
