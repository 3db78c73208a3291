"""The amd platform with no card: on AMD's real library, and on a stand-in with devices."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from usmrt.adapter import (
    BLOCKING_TRANSFERS,
    GRAPHS,
    HOST_ATOMICS,
    MANAGED_MEMORY,
    MIRRORED_MEMORY,
    Copy,
    Unavailable,
)
from usmrt.adapters import hip
from usmrt.adapters.hip import api
from usmrt.errors import CompileError


@pytest.fixture
def on_real_runtime(vendor):
    """Runs a script in a process of its own: the library needs the libstdc++ that came with it."""
    folder = vendor("rocm") / "lib"
    environment = os.environ | {
        "USMRT_HIP_LIBRARY": str(folder / "libamdhip64.so.6"),
        "LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
    }
    return lambda script: subprocess.check_output(
        [sys.executable, "-c", textwrap.dedent(script)], env=environment, text=True
    )


@pytest.fixture
def stand_in(vendor, tmp_path, monkeypatch):
    def load(major):
        source = Path(__file__).with_name("stand_in_hip.cpp").read_text()
        unused = [
            name
            for name, entry in api.FUNCTIONS.items()
            if f" {name}(" not in source and "properties" not in (entry.needed_for or "")
        ]
        source += "".join(f'int unused_{name} asm("{name}");\n' for name in unused)
        path = tmp_path / "stand_in.so"  # by its real name, later tests would take it for AMD's
        include = vendor(f"hip{major}") / "include"
        command = ["c++", "-shared", "-fPIC", "-w", "-isystem", include, "-xc++", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)
        monkeypatch.setenv("USMRT_HIP_LIBRARY", str(path))
        monkeypatch.delenv("USMRT_MANAGED", raising=False)
        return hip.load("amd")

    return load


def test_real_library_has_every_symbol(on_real_runtime):
    output = on_real_runtime("""
        from usmrt.adapters.hip import api
        from usmrt.adapters.hip.platforms import amd
        platform = amd.load()
        print(platform.version, [name for name in api.FUNCTIONS if not hasattr(platform.api, name)])
    """)
    assert output == "(6, 3) []\n"


def test_real_library_says_that_there_is_no_device(on_real_runtime):
    if os.path.exists("/dev/kfd"):
        pytest.skip("this machine has an AMD GPU")
    reason, place = on_real_runtime("""
        from usmrt.adapters import hip
        try:
            hip.load("amd")
        except hip.Unavailable as error:
            print(error, *error.searched, sep="\\n")
    """).splitlines()
    assert reason == "no device: hipInit returned hipErrorNoDevice (100)"
    assert place.endswith(f"libamdhip64.so.6: {reason}")


def test_missing_library_is_reported_with_its_path(tmp_path, monkeypatch):
    monkeypatch.setenv("USMRT_HIP_LIBRARY", str(tmp_path / "not here.so"))
    with pytest.raises(Unavailable, match="USMRT_HIP_LIBRARY") as failure:
        hip.load("amd")
    (place,) = failure.value.searched
    assert place.startswith(str(tmp_path / "not here.so")) and "No such file" in place


def test_another_library_is_refused(monkeypatch):
    monkeypatch.setenv("USMRT_HIP_LIBRARY", "libm.so.6")
    with pytest.raises(Unavailable, match="not the HIP runtime") as failure:
        hip.load("amd")
    assert "lacks hipInit" in failure.value.searched[-1]


@pytest.mark.parametrize("major", [5, 7])
def test_devices_are_read_by_each_versions_layout(stand_in, major):
    card, integrated = stand_in(major).devices()
    assert (card.architecture, card.warp_size) == ("gfx90a:sramecc+:xnack-", 64)
    assert integrated.architecture == "gfx942:sramecc+:xnack+"
    assert card.capabilities - integrated.capabilities == {MANAGED_MEMORY}
    assert HOST_ATOMICS in integrated.capabilities & card.capabilities
    assert (GRAPHS in card.capabilities) == (MIRRORED_MEMORY in card.capabilities) == (major == 7)
    assert not (card.mirrors_by_default or integrated.mirrors_by_default)
    assert "by compare-and-swap" in card.remarks[0] and "amd:1 must reach it" in card.remarks[1]
    assert len(integrated.remarks) == 1 and "kept by the hardware" in integrated.remarks[0]
    assert BLOCKING_TRANSFERS in card.capabilities


@pytest.mark.parametrize(("major", "version"), [(5, "50700000"), (7, "60032830"), (7, "60140091")])
def test_a_pitched_copy_has_the_direction_that_its_version_gets_right(
    stand_in, monkeypatch, major, version
):
    monkeypatch.setenv("STAND_IN_HIP", version)
    adapter, accepted = stand_in(major), ctypes.c_int()
    copy = Copy(ctypes.addressof(accepted), 4096, 4, 2, 1, (8, 16), (16, 32))
    adapter.enqueue(0, 0, copy)
    adapter.create_graph(0, [(copy, ())])
    assert accepted.value == 2


def test_unknown_version_is_tried_and_remarked_on(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_HIP", "120300000")
    adapter = stand_in(7)
    assert "HIP 12.3 is unknown" in adapter.devices()[0].remarks[0]
    with pytest.raises(CompileError, match=r"hiprtc.* is not beside"):
        _ = adapter.toolchain(0, False).identity
