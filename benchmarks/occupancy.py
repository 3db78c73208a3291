"""Checks `best_block_size` against cuOccupancyMaxPotentialBlockSize, on the same loaded kernels.

python benchmarks/occupancy.py [--device cpu]

A device without that driver is checked against a search of every block size instead.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import sys
from collections.abc import Callable

import usmrt
from usmrt.kernels.kernel import plan_on

Shared = int | Callable[[int], int]
Answer = tuple[int, int]  # the smallest full grid, and the block size
NOTHING_FITS = (0, 0)

# `live` values stay in registers through the loop, and `tile` floats are static shared memory.
KERNEL = """
__global__ void {bounds} {name}(float* data, int rounds) {{
    __shared__ float tile[{tile}];
    float live[{live}];
    tile[threadIdx.x % {tile}] = data[threadIdx.x];
    __syncthreads();
    #pragma unroll
    for (int i = 0; i < {live}; ++i) live[i] = data[i * blockDim.x + threadIdx.x];
    for (int round = 0; round < rounds; ++round) {{
        #pragma unroll
        for (int i = 0; i < {live}; ++i) live[i] = live[i] * live[(i + 1) % {live}] + 1;
    }}
    float sum = tile[rounds % {tile}];
    #pragma unroll
    for (int i = 0; i < {live}; ++i) sum += live[i];
    data[threadIdx.x] = sum;
}}
"""
VARIANTS = [  # live values, tile, launch bound
    *((live, 1, None) for live in (1, 16, 24, 32, 40, 48, 64, 80, 112, 160)),
    *((live, tile, None) for live in (4, 40) for tile in (1000, 5000, 12000)),
    *((live, 1, bound) for live in (4, 56) for bound in (64, 100, 256, 640)),
]
SHARED: dict[str, Shared] = {
    "none": 0,
    "20 KB": 20_000,
    "100 KB": 100_000,
    "4 B a thread": lambda block: 4 * block,
    "130 B a thread": lambda block: 130 * block,
    "700 B a thread": lambda block: 700 * block,
    "quadratic": lambda block: block * block // 2,
    "stepped": lambda block: 1024 if block <= 192 else 90_000,
}
LIMITS = (None, 512, 200)


def source() -> str:
    return "".join(
        KERNEL.format(
            name=f"live{live}_tile{tile}" + (f"_bound{bound}" if bound else ""),
            bounds=f"__launch_bounds__({bound})" if bound else "",
            live=live,
            tile=tile,
        )
        for live, tile, bound in VARIANTS
    )


def ask_usmrt(kernel: usmrt.Kernel, shared: Shared, limit: int | None) -> Answer:
    try:
        return kernel.best_block_size(shared, limit)
    except usmrt.LaunchError:
        return NOTHING_FITS


def ask_cuda(
    device: usmrt.Device, kernel: usmrt.Kernel, shared: Shared, limit: int | None
) -> Answer:
    """usmrt has made the kernel's context current."""
    grid, block = ctypes.c_int(), ctypes.c_int()
    callback = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)
    status = ctypes.CDLL("libcuda.so.1").cuOccupancyMaxPotentialBlockSize(
        ctypes.byref(grid),
        ctypes.byref(block),
        ctypes.c_void_p(plan_on(kernel, device).function.handle),
        callback(shared) if callable(shared) else None,
        ctypes.c_size_t(0 if callable(shared) else shared),
        limit or 0,
    )
    return (-1, status) if status else (grid.value, block.value)


def try_every_size(
    device: usmrt.Device, kernel: usmrt.Kernel, shared: Shared, limit: int | None
) -> Answer:
    largest = min(limit or device.max_block_size, plan_on(kernel, device).function.max_block_size)
    sizes = [*range(device.warp_size, largest, device.warp_size), largest]
    threads, block = max((kernel.occupancy(size, shared) * size, size) for size in sizes)
    return (threads // block * device.compute_units, block) if threads else NOTHING_FITS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="a selector; the best device by default")
    q = usmrt.Queue(parser.parse_args().device)
    has_cuda = q.device.platform == "nvidia"
    reference = ask_cuda if has_cuda else try_every_size
    program = q.compile(source())
    print(f"{q.device.selector}: {q.device.name}\nblock sizes for: {', '.join(SHARED)}")
    differences = []
    for name in program.kernels:
        kernel = program[name]
        for (label, shared), limit in itertools.product(SHARED.items(), LIMITS):
            ours = ask_usmrt(kernel, shared, limit)
            if ours != (theirs := reference(q.device, kernel, shared, limit)):
                differences.append(f"{name}, {label}, limit {limit}: {ours} against {theirs}")
        blocks = (ask_usmrt(kernel, shared, None)[1] or "-" for shared in SHARED.values())
        print(f"  {name:<26}" + "".join(f"{block:>6}" for block in blocks))
    cases = len(program.kernels) * len(SHARED) * len(LIMITS)
    print(
        f"{cases - len(differences)} of {cases} cases ({len(program.kernels)} kernels, "
        f"{len(SHARED)} shared sizes, {len(LIMITS)} limits) equal "
        + ("cuOccupancyMaxPotentialBlockSize" if has_cuda else "a search of every size")
    )
    for difference in differences[:20]:
        print(f"  DIFFERS: {difference}")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
