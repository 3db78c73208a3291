"""No validation layer is on, so each code here is the adapter's own."""

import ctypes

import numpy as np
import pytest

from usmrt.interop.unified_runtime import structs
from usmrt.interop.unified_runtime.calls import entries_of
from usmrt.interop.unified_runtime.entries.event import Order
from usmrt.interop.unified_runtime.headers import find_headers

from .client import NO_EVENTS, Failure

OUT = ctypes.c_uint64()


def test_every_entry_point_survives_all_zeros(ur):
    for slot in find_headers().slots():
        code = ur.code(slot.function.removeprefix("ur"), *[0] * 24)
        if slot.function not in entries_of("2026"):
            assert code == "UNSUPPORTED_FEATURE", slot
        elif slot.function != "urAdapterGet":
            assert code in ("INVALID_NULL_HANDLE", "INVALID_NULL_POINTER"), slot


def test_a_stale_handle_gets_the_code_of_its_kind(ur, source):
    context = ur.make("ContextCreate", 1, [ur.device], None)
    queue = ur.make("QueueCreate", context, ur.device, None)
    event = ur.make("EnqueueEventsWait", queue, 0, None)
    program = ur.make("ProgramCreateWithIL", context, source.encode(), len(source), None)
    ur.ProgramBuild(context, program, None)
    kernel = ur.make("KernelCreate", program, b"count")
    assert ur.code("QueueFinish", event) == "INVALID_QUEUE"
    ur.EventRelease(event)
    assert ur.code("EnqueueEventsWait", queue, 1, [event], None) == "INVALID_EVENT_WAIT_LIST"
    handles = {"Context": context, "Queue": queue, "Program": program, "Kernel": kernel}
    for kind, handle in handles.items():
        assert ur.code(f"{kind}Release", handle) == "SUCCESS"
        assert ur.code(f"{kind}Release", handle) == f"INVALID_{kind.upper()}"
    for kind, handle in {**handles, "Event": event}.items():
        assert ur.code(f"{kind}Retain", handle) == f"INVALID_{kind.upper()}"


@pytest.mark.parametrize(
    ("size", "description", "code"),
    [
        (0, None, "INVALID_USM_SIZE"),
        (2**64 - 1, None, "INVALID_USM_SIZE"),
        (8, structs.UsmDescription(align=24), "INVALID_VALUE"),
        (8, structs.UsmDescription(hints=1 << 30), "INVALID_ENUMERATION"),
    ],
)
def test_bad_allocations(ur, session, size, description, code):
    arguments = (session.context, ur.device, description, None, size, OUT)
    assert ur.code("USMSharedAlloc", *arguments) == code


def test_running_out_of_device_memory(open_session):
    with pytest.raises(Failure, match=r"OUT_OF_DEVICE_MEMORY.*16,777,216"):
        open_session(USMRT_MEMORY_LIMIT="4M").allocate("Device", 16 << 20)


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("USMMemcpy", lambda at, host: (True, at, host, 0)),
        ("USMMemcpy", lambda at, host: (True, at, host, 101)),
        ("USMMemcpy", lambda at, host: (True, host, at + 1, 100)),
        ("USMMemcpy", lambda at, host: (True, host, host, 2**64 - 1)),
        ("USMMemcpy2D", lambda at, host: (True, at, 10, host, 20, 11, 2)),
        ("USMMemcpy2D", lambda at, host: (True, at, 10, host, 10, 10, 11)),
        ("USMFill", lambda at, host: (at, 0, host, 100)),
        ("USMFill", lambda at, host: (at, 3, host, 100)),
        ("USMFill", lambda at, host: (at, 200, host, 100)),
        ("USMFill2D", lambda at, host: (at, 12, 3, host, 6, 2)),
        ("USMFill2D", lambda at, host: (at, 2**63, 1, host, 1, 2)),
        ("USMPrefetch", lambda at, host: (at + 50, 51, 0)),
    ],
)
def test_bad_sizes(ur, session, command, arguments):
    given = arguments(session.allocate("Shared", 100), np.zeros(1000, np.uint8).ctypes.data)
    assert ur.code(f"Enqueue{command}", session.queue, *given, *NO_EVENTS) == "INVALID_SIZE"


def test_freed_and_foreign_memory(ur, session, open_session):
    freed, host = session.allocate("Device", 64), np.zeros(64, np.uint8)
    assert ur.code("USMFree", session.context, freed + 1) == "INVALID_MEM_OBJECT"
    ur.USMFree(session.context, freed)
    for address in (freed, open_session().allocate("Device", 64)):
        copy = (session.queue, True, host, address, 64, *NO_EVENTS)
        assert ur.code("EnqueueUSMMemcpy", *copy) == "INVALID_MEM_OBJECT"
        assert ur.code("USMFree", session.context, address) == "INVALID_MEM_OBJECT"


@pytest.mark.parametrize(
    ("question", "code"),
    [
        (("device_info.NAME", 1, OUT, None), "INVALID_SIZE"),
        (("device_info.NAME", 8, None, OUT), "INVALID_NULL_POINTER"),
        (("device_info.FAN_SPEED", 8, OUT, None), "UNSUPPORTED_ENUMERATION"),
        ((0x7FFFFFFF, 8, OUT, None), "INVALID_ENUMERATION"),
    ],
)
def test_bad_queries(ur, question, code):
    assert ur.code("DeviceGetInfo", ur.device, *question) == code


@pytest.mark.parametrize(
    ("items", "values", "options", "error"),
    [
        ([], [0], {}, "INVALID_WORK_DIMENSION"),
        ([1] * 4, [0], {}, "INVALID_WORK_DIMENSION"),
        ([4, 0], [0], {}, "INVALID_WORK_DIMENSION"),
        ([10], [0], {"group": [3]}, "INVALID_WORK_GROUP_SIZE"),
        ([10], [0], {"group": [0]}, "INVALID_WORK_GROUP_SIZE"),
        ([4096], [0], {"group": [4096]}, "INVALID_WORK_GROUP_SIZE.*limit is 1024"),
        ([2**63], [0], {}, "INVALID_WORK_GROUP_SIZE.*grid.x"),
        ([1], [0], {"offset": [5]}, "UNSUPPORTED_FEATURE.*offset"),
        ([1], [0], {"properties": structs.Flags(flags=1)}, "INVALID_OPERATION.*cooperative"),
        ([1], [], {}, "INVALID_KERNEL_ARGS.*'counter'"),
        ([1], [0, 0], {}, "INVALID_KERNEL_ARGUMENT_INDEX"),
        ([1], [np.int32(1)], {}, "INVALID_KERNEL_ARGUMENT_SIZE.*8 bytes, not 4"),
        ([1], [slice(16)], {}, "INVALID_VALUE.*LOCAL"),
        ([1], [0x1000], {}, "INVALID_VALUE.*0x1000 is in no live allocation"),
    ],
)
def test_bad_launches(session, program, items, values, options, error):
    with pytest.raises(Failure, match=error):
        session.launch(session.kernel(program, "count"), items, *values, **options)


def test_bad_programs(ur, session):
    bitcode = b"BC\xc0\xde" + bytes(16)
    with pytest.raises(Failure, match=r"INVALID_BINARY.*LLVM bitcode"):
        ur.make("ProgramCreateWithIL", session.context, bitcode, len(bitcode), None)
    truncated = np.frombuffer(b"\x7fELF\2\1\1", np.uint8)
    lists = ([ur.device], [truncated.size], [truncated.ctypes.data])
    with pytest.raises(Failure, match="INVALID_NATIVE_BINARY"):
        ur.make("ProgramCreateWithBinary", session.context, 1, *lists, None)

    program = session.program("__global__ void broken() { undeclared(); }")
    assert ur.code("ProgramBuild", session.context, program, b"'") == "PROGRAM_BUILD_FAILURE"
    assert ur.code("ProgramBuild", session.context, program, None) == "PROGRAM_BUILD_FAILURE"
    assert "undeclared" in ur.text(
        "ProgramGetBuildInfo", program, ur.device, "program_build_info.LOG"
    )
    assert ur.code("KernelCreate", program, b"broken", OUT) == "INVALID_PROGRAM_EXECUTABLE"


def test_an_unknown_kernel_name(ur, program):
    assert ur.code("KernelCreate", program, b"absent\xff", OUT) == "INVALID_KERNEL_NAME"
    assert "count_list" in ur.last_error()


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ZeroDivisionError("a bug"), "ADAPTER_SPECIFIC"),
        (MemoryError(), "OUT_OF_HOST_MEMORY"),
        (SystemExit(1), "UNKNOWN"),
    ],
)
def test_no_python_exception_reaches_the_caller(ur, session, monkeypatch, capfd, error, code):
    def fail(*_, **__):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Order, "dependencies", fail)
        assert ur.code("EnqueueEventsWaitWithBarrier", session.queue, *NO_EVENTS) == code
    assert ur.code("EnqueueEventsWaitWithBarrier", session.queue, *NO_EVENTS) == "SUCCESS"
    assert capfd.readouterr().err == ""


def test_the_logger_hears_why(ur):
    heard = []
    signature = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_char_p, ctypes.c_void_p)
    logger = signature(lambda level, message, data: heard.append((message, data)))
    ur.AdapterSetLoggerCallback(ur.adapter, logger, 5, "logger_level.ERROR")
    ur.code("QueueFinish", None)
    ur.AdapterSetLoggerCallbackLevel(ur.adapter, "logger_level.QUIET")
    ur.code("QueueFinish", None)
    assert heard == [(b"urQueueFinish: the queue handle is null", 5)]
