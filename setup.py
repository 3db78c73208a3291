"""The native parts. Everything else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

CPU = "usmrt/adapters/hip/platforms/cpu"

# A plain shared library, not a Python module. If it cannot be built now, it is at first use.
cpu_runtime = Extension(
    "usmrt.adapters.hip.platforms.cpu._runtime",
    sources=[f"{CPU}/runtime/library.cpp"],
    depends=[*sorted(glob(f"{CPU}/runtime/*")), f"{CPU}/include/usmrt/abi.h"],
    language="c++",
    extra_compile_args=["-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"],
    libraries=["dl", "pthread"],
    optional=True,
)

# Without it, the Python twins of its methods run.
accelerator = Extension(
    "usmrt._native",
    sources=sorted(glob("usmrt/accelerator/*.c")),
    depends=sorted(glob("usmrt/accelerator/*.h")),
    extra_compile_args=["-O2", "-g0", "-fvisibility=hidden", "-Wall", "-Wextra"],
    optional=True,
)

setup(ext_modules=[cpu_runtime, accelerator])
