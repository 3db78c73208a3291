"""C++ programs from icpx, which use oneAPI 2025's interface."""

import pytest

from .conftest import EMULATED_AMD

pytestmark = pytest.mark.slow

FEATURES = 14
EXACT = [
    "directly: sum 20489485, min 0, xor 11687: exact",
    "through a stored pointer: sum 20489485, min 0, xor 11687: exact",
]


@pytest.mark.parametrize(
    "where",
    [{}, {"USMRT_CHECK": "1"}, {"under": [EMULATED_AMD]}],
    ids=["cpu", "checked", "emulated-amd"],
)
def test_every_feature(run, programs, where):
    result = run(programs / "features", **where)
    outcomes = [line.partition(": ")[2] for line in result.stdout.splitlines()]
    assert (result.returncode, outcomes) == (0, ["ok"] * FEATURES), result.stdout + result.stderr


def test_atomics_are_exact_in_check_mode_only_with_the_prefetch(run, programs):
    assert run(programs / "atomics", USMRT_CHECK="1").stdout.splitlines() == EXACT
    unprotected = run(programs / "atomics", USMRT_CHECK="1", USMRT_PREFETCH="never")
    assert unprotected.stdout == "directly: FAILED\nthrough a stored pointer: FAILED\n"
    assert "an atomic on shared memory that was not prefetched" in unprotected.stderr


@pytest.mark.parametrize(
    ("prefetch", "options", "verdict"),
    [
        ("needed", "", "exact"),
        ("needed", "-DUSMRT_HARDWARE_ATOMICS", "exact"),
        ("never", "-DUSMRT_HARDWARE_ATOMICS", "WRONG"),
    ],
    ids=["protected", "only the prefetch", "unprotected"],
)
def test_atomics_on_emulated_amd(run, programs, prefetch, options, verdict):
    variables = {"USMRT_PREFETCH": prefetch, "HIPRTC_COMPILE_OPTIONS_APPEND": options}
    result = run(programs / "atomics", under=[EMULATED_AMD], **variables)
    verdicts = [line.rpartition(" ")[2] for line in result.stdout.splitlines()]
    assert verdicts == [verdict] * 2, result.stdout + result.stderr


def test_printf_and_streams(run, programs):
    lines = run(programs / "features", "printing").stdout.splitlines()
    assert lines == ["text  2.50 -1099511627776 x%", "stream 42", "printing: ok"]


def test_a_failed_assertion_names_its_line(run, programs):
    result = run(programs / "features", "failing")
    assert result.returncode == 1
    assert "features.cpp:" in result.stderr
    assert "assertion failed: *x == 1" in result.stderr


def test_check_mode_names_the_kernel(run, programs):
    result = run(programs / "features", "overrunning", USMRT_CHECK="1")
    assert result.returncode == 1
    assert "kernel_overrun" in result.stderr
    assert "write of 4 bytes at offset 40" in result.stderr


def test_a_trace_has_readable_names(run, programs, tmp_path):
    assert run(programs / "atomics", USMRT_TRACE=str(tmp_path / "trace.json")).returncode == 0
    text = (tmp_path / "trace.json").read_text()
    assert "::direct" in text
    assert "_ZTS" not in text


def test_an_unknown_device_is_named(run, programs):
    result = run(programs / "atomics", USMRT_DEVICE="cpu:99")
    assert result.returncode == 1
    assert "cpu:99" in result.stderr
    assert "Traceback" not in result.stderr
