"""Whole programs on usmrt: the particle simulation, and tinygrad."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments, cwd):
    environment = os.environ | {"CACHEDB": str(cwd / "tinygrad.db")}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=280
    )


def test_particles_match_scipy_and_repeat_exactly(tmp_path):
    first, second = (
        run(EXAMPLES / "particles.py", "--side=5", "--steps=100", cwd=tmp_path) for _ in range(2)
    )
    assert first.returncode == 0, first.stdout + first.stderr
    assert "forces match SciPy's" in first.stdout
    assert "velocities are Maxwell's" in first.stdout
    assert first.stdout.splitlines()[1::2] == second.stdout.splitlines()[1::2]  # all but the time


def test_particles_notice_a_missed_row_of_cells(tmp_path):
    (tmp_path / "particles.py").write_text((EXAMPLES / "particles.py").read_text())
    source = (EXAMPLES / "particles.hip").read_text()
    (tmp_path / "particles.hip").write_text(source.replace("neighbour < 9", "neighbour < 8"))
    done = run("particles.py", "--side=5", "--steps=1", cwd=tmp_path)
    assert done.returncode == 1 and "FAILED: forces" in done.stdout, done.stderr


needs_tinygrad = pytest.mark.skipif(
    find_spec("tinygrad") is None and os.environ.get("CI") != "true",
    reason="tinygrad is not installed: run .ci/interop",
)


@needs_tinygrad
def test_tinygrad_shares_the_memory_at_an_address(tmp_path):
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(EXAMPLES)!r})
        import tinygrad_device, usmrt
        from tinygrad import Tensor
        a = usmrt.Queue().asarray([5, 6, 7], "device", dtype="float32")
        print(Tensor.from_blob(a.device_ptr + 4, (2,), device="USMRT").tolist())"""
    done = run("-c", script, cwd=tmp_path)
    assert done.stdout.strip() == "[6.0, 7.0]", done.stderr


@needs_tinygrad
def test_tinygrad_trains_a_network(tmp_path):
    done = run(EXAMPLES / "tinygrad_device.py", "--steps=5", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    report = dict(line.split(":", 1) for line in done.stdout.splitlines())
    assert int(report["launches"]) >= 5
    losses = report["loss"].split()
    assert float(losses[3]) < float(losses[0])
    assert report["check"].strip() == "every step matches NumPy"
