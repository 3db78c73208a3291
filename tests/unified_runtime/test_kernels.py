import ctypes
import itertools
import os
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from usmrt.interop.unified_runtime import contexts, structs

from .client import Failure
from .conftest import HERE, missing

NODE = np.dtype([("next", np.uint64), ("count", np.uint32)], align=True)
SCALED = np.dtype([("out", np.uint64), ("factor", np.float32)], align=True)


@pytest.fixture
def checked(open_session):
    return open_session(USMRT_CHECK="1")


def test_each_launch_prefetches_what_the_host_can_touch(session, program):
    counter, count = session.shared(4096), session.kernel(program, "count")
    for launches in (1, 2, 3):
        session.launch(count, [1000], counter[2000:])
        assert contexts()[-1].stats.prefetches == launches
    session.finish()
    assert counter[2000] == counter.sum() == 3000


def test_pointers_in_memory_are_prefetched(checked, source):
    nodes = [checked.shared(1024, NODE) for _ in range(3)]
    for node, following in itertools.pairwise(nodes):
        node["next"][0] = following.ctypes.data
    checked.launch(checked.kernel(checked.built(source), "count_list"), [500], nodes[0])
    checked.finish()
    assert [node["count"][0] for node in nodes] == [500] * 3


def test_indirect_access_covers_an_address_in_an_integer(ur, checked, source):
    counter, kernel = checked.shared(1), checked.kernel(checked.built(source), "count_hidden")
    event = checked.launch(kernel, [500], np.uint64(counter.ctypes.data))
    assert ur.code("EventWait", 1, [event]) == "IN_EVENT_LIST_EXEC_STATUS"
    assert checked.status(event) == "ERROR"
    with pytest.raises(Failure, match="IN_EVENT_LIST_EXEC_STATUS"):
        checked.enqueue("EventsWait", after=[event])

    counter[0] = 0
    ur.KernelSetExecInfo(kernel, "kernel_exec_info.USM_INDIRECT_ACCESS", 1, None, b"\1")
    checked.launch(kernel, [500], np.uint64(counter.ctypes.data))
    checked.finish()
    assert counter[0] == 500


def test_an_error_seen_by_a_status_query_still_fails_the_queue(open_session, source):
    session = open_session(USMRT_CHECK="1", USMRT_PREFETCH="never")
    event = session.launch(session.kernel(session.built(source), "count"), [9], session.shared(1))
    while (status := session.status(event)) == "SUBMITTED":
        pass
    assert status == "ERROR"
    with pytest.raises(Failure, match=r"(?s)ADAPTER_SPECIFIC.*not prefetched"):
        session.finish()


@pytest.mark.parametrize(
    ("items", "group"),
    [([1], None), ([1031], None), ([96, 35], None), ([3, 5, 128], None), ([8, 6, 4], [4, 3, 2])],
)
def test_every_item_of_a_range_runs_once(session, program, items, group):
    total = int(np.prod(items))
    out = session.shared(total + 2048)
    session.launch(session.kernel(program, "number"), items, out, group=group)
    session.finish()
    assert out.tolist() == [*range(1, total + 1), *[0] * 2048]


def test_values_and_a_struct_with_a_pointer(session, program):
    out = session.shared(1)
    scaled = np.array((out.ctypes.data, 100), SCALED)[()]
    values = (scaled, np.bool_(True), np.int16(-8), np.float64(0.5))
    session.launch(session.kernel(program, "mix"), [1], *values)
    session.finish()
    assert (out[0], contexts()[-1].stats.prefetches) == (42, 1)


def test_local_arguments_and_work_group_memory(ur, checked, source):
    data, kernel = checked.shared(64), checked.kernel(checked.built(source), "reverse")
    data[:] = range(64)
    checked.launch(kernel, [64], data, slice(3), slice(256), group=[64])
    checked.finish()
    assert data.tolist() == list(range(63, -1, -1))

    stype = ur.constant("structure_type.KERNEL_LAUNCH_WORKGROUP_PROPERTY")
    memory = structs.WorkGroupMemory(stype=stype, workgroup_mem_size=260)
    properties = structs.Flags(pNext=ctypes.addressof(memory))
    offsets = (np.uint32(256), np.uint32(0))
    checked.launch(kernel, [64], data, *offsets, group=[64], properties=properties)
    checked.finish()
    assert data.tolist() == list(range(64))


def test_globals_by_name_and_by_address(ur, session, program):
    value, size = np.array([50], np.int32), ctypes.c_size_t()
    session.enqueue("DeviceGlobalVariableWrite", program, b"table", False, 4, 8, value)
    session.launch(session.kernel(program, "double_table"), [4])
    session.enqueue("DeviceGlobalVariableRead", program, b"table", True, 4, 12, value)
    address = ur.make("ProgramGetGlobalVariablePointer", ur.device, program, b"table", size)
    assert value[0] == 8
    assert session.download(address, size.value).view(np.int32).tolist() == [2, 4, 100, 8]
    assert ur.code("USMFree", session.context, address) == "INVALID_MEM_OBJECT"


def test_a_saved_binary_keeps_its_options_and_links(ur, session):
    source = "__global__ void answer(unsigned* out) { *out = ANSWER; }"
    program = session.built(source, b"'-DANSWER=40 + 2'")
    size = ur.number("ProgramGetInfo", program, "program_info.BINARY_SIZES") % 2**64
    binary = np.zeros(size, np.uint8)
    buffers = [binary.ctypes.data] + [0] * (len(ur.devices) - 1)
    ur.ProgramGetInfo(program, "program_info.BINARIES", 8 * len(buffers), buffers, None)

    def load(length):
        lists = ([ur.device], [length], buffers[:1])
        return ur.make("ProgramCreateWithBinary", session.context, 1, *lists, None)

    with pytest.raises(Failure, match=r"INVALID_NATIVE_BINARY.*cut short"):
        load(size - 5)
    loaded = session.own("Program", load(size))
    linked = session.own("Program", ur.make("ProgramLink", session.context, 1, [loaded], None))
    out = session.shared(1)
    session.launch(session.kernel(linked, "answer"), [1], out)
    session.finish()
    assert out[0] == 42


def test_a_binary_that_release_0_1_saved_still_runs(ur, session):
    binary = np.fromfile(HERE / "saved-source-1.bin", np.uint8)
    lists = ([ur.device], [binary.size], [binary.ctypes.data])
    program = ur.make("ProgramCreateWithBinary", session.context, 1, *lists, None)
    ur.ProgramBuild(session.context, session.own("Program", program), None)
    out = session.shared(4)
    session.launch(session.kernel(program, "ns::count_from<unsigned>"), [4], out, np.uint32(2))
    session.finish()
    assert out.tolist() == [42, 44, 46, 48]


def test_a_code_object_is_typed_by_its_metadata(run_python, tmp_path):
    """Against the stand-in for NVIDIA's driver, which records launches and runs none."""
    vendor = Path(os.environ.get("USMRT_TEST_VENDOR", ""), "cuda")
    if not (vendor / "complete").exists():
        missing('not checked against the CUDA headers: run eval "$(.ci/vendor)"')
    driver, stand_in = tmp_path / "libcuda.so.1", HERE.parent / "adapters" / "stand_in_cuda.cpp"
    options = ["-std=c++17", "-shared", "-fPIC", "-isystem", vendor / "include"]
    subprocess.run(["c++", *options, stand_in, "-o", driver], check=True)
    job = textwrap.dedent("""
        import ctypes, os
        from unified_runtime.client import Client, Session
        from usmrt.adapters.hip.platforms import nvidia
        from usmrt.interop.unified_runtime import contexts, structs

        nvidia._DRIVERS = (os.environ["STAND_IN"],)
        ur = Client("nvidia")
        del ur.devices[1:]  # the second has no managed memory
        session = Session(ur)
        ptx = ctypes.create_string_buffer(
            b".version 8.0\\n.target sm_70\\n.visible .entry count(.param .u64 counter) { ret; }\\n"
        )
        name = ctypes.create_string_buffer(b"usmrt.declarations")
        text = ctypes.create_string_buffer(b'extern "C" __global__ void count(unsigned* counter);')
        kind = ur.constant("program_metadata_type.STRING")
        item = structs.ProgramMetadata(ctypes.addressof(name), kind, 0, ctypes.addressof(text))
        typed = structs.ProgramProperties(count=1, pMetadatas=ctypes.addressof(item))
        lists = ([ur.device], [len(ptx)], [ctypes.addressof(ptx)])
        for properties in (None, typed):
            program = ur.make("ProgramCreateWithBinary", session.context, 1, *lists, properties)
            ur.ProgramBuild(session.context, program, None)
            print(ur.code("KernelCreate", program, b"count", ctypes.c_uint64()))
        session.launch(session.kernel(program, "count"), [256], session.shared(1), group=[64])
        print(contexts()[0].stats.launches, contexts()[0].stats.prefetches)
    """)
    output = run_python(job, PYTHONPATH=str(HERE.parent), STAND_IN=str(driver), USMRT_MANAGED="1")
    assert output.splitlines() == ["INVALID_KERNEL_NAME", "SUCCESS", "1 1"]
