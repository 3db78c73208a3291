"""What a kernel's author measures and inspects."""

import time

import numpy as np
import pytest

import usmrt

from .support import ints, needs, rule, source

pytestmark = needs("kernels")


@pytest.fixture
def program(q):
    return q.compile(source("tuning"))


@rule(1)
def test_a_kernel_reports_what_it_takes(program):
    staged, plain = program["staged_sum"].attributes, program["iterate_often<float>"].attributes
    assert (staged.static_shared_bytes, staged.max_block_size) == (4096, 128)
    assert plain.static_shared_bytes == 0 and plain.max_block_size > 128
    assert staged.registers >= 0 and staged.local_bytes >= 0


@rule(1)
def test_a_device_reports_its_architecture_and_memory(q):
    held = q.zeros(2**20, np.uint8, "device")
    q.wait()
    free, total = q.device.memory_info()
    assert 2**20 < free <= total - held.nbytes
    assert q.device.architecture.isidentifier()


@rule(2)
def test_a_programs_code_loads_with_no_declarations(q, program, new_context):
    program["iterate_often<float>"]
    other = usmrt.Queue(context=new_context())
    loaded, out, value = other.load(program.code), ints(other), other.asarray(np.float32([2]))
    loaded.variable("base")[()] += 10
    other.launch(loaded["staged_sum"], 1, 64, out, {"by": 2})
    other.launch(loaded["iterate_often<float>"], 1, 1, value, 1)
    assert (out[0], value[0]) == (52, 1.5)
    assert loaded["staged_sum"].params == program["staged_sum"].params
    assert loaded.code == program.code
    assert other.load(program.code, source("tuning")).struct("Step").dtype.names == ("by",)
    with pytest.raises(KeyError, match="double"):
        loaded["iterate_often<double>"]


@rule(2)
def test_damaged_code_is_refused(q, program):
    code = program.code
    for at in (100, len(code) // 2, len(code) - 100, len(code) - 54):
        with pytest.raises(usmrt.ArgumentError, match="damaged"):
            q.load(code[:at] + bytes([code[at] ^ 1]) + code[at + 1 :])
    with pytest.raises(usmrt.ArgumentError):
        q.load(code[:50])


@rule(2)
def test_the_assembly_has_the_kernels_built_so_far(q, program):
    before = program.assembly()
    program["iterate_often<float>"]
    assert "staged_sum" in before and "iterate_often" not in before
    assert "iterate_often" in program.assembly() and before.count("\n") > 15
    assert q.load(program.code).assembly() == program.assembly()
    program.close()
    with pytest.raises(usmrt.DeviceError, match="closed"):
        program.assembly()


@rule(3)
@pytest.mark.parametrize("in_order", [True, False])
def test_a_benchmark_times_each_call_after_warming_up(new_queue, in_order):
    queue, calls = new_queue(in_order=in_order), []

    def nap():
        calls.append(queue.host_task(lambda: time.sleep(0.01)))

    started = time.perf_counter()
    timings = queue.benchmark(nap, repeat=3, warmup=1)
    assert (len(calls), len(timings)) == (4, 3)
    assert 0.009 < min(timings) <= timings.median <= sum(timings) < time.perf_counter() - started
    assert "3 calls" in repr(timings)
    with pytest.raises(usmrt.DeviceError, match="profiling"):
        calls[-1].end_ns  # noqa: B018


@rule(3)
def test_a_benchmark_needs_work_on_its_own_queue(q, program, new_queue):
    kernel, value, other = program["iterate_often<float>"], q.zeros(1, np.float32), new_queue()
    timings = q.benchmark(lambda: q.launch(kernel, 1, 1, value, 1000))
    assert len(timings) >= 5 and min(timings) > 0
    for fn, how, cause in [
        (lambda: other.launch(kernel, 1, 1, value, 1), {}, "no command"),
        (kernel, {}, "function"),
        (q.barrier, {"repeat": 0}, "repeat"),
        (q.barrier, {"warmup": 1.5}, "warmup"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=cause):
            q.benchmark(fn, **how)


@rule(4)
def test_too_much_shared_memory_has_an_error_of_its_own(q, program):
    kernel, out, most = program["staged_sum"], ints(q), q.device.max_shared_memory
    greedy = """__global__ void greedy(float* a) {
        __shared__ float tile[100000];
        tile[threadIdx.x] = a[0];
        __syncthreads();
        a[1] = tile[(int)a[2]];
    }"""
    for attempt, cause in [
        (lambda: q.launch(kernel, 1, 64, out, (1,), shared=most), f"{most - 4096}.*4096"),
        (lambda: q.parallel_for(kernel, 64, out, (1,), shared=most), f"{most - 4096}"),
        (lambda: q.compile(greedy), "greedy has 400000 bytes"),
    ]:
        with pytest.raises(usmrt.LaunchError, match=cause) as caught:
            attempt()
        assert "SharedMemoryError" in [kind.__name__ for kind in type(caught.value).__mro__]
    assert isinstance(caught.value, usmrt.CompileError)
