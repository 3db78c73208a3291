import importlib
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import usmrt

HERE = Path(__file__).parent


def missing(message):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(message)
    pytest.skip(message)


def installed(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(f"{name} is not installed: run .ci/interop")


@pytest.fixture(scope="session")
def torch():
    return installed("torch")


@pytest.fixture(scope="session")
def mpiexec():
    installed("mpi4py")
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    return found or missing("mpiexec is not installed: run .ci/interop")


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """Builds prebuilt.cu with the given options, and gives the file."""
    program = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if program is None:
        missing("nvcc is not installed")
    built = {}

    def build(*options):
        if options not in built:
            path = tmp_path_factory.mktemp("nvcc") / "code object"
            subprocess.run([program, *options, HERE / "prebuilt.cu", "-o", path], check=True)
            built[options] = path
        return built[options]

    return build


@pytest.fixture(scope="session")
def hiprtc_library():
    root = os.environ.get("USMRT_TEST_VENDOR")
    if not (root and Path(root, "rocm", "complete").exists()):
        missing('not checked against hiprtc: run eval "$(.ci/vendor)"')
    return str(Path(root, "rocm", "lib", "libamdhip64.so.6"))


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


@pytest.fixture
def kernels(q):
    return q.compile(HERE / "kernels.hip")
