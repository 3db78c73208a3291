"""A C++ program has no Python of its own, so the adapter brings one."""

import json
import subprocess

import pytest

from usmrt.interop.unified_runtime.building import find_libpython

from .client import LOADER, PREFIX
from .conftest import HERE, missing

EXACT = ["65536"] * 8  # four threads, twice each


@pytest.fixture(scope="module")
def atomics(tmp_path_factory):
    if find_libpython() is None:
        missing("this Python has no shared libpython: run .ci/unified-runtime")
    program = tmp_path_factory.mktemp("client") / "atomics"
    options = ["-std=c++17", "-Wall", "-Werror", "-pthread", "-isystem", PREFIX / "include"]
    linking = [LOADER, "-Xlinker", "-rpath", "-Xlinker", LOADER.parent]
    subprocess.run(["c++", *options, HERE / "atomics.cpp", *linking, "-o", program], check=True)
    return program


@pytest.mark.parametrize(
    "variables",
    [
        {"USMRT_CHECK": "1"},
        {"USMRT_MANAGED": "0"},
        {"UR_ENABLE_LOADER_INTERCEPT": "1", "UR_ENABLE_LAYERS": "UR_LAYER_PARAMETER_VALIDATION"},
    ],
    ids=["check mode", "no managed memory", "dispatch through handles"],
)
def test_no_atomic_is_lost(run, atomics, variables):
    result = run(atomics, USMRT_PREFETCH="needed", LANG="C.UTF-8", **variables)
    assert (result.returncode, result.stderr, result.stdout.split()) == (0, "", EXACT)


def test_check_mode_fails_it_with_prefetch_off(run, atomics):
    result = run(atomics, USMRT_CHECK="1", USMRT_PREFETCH="never")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("not prefetched") == 4


def test_the_trace_is_complete_at_exit(run, atomics, tmp_path):
    trace = tmp_path / "trace.json"
    result = run(atomics, USMRT_TRACE=str(trace), USMRT_PREFETCH="needed", USMRT_MANAGED="1")
    assert result.stdout.split() == EXACT
    loaded = json.loads(trace.read_text())
    events = loaded["traceEvents"] if isinstance(loaded, dict) else loaded
    names = [event["name"] for event in events if event["ph"] == "X"]
    assert names.count("count") == 8
    assert sum("prefetch" in name for name in names) >= 8


def test_a_broken_python_is_reported_and_the_host_lives(run, atomics, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('numpy is broken here')")
    result = run(atomics, PYTHONPATH=str(tmp_path))
    assert result.returncode == 2
    assert result.stderr.count("the Unified Runtime adapter cannot start") == 1
    assert "numpy is broken here" in result.stderr
