"""check=True as a kernel debugger, through the public API."""

import re
from pathlib import Path

import numpy as np
import pytest

import usmrt

SOURCE = Path(__file__).with_name("mistakes.hip")
LINES = SOURCE.read_text().splitlines()
SHAPE = 4, (8, 8)
CULPRIT = "block (2, 0, 0), thread (3, 5, 0)"


def place(mark):
    line = next(i for i, text in enumerate(LINES, 1) if text.endswith(f"// {mark}"))
    return f"{SOURCE}:{line}"


@pytest.fixture(scope="module")
def q():
    with usmrt.Context("cpu", check=True) as context:
        yield usmrt.Queue(context=context)


@pytest.fixture(scope="module", params=["split", "unsplit"])
def way(request):
    return request.param


@pytest.fixture(scope="module")
def program(q, way):
    return q.compile(SOURCE, options=[] if way == "split" else ["-fno-split-kernels"])


def run_correct_kernel(q, program):
    out = q.zeros(50 * 64, np.int32)
    q.launch(program["correct"], 50, 64, program.struct("Large")(values=[2] * 100), out)
    return set(out.numpy()) == {1 + 64 + 1 + 200 + 4}


@pytest.fixture
def report(q, program):
    """Launches a kernel whose culprit must fail on its marked line, and gives the message."""

    def launch(name, *arguments, **options):
        with pytest.raises(usmrt.KernelError) as raised:
            q.launch(program[name], *SHAPE, *arguments, **options).wait()
        assert f"kernel '{name}' at {place(name)}, {CULPRIT}: " in str(raised.value)
        q.wait()  # it is reported once
        assert run_correct_kernel(q, program)
        return str(raised.value)

    return launch


@pytest.fixture
def out(q):
    return q.zeros(128, np.int32)


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
@pytest.mark.parametrize("index", [100, -1])
def test_out_of_bounds(q, report, out, kind, index):
    data = q.zeros(100, np.int32, kind=kind)
    message = report("read_at", data, index, out)
    assert f"out of bounds: read of 4 bytes at offset {4 * index} of the allocation" in message
    assert f"of 400 bytes at {data.device_ptr:#x}" in message


def test_just_before_a_slab_is_blamed_on_the_nearer_array(checked):
    module = checked.compile("__global__ void put(int* data) { data[-1] = 1; }")
    nbytes = 2 << 20
    slabs = {checked.slab(nbytes, "pinned") for _ in range(8)}
    arrays = {address: checked.array_at(address, 100) for address in slabs}
    for address, array in arrays.items():  # most have another slab right before them
        with pytest.raises(usmrt.KernelError, match=f"offset -4 of .* at {address:#x}"):
            module.run("put", 1, 1, array)


def test_far_out_of_bounds(q, report, out):
    assert "in no live allocation" in report("read_at", out, 2**44, out)


def test_an_array_that_was_not_passed(q, report, out):
    data, other = q.zeros(100, np.int32), q.zeros(100, np.int32)
    index = (other.device_ptr - data.device_ptr) // 4
    assert "not passed" in report("read_at", data, index, out)


def test_accesses_made_by_builtins_get_the_callers_line(q, program, report, out):
    floats = q.zeros(8, np.float32)
    assert "atomic update of 4 bytes at offset 512" in report("add_at", out, 128)
    assert "at offset 32 " in report("load_at", floats, 8, floats)
    assert "write of 9 bytes" in report("clear", q.zeros(8, np.int8), 9)
    vectors = q.zeros(2, program["write_at"].params[2].dtype)
    assert "out of bounds" in report("write_at", vectors, 2, vectors.numpy()[0])


def test_outside_the_slice(q, program, report, out):
    data = q.asarray(np.arange(100, dtype=np.int32))
    message = report("read_at", data[10:20], 10, out)
    assert "outside the slice that was passed: read of 4 bytes at offset 40" in message
    q.launch(program["read_at"], *SHAPE, data[10:20], 9, out)
    assert out[0] == 19


def test_imported_memory_has_the_bounds_of_its_argument(q, program, report, out):
    data = usmrt.from_dlpack(np.arange(100, dtype=np.int32), q)
    q.launch(program["read_at"], *SHAPE, data, 99, out)
    assert out[0] == 99
    assert "at offset 400 " in report("read_at", data, 100, out)


def test_after_free(q, report, out):
    data = q.zeros(100, np.int32)
    address = data.device_ptr
    q.wait()
    data.free()
    q.zeros(100, np.int32)  # must not take its place
    message = report("follow", address + 8, out, indirect=True)
    assert "use after free: read of 4 bytes at offset 8 of the freed allocation" in message
    assert f"{address:#x}" in message


def test_null(report, out):
    assert "null pointer: read of 4 bytes at address 0xc" in report("read_at", None, 3, out)


def test_write_through_const(report, out):
    assert "declared const" in report("cast_away", out)
    assert not out.numpy().any()


@pytest.mark.parametrize("index", [16, -1, 200])
def test_out_of_bounds_in_shared(report, out, index):
    message = report("tile_at", index, out)
    assert f"__shared__ memory: write of 4 bytes at offset {4 * index} of 'tile'" in message


def test_out_of_bounds_in_dynamic_shared_globals_and_the_heap(q, program, report, out):
    q.launch(program["dynamic_at"], *SHAPE, 9, out, shared=40).wait()
    assert "which has 40 bytes" in report("dynamic_at", 10, out, shared=40)
    assert "at offset 16 of 'table'" in report("table_at", 4, out)
    assert "of a malloc of 16 bytes" in report("heap_at", 4, out)


@pytest.mark.parametrize(
    ("name", "access", "earlier"),
    [
        ("reads_too_early", "read of 4 bytes at offset 4 of 'tile'", "wrote"),
        ("overwrites_too_early", "write of 4 bytes at offset 172 of 'tile'", "read"),
        ("writes_disagree", "write of 4 bytes at offset 0 of 'winner'", "wrote"),
        ("only_syncs_the_warp", "read of 4 bytes at offset 4 of 'tile'", "wrote"),
        ("branches_too_early", "read of 4 bytes at offset 0 of 'count'", "wrote"),
    ],
)
def test_races(report, out, name, access, earlier):
    other = f"thread (1, 0, 0) {earlier} at {place('before ' + name)} "
    assert f"race on __shared__ memory: {access}, which {other}" in report(name, out)


@pytest.mark.parametrize(
    ("name", "where"),
    [("blocks_disagree", "write of 4 bytes at offset 28 of the"), ("blocks_count", "of 'visits'")],
)
def test_races_between_blocks(q, program, out, name, where):
    """Blocks on two workers can slip past each other, so there are many launches."""
    arguments = [out][: len(program[name].params)]
    messages = []
    for _ in range(20):
        try:
            q.launch(program[name], *SHAPE, *arguments).wait()
        except usmrt.KernelError as error:
            messages.append(str(error))
    assert f"at {place(name)}, block (" in messages[0]
    assert re.search(rf"race on global memory: .*{where}.* block \([12], 0, 0\)", messages[0])
    assert f"at {place(name)} in the same launch" in messages[0]


@pytest.mark.parametrize("has_fence", [False, True])
def test_blocks_may_share_memory_safely(q, program, has_fence):
    flag, most, done, parts = (q.zeros(size, np.int32) for size in (1, 1, 1, 40))
    cells = q.zeros(120, np.uint8)
    q.launch(
        program["cooperate"], 40, (8, 8), flag, cells, most, parts, done if has_fence else None
    )
    assert (flag[0], most[0], set(cells.numpy())) == (1, 63, {1})
    assert done[0] == has_fence * (40 + sum(range(40)))


def test_reads_of_what_nothing_wrote(q, program, report, out):
    message = report("forgets_to_clear", q.zeros(256, np.int32))
    assert "uninitialised __shared__ memory: atomic update of 4 bytes at offset 172" in message
    q.launch(program["reads_a_new_block"], *SHAPE, 0, out).wait()
    assert "uninitialised global memory: read of 4 bytes" in report("reads_a_new_block", 1, out)


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_a_new_array_counts_as_unwritten_until_anything_writes_it(q, program, report, out, kind):
    for _ in range(80):  # so that the memory has been written before
        q.fill(getattr(q, f"malloc_{kind}")(100, np.int32), 1).wait()
    data = getattr(q, f"malloc_{kind}")(100, np.int32)
    data[0] = 5
    q.fill(data[1:50], 6)
    q.copy(data[50:99], np.full(49, 7, np.int32))
    for index, value in ((0, 5), (49, 6), (98, 7)):
        out[0] = 0
        q.launch(program["read_at"], *SHAPE, data, index, out)
        assert out[0] == value
    message = report("read_at", data, 99, out)
    assert "uninitialised global memory: read of 4 bytes at offset 396 of the allocation" in message


def test_different_barriers(report):
    other = f"thread (0, 0, 0) waits at {place('before diverges')}"
    assert f"threads wait at different barriers: {other}" in report("diverges")


def test_a_mistake_in_a_function_has_the_functions_line(report, out):
    assert "at offset 512 " in report("in_a_function", out, 128)


def test_a_failed_assertion(report):
    assert "assertion failed: !far::is_culprit()" in report("asserts")


def test_division_by_zero(report, out):
    assert "division by zero" in report("divides", out)
    assert "division by zero" in report("divides_alike", out, 0)


def test_correct_code_raises_nothing(q, program):
    assert run_correct_kernel(q, program)


def test_the_kernels_run_the_way_that_is_under_test(program, way):
    split = {name for name in program.kernels if "checked; split" in program[name].execution}
    if way == "split":
        assert all("loops over" in program[name].execution for name in program.kernels)
        assert {"tile_at", "writes_disagree", "in_a_function", "asserts", "scripted"} <= split
    else:
        assert not split


def has_race(script):
    seen = []
    for thread, byte, size, action in script:
        if action == 0:
            seen = []
            continue
        touched = set(range(byte // size * size, byte // size * size + size))
        if any(t != thread and touched & b and 2 in (action, a) for t, b, a in seen):
            return True
        seen.append((thread, touched, action))
    return False


def test_random_accesses_race_exactly_when_a_model_says(q, program, out):
    random = np.random.default_rng(3)
    verdicts = []
    for _ in range(300):
        columns = [[0, 1, 2, 40], range(16), [1, 4, 4, 8], [0, 1, 1, 2]]
        script = np.stack([random.choice(column, 8) for column in columns], 1).astype(np.int32)
        barriers = sum(1 << step for step, row in enumerate(script) if row[3] == 0)
        try:
            q.launch(program["scripted"], 2, 64, q.asarray(script), 8, barriers, out).wait()
            verdicts.append(False)
        except usmrt.KernelError as error:
            verdicts.append("race" in str(error))
        assert verdicts[-1] == has_race(script.tolist()), script
    assert 50 < sum(verdicts) < 250


WARP_SCRIPT = """
template <class T, int Stride> __device__ void act(int* tile, const int* step, int* out) {
    T* own = (T*)(tile + step[1]) + Stride * int(threadIdx.x);
    if (step[0] == 2) *own = T{step[5] * 64 + int(threadIdx.x)};
    else out[threadIdx.x] += *(int*)own + ((int*)own)[sizeof(T) / 4 - 1];
}
__global__ void k(const int* script, int steps, int* out) {
    __shared__ __align__(8) int tile[512];
    for (int i = threadIdx.x; i < 512; i += 64) tile[i] = -1;
    __syncthreads();
    for (const int* step = script; step < script + 6 * steps; step += 6) {
        if (step[0] == 0) __syncthreads();
        else if (step[0] == 3) __syncwarp();
        else if (threadIdx.x >= step[3] && threadIdx.x < step[4]) {
            if (step[2] == 0) act<int, 0>(tile, step, out);
            if (step[2] == 1) act<int, 1>(tile, step, out);
            if (step[2] == 2) act<long, 1>(tile, step, out);
            if (step[2] == 3) act<int, 3>(tile, step, out);
            if (step[2] == -1) act<int, -1>(tile, step, out);
        }
    }
}"""


def warps_race(script):
    seen = {}  # by word: the thread, whether it wrote, and how often its warp had met
    meetings = 0
    for action, start, stride, first, last, _ in script:
        seen, meetings = (seen if action else {}), meetings + (action == 3)
        for thread in range(first, last) if action in (1, 2) else ():
            for word in range(start + stride * thread, start + stride * thread + 1 + (stride == 2)):
                for other, wrote, then in seen.get(word, ()):
                    is_ordered = other == thread or (
                        other // 32 == thread // 32 and then < meetings
                    )
                    if (wrote or action == 2) and not is_ordered:
                        return True
                seen.setdefault(word, []).append((thread, action == 2, meetings))
    return False


def test_whole_warps_race_exactly_when_a_model_says(q):
    """Long runs of reads are what the checker judges in its cheapest way."""
    kernel, out = q.compile(WARP_SCRIPT)["k"], q.zeros(64, np.int32)
    assert "vectors" in kernel.execution
    random, verdicts = np.random.default_rng(5), []
    runs = [(0, 64), (0, 64), (0, 1), (3, 12), (31, 33), (32, 64), (63, 64)]
    for _ in range(400):
        script = []
        while len(script) < 12:
            action, stride = random.choice([0, 1, 1, 1, 2, 3]), random.choice([0, 1, 1, 2, 3, -1])
            step = [action, random.choice([64, 64, 66, 128, 300]), stride, *random.choice(runs)]
            for _ in range(random.choice([1, 1, 8]) if action == 1 else 1):
                script.append([*step, len(script)])
        try:
            q.launch(kernel, 1, 64, q.asarray(np.int32(script)), len(script), out).wait()
            verdicts.append(False)
        except usmrt.KernelError as error:
            verdicts.append("race" in str(error))
        assert verdicts[-1] == warps_race(np.int32(script).tolist()), script
    assert 50 < sum(verdicts) < 350


ADDS = """
template <class T> __global__ void count(const int* in, T* bins, T step) {
    atomicAdd(&bins[in[blockIdx.x * 64 + threadIdx.x]], step);
}
__global__ void clears_late(int* bins) {
    if (blockIdx.x == 7) bins[threadIdx.x] = 0;
    atomicAdd(&bins[threadIdx.x], 1);
}"""


@pytest.mark.parametrize(("kind", "step"), [("int", -3), ("unsigned long long", 2**33 + 1)])
def test_gathered_adds_are_exact_even_after_a_launch_that_failed(q, kind, step):
    kernel = q.compile(ADDS)[f"count<{kind}>"]
    for size in (100, 5000):
        data = np.random.default_rng(size).integers(0, size, 200 * 64, np.int32)
        bins, faulty = q.zeros(size, kernel.params[1].pointee), data.copy()
        faulty[63::64] = size
        with pytest.raises(usmrt.KernelError, match=r"thread \(63, 0, 0\): out of bounds"):
            q.launch(kernel, 200, 64, q.asarray(faulty), bins, step).wait()
        q.fill(bins, 0)
        q.launch(kernel, 200, 64, q.asarray(data), bins, step)
        np.testing.assert_array_equal(bins.to_host(), step * np.bincount(data, minlength=size))


def test_a_gathered_add_that_faults_names_its_own_thread(q):
    kernel = q.compile("""__device__ const int table[8] = {1, 2, 3};
    __global__ void k(int n) {
        if (blockIdx.x == 0 && threadIdx.x == 20) atomicAdd((int*)table + n, 1);
    }""")["k"]
    with pytest.raises(usmrt.KernelError, match=r"block \(0, 0, 0\), thread \(20, 0, 0\)"):
        q.launch(kernel, 40, 96, 1).wait()


def test_a_store_races_with_earlier_blocks_adds(run_python):
    """On one worker, the adds of all seven could still be waiting, and the store change nothing."""
    script = f"""
    import usmrt
    q = usmrt.Queue(context=usmrt.Context("cpu", check=True))
    try:
        q.launch(q.compile({ADDS!r})["clears_late"], 8, 64, q.zeros(64, np.int32)).wait()
    except usmrt.KernelError as error:
        print(error)
    """
    report = run_python(script, USMRT_CPU_THREADS="1")
    assert "block (7, 0, 0), thread (0, 0, 0): race on global memory: write" in report


IN_PLACE = """__global__ void k(int shift, int turns, int zero) {
    __shared__ int tile[128];
    int t = threadIdx.x;
    tile[t] = tile[t + 64] = t;
    for (int turn = 0; turn < turns; ++turn) {
        __syncthreads();
        int from = t + turn * shift;
        tile[t] = tile[FROM] + 100;
    }
}"""


@pytest.mark.parametrize("index", ["from", "from^zero"], ids=["as a run", "lane by lane"])
def test_a_write_races_with_other_threads_reads_but_not_its_own(q, index):
    """The first turn shows where each instruction goes, so the second takes the shortest path."""
    kernel = q.compile(IN_PLACE, options=[f"-DFROM={index}"])["k"]
    for shift in (0, 64):
        q.launch(kernel, 1, 64, shift, 2, 0).wait()
    for shift in (1, 32, 63):
        with pytest.raises(usmrt.KernelError, match=f"race .* write .* at offset {4 * shift} "):
            q.launch(kernel, 1, 64, shift, 2, 0).wait()


ROW = """__global__ void k(int* out, int start, int unwritten, int rewritten) {
    __shared__ int tile[64];
    if (threadIdx.x != unwritten) tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    const int* row = tile + threadIdx.x / 32 * start;
    int sum = 0;
    for (int i = 0; i < 8; ++i) sum += row[i];
    if (threadIdx.x == 63) tile[rewritten] = -1;
    out[threadIdx.x] = sum;
}"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((56, 8, 55), None),
        ((57, 8, 55), "hip:7, .* out of bounds in __shared__ memory: .* at offset 256"),
        ((56, 63, 55), "hip:7, .* uninitialised __shared__ memory: read of 4 bytes at offset 252"),
        ((56, 8, 63), "hip:8, .* race on __shared__ memory: .* offset 252 .* read at kernel.hip:7"),
    ],
)
def test_the_last_of_a_row_of_loads_is_judged_too(q, arguments, message):
    """One call judges such a row, once the first warp has shown where it reads."""
    kernel, out = q.compile(ROW)["k"], q.zeros(64, np.int32)
    if message:
        with pytest.raises(usmrt.KernelError, match=message):
            q.launch(kernel, 1, 64, out, *arguments).wait()
    else:
        q.launch(kernel, 1, 64, out, *arguments)
        assert set(out.to_host()) == {sum(range(8)), sum(range(56, 64))}


WARP_WIDE = """
#define KERNEL(name) __global__ void name(int* a, int* out, int n)
#define I (blockIdx.x * 64 + threadIdx.x)
KERNEL(overruns) { out[I] = a[I + n]; }
KERNEL(overlaps) { a[blockIdx.x * n + threadIdx.x] = I; }
KERNEL(reads_ahead) { out[I] = a[I + n]; a[I] = I; }
KERNEL(fills_part) {
    __shared__ int tile[128];
    for (int i = threadIdx.x; i < n; i += 64) tile[i] = i;
    __syncthreads();
    for (int i = 0; i < 64; ++i) out[I] += tile[threadIdx.x + i];
}"""


def test_a_mistake_is_seen_after_many_right_accesses_by_its_instruction(run_python):
    """On one worker, so that no two blocks run at once."""
    script = f"""
    import usmrt
    q = usmrt.Queue(context=usmrt.Context("cpu", check=True))
    program = q.compile({WARP_WIDE!r})
    def verdict(name, n, size=600, written=600):
        a, out = q.malloc_device(size, np.int32), q.zeros(512, np.int32)
        q.fill(a[:written], 1)
        try:
            q.launch(program[name], 8, 64, a, out, n).wait()
        except usmrt.KernelError as error:
            return str(error).split(", ", 1)[1].split(":")[:2]
        return "right"
    print(verdict("overruns", 88), verdict("overlaps", 64), verdict("reads_ahead", 0))
    print(verdict("fills_part", 127), verdict("overruns", 0, written=512))
    print(*verdict("overruns", 89))
    print(*verdict("overruns", 0, written=501))
    print(*verdict("overlaps", 63))
    print(*verdict("reads_ahead", 64))
    print(*verdict("fills_part", 126))
    """
    assert run_python(script, USMRT_CPU_THREADS="1").splitlines() == [
        "right right right",
        "right right",
        "block (7, 0, 0), thread (63, 0, 0)  out of bounds",
        "block (7, 0, 0), thread (53, 0, 0)  uninitialised global memory",
        "block (1, 0, 0), thread (0, 0, 0)  race on global memory",
        "block (1, 0, 0), thread (0, 0, 0)  race on global memory",
        "block (0, 0, 0), thread (63, 0, 0)  uninitialised __shared__ memory",
    ]
