"""Compiling, launch shapes and arguments."""

import threading

import numpy as np
import pytest

import usmrt

from .support import ints, needs, only, over, rule, source

pytestmark = needs("kernels")
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


@pytest.fixture
def program(q):
    return q.compile(source("arguments"))


def echo(q, program, dtype, value):
    out = q.zeros(1, dtype)
    q.launch(program[f"echo_{dtype}"], 1, 1, out, value)
    return out[0]


@rule(1)
def test_every_thread_of_a_three_dimensional_launch_runs(q, program):
    out = q.zeros((2, 3, 4, 3, 2, 5, 6), np.uint32)
    q.launch(program["where"], (4, 3, 2), (5, 2, 3), out)
    assert np.array_equal(out.to_host(), np.moveaxis(np.indices(out.shape[:-1]), 0, -1))
    assert q.context.stats.launches == 1


@rule(1)
def test_a_kernel_may_have_all_the_shared_memory(q, program):
    for words in (1, 100, q.device.max_shared_memory // 4):
        data = q.asarray(np.arange(words, dtype=np.int32))
        q.launch(program["reverse_shared"], 1, 64, data, words, shared=4 * words)
        assert np.array_equal(data.to_host(), np.arange(words)[::-1])


@rule(2)
def test_an_impossible_shape_is_refused_with_the_limit(q, program):
    out, most = ints(q), q.device.max_block_size
    for grid, block, shared, cause in [
        (1, 4096, 0, f"4096.*{most}"),
        (1, (most, 2), 0, f"{2 * most}.*{most}"),
        (0, 1, 0, "grid.*at least 1"),
        (1, (1, 0), 0, "block.*at least 1"),
        (-1, 1, 0, "-1"),
        (2**40, 1, 0, f"{2**40}.*limit"),
        (1.0, 1, 0, "1.0"),
        ((1, 1, 1, 1), 1, 0, "three"),
        (1, 1, -4, "-4"),
        (1, 1, q.device.max_shared_memory + 1, str(q.device.max_shared_memory)),
    ]:
        with pytest.raises(usmrt.LaunchError, match=cause):
            q.launch(program["plain_c"], grid, block, out, shared=shared)
    assert (only(out), q.context.stats.launches) == (0, 0)
    q.launch(program["plain_c"], 1, 1, out)
    assert out[0] == 1


@rule(2)
def test_launch_bounds_and_static_shared_memory_lower_the_limits(q, program):
    out = ints(q)
    with pytest.raises(usmrt.LaunchError, match="128"):
        q.launch(program["bounded"], 1, 256, out)
    with pytest.raises(usmrt.LaunchError, match="shared"):
        q.launch(program["tiled"], 1, 64, out, shared=q.device.max_shared_memory - 4096)


@rule(3)
@pytest.mark.parametrize("n", [1, 63, 1025, 100_001])
def test_parallel_for_runs_at_least_n_threads(q, k, n):
    a = ints(q, size=n + 1)
    q.parallel_for(k.add, n, a, 1, n)
    assert (only(a[:n]), a[n]) == (1, 0)


@rule(3)
def test_parallel_for_of_nothing_checks_its_arguments_and_runs_no_kernel(q, k):
    a = ints(q)
    q.parallel_for(k.add, 0, a, 1, 64).wait()
    q.parallel_for(k.add, 0, q.zeros(0, np.int32), 1, 0).wait()
    assert (only(a), q.context.stats.launches) == (0, 0)
    with pytest.raises(usmrt.ArgumentError, match="amount"):
        q.parallel_for(k.add, 0, a, 1.5, 64)
    with pytest.raises(usmrt.LaunchError, match="-1"):
        q.parallel_for(k.add, -1, a, 1, 64)


@rule(4)
def test_integers_arrive_exactly_over_their_whole_range(q, program):
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        for value in (limits.min, limits.max, 3, np.uint8(3), np.dtype(dtype).type(limits.max)):
            assert echo(q, program, dtype, value) == value, dtype


@rule(4)
def test_numbers_are_converted_to_the_parameters_type(q, program):
    for dtype in ("float32", "float64"):
        for value in (2, 2.0, 0.1, np.float64(0.1), np.float32(0.1), np.int64(-7), float("inf")):
            assert echo(q, program, dtype, value) == np.dtype(dtype).type(value)
        assert np.isnan(echo(q, program, dtype, float("nan")))
    assert [echo(q, program, "bool", value) for value in (True, np.False_)] == [True, False]


@rule(4)
def test_arguments_of_mixed_sizes_are_laid_out_as_the_kernel_expects(q, program):
    out, values = q.zeros(6), [7, 0.25, -300, 1.5, True, -(2**50)]
    q.launch(program["mixed"], 1, 1, out, *values)
    assert out.to_host().tolist() == values


@rule(5)
@pytest.mark.parametrize(
    ("dtype", "c_type", "value"),
    [
        ("int32", "int", 2.5),
        ("int32", "int", 2**40),
        ("int32", "int", 2**31),
        ("int32", "int", "3"),
        ("int32", "int", None),
        ("uint32", "unsigned", -1),
        ("uint64", "size_t", 2**64),
        ("int8", "signed char", -129),
        ("bool", "bool", 2),
        ("float32", "float", 1e300),
        ("float32", "float", 1j),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(q, program, dtype, c_type, value):
    echo(q, program, dtype, 1)  # whatever a good launch remembers must not let a bad one through
    with pytest.raises(usmrt.ArgumentError) as caught:
        echo(q, program, dtype, value)
    for part in ("'value'", c_type, repr(value)):
        assert part in str(caught.value)


@rule(5)
def test_the_number_of_arguments_must_match(q, k):
    a = ints(q)
    with pytest.raises(usmrt.ArgumentError, match="'n' is missing"):
        q.launch(k.store, 1, 1, a, 1)
    with pytest.raises(usmrt.ArgumentError, match="3 arguments, not 4"):
        q.launch(k.store, 1, 1, a, 1, 1, 1)
    with pytest.raises(usmrt.ArgumentError, match="'store'"):
        q.launch("store", 1, 1, a, 1, 1)


@rule(6)
def test_a_pointer_takes_an_array_a_slice_an_address_or_none(q, k, program):
    a, out = ints(q, size=6), ints(q, -1, 2)
    q.launch(k.store, 1, 1, a[1:][1:], 1, 1)
    q.launch(k.store, 1, 1, a.device_ptr + 16, 2, 1)
    assert isinstance(a[5, ...], usmrt.Array)  # a number would be taken for an address
    q.launch(k.store, 1, 1, a[5, ...], 3, 1)
    q.launch(program["is_null"], 1, 1, out, None)
    q.launch(program["is_null"], 1, 1, out[1:], q.zeros(1, np.float32))
    assert (a.to_host().tolist(), out.to_host().tolist()) == ([0, 0, 1, 0, 2, 3], [1, 0])


@rule(6)
def test_anything_else_for_a_pointer_is_refused_with_what_to_do(q, program):
    out, floats = ints(q), q.zeros((4, 4), np.float32)
    q.launch(program["is_null"], 1, 1, out, floats)
    for value, advice in [
        (q.zeros(4, np.float64), "float64"),
        (floats[::2], "asarray"),
        (floats.T, "asarray"),
        (np.zeros(4, np.float32), "asarray"),
        ([1.0, 2.0], "asarray"),
        (1.5, "usmrt.Array"),
        (floats.device_ptr + 2, "aligned"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=f"'data'.*float.*{advice}"):
            q.launch(program["is_null"], 1, 1, out, value)


@rule(6)
def test_memory_that_is_not_this_contexts_is_refused(q, k, new_context):
    other = usmrt.Queue(context=new_context())
    good, freed, foreign = ints(q), ints(q), ints(other)
    over(q, k.store, freed, 1)
    address = freed.device_ptr
    freed.free()
    for value, cause in [
        (freed, "freed"),
        (foreign, "another context"),
        (address, "no live allocation"),
        (foreign.device_ptr, "no live allocation"),
    ]:
        with pytest.raises(usmrt.PointerError, match=f"'data'.*{cause}"):
            q.launch(k.store, 1, 1, value, 1, 1)
    with pytest.raises(usmrt.ArgumentError, match="another context"):
        over(other, k.store, foreign, 1)
    over(q, k.store, good, 2)
    assert only(good) == 2


@rule(7)
def test_eight_threads_launch_one_kernel_each_with_its_own_arguments(q, k, new_queue):
    arrays, start = [ints(q) for _ in range(8)], threading.Barrier(8)

    def work(index):
        queue = q if index % 2 else new_queue()
        start.wait()
        for _ in range(200):
            over(queue, k.add, arrays[index], index + 1)

    threads = [threading.Thread(target=work, args=(index,)) for index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [only(a) for a in arrays] == [200 * (index + 1) for index in range(8)]


@rule(7)
def test_queued_launches_keep_their_own_arguments(q, k, hold):
    a = ints(q)
    with hold(q):
        for digit in range(1, 10):
            over(q, k.append_digit, a, digit)
    assert only(a) == 123456789


@rule(8)
def test_a_kernel_reports_its_signature(program):
    kernel = program["is_null"]
    assert kernel.name == "is_null"
    described = [(param.name, param.is_pointer, param.is_const) for param in kernel.params]
    assert described == [("out", True, False), ("data", True, True)]
    assert {"plain_c", "echo_int8", "outer::inner::named"} <= set(program.kernels)


@rule(8)
def test_namespaces_typedefs_enums_and_templates(q, program):
    out, data = ints(q), q.asarray([1.5, 2.5])
    q.launch(program["outer::inner::named"], 1, 1, out, 65535, 200)
    q.launch(program["outer::inner::scale<double, 4>"], 1, 2, data)
    assert (out[0], data.to_host().tolist()) == (1065535, [6, 10])
    with pytest.raises(usmrt.ArgumentError, match=r"'count'.*65535"):
        q.launch(program["outer::inner::named"], 1, 1, out, 65536, 200)


@rule(8)
def test_an_unknown_kernel_lists_the_known_ones(program):
    with pytest.raises(KeyError, match=r"'plain'.*plain_c") as caught:
        program["plain"]
    assert isinstance(caught.value, usmrt.Error)
    with pytest.raises(usmrt.ArgumentError, match="template"):
        program["outer::inner::scale"]


def saved_on_windows(folder, text):
    path = folder / "My Kernels" / "a kernel.hip"
    path.parent.mkdir()
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


@rule(9)
def test_source_saved_on_windows_compiles_with_its_headers_and_options(q, tmp_path):
    text = '#include "my values.h"\n__global__ void f(int* out) { \\\n *out = BASE + EXTRA; }\n'
    path = saved_on_windows(tmp_path, text)
    path.with_name("my values.h").write_bytes(b"#define BASE 40\r\n")
    out = ints(q)
    q.launch(q.compile(path, options=["-DEXTRA=2"])["f"], 1, 1, out)
    assert out[0] == 42


@rule(9)
@pytest.mark.parametrize("is_file", [False, True], ids=["text", "file"])
def test_a_compile_error_has_the_log_and_the_users_line(q, tmp_path, is_file):
    text = "// one\n\n__global__ void f(int* out) {\n    *out = undeclared_name;\n}\n"
    with pytest.raises(usmrt.CompileError, match=r"kernel\.hip[:(]4\b.*undeclared_name") as caught:
        q.compile(saved_on_windows(tmp_path, text) if is_file else text)
    assert "undeclared_name" in caught.value.log
