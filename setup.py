"""The packages and the native parts. Everything else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, find_packages, setup

# A plain shared library, not a Python module. If it cannot be built now, it is at first use.
cpu_runtime = Extension(
    "usmrt.cpu._runtime",
    sources=["usmrt/cpu/runtime/library.cpp"],
    depends=[*sorted(glob("usmrt/cpu/runtime/*")), "usmrt/language/cpu/usmrt/abi.h"],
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

setup(
    packages=[*find_packages(include=["usmrt", "usmrt.*"]), "usmrt_conformance"],
    package_dir={"usmrt_conformance": "conformance"},
    ext_modules=[cpu_runtime, accelerator],
)
