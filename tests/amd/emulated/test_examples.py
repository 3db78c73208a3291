"""Every example, as a user runs it, at a size that an interpreter can finish."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from .machine import only_on

ROOT = Path(__file__).parents[3]
ARGUMENTS = {
    "any_order": ["--steps=2000"],
    "conjugate_gradients": ["--side=12"],
    "graph_search": ["--nodes=1000"],
    "halo_exchange": ["--size=32", "--steps=5"],
    "particles": ["--side=4", "--steps=2"],
    "pipeline": ["--megabytes=1", "--rounds=2"],
    "tinygrad_device": ["--steps=2"],
    "wordcount": [ROOT / "LICENSE"],
}


def launcher(name):
    if name != "halo_exchange":
        return []
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    mpiexec = shutil.which("mpiexec", path=folders)
    assert mpiexec, "there is no mpiexec: run .ci/interop"
    return [mpiexec, "-n", "2"]


@only_on("single")
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_checks_its_own_result(path, tmp_path, monkeypatch):
    monkeypatch.setenv("CACHEDB", str(tmp_path / "tinygrad.db"))
    arguments = ARGUMENTS.get(path.stem, [])
    command = [
        *launcher(path.stem),
        sys.executable,
        "-W",
        "error::RuntimeWarning",
        path,
        *arguments,
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=250)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search("amd:0|Emulated gfx90a", result.stdout) and "match" in result.stdout
