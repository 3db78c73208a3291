"""The packages and the native parts. Everything else about the package is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, find_packages, setup

sys.path.insert(0, ".")
from building import engine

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

setup(
    packages=[*find_packages(include=["usmrt", "usmrt.*"]), "usmrt_conformance"],
    package_dir={"usmrt_conformance": "conformance"},
    ext_modules=[cpu_runtime, *engine.extensions()],
    cmdclass={"build_ext": engine.BuildExtensions},
)
