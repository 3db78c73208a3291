"""One tiny kernel, launched by each of usmrt's peers. Each gives (submit a batch, wait)."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Callable

import numpy as np

Peer = tuple[Callable[[int], object], Callable[[], object]]

SOURCE = """
extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
    int i = threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""

OPENCL_SOURCE = """
kernel void axpy(float a, global const float* x, global float* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}"""

C_LOOP = """
typedef int Launch(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**);

int loop(Launch* launch, void* function, void* stream, void* x, void* y, int count) {
    float a = 1;
    int n = 32, status = 0;
    void* arguments[] = {&a, &x, &y, &n};
    while (count-- && !status)
        status = launch(function, 1, 1, 1, 32, 1, 1, 0, stream, arguments, 0);
    return status;
}"""

A, N = np.float32(1), np.int32(32)


def c_driver_api() -> Peer:
    import cupy

    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/loop.so"]
        subprocess.run(command, input=C_LOOP, text=True, check=True)
        loop = ctypes.CDLL(f"{folder}/loop.so").loop
    loop.argtypes = [*[ctypes.c_void_p] * 5, ctypes.c_int]
    driver = ctypes.CDLL("libcuda.so.1")
    function = cupy.RawModule(code=SOURCE).get_function("axpy").kernel
    stream = cupy.cuda.Stream(non_blocking=True)
    x, y = cupy.ones(32, "f4"), cupy.zeros(32, "f4")

    def submit(count: int) -> None:
        if status := loop(
            driver.cuLaunchKernel, function.ptr, stream.ptr, x.data.ptr, y.data.ptr, count
        ):
            raise RuntimeError(f"cuLaunchKernel gave {status}")

    return submit, stream.synchronize


def cupy_raw_kernel() -> Peer:
    import cupy

    kernel, stream = cupy.RawKernel(SOURCE, "axpy"), cupy.cuda.Stream(non_blocking=True)
    arguments = (A, cupy.ones(32, "f4"), cupy.zeros(32, "f4"), N)

    def submit(count: int) -> None:
        with stream:
            for _ in range(count):
                kernel((1,), (32,), arguments)

    return submit, stream.synchronize


def cuda_core() -> Peer:
    import cupy
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    options = ProgramOptions(arch=f"sm_{device.arch}")
    kernel = Program(SOURCE, "c++", options).compile("cubin").get_kernel("axpy")
    stream, config = device.create_stream(), LaunchConfig(grid=1, block=32)
    arrays = cupy.ones(32, "f4"), cupy.zeros(32, "f4")

    def submit(count: int) -> None:
        x, y = (array.data.ptr for array in arrays)
        for _ in range(count):
            launch(stream, config, kernel, A, x, y, N)

    return submit, stream.sync


def dpctl_queue() -> Peer:
    import dpctl
    import dpctl.memory
    import dpctl.program

    queue = dpctl.SyclQueue("opencl:cpu", property="in_order")
    kernel = dpctl.program.create_program_from_source(queue, OPENCL_SOURCE).get_sycl_kernel("axpy")
    x, y = (dpctl.memory.MemoryUSMShared(128, queue=queue) for _ in range(2))
    for memory in (x, y):
        memory.memset(0)
    arguments, size = [ctypes.c_float(1), x, y, ctypes.c_int(32)], [32]

    def submit(count: int) -> None:
        for _ in range(count):
            queue.submit_async(kernel, arguments, size, size)

    return submit, queue.wait


def pyopencl_queue() -> Peer:
    import pyopencl as cl

    device = next(each for p in cl.get_platforms() for each in p.get_devices(cl.device_type.CPU))
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, OPENCL_SOURCE).build(), "axpy")
    kernel.set_scalar_arg_dtypes([np.float32, None, None, np.int32])
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    x, y = (cl.Buffer(context, flags, hostbuf=np.ones(32, "f4")) for _ in range(2))

    def submit(count: int) -> None:
        for _ in range(count):
            kernel(queue, (32,), (32,), 1.0, x, y, 32)

    return submit, queue.finish


BY_PLATFORM: dict[str, dict[str, Callable[[], Peer]]] = {
    "nvidia": {"C, driver API": c_driver_api, "cuda.core": cuda_core, "CuPy": cupy_raw_kernel},
    "cpu": {"dpctl": dpctl_queue, "PyOpenCL": pyopencl_queue},
}
