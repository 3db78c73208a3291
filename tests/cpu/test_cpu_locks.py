"""Check mode follows the order that fences and atomics make."""

import numpy as np
import pytest

import usmrt

SOURCE = """
enum Release { BLOCK, DEVICE, HIP_ORDER, BUILTIN_ORDER, UNFENCED, RELAXED, FENCE_TOO_EARLY };

__device__ void release(int* lock, int how) {
    if (how == BLOCK) __threadfence_block();
    if (how == DEVICE) __threadfence();
    constexpr int scope = __HIP_MEMORY_SCOPE_AGENT;
    if (how == HIP_ORDER) __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, scope);
    else if (how == RELAXED) __hip_atomic_store(lock, 0, __ATOMIC_RELAXED, scope);
    else if (how == BUILTIN_ORDER) __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
    else atomicExch(lock, 0);
}

__global__ void counts(int* outer_locks, int lock_count, int how, int* out) {
    __shared__ int inner_locks[2], count;
    if (threadIdx.x == 0) inner_locks[0] = inner_locks[1] = count = 0;
    __syncthreads();
    int* locks = outer_locks ? outer_locks + 2 * blockIdx.x : inner_locks;
    int* lock = locks + threadIdx.x % lock_count;
    while (atomicCAS(lock, 0, 1) != 0) {}
    if (how == FENCE_TOO_EARLY) __threadfence_block();
    ++count;
    release(lock, how);
    __syncthreads();
    out[blockIdx.x] = count;
}

__global__ void warps_take_turns(int* out) {
    __shared__ int lock, sums[32];
    unsigned lane = threadIdx.x % 32;
    if (threadIdx.x < 32) lock = sums[lane] = 0;
    __syncthreads();
    if (lane == 5) while (atomicCAS(&lock, 0, 1) != 0) __nanosleep(1);
    __syncwarp();
    sums[lane] += lane;
    __syncwarp();
    if (lane == 5) release(&lock, BLOCK);
    __syncthreads();
    if (threadIdx.x < 32) out[lane] = sums[lane];
}

__global__ void last_one_adds_up(int* out) {
    __shared__ int done, parts[1024];
    if (threadIdx.x == 0) done = 0;
    __syncthreads();
    parts[threadIdx.x] = threadIdx.x;
    __threadfence_block();
    if (atomicAdd(&done, 1) == blockDim.x - 1) {
        *(volatile int*)&done = 0;
        for (int i = 0; i < blockDim.x; ++i) out[blockIdx.x] += parts[i];
    }
}

// With no barrier, threads run in the order of their indices.
__global__ void scripted(const int* script, int steps, int* words) {
    __shared__ volatile int cells[2];
    for (const int* row = script; row < script + 3 * steps; row += 3) {  // thread, action, which
        if (row[0] != threadIdx.x) continue;
        if (row[1] == 0) cells[row[2]] = cells[row[2]] + 1;
        if (row[1] == 1) __threadfence_block();
        if (row[1] == 2) atomicAdd(words + row[2], 1);
    }
}
"""
BLOCK, DEVICE, HIP_ORDER, BUILTIN_ORDER, UNFENCED, RELAXED, FENCE_TOO_EARLY = range(7)
INCREMENT, FENCE, ATOMIC = range(3)


@pytest.fixture(scope="module")
def q():
    with usmrt.Context("cpu", check=True) as context:
        yield usmrt.Queue(context=context)


@pytest.fixture(scope="module", params=[[], ["-fno-split-kernels"]], ids=["split", "unsplit"])
def program(q, request):
    return q.compile(SOURCE, options=request.param)


@pytest.fixture(params=["shared", "global"])
def count(q, program, request):
    def launch(how, lock_count=1):
        locks = q.zeros(20, np.int32) if request.param == "global" else None
        out = q.zeros(10, np.int32)
        q.launch(program["counts"], 10, 96, locks, lock_count, how, out).wait()
        return out.numpy().tolist()

    return launch


@pytest.mark.parametrize("how", [BLOCK, DEVICE, HIP_ORDER, BUILTIN_ORDER])
def test_a_lock_orders_what_it_guards(count, how):
    assert count(how) == [96] * 10


@pytest.mark.parametrize(
    ("how", "lock_count"), [(UNFENCED, 1), (RELAXED, 1), (FENCE_TOO_EARLY, 1), (BLOCK, 2)]
)
def test_a_faulty_lock_is_a_race(count, how, lock_count):
    count(BLOCK)  # the order that this launch made must not excuse the next
    with pytest.raises(usmrt.KernelError, match=r"race on __shared__ memory: .* of 'count'"):
        count(how, lock_count)


def test_one_lane_may_hold_a_lock_for_its_warp(q, program):
    out = q.zeros(32, np.int32)
    q.launch(program["warps_take_turns"], 1, 128, out)
    assert out.numpy().tolist() == [4 * lane for lane in range(32)]


def test_the_last_thread_to_count_in_sees_every_part(q, program):
    out = q.zeros(3, np.int32)
    q.launch(program["last_one_adds_up"], 3, 1024, out)
    assert out.numpy().tolist() == [sum(range(1024))] * 3


def has_race(script):
    """Passes sets of steps from thread to word to thread."""
    known, fenced, offered, increments = {}, {}, {}, []
    for step, (thread, action, which) in enumerate(script):
        before = known.setdefault(thread, set())
        if action == INCREMENT:
            if any(cell == which and earlier not in before for earlier, cell in increments):
                return True
            increments.append((step, which))
            before.add(step)
        elif action == FENCE:
            fenced[thread] = set(before)
        else:
            before |= offered.setdefault(which, set())
            offered[which] |= fenced.get(thread, set())
    return False


def random_script(random):
    """Each thread takes a lock, counts and releases it, with now and then a slip."""
    script = []
    for thread in (0, 1, 33, 63):
        actions = [ATOMIC, INCREMENT, FENCE, ATOMIC]
        if random.random() < 0.2:
            random.shuffle(actions)
        kept = [action for action in actions if random.random() < 0.95]
        script += [(thread, action, int(random.random() < 0.1)) for action in kept]
    return script


def test_random_handovers_race_exactly_when_a_model_says(q, program):
    random = np.random.default_rng(5)
    words = q.zeros(2, np.int32)
    verdicts = []
    for _ in range(300):
        script = random_script(random)
        steps = q.asarray(np.array(script, np.int32))
        try:
            q.launch(program["scripted"], 2, 64, steps, len(script), words).wait()
            verdicts.append(False)
        except usmrt.KernelError as error:
            verdicts.append("race" in str(error))
        assert verdicts[-1] == has_race(script), script
    assert 50 < sum(verdicts) < 250
