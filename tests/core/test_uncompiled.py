"""The engine's source is Python, and runs as such, with its assertions about the lock."""

import inspect
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import usmrt

from .support import ROOT, run_python

HERE = Path(__file__).parent


def run_uncompiled(*arguments):
    start = (
        "import runpy, sys; runpy.run_path(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
    )
    command = [sys.executable, "-c", start, HERE / "uncompiled.py", "-q", "-p", "no:cacheprovider"]
    result = subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-2000:]


def test_the_engine_is_compiled_from_the_source_as_it_is_now():
    modules = run_python(
        "from building import engine; print(*engine.MODULES)", PYTHONPATH=str(ROOT)
    )
    if modules.returncode and not os.environ.get("CI"):
        pytest.skip("needs setuptools")
    files = [Path(import_module(name).__file__) for name in modules.stdout.split()]
    if files[0].suffix == ".py" and not os.environ.get("CI"):
        pytest.skip("there was no C compiler")
    for file in files:
        source = file.with_name(file.name.partition(".")[0] + ".py")
        assert file.suffix == ".so"
        assert file.stat().st_mtime >= source.stat().st_mtime, f"{source} changed: reinstall"


def test_compiled_methods_keep_their_documentation():
    assert "any_order" in inspect.signature(usmrt.Queue.launch).parameters
    assert "dynamic shared memory" in usmrt.Queue.launch.__doc__


def test_an_integer_becomes_a_float_as_it_does_in_c():
    result = run_python(
        f"import runpy; runpy.run_path({str(HERE / 'uncompiled.py')!r}); import usmrt\n"
        "usmrt.Queue('cpu').zeros(1, 'f2')[0] = 70_000"
    )
    assert "ArgumentError: 70000 cannot be stored as float16" in result.stderr


@pytest.mark.slow
def test_conformance_passes_uncompiled():
    chapters = ("queues", "events", "copies", "ordering", "residency", "graphs_update", "lifetime")
    run_uncompiled(*(f"conformance/test_{chapter}.py" for chapter in chapters))


@pytest.mark.slow
def test_a_broken_engine_fails_the_model_tests():
    run_uncompiled(HERE / "breaking.py")
