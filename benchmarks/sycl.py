"""SYCL on usmrt, beside its peers.

    icpx -fsycl benchmarks/sycl_kernels.cpp -o sycl_kernels
    python benchmarks/sycl.py kernels ./sycl_kernels    # beside the same kernels in HIP
    python benchmarks/sycl.py dpnp                      # beside Intel's OpenCL CPU device

The second needs dpnp, which brings Intel's device with it.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

USMRT_RUN = [sys.executable, "-m", "usmrt", "run"]
LAUNCHES, ROUNDS = 10, 5
HIP = """
__global__ void axpy(float* y, const float* x, size_t count) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += 2 * x[i];
}

__device__ float warp_sum(float sum) {
    for (int distance = warpSize / 2; distance; distance /= 2) sum += __shfl_xor(sum, distance);
    return sum;
}

__global__ void reduction(float* sums, const float* x, size_t count) {
    __shared__ float parts[32];
    float sum = 0;
    size_t step = (size_t)gridDim.x * blockDim.x;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) sum += x[i];
    sum = warp_sum(sum);
    if (threadIdx.x % warpSize == 0) parts[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x >= warpSize) return;
    sum = warp_sum(threadIdx.x < blockDim.x / warpSize ? parts[threadIdx.x] : 0);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void product(float* c, const float* a, const float* b, int side) {
    __shared__ float l[16][16], r[16][16];
    int i = threadIdx.y, j = threadIdx.x, row = blockIdx.y * 16 + i, column = blockIdx.x * 16 + j;
    float sum = 0;
    for (int start = 0; start < side; start += 16) {
        l[i][j] = a[row * side + start + j];
        r[i][j] = b[(start + i) * side + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += l[i][k] * r[k][j];
        __syncthreads();
    }
    c[row * side + column] = sum;
}
"""


def least_time(call, wait, repeats):
    """Of one call, after a round that warms up."""
    times = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        times.append((time.perf_counter() - start) / repeats)
    return min(times[1:])


def compare_kernels(program):
    import usmrt

    q = usmrt.Queue(in_order=True)
    count, side = (1 << 22, 256) if q.device.platform == "cpu" else (1 << 28, 4096)
    sizes = map(str, (count, side, LAUNCHES, ROUNDS))
    output = subprocess.run([*USMRT_RUN, program, *sizes], check=True, stdout=subprocess.PIPE)

    def filled(length, value):
        array = q.malloc_device(length, "float32")
        q.fill(array, value)
        return array

    x, a, b = filled(count, 1), filled(side**2, 1), filled(side**2, 2)
    launches = {
        "axpy": (count // 256, 256, filled(count, 0), x, count),
        "reduction": (1024, 256, filled(1024, 0), x, count),
        "product": ((side // 16,) * 2, (16, 16), filled(side**2, 0), a, b, side),
    }
    kernels = q.compile(HIP)
    print(f"{q.device.name}: {count:,} floats, matrices of {side}. Milliseconds for a launch:")
    for name, seconds, value in map(str.split, output.stdout.decode().splitlines()):
        call = (kernels[name], *launches[name])
        ours, hip = float(seconds), least_time(lambda c=call: q.launch(*c), q.wait, LAUNCHES)
        if float(value) != (expected := launches[name][2][:1].to_host()[0]):
            raise SystemExit(f"{name} gave {value} from SYCL and {expected} from HIP")
        print(f"{name:10} SYCL {ours * 1e3:8.3f}  HIP {hip * 1e3:8.3f}  {ours / hip:5.2f}x")


def time_dpnp():
    """Through dpnp.tensor: on a CPU, dpnp's own add and sin call oneMKL and launch no kernel."""
    import dpnp.tensor as xp
    import numpy

    host = numpy.random.default_rng(0).random(1 << 22, numpy.float32)
    large, tiny = xp.asarray(host), xp.asarray(host[:16])
    wait = large.sycl_queue.wait
    jobs = {
        "add": (lambda: xp.add(large, large), host + host),
        "sin": (lambda: xp.sin(large), numpy.sin(host)),
        "sum": (lambda: xp.sum(large), host.sum()),
        "cumsum": (lambda: xp.cumulative_sum(large), host.cumsum(dtype=float)),
        "sort": (lambda: xp.sort(large), numpy.sort(host)),
    }
    times = {}
    xp.negative(tiny)  # so that starting the compiler is not counted against the first kernel
    for name, (job, expected) in jobs.items():
        start = time.perf_counter()
        result = job()
        wait()
        times[f"first {name}"] = time.perf_counter() - start
        numpy.testing.assert_allclose(xp.asnumpy(result), expected, rtol=1e-3, atol=1e-6)
        times[name] = least_time(job, wait, 1)
    times["tiny add"] = least_time(lambda: (xp.add(tiny, tiny), wait()), wait, 200)
    print(json.dumps(times))


def compare_dpnp():
    libraries = Path(importlib.util.find_spec("dpnp").origin).parents[3]
    intel = {
        "OCL_ICD_FILENAMES": str(libraries / "libintelocl.so"),
        "LD_LIBRARY_PATH": str(libraries),
        "ONEAPI_DEVICE_SELECTOR": "opencl:cpu",
    }

    def times(prefix, variables):
        command = [*prefix, sys.executable, __file__, "time-dpnp"]
        output = subprocess.run(
            command, env=os.environ | variables, check=True, stdout=subprocess.PIPE
        )
        return json.loads(output.stdout)

    with tempfile.TemporaryDirectory() as empty:
        ours = times(USMRT_RUN, {"USMRT_DEVICE": "cpu", "USMRT_CACHE_DIR": empty})
    theirs = times([], intel)
    print("4,194,304 floats, or 16 if tiny. Milliseconds:")
    for name in sorted(ours, key=lambda name: " " in name):
        row = f"usmrt {ours[name] * 1e3:9.3f}  Intel {theirs[name] * 1e3:9.3f}"
        print(f"{name:13} {row}  {ours[name] / theirs[name]:6.2f}x")
    mean = statistics.geometric_mean(ours[name] / theirs[name] for name in ours if " " not in name)
    print(f"geometric mean of the five: {mean:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["kernels", "dpnp", "time-dpnp"])
    parser.add_argument("program", nargs="?", default="./sycl_kernels")
    options = parser.parse_args()
    if options.what == "kernels":
        compare_kernels(options.program)
    elif options.what == "dpnp":
        compare_dpnp()
    else:
        time_dpnp()
