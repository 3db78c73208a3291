"""The nvidia platform over a stand-in driver: managed memory, two devices, and failures."""

from __future__ import annotations

import ctypes
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import usmrt
from usmrt.adapter import (
    HOST,
    HOST_ATOMICS,
    MANAGED_MEMORY,
    Copy,
    Fill,
    Launch,
    Prefetch,
    Unavailable,
)
from usmrt.adapters import hip
from usmrt.adapters.hip.platforms import nvidia
from usmrt.adapters.hip.platforms.nvidia import copies
from usmrt.device import devices_of
from usmrt.errors import AllocationError, DeviceError, KernelError, PointerError

MIB = 1 << 20
STREAM = 77


@pytest.fixture(scope="module")
def driver(vendor, tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source = Path(__file__).with_name("stand_in_cuda.cpp")
    options = ["-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror"]
    subprocess.run(
        ["c++", *options, "-isystem", vendor("cuda") / "include", source, "-o", path], check=True
    )
    return path


@pytest.fixture
def calls(driver, monkeypatch):
    """Makes the stand-in the only driver, and gives a function that takes its record of calls."""
    monkeypatch.setattr(nvidia, "_DRIVERS", (str(driver),))
    monkeypatch.delenv("USMRT_MANAGED", raising=False)
    take = ctypes.CDLL(driver).take_calls
    take.restype = ctypes.c_char_p
    take()
    return lambda: take().decode().splitlines()


@pytest.fixture
def adapter(calls):
    adapter = hip.load("nvidia")
    adapter.create_stream(0)
    calls()
    return adapter


def view(address, nbytes):
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), np.uint8)


def mapping_at(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return line
    return None


def test_listing_devices_creates_no_context(calls):
    first, second = hip.load("nvidia").devices()
    assert calls() == []
    assert (first.name, first.architecture, first.max_shared_memory) == (
        "Stand-in 0",
        "sm_90",
        200000,
    )
    assert MANAGED_MEMORY in first.capabilities
    assert MANAGED_MEMORY not in second.capabilities, "it lacks concurrent managed access"
    assert HOST_ATOMICS in first.capabilities & second.capabilities
    assert "not with the CPU" in first.remarks[0] and second.remarks == ()


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("STAND_IN_INIT", "100", "no device: hipInit returned CUDA_ERROR_NO_DEVICE"),
        ("STAND_IN_INIT", "803", r"driver failed: .* \(803\)"),
        ("STAND_IN_CUDA", "11080", "supports CUDA 11"),
    ],
)
def test_unusable_driver_says_why(calls, driver, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    with pytest.raises(Unavailable, match=reason) as failure:
        hip.load("nvidia")
    assert str(driver) in failure.value.searched[-1]
    assert failure.value.has_hardware or value == "100"


@pytest.mark.parametrize(("is_integrated", "migration"), [("0", "runtime"), ("1", "none")])
def test_an_integrated_gpu_keeps_one_copy(calls, monkeypatch, is_integrated, migration):
    monkeypatch.setenv("STAND_IN_INTEGRATED", is_integrated)
    without_managed_memory = devices_of(hip.load("nvidia"))[1]
    with usmrt.Context(without_managed_memory) as context:
        assert context.migration == migration


def test_managed_memory_is_prefetched_before_the_kernel(adapter, calls):
    address = adapter.allocate(0, "managed", 8192)
    adapter.advise(0, address, 8192, "preferred_location")
    adapter.enqueue(0, STREAM, Prefetch(address, 8192, 0))
    adapter.enqueue(0, STREAM, Launch("k", 99, (1, 2, 3), (4, 5, 6), 7, struct.pack("i", 8), (0,)))
    adapter.enqueue(0, STREAM, Prefetch(address + 4096, 4096, HOST))
    assert calls() == [
        "cuMemAllocManaged 8192 1 on 0",
        f"cuMemAdvise {address} 8192 3 0 on 0",
        f"cuMemPrefetchAsync {address} 8192 0 {STREAM} on 0",
        "kernel 99 1 2 3 4 5 6 7 8 on 0",
        f"cuMemPrefetchAsync {address + 4096} 4096 -1 {STREAM} on 0",
    ]
    with pytest.raises(PointerError, match="8193 bytes"):
        adapter.enqueue(0, STREAM, Prefetch(address, 8193, 0))
    adapter.free(0, "managed", address)


def test_managed_memory_starts_on_a_unit_of_migration(adapter, calls, monkeypatch):
    info = replace(adapter.devices()[0], page_size=2 * MIB)
    monkeypatch.setattr(adapter, "_devices", (info,))
    address = adapter.allocate(0, "managed", MIB)
    assert address % (2 * MIB) == 0
    adapter.enqueue(0, STREAM, Prefetch(address, MIB, 0))
    adapter.free(0, "managed", address)
    assert calls()[-1] == "cuMemFree_v2 on 0"


def test_forbidden_managed_memory_never_reaches_the_driver(adapter, calls, monkeypatch):
    with pytest.raises(DeviceError, match="lacks the capability 'managed_memory'"):
        adapter.allocate(1, "managed", 4096)
    monkeypatch.setenv("USMRT_MANAGED", "0")
    forbidding = hip.load("nvidia")
    assert not any(MANAGED_MEMORY in info.capabilities for info in forbidding.devices())
    for refusing in (adapter, forbidding):
        with pytest.raises(DeviceError, match="USMRT_MANAGED=0"):
            refusing.allocate(0, "managed", 4096)
    assert calls() == []


def test_each_call_is_made_in_its_devices_primary_context(adapter, calls):
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(adapter.create_stream, (1, 0, 1)))
    assert adapter.enable_peer_access(0, 1)
    assert not adapter.enable_peer_access(1, 0)
    assert calls() == [
        "cuDevicePrimaryCtxRetain 1",
        *(f"cuStreamCreate 1 on {device}" for device in (1, 0, 1)),
        "cuCtxEnablePeerAccess 1 on 0",
    ]


def test_function_is_loaded_and_opted_in_to_all_shared_memory(adapter, calls):
    adapter.function(0, adapter.load_module(0, bytes(64)), "kernel")
    assert calls() == ["cuFuncLoad on 0", "cuFuncSetAttribute 8 199000 on 0"]


@pytest.mark.parametrize("scratch", [1, 7, 16, 50, 1000])
def test_copy_within_host_memory_goes_by_way_of_the_device(adapter, calls, monkeypatch, scratch):
    monkeypatch.setattr(copies, "SCRATCH_BYTES", scratch)
    first, second = (adapter.allocate(0, "pinned", 240) for _ in range(2))
    source, destination = view(first, 240).reshape(4, 6, 10), view(second, 240).reshape(5, 4, 12)
    source.flat, destination.flat = range(240), 0
    expected = destination.copy()
    expected[:3, :3, :7] = source[:3, :3, :7]
    expected.flat[200:220] = source.flat[:20]
    calls()
    adapter.enqueue(0, STREAM, Copy(second, first, 7, 3, 3, (12, 48), (10, 60)))
    adapter.enqueue(0, STREAM, Copy(second + 200, first, 20))
    assert (destination == expected).all()
    made = calls()
    assert made.count(f"cuMemAlloc_v2 {scratch} on 0") == 1 and "host to host on 0" not in made
    adapter.destroy_stream(0, STREAM)
    assert calls() == ["cuMemFree_v2 on 0", "cuStreamDestroy_v2 on 0"]


def test_copy_within_host_memory_works_on_a_full_device(adapter, calls, monkeypatch):
    monkeypatch.setattr(copies, "SCRATCH_BYTES", 1 << 40)
    address = adapter.allocate(0, "pinned", 2)
    view(address, 2)[:] = 1, 2
    adapter.enqueue(0, STREAM, Copy(address + 1, address, 1))
    assert view(address, 2).tolist() == [1, 1] and "host to host on 0" in calls()


def test_graph_nodes_are_translated(adapter, calls):
    nbytes = 3 * MIB  # more than this driver takes as one row
    device, host = adapter.allocate(0, "device", nbytes), adapter.allocate(0, "pinned", nbytes)
    launch = Launch("k", 99, (1, 2, 3), (4, 5, 6), 7, struct.pack("i", 8), (0,))
    nodes = [
        (Fill(device, b"\x01\xff", nbytes // 2), []),
        (launch, [0]),
        (Copy(host, device, nbytes), [1]),
    ]
    graph = adapter.create_graph(0, nodes)
    calls()
    adapter.launch_graph(0, STREAM, graph)
    assert adapter.update_graph(0, graph, 1, launch._replace(function=98, shared=0))
    adapter.launch_graph(0, STREAM, graph)
    assert calls()[1::2] == ["kernel 99 1 2 3 4 5 6 7 8 on 0", "kernel 98 1 2 3 4 5 6 0 8 on 0"]
    assert view(host, nbytes).tobytes() == b"\x01\xff" * (nbytes // 2)
    adapter.destroy_graph(0, graph)


@pytest.mark.parametrize("status", [700, 710, 716, 719])
def test_fault_is_a_kernel_error_and_cleanup_goes_on(adapter, monkeypatch, status):
    event = adapter.create_event(0, False)
    monkeypatch.setenv("STAND_IN_EVENT", str(status))
    with pytest.raises(KernelError, match=rf"until the process ends.*\({status}\)"):
        adapter.wait_event(0, event, 1)
    adapter.destroy_event(0, event)


def test_wait_gives_up_at_its_timeout(adapter, monkeypatch):
    monkeypatch.setenv("STAND_IN_EVENT", "600")
    assert not adapter.wait_event(0, 88, 0.01)


def test_host_copy_survives_a_driver_that_wipes_its_mapping(adapter):
    mirror = adapter.create_mirror(1, 2 * MIB)
    assert adapter.pin_mirror(1, mirror, 0, 2 * MIB)
    host = view(mirror.address, 2 * MIB)
    for value in (1, 2):
        host[-1] = value
        adapter.attach_mirror(1, mirror, 2 * MIB)
        adapter.enqueue(1, STREAM, Copy(mirror.address, mirror.host_alias, 2 * MIB))
        adapter.enqueue(1, STREAM, Fill(mirror.address, b"\x09", 1))
        assert (host[0], host[-1]) == (0, value)
        adapter.enqueue(1, STREAM, Copy(mirror.host_alias + 1, mirror.address + 2 * MIB - 1, 1))
        adapter.detach_mirror(1, mirror, 2 * MIB)
        assert host[1] == value
    adapter.destroy_mirror(1, mirror, 2 * MIB)
    assert "---p" in mapping_at(mirror.address), "the driver's placeholder is not back"
    assert "usmrt-mirror" not in Path("/proc/self/maps").read_text()


def test_failed_mirror_calls_undo_their_steps(adapter, calls, monkeypatch):
    large = adapter.create_mirror(0, 66 * MIB)
    view(large.address, 1)[0] = 5
    with pytest.raises(AllocationError, match="hipMemCreate"):
        adapter.attach_mirror(0, large, 66 * MIB)
    assert view(large.address, 1)[0] == 5
    adapter.destroy_mirror(0, large, 66 * MIB)

    small = adapter.create_mirror(0, 2 * MIB)
    monkeypatch.setenv("STAND_IN_SET_ACCESS", "2")
    with pytest.raises(AllocationError, match="hipMemSetAccess"):
        adapter.attach_mirror(0, small, 2 * MIB)
    assert calls()[-2:] == [f"cuMemUnmap {2 * MIB} on 0", "cuMemRelease on 0"]
    assert view(small.address, 1)[0] == 0
    adapter.destroy_mirror(0, small, 2 * MIB)

    monkeypatch.setenv("STAND_IN_REGISTER", "1")
    pageable = adapter.create_mirror(0, 2 * MIB)
    assert not adapter.pin_mirror(0, pageable, 0, 2 * MIB)
    adapter.destroy_mirror(0, pageable, 2 * MIB)
    made = calls()
    assert not any("Unregister" in call for call in made)
    assert made[-1] == f"cuMemAddressFree {2 * MIB} on 0"
    assert "usmrt-mirror" not in Path("/proc/self/maps").read_text()
