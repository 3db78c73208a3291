"""Source that is too much for a compiler costs an error, and never the interpreter."""

import os
import signal
import threading

import pytest

from usmrt.compiler import Source, build
from usmrt.compiler.source import MAX_CHARACTERS
from usmrt.errors import ArgumentError, CompileError
from usmrt.signature import Unit
from usmrt.support import isolation

KERNEL = "__global__ void k(int* out, int z) { *out = %s; }"

# Each level uses the one below ten times, in a condition, so that no memory builds up.
ENDLESS = "#define L0 +0\n" + "".join(f"#define L{n + 1} {f'L{n} ' * 10}\n" for n in range(12))
ENDLESS += "#if L12\n#endif\n"


def test_a_long_sum_compiles(toolchain_for):
    text = KERNEL % "+".join(["z"] * 20_000)
    assert not build(Source.load(text), toolchain_for("sm_90")).kernels["k"].uses_atomics


def test_nesting_past_the_limit_is_refused(toolchain):
    with pytest.raises(CompileError, match=r"too deeply nested.*levels"):
        build(Source.load(KERNEL % ("!" * 500_000 + "z")), toolchain)


def test_text_past_the_limit_is_refused():
    with pytest.raises(ArgumentError, match="limit is 16,777,216"):
        Source.load(" " * (MAX_CHARACTERS + 1))


def test_the_parser_and_a_compiler_stop_at_the_time_limit(toolchain_for, monkeypatch):
    toolchain = toolchain_for("gfx90a")
    with monkeypatch.context() as patch:
        patch.setenv("USMRT_COMPILE_TIMEOUT", "0.3")
        with pytest.raises(CompileError, match=r"libclang was stopped at .* 0\.3 seconds"):
            build(Source.load(ENDLESS), toolchain)
        with pytest.raises(CompileError, match="hiprtc was stopped"):
            toolchain.compile(Unit(ENDLESS, "k.hip"))
        patch.setenv("USMRT_COMPILE_TIMEOUT", "soon")
        with pytest.raises(ArgumentError, match="seconds, not 'soon'"):
            toolchain.compile(Unit("", "k.hip"))
    assert build(Source.load(KERNEL % "z"), toolchain).kernels


def test_an_interrupt_ends_the_compile_and_its_process(toolchain, monkeypatch):
    pids, send = [], isolation._Process.send

    def send_and_interrupt(process, *arguments):
        send(process, *arguments)
        pids.append(process._pid)
        threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()

    monkeypatch.setattr(isolation._Process, "send", send_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        build(Source.load(ENDLESS), toolchain)
    with pytest.raises(ProcessLookupError):
        os.kill(*pids, 0)


def test_a_forked_child_gets_workers_of_its_own(tmp_path):
    (file := tmp_path / "calls.py").write_text("from os import getppid")
    pool = isolation.Workers(file, "the test's worker", 2**20)
    assert pool.call("getppid") == os.getpid()
    if (child := os.fork()) == 0:
        os._exit(pool.call("getppid") != os.getpid())
    assert os.waitpid(child, 0)[1] == 0
    assert pool.call("getppid") == os.getpid()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_header_in_a_wide_encoding_is_named(toolchain, tmp_path, encoding):
    (tmp_path / "c.h").write_text("#define C 4\n", encoding=encoding)
    with pytest.raises(
        CompileError, match=rf"^the header .*c\.h is saved as {encoding[:6].upper()}"
    ):
        build(Source.load('#include "c.h"\n' + KERNEL % "C", [], [tmp_path]), toolchain)
