"""The any-order, pipeline and conjugate gradients examples, run as a user runs them."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from usmrt.trace.reading import read_slices

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, *arguments, cwd, folder=EXAMPLES):
    if name == "conjugate_gradients" and not os.environ.get("CI"):
        pytest.importorskip("scipy")
    command = [sys.executable, folder / f"{name}.py", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def kernel_streams(path):
    return [each.stream for each in read_slices(path) if each.kind == "kernel"]


def test_any_order_spreads_its_kernels_over_streams(tmp_path):
    done = run("any_order", cwd=tmp_path)
    assert done.returncode == 0 and "matches the serial result" in done.stdout, done.stderr
    streams = kernel_streams(tmp_path / "any_order.trace.json")
    assert (len(set(streams[-16:-8])), len(set(streams[-8:]))) == (1, 8)


@pytest.mark.parametrize("memory", [(), ("--pinned",)], ids=["pageable", "pinned"])
def test_pipeline_with_chunks_of_unequal_length(tmp_path, memory):
    done = run("pipeline", "--megabytes=1", "--chunks=7", *memory, cwd=tmp_path)
    assert done.returncode == 0 and "matches the serial result" in done.stdout, done.stderr
    slices = list(read_slices(tmp_path / "pipeline.trace.json"))
    assert Counter(each.name for each in slices) == {"mix": 4 * 7, "copy": 4 * 14}
    assert sum(each.nbytes for each in slices) == 4 * 2 * 2**20


def test_conjugate_gradients(tmp_path):
    done = run("conjugate_gradients", "--side=19", cwd=tmp_path)
    assert done.returncode == 0 and "matches SciPy" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("name", "size", "right", "wrong"),
    [
        ("any_order", "--steps=10", "out[i] = state", "if (seed) out[i] = state"),
        ("pipeline", "--megabytes=1", "out[i] = state", "out[i] = i ? state : 0"),
        ("conjugate_gradients", "--side=8", "x[i] += alpha", "x[i] -= alpha"),
    ],
)
def test_a_wrong_kernel_gives_status_1(tmp_path, name, size, right, wrong):
    shutil.copy(EXAMPLES / f"{name}.py", tmp_path)
    source = (EXAMPLES / f"{name}.hip").read_text()
    (tmp_path / f"{name}.hip").write_text(source.replace(right, wrong))
    done = run(name, size, cwd=tmp_path, folder=tmp_path)
    assert done.returncode == 1 and "DIFFERS" in done.stdout, done.stderr


def test_a_bad_trace_path_is_one_line(tmp_path):
    done = run("any_order", "--trace=missing/out.json", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and "missing/out.json" in done.stderr
