"""The algorithms as commands: memory, order, graphs, traces and lifetimes."""

import ast
import gc
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import usmrt
from usmrt import algorithms
from usmrt.algorithms import staging

N = 70_001


def numbers(n=N, dtype="i4"):
    return np.random.default_rng(n).integers(-1000, 1000, n).astype(dtype)


def test_a_float_sum_has_the_same_bits_wherever_the_data_lies(q):
    x = np.random.default_rng(0).standard_normal(3 * N).astype("f4")
    buffer, sums = q.malloc_device(x.size + 4, "f4"), set()
    for offset in (0, 0, 1, 2, 4):
        q.copy(buffer[offset : offset + x.size], x)
        sums.add(algorithms.reduce(q, buffer[offset : offset + x.size]).to_host().tobytes())
    assert len(sums) == 1
    assert np.frombuffer(sums.pop(), "f4")[0] == pytest.approx(x.sum(dtype="f8"), abs=2e-3)


def test_zeros_keep_the_signs_that_numpy_gives_them(q):
    a = q.asarray(np.full(5, -0.0, "f4"))
    assert np.signbit(algorithms.scan(q, a).to_host()).all()
    assert not np.signbit(algorithms.reduce(q, a).to_host())


def test_small_floats_are_not_lost_beside_a_large_total(q):
    x = np.ones(N, "f4")
    x[0] = 2**24  # adding 1 to this changes nothing
    assert algorithms.scan(q, q.asarray(x))[-1] == pytest.approx(2**24 + N, abs=1100)


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_a_result_is_in_the_same_kind_of_memory(q, kind):
    a = q.asarray(numbers(9), kind)
    results = algorithms.reduce(q, a), algorithms.scan(q, a), algorithms.select(q, a, "x > 0")
    assert [result.kind for result in results] == [kind] * 3


def test_out_sets_the_dtype_and_may_be_an_element_of_a_larger_array(q):
    x, out = np.array([2**31 - 1, 1, 5], "i4"), q.zeros(3, "i4")
    assert int(algorithms.reduce(q, q.asarray(x))) == 2**31 + 5
    algorithms.reduce(q, q.asarray(x), init=-2, out=out[1:2])
    assert out.to_host().tolist() == [0, 3 - 2**31, 0]


def test_views_are_taken_flat_in_c_order(q):
    x = numbers(600).reshape(20, 30)
    a = q.asarray(x)
    for view in (lambda m: m, lambda m: m.T, lambda m: m[::-2, 3:], lambda m: m[:, 7]):
        assert int(algorithms.reduce(q, view(a))) == view(x).sum()
        assert (algorithms.scan(q, view(a)).to_host() == view(x).cumsum()).all()
        assert (algorithms.select(q, view(a), "x > 0").to_host() == view(x)[view(x) > 0]).all()
    algorithms.scan(q, a[:, 7], out=a[:, 8])
    x[:, 8] = x[:, 7].cumsum()
    assert (a.to_host() == x).all()


def test_views_of_more_runs_than_a_driver_copies(q):
    x, keys, values = numbers(N, "f4"), np.s_[4001::-2], np.s_[:4002:2]
    a, order = q.asarray(x), np.argsort(x[keys], kind="stable")
    algorithms.sort(q, a[keys], a[values])
    x[keys], x[values] = x[keys][order], x[values][order]
    assert (a.to_host() == x).all()
    assert int(algorithms.reduce(q, a[::-1])) == x.sum()


def test_a_view_of_several_axes_is_staged_and_copied_back(any_q):
    x = numbers(15_000).reshape(3, 1000, 5)
    a, part = any_q.asarray(x), np.s_[::-1, 1:, 1:4]
    assert (staging.readable(any_q, a[part], ()).to_host() == x[part]).all()
    x[part] += 1
    staging.copy_back(any_q, a[part], any_q.asarray(x[part]))
    assert (a.to_host() == x).all()


def test_a_view_whose_memory_is_also_imported_read_only(q):
    if q.device.platform != "cpu":
        pytest.skip("only the CPU device imports ordinary host memory")
    x = numbers(3000)
    fixed, expected = np.lib.stride_tricks.as_strided(x, writeable=False), np.sort(x[::2])
    imports = [usmrt.from_dlpack(part, q) for part in (fixed, x[::2], fixed)]
    algorithms.sort(q, imports[1]).wait()
    assert (x[::2] == expected).all()


def test_any_byte_but_zero_is_true(q):
    mask = np.array([2, 0, 255, 4], "u1").view("?")
    a = q.asarray(mask)
    assert int(algorithms.reduce(q, a)) == 3
    assert algorithms.scan(q, a).to_host().tolist() == [1, 1, 2, 3]
    assert algorithms.select(q, a, "x").to_host().tolist() == [True] * 3


def test_fields_of_one_array_sort_in_place_and_leave_the_others(q):
    x = np.zeros(3000, [("key", "f4"), ("other", "i4"), ("value", "u4")])
    x["key"], x["other"], x["value"] = numbers(3000), 7, np.arange(3000)
    a = q.asarray(x)
    algorithms.sort(q, a["key"], a["value"]).wait()
    assert (a.to_host() == x[np.argsort(x["key"], kind="stable")]).all()


@pytest.mark.parametrize("n", [0, 1, 77, 3000])
def test_rows_and_records_move_with_their_keys(q, n):
    x = numbers(n)
    rows = numbers(3 * n, "f4").reshape(n, 3)
    for y in (rows, rows.view([("at", "f4", 3)])[:, 0]):
        keys, values = q.asarray(x), q.asarray(y)
        algorithms.sort(q, keys, values)
        assert (values.to_host() == y[np.argsort(x, kind="stable")]).all()


def test_a_record_may_have_a_complex_field(q):
    x = np.array([(1 + 2j, 1), (3j, 0), (4 - 5j, 2)], np.dtype([("z", "c8"), ("k", "i4")], True))
    assert algorithms.select(q, q.asarray(x), "x.k > 0").to_host().tolist() == x[::2].tolist()


def test_an_out_of_order_queue_orders_them_by_their_bytes(q):
    other = usmrt.Queue(context=q.context, in_order=False)
    x, a = numbers(), other.malloc_device(N, "i4")
    other.copy(a, x)
    before = algorithms.scan(other, a)
    algorithms.sort(other, a)
    after = algorithms.scan(other, a)
    other.fill(a, 0)
    assert (before.to_host() == x.cumsum()).all()
    assert (after.to_host() == np.sort(x).cumsum()).all()


def test_they_return_before_they_run_and_wait_for_depends_on(q):
    other = usmrt.Queue(context=q.context, in_order=False)
    x, a, total = numbers(), other.zeros(N, "i4", "host"), other.zeros(1, "i8", "host")

    def submit(depends_on):
        algorithms.reduce(other, a, out=total, depends_on=depends_on)
        return algorithms.scan(other, a, depends_on=depends_on), algorithms.sort(
            other, a, depends_on=depends_on
        )

    submit(())  # loading a program can wait for the device
    other.wait()
    gate, view = threading.Event(), a.numpy()
    try:
        running, done = submit(other.host_task(lambda: gate.wait(60) and np.copyto(view, x)))
        assert not done.done
    finally:
        gate.set()
    done.wait()
    assert (view == np.sort(x)).all()
    assert (total[0], running[-1]) == (x.sum(), x.sum())


def test_each_part_of_a_sort_waits_for_an_iterator_of_events(q):
    other = usmrt.Queue(context=q.context, in_order=False)
    keys, values = other.asarray(np.arange(8, 0, -1, dtype="f4")), other.zeros(8, "u4", "host")
    algorithms.sort(other, keys[1::2], values[1::2]).wait()  # loading can wait for the device
    gate, view = threading.Event(), values.numpy()
    try:
        filled = other.host_task(
            lambda: gate.wait(60) and np.copyto(view, np.arange(8, dtype="u4"))
        )
        done = algorithms.sort(other, keys[::2], values[::2], depends_on=iter([filled]))
    finally:
        gate.set()
    done.wait()
    assert view[::2].tolist() == [6, 4, 2, 0]


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("n", [100, N])
def test_a_graph_replays_them_on_new_data(q, n, in_order):
    other = usmrt.Queue(context=q.context, in_order=in_order)
    a = other.zeros(n, "i4", "device")
    with other.capture() as graph:
        assert isinstance(algorithms.sort(other, a), usmrt.Node)
        running = algorithms.scan(other, a, exclusive=True)
        total = algorithms.reduce(other, a)
    for x in (numbers(n), numbers(n) & 0xFF, numbers(n) & 0xFFF):  # 4 passes move keys, 1, 2
        other.copy(a, x)
        other.replay(graph)
        assert (running.to_host() == np.sort(x).cumsum() - np.sort(x)).all()
        assert int(total) == x.sum()


def test_select_refuses_a_capture(q):
    a = q.asarray(numbers(9))
    with pytest.raises(usmrt.DeviceError, match="select cannot be captured"), q.capture():
        algorithms.select(q, a, "x > 0")


def test_a_trace_names_their_kernels(q, tmp_path):
    with usmrt.Context(q.device, check=q.context.check, trace=tmp_path / "trace.json") as context:
        traced = usmrt.Queue(context=context)
        algorithms.scan(traced, traced.asarray(numbers()))
    assert "scan_chunks" in (tmp_path / "trace.json").read_text()


def test_they_import_only_the_public_api():
    for path in Path(algorithms.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level > 1:
                assert node.module is None, path
                assert {alias.name for alias in node.names} <= set(usmrt.__all__), path


def test_they_keep_no_memory_and_no_context_alive(q):
    context = usmrt.Context(q.device, check=q.context.check)
    own = usmrt.Queue(context=context)
    a = own.asarray(numbers())
    algorithms.sort(own, a)
    algorithms.scan(own, a)
    own.wait()
    assert context.stats.live_allocations == 1
    watched = weakref.ref(context)
    del own, a, context
    gc.collect()
    gc.collect()  # the first drops the queue, and with it the programs
    assert watched() is None
