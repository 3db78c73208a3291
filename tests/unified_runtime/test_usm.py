import ctypes

import numpy as np
import pytest

from usmrt.interop.unified_runtime import contexts

KINDS = ["Host", "Device", "Shared"]
DATA = np.random.default_rng(1).integers(0, 256, 4096, np.uint8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("align", [0, 64, 1 << 16])
def test_an_inner_address_leads_to_its_allocation(ur, session, kind, align):
    session.allocate(kind, 100)
    address = session.allocate(kind, 100, align)

    def ask(name, offset=99):
        question = (session.context, address + offset, f"usm_alloc_info.{name}")
        return ur.number("USMGetMemAllocInfo", *question)

    assert address % (align or 16) == 0
    assert (ask("BASE_PTR"), ask("SIZE")) == (address, 100)
    assert ask("TYPE") == ur.constant(f"usm_type.{kind.upper()}")
    assert ask("DEVICE") == (0 if kind == "Host" else ur.device)
    assert ask("TYPE", offset=100) == ur.constant("usm_type.UNKNOWN")
    assert contexts()[-1].pointer_info(address).kind == kind.lower()
    ur.USMFree(session.context, address)
    assert ask("TYPE") == ur.constant("usm_type.UNKNOWN")
    assert contexts()[-1].stats.live_allocations == 1


@pytest.mark.parametrize("origin", [*KINDS, "ordinary"])
@pytest.mark.parametrize("target", [*KINDS, "ordinary"])
def test_copies_between_any_two_kinds(session, origin, target):
    ordinary = np.zeros((2, DATA.size), np.uint8)
    first, second = (
        row.ctypes.data if kind == "ordinary" else session.allocate(kind, DATA.size)
        for kind, row in zip((origin, target), ordinary, strict=True)
    )
    session.enqueue("USMMemcpy", False, first, DATA, DATA.size)
    session.enqueue("USMMemcpy", False, second + 3, first + 10, 1000)
    assert (session.download(second + 3, 1000) == DATA[10:1010]).all()


@pytest.mark.parametrize("pattern_size", [1, 2, 3, 4, 8, 24, 256])
def test_fill_repeats_any_pattern_and_stays_in_range(session, pattern_size):
    address, size = session.allocate("Device", 2000), pattern_size * 7
    session.enqueue("USMFill", address, 1, b"\xff", 2000)
    session.enqueue("USMFill", address + 5, pattern_size, DATA, size)
    expected = np.full(2000, 255, np.uint8)
    expected[5 : 5 + size] = np.tile(DATA[:pattern_size], 7)
    assert (session.download(address, 2000) == expected).all()


@pytest.mark.parametrize("pattern_size", [1, 4, 16])  # the last runs on across rows
def test_pitched_fill_and_copy_of_a_corner(session, pattern_size):
    matrix = session.shared(10 * 32, np.uint8).reshape(10, 32)
    corner, result = matrix[6:, 20:], np.zeros((4, 20), np.uint8)
    session.enqueue("USMFill2D", corner, 32, pattern_size, DATA, 12, 4)
    session.enqueue("USMMemcpy2D", True, result, 20, corner, 32, 12, 4)
    expected = np.resize(DATA[:pattern_size], (4, 12))
    assert (corner == expected).all()
    assert (result[:, :12] == expected).all()
    assert matrix.sum() == result.sum() == expected.sum()


def test_a_copy_reads_ordinary_memory_only_when_its_turn_comes(session, gate):
    written_late, address = np.zeros(64, np.uint8), session.allocate("Device", 64)
    with gate(then=lambda: written_late.fill(9)):
        session.enqueue("USMMemcpy", False, address, written_late, 64)
    assert set(session.download(address, 64)) == {9}


def test_prefetch_moves_only_shared_memory_and_only_to_the_device(open_session):
    session = open_session()
    shared, device = session.allocate("Shared", 1 << 16), session.allocate("Device", 1 << 16)
    session.enqueue("USMPrefetch", device, 100, 0)
    session.enqueue("USMPrefetch", shared, 100, "usm_migration_flag.DEVICE_TO_HOST")
    assert contexts()[-1].stats.prefetches == 0
    session.enqueue("USMPrefetch", shared + 50, 100, "usm_migration_flag.HOST_TO_DEVICE")
    assert contexts()[-1].stats.prefetched_bytes == 1 << 16


def test_free_waits_for_the_work_on_the_memory(ur, session):
    address, result = session.allocate("Device", 1 << 20), np.zeros(1 << 20, np.uint8)
    session.enqueue("USMFill", address, 1, b"\x05", 1 << 20)
    session.enqueue("USMMemcpy", False, result, address, 1 << 20)
    ur.USMFree(session.context, address)
    assert (result == 5).all()


def test_a_context_ends_with_its_last_child_and_calls_its_deleters(ur):
    calls = []
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
    context = ur.make("ContextCreate", 1, [ur.device], None)
    core = contexts()[-1]
    queue = ur.make("QueueCreate", context, ur.device, None)
    ur.ContextSetExtendedDeleter(context, deleter, 42)
    ur.ContextRelease(context)
    assert (calls, core in contexts()) == ([], True)
    assert ur.number("QueueGetInfo", queue, "queue_info.CONTEXT") == context
    ur.QueueRelease(queue)
    assert (calls, core in contexts()) == ([42], False)
