"""A CompileError shows the user's line, and little else, whichever compiler refused it."""

import pickle
import traceback

import pytest

import usmrt
from usmrt.compiler import Source, build
from usmrt.compiler.excerpt import abridged
from usmrt.errors import CompileError, SharedMemoryError


def refusal(toolchain, text, include_dirs=()):
    with pytest.raises(CompileError) as caught:
        build(Source.load(text, (), include_dirs), toolchain)
    return caught.value


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("__global__ void k(S* s) { atomicAdd(s, 1); }", "atomicAdd"),
        ("__global__ void k(S* s) { cooperative_groups::plus<S>()(s[0], s[1]); }", "operand"),
        ("__global__ void k(S* s) { if (s) {}", "[{}]"),
    ],
    ids=["many candidates", "inside a header", "an unclosed brace"],
)
def test_the_message_has_the_users_line_and_none_of_ours(each_toolchain, line, complaint):
    text = f"#include <hip/hip_cooperative_groups.h>\nstruct S {{}};\n{line}\n"
    error = refusal(each_toolchain, text)
    with pytest.raises(CompileError, match=f"kernel.hip:3: error: .*{complaint}"):
        raise error
    assert f"    3 | {line}\n" in f"{error}\n"
    assert "usmrt/" not in str(error) and "usmrt-" not in str(error)
    assert str(error).count("\n") < 8 and "error" in error.log
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_an_error_in_the_users_header_is_shown_there(each_toolchain, tmp_path):
    (tmp_path / "mine.h").write_bytes(b"// one\r\n__device__ int f() { return nope; }\r\n")
    error = refusal(each_toolchain, '#include "mine.h"\n__global__ void k() {}', [tmp_path])
    assert "mine.h:2: error:" in str(error)
    assert "    2 | __device__ int f() { return nope; }\n" in f"{error}\n"


def test_only_the_first_errors_are_shown(toolchain):
    lines = "".join(f"p[0] = nope{number};\n" for number in range(10))
    error = refusal(toolchain, f"__global__ void k(int* p) {{\n{lines}}}")
    assert "nope2" in str(error) and "nope3" not in str(error) and "and 7 more" in str(error)
    assert "nope9" in error.log


def test_gcc_names_the_users_line_before_the_error():
    log = (
        "/lib/ours.h: In instantiation of 'T twice(T) [with T = S]':\n"
        "kernel.hip:2:7:   required from here\n"
        "/lib/ours.h:9:40: error: no match for 'operator+'\n"
    )
    error = abridged(CompileError("failed", log), "kernel.hip", {"kernel.hip": "\ntwice(s);"})
    assert str(error) == "failed\nkernel.hip:2: error: no match for 'operator+'\n    2 | twice(s);"


def test_static_shared_memory_past_the_limit_is_one_error_everywhere(each_toolchain):
    text = """__global__ void greedy(float* a) {
        __shared__ float tile[100000];
        tile[threadIdx.x] = a[0]; __syncthreads(); a[1] = tile[(int)a[2]];
    }"""
    error = refusal(each_toolchain, text)
    assert isinstance(error, SharedMemoryError)
    assert str(error).startswith("the kernel greedy has 400000 bytes")


def test_the_traceback_ends_at_the_users_call():
    with pytest.raises(CompileError) as caught:
        usmrt.Queue("cpu").compile("__global__ void k() { nope; }")
    assert len(traceback.extract_tb(caught.value.__traceback__)) <= 2
