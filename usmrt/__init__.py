"""Unified shared memory for HIP kernels, on AMD, NVIDIA or the CPU."""

from .adapter import Adapter
from .arrays.array import Array
from .arrays.image import Image
from .context import Context
from .device import Device, devices
from .errors import (
    AllocationError,
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    HostAtomicsWarning,
    KernelError,
    LaunchError,
    PointerError,
    UnusableGpuWarning,
)
from .graph.graph import Graph, Node
from .interop.exchange import from_dlpack
from .interop.mpi import local_device
from .kernels.kernel import Kernel
from .kernels.program import Program
from .queue import Queue
from .streams.event import Event
from .support.dtypes import pointer

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "AllocationError",
    "ArgumentError",
    "Array",
    "CompileError",
    "Context",
    "Device",
    "DeviceError",
    "Error",
    "Event",
    "Graph",
    "HostAtomicsWarning",
    "Image",
    "Kernel",
    "KernelError",
    "LaunchError",
    "Node",
    "PointerError",
    "Program",
    "Queue",
    "UnusableGpuWarning",
    "devices",
    "from_dlpack",
    "local_device",
    "pointer",
]
