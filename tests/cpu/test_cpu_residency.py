"""Check mode's stand-in for AMD's lost atomics."""

import os

import numpy as np
import pytest

from usmrt.adapter import HOST, Copy, Fill, Prefetch
from usmrt.errors import KernelError

PAGE = os.sysconf("SC_PAGE_SIZE")
SOURCE = """
__global__ void add(int* counter) { atomicAdd(counter, 1); }
__global__ void put(int* target, int value) { *target = value; }
"""


@pytest.fixture(scope="module")
def module(checked):
    return checked.compile(SOURCE)


@pytest.fixture
def pages(checked):
    """Three pages of integers in a slab."""
    return checked.array_at(checked.slab(2 << 20), 3 * PAGE // 4).reshape(3, -1)


def prefetch(rig, array, device=0):
    rig.enqueue(Prefetch(array.ctypes.data, array.nbytes, device))
    rig.wait()


def is_refused(module, counter):
    try:
        module.run("add", 4, 64, counter)
    except KernelError as error:
        assert "not prefetched" in str(error)
        assert "kernel.hip:2" in str(error)
        return True
    return False


def test_an_atomic_needs_a_prefetch_since_the_last_host_write(checked, module, pages):
    assert is_refused(module, pages[0])
    prefetch(checked, pages)
    assert not is_refused(module, pages[0])
    assert not is_refused(module, pages[0])
    assert pages[0, 0] == 512
    pages[0, 9] = 1
    assert is_refused(module, pages[0])
    assert not is_refused(module, pages[1])
    prefetch(checked, pages[1], HOST)
    assert is_refused(module, pages[1])


def test_a_system_call_may_write_a_watched_page(checked, module, pages):
    prefetch(checked, pages)
    with open(__file__, "rb", buffering=0) as file:
        assert file.readinto(pages[2, :4]) == 16
    assert is_refused(module, pages[2])


def test_rewriting_the_same_value_counts(checked, module, pages):
    prefetch(checked, pages)
    descriptors = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
    is_open = any("userfaultfd" in os.path.realpath(path) for path in descriptors)
    if not is_open or tuple(map(int, os.uname().release.split(".")[:2])) < (6, 7):
        pytest.skip("needs userfaultfd, from Linux 6.7")
    pages[0, 0] = 0
    assert is_refused(module, pages[0])


def test_unchecked_kernels_are_not_judged(rig):
    counter = rig.zeros(1, memory="managed")
    rig.compile(SOURCE).run("add", 4, 64, counter)
    assert counter[0] == 256


def test_writes_from_other_streams_are_not_the_hosts(checked, module, pages):
    prefetch(checked, pages)
    streams = [checked.new_stream() for _ in range(3)]
    source = checked.zeros(4)
    for turn in range(300):
        module.launch("put", 1, 1, pages[0, 16:], turn, stream=streams[0])
        checked.enqueue(Fill(pages[0, 32:].ctypes.data, bytes([turn % 256]), 16), streams[1])
        checked.enqueue(Copy(pages[0, 48:].ctypes.data, source.ctypes.data, 16), streams[2])
        module.launch("add", 2, 8, pages[0])
    for stream in (checked.stream, *streams):
        checked.wait(stream)
    assert pages[0, 0] == 300 * 16


def test_random_histories_agree_with_a_model(checked, module, pages):
    random = np.random.default_rng(7)
    is_resident = [False] * 3
    for turn in range(1, 600):
        page, action = random.integers(3), random.integers(6)
        if action == 0:
            pages[page, random.integers(1, 100)] = -turn
            is_resident[page] = False
        elif action == 1:
            prefetch(checked, pages[page])
            is_resident[page] = True
        elif action == 2:
            module.run("put", 1, 1, pages[page, 200:], turn)
        elif action == 3:
            checked.enqueue(Fill(pages[page, 300:].ctypes.data, bytes([turn % 256]), 8))
            checked.wait()
        else:
            assert is_refused(module, pages[page]) != is_resident[page]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the filter has x86-64's call numbers")
def test_changed_pages_are_found_where_userfaultfd_is_forbidden(run_python):
    """Container runtimes forbid it in the same way."""
    script = f"""
    import ctypes, struct
    from usmrt.adapter import Prefetch
    from usmrt.errors import KernelError

    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    userfaultfd, deny, allow = 323, 0x50001, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, userfaultfd)]
    steps += [(answer, 0, 0, deny), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
    no_new_privileges, set_seccomp = 38, 22
    assert prctl(no_new_privileges, *map(long, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, long(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0

    rig = Rig(check=True)
    module, page = rig.compile({SOURCE!r}), rig.zeros(16, memory="managed")
    rig.enqueue(Prefetch(page.ctypes.data, page.nbytes, 0))
    module.run("put", 1, 1, page[1:], 7)
    module.run("add", 1, 8, page)
    page[2] = 1
    try:
        module.run("add", 1, 8, page)
    except KernelError:
        print(page[0])
    """
    assert run_python(script) == "8"
