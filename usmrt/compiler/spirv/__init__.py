"""The SPIR-V front end: kernels from SYCL and OpenCL compilers, translated to HIP C++.

`binary` indexes a module, and `executable` links modules and decodes what a kernel reaches.
`effects` finds the memory that the kernel uses, `unit` and `operations/` write the C++, and
`building` gives the same `Build` as the HIP front end does.
"""

from .binary import Binary, is_spirv
from .building import build, kernel_names, untyped_name, variable_names, whole_module
from .executable import EntryPoint, Executable
from .parameters import LOCAL, LOCAL_ALIGNMENT, RANGE, Selection

__all__ = [
    "LOCAL",
    "LOCAL_ALIGNMENT",
    "RANGE",
    "Binary",
    "EntryPoint",
    "Executable",
    "Selection",
    "build",
    "is_spirv",
    "kernel_names",
    "untyped_name",
    "variable_names",
    "whole_module",
]
