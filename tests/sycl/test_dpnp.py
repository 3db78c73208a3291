"""dpnp, which uses oneAPI 2026's interface."""

import subprocess
import sys

import pytest

from .conftest import ROOT

pytestmark = pytest.mark.slow


def test_the_example(run):
    result = run(sys.executable, ROOT / "examples/sycl/waiting_times.py")
    lines = result.stdout.splitlines()
    assert (lines[:1], lines[-1:]) == (["on usmrt cpu"], ["NumPy agrees"]), result.stderr


def test_a_sample_of_its_own_tests_with_the_device_as_a_gpu():
    files = ["test_sort.py", "test_sum.py", "test_search.py", "test_bitwise.py", "test_special.py"]
    command = [sys.executable, "-m", "tests.sycl.dpnp_sample", "--count=12", "--as-gpu", *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_onemkl_on_a_gpu_fails_with_a_reason_every_time(run):
    script = """if True:
        import dpnp
        a = dpnp.eye(4)
        for call in (lambda a: a @ a, dpnp.fft.fft, lambda a: dpnp.dot(a[0], a[1])) * 2:
            try:
                call(a)
            except Exception:
                print("refused")
    """
    result = run("--as-gpu", sys.executable, "-c", script)
    assert (result.returncode, result.stdout) == (0, "refused\n" * 6)
    assert result.stderr.count("BLAS, LAPACK and FFT") >= 6
