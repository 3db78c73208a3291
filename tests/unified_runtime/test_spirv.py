"""SPIR-V programs and buffers, through the loader."""

import ctypes
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from spirv.assembler import CALLEE, CALLER, kernel

from usmrt.interop.unified_runtime import running, structs
from usmrt.interop.unified_runtime.headers import Headers, find_headers
from usmrt.interop.unified_runtime.tables import declare_tables

from .client import Failure

INDEX = kernel("out:global", "at = PtrAccessChain global out i; x = UConvert u32 i; Store at x")


def created(session, code):
    program = session.ur.make("ProgramCreateWithIL", session.context, code, len(code), None)
    return session.own("Program", program)


def built_kernel(session, code):
    program = created(session, code)
    session.ur.ProgramBuild(session.context, program, None)
    return session.kernel(program, "k")


def test_linking_specialising_and_saving(ur, session):
    parts, value = [created(session, CALLER), created(session, CALLEE)], np.array(10, np.uint32)
    constant = structs.SpecialisationConstant(7, 4, value.ctypes.data)
    ur.ProgramSetSpecializationConstants(parts[0], 1, constant)
    for part in parts:
        ur.ProgramCompile(session.context, part, None)
    linked = session.own("Program", ur.make("ProgramLink", session.context, 2, parts, None))

    count = len(ur.devices)
    size = np.frombuffer(ur.info("ProgramGetInfo", linked, "program_info.BINARY_SIZES"), "u8")[0]
    saved = np.zeros(size, np.uint8)
    ur.ProgramGetInfo(linked, "program_info.BINARIES", 8 * count, [saved.ctypes.data] * count, None)

    def reloaded(nbytes):
        lists = ([ur.device], [nbytes], [saved.ctypes.data])
        program = ur.make("ProgramCreateWithBinary", session.context, 1, *lists, None)
        ur.ProgramBuild(session.context, session.own("Program", program), None)
        return program

    for program in (linked, reloaded(saved.size)):
        out = session.shared(3)
        session.launch(session.kernel(program, "k"), [3], out)
        session.finish()
        assert out.tolist() == [30, 31, 32]
    with pytest.raises(Failure, match=r"INVALID_NATIVE_BINARY.*cut short"):
        reloaded(saved.size - 4)


def test_a_truncated_module_is_a_build_failure(ur, session):
    program = created(session, INDEX[:-4])
    assert ur.code("ProgramBuild", session.context, program, None) == "PROGRAM_BUILD_FAILURE"
    log = ur.text("ProgramGetBuildInfo", program, ur.device, "program_build_info.LOG")
    assert "truncated" in log


def test_a_prime_range_with_an_offset_runs_exactly(session):
    out = session.shared(2000)
    session.launch(built_kernel(session, INDEX), [1009], out, offset=[5])
    session.finish()
    assert out.tolist() == [0] * 5 + list(range(5, 1014)) + [0] * 986


def test_a_pointer_outside_its_allocation_still_gets_the_prefetch(open_session):
    session = open_session(USMRT_CHECK="1")
    body = "at = PtrAccessChain global out i; old = AtomicIAdd u32 at one zero one"
    out, distance = session.shared(4), 1 << 38
    add = built_kernel(session, kernel("out:global", body))
    session.launch(add, [4], out.ctypes.data - 4 * distance, offset=[distance])
    session.finish()
    assert out.tolist() == [1] * 4


def test_wrong_arguments(session):
    index = built_kernel(session, INDEX)
    for values, code in [
        ((), "INVALID_KERNEL_ARGS"),
        ((np.uint32(1),), "INVALID_KERNEL_ARGUMENT_SIZE"),
        ((slice(8),), "INVALID_VALUE"),
        ((0, 0), "INVALID_KERNEL_ARGUMENT_INDEX"),
    ]:
        with pytest.raises(Failure, match=f"^{code}:"):
            session.launch(index, [1], *values)


def test_a_buffer_is_written_mapped_and_read(ur, session):
    whole = session.own("Mem", ur.make("MemBufferCreate", session.context, 0, 64, None))
    region = structs.BufferRegion(origin=32, size=16)
    part = ur.make("MemBufferPartition", whole, 0, "buffer_create_type.REGION", region)
    session.own("Mem", part)
    data = np.arange(64, dtype=np.uint8)
    session.enqueue("MemBufferWrite", whole, True, 0, 64, data)
    mapping = (session.queue, part, True, "map_flag.WRITE", 4, 4, 0, None, None)
    address = ur.make("EnqueueMemBufferMap", *mapping)
    assert ctypes.string_at(address, 4) == bytes(range(36, 40))
    ctypes.memset(address, 0, 4)
    session.enqueue("MemUnmap", part, address)
    session.enqueue("MemBufferRead", whole, True, 0, 64, data)
    assert data.tolist() == [*range(36), 0, 0, 0, 0, *range(40, 64)]
    with pytest.raises(Failure, match=r"INVALID_SIZE.*buffer of 16"):
        session.enqueue("MemBufferRead", part, True, 8, 9, data)
    with pytest.raises(Failure, match="not mapped"):
        session.enqueue("MemUnmap", part, address)


def test_declared_tables_are_those_of_the_real_header():
    real = find_headers()
    listing = (real.include / "unified-runtime" / "ur_api_funcs.def").read_text()
    declared = Headers(real.include, real.api, declare_tables(real.api, listing), "")

    def layout(headers):
        return [(slot.table, slot.function, slot.parameter_count) for slot in headers.slots()]

    assert layout(declared) == layout(real)


def usmrt_run(*command):
    return subprocess.run(
        [sys.executable, "-m", "usmrt", "run", *command], capture_output=True, text=True
    )


def test_run_offers_the_chosen_device_as_opencls(monkeypatch):
    monkeypatch.setenv("USMRT_DEVICE", "cpu:1")
    script = "import dpctl; print(*(each.filter_string for each in dpctl.get_devices()))"
    assert usmrt_run("--as-gpu", sys.executable, "-c", script).stdout == "opencl:gpu:0\n"


def test_dpctl_builds_and_runs_a_module(tmp_path, monkeypatch):
    (tmp_path / "k.spv").write_bytes(INDEX)
    script = """if True:
        import sys, dpctl.memory, dpctl.program as programs
        q, code = dpctl.SyclQueue(), open(sys.argv[1], "rb").read()
        program = programs.create_program_from_spirv(q, code)
        out = dpctl.memory.MemoryUSMShared(12, queue=q)
        q.submit(program.get_sycl_kernel("k"), [out], [3])
        print(out.copy_to_host().view("u4"), program.has_sycl_kernel("absent"))
        for build, text in [("spirv", code[:-4]), ("source", "kernel void k() {}")]:
            try:
                getattr(programs, f"create_program_from_{build}")(q, text)
            except programs.SyclProgramCompilationError:
                print("refused")"""
    monkeypatch.setenv("USMRT_DEVICE", "cpu")
    result = usmrt_run(sys.executable, "-c", script, tmp_path / "k.spv")
    expected = "[0 1 2] False\nrefused\nrefused\n"
    assert (result.returncode, result.stdout) == (0, expected), result.stderr
    assert "truncated" in result.stderr and "OpenCL C is not served" in result.stderr


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        (["14gpu_selector_v"], "gpu"),
        (["12gpu_selectorE", "14gpu_selector_v"], "gpu"),
        (["14cpu_selector_v"], "cpu"),
        (["14gpu_selector_v", "18default_selector_v"], None),
        (["14gpu_selector_v", "14cpu_selector_v"], None),
        (["14gpu_selector_v\0libmkl_sycl_blas.so"], None),
    ],
)
def test_run_notices_a_program_that_takes_one_type_of_device(tmp_path, imports, expected):
    program = tmp_path / "program"
    program.write_text("\0_ZN4sycl3_V1".join(["\x7fELF", *imports]))
    program.chmod(0o755)
    assert running.environment(str(program)).get("USMRT_UR_DEVICE_TYPE") == expected


def test_run_lends_usmrt_to_a_python_that_lacks_it(tmp_path, monkeypatch):
    for name in ("dpctl", "numpy"):
        (tmp_path / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = """if True:
        import importlib.util
        print(importlib.util.find_spec("usmrt"))
        import dpctl
        print(dpctl.SyclDevice().sycl_platform.name)"""
    monkeypatch.setenv("USMRT_DEVICE", "cpu")
    result = usmrt_run(sys.executable, "-S", "-P", "-c", script)
    assert result.stdout == "None\nusmrt cpu\n", result.stderr


def test_run_passes_on_the_arguments_and_the_status():
    result = usmrt_run("sh", "-c", 'printf "[%s]" "$@"; exit 7', "sh", "--help", "--", "a b")
    assert (result.returncode, result.stdout) == (7, "[--help][--][a b]")
    result = usmrt_run("./no such program")
    assert result.returncode == 127
    assert re.match(r"usmrt: cannot run '\./no such program'", result.stderr)
