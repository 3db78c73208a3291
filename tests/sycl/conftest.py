"""Tests with a real SYCL compiler and dpnp. All are slow."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from unified_runtime.conftest import missing

from . import dpnp_sample, opencl_cases

ROOT = Path(__file__).parents[2]
EMULATED_AMD = str(ROOT / ".ci" / "emulated-amd")


@pytest.fixture(scope="session", autouse=True)
def compiler():
    """The compiler's prefix."""
    if not os.environ.get("USMRT_TEST_SYCL"):
        missing('there is no SYCL compiler: run eval "$(.ci/sycl)"')
    return Path(os.environ["USMRT_TEST_SYCL"], "compiler")


@pytest.fixture(scope="session")
def programs(compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    def build(source):
        command = [compiler / "bin" / "icpx", "-fsycl", "-w", source, "-o", folder / source.stem]
        subprocess.run(command, check=True)

    with ThreadPoolExecutor() as pool:
        list(
            pool.map(build, [ROOT / "tests/sycl/features.cpp", ROOT / "examples/sycl/atomics.cpp"])
        )
    return folder


@pytest.fixture(scope="session")
def compile_opencl(compiler, tmp_path_factory):
    def to_spirv(source, *options):
        folder, tools = tmp_path_factory.mktemp("opencl"), compiler / "bin" / "compiler"
        (folder / "unit.cl").write_text(source)
        clang = [tools / "clang", "-target", "spir64", "-cl-std=CL2.0", "-O1", "-w", *options]
        subprocess.run([*clang, "-c", "-emit-llvm", "unit.cl"], cwd=folder, check=True)
        subprocess.run([tools / "llvm-spirv", "unit.bc"], cwd=folder, check=True)
        return folder / "unit.spv"

    return to_spirv


@pytest.fixture(scope="session")
def opencl_module(compile_opencl):
    return compile_opencl(opencl_cases.source())


@pytest.fixture(scope="session")
def run(compiler):
    """`usmrt run`, with the compiler on the path and dpnp importable, as a user would have them."""

    def run_command(*command, under=(), **variables):
        environment = {key: value for key, value in os.environ.items() if key != "USMRT_CHECK"}
        environment |= {
            "PATH": f"{os.environ['PATH']}{os.pathsep}{compiler / 'bin'}",
            "USMRT_DEVICE": "amd" if under else "cpu",
        }
        if sys.executable in command:
            environment["PYTHONPATH"] = str(dpnp_sample.site_packages())
        return subprocess.run(
            [*under, sys.executable, "-m", "usmrt", "run", *command],
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=280,
        )

    return run_command
