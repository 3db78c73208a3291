"""A tinygrad device on usmrt: what a runtime's author writes to get three kinds of hardware.

    python examples/tinygrad_device.py      # trains a small network

Import this module, and "USMRT" is a device like any other of tinygrad's:

    Tensor([1, 2], device="USMRT")          # or set DEV=USMRT

USMRT_DEVICE chooses the hardware. Written for tinygrad 0.14.
"""

from __future__ import annotations

import argparse
import sys

import numpy as np
from tinygrad import Context, Tensor, TinyJit, dtypes, nn
from tinygrad.device import Allocator, Compiled, Program
from tinygrad.renderer.cstyle import CStyleLanguage, CUDARenderer

import usmrt


class USMRTRenderer(CUDARenderer):
    """tinygrad's CUDA C++, which is HIP too, less what only NVIDIA has.

    It keeps tinygrad's default compiler, which passes the source on: usmrt compiles and caches.
    """

    def __init__(self, target):
        CStyleLanguage.__init__(self, target)

    def render_kernel(self, *args, **options):
        source = super().render_kernel(*args, **options)
        return source.replace("<cuda_fp16.h>", "<hip/hip_fp16.h>")

    def supported_dtypes(self):
        return set(dtypes.all) - {*dtypes.fp8s, dtypes.bfloat16}  # tinygrad emulates the rest


class USMRTAllocator(Allocator):
    """A buffer is an array of bytes. usmrt pools them, and frees each once no work needs it."""

    def _alloc(self, size, options):
        if options.external_ptr is not None:  # from Tensor.from_blob
            return self.dev.queue.context.array_at(options.external_ptr, np.uint8, size)
        return self.dev.queue.malloc_device(size, np.uint8)

    def _offset(self, buf, size, offset):
        return buf[offset : offset + size]

    def _copyin(self, dest, src):
        self.dev.queue.copy(dest[: src.nbytes], np.frombuffer(src, np.uint8))

    def _copyout(self, dest, src):
        self.dev.queue.copy(np.frombuffer(dest, np.uint8), src[: dest.nbytes]).wait()


class USMRTProgram(Program):
    def __init__(self, dev, obj):
        self.dev = dev
        self.kernel = dev.queue.compile(obj.lib.decode())[obj.name]

    def __call__(self, *bufs, global_size=(1, 1, 1), local_size=None, vals=(), wait=False, **_):
        # A launch checks each array's dtype, so the bytes are viewed as what the kernel declares.
        arrays = [buf.view(p.pointee) for buf, p in zip(bufs, self.kernel.params, strict=False)]
        queue = self.dev.timed_queue if wait else self.dev.queue
        event = queue.launch(self.kernel, global_size, local_size or 1, *arrays, *vals)
        if not wait:
            return None
        event.wait()
        return (event.end_ns - event.start_ns) * 1e-9


class USMRTDevice(Compiled):
    def __init__(self, device):
        # Work on the two queues is ordered by the bytes that it uses, with no events to keep.
        self.queue, self.timed_queue = usmrt.Queue(), usmrt.Queue(profiling=True)
        super().__init__(device, USMRTAllocator(self), [USMRTRenderer], USMRTProgram)

    def synchronize(self):
        self.queue.wait()


sys.modules["tinygrad.runtime.ops_usmrt"] = sys.modules[__name__]  # where tinygrad looks for it


def train(steps: int) -> list[float]:
    """Fits a network with one hidden layer to a curve. Gives the loss at each step."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (64, 4)).astype(np.float32)
    y = np.sin(x.sum(axis=1, keepdims=True))
    first, second = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in [(4, 16), (16, 1)])

    inputs, targets = Tensor(x).realize(), Tensor(y).realize()
    weights = [Tensor(first.copy()).realize(), Tensor(second.copy()).realize()]
    optimiser = nn.optim.SGD(weights, lr=0.1)

    @TinyJit
    def step() -> Tensor:
        optimiser.zero_grad()
        loss = ((inputs @ weights[0]).tanh() @ weights[1] - targets).square().mean().backward()
        return loss.realize(*optimiser.schedule_step())

    losses = []
    for _ in range(steps):
        losses.append(step().item())
        # The same step by hand, as a check.
        hidden = np.tanh(x @ first)
        error = hidden @ second - y
        np.testing.assert_allclose(losses[-1], np.mean(error**2), rtol=1e-3)
        slope = 2 * error / len(x)
        first -= 0.1 * x.T @ (slope @ second.T * (1 - hidden**2))
        second -= 0.1 * hidden.T @ slope
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network with tinygrad on usmrt.")
    parser.add_argument("--steps", type=int, default=30)
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error(f"--steps must be at least 1, not {steps}")
    with Context(DEV="USMRT", TRAINING=1):
        losses = train(steps)
    q = usmrt.Queue()
    print(f"device:   {q.device.name}")
    print(f"launches: {q.context.stats.launches}")
    print(f"loss:     {losses[0]:.4f} at first, {losses[-1]:.4f} at step {steps}")
    print("check:    every step matches NumPy")


if __name__ == "__main__":
    import tinygrad_device  # by name, which is how tinygrad's worker processes find the renderer

    tinygrad_device.main()
