"""Kernel Tuner on any device of usmrt.

Kernel Tuner has no place for a new back end, so while this one is in use it stands in for the
one that `lang="HIP"` names.
"""

from __future__ import annotations

import contextlib
import statistics
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy as np
from kernel_tuner.backends import hip
from kernel_tuner.backends.backend import GPUBackend
from kernel_tuner.observers.observer import BenchmarkObserver

from .. import (
    ArgumentError,
    Array,
    CompileError,
    Device,
    Event,
    Kernel,
    LaunchError,
    Queue,
    __version__,
)

__all__ = ["as_hip", "run_kernel", "tune_kernel"]

_LANGUAGES = ("HIP", "CUDA", "CUPY", "NVCUDA", "PYCUDA")

# Kernel Tuner skips a configuration, and goes on, when an error holds one of these phrases.
_TOO_MUCH_SHARED = "uses too much shared data"
_CANNOT_LAUNCH = "too many resources requested for launch"

_lock = threading.Lock()
_replaced: list[Any] = []  # one entry for each `as_hip` block that is open, on any thread


def tune_kernel(*args: Any, **options: Any) -> Any:
    """`kernel_tuner.tune_kernel`, for HIP or CUDA source. `device` may be a usmrt selector."""
    if options.pop("parallel", False):
        raise ArgumentError("parallel tuning is not supported: its workers would not use usmrt")
    return _call(kernel_tuner.tune_kernel, *args, parallel=False, **options)


def run_kernel(*args: Any, **options: Any) -> Any:
    """`kernel_tuner.run_kernel`, for HIP or CUDA source. `device` may be a usmrt selector."""
    return _call(kernel_tuner.run_kernel, *args, **options)


@contextlib.contextmanager
def as_hip() -> Iterator[None]:
    """Inside the block, whatever Kernel Tuner sets up with `lang="HIP"` runs on usmrt."""
    with _lock:
        _replaced.append(hip.HipFunctions)
        hip.HipFunctions = Backend
    try:
        yield
    finally:
        with _lock:
            hip.HipFunctions = _replaced.pop()


def _call(function: Callable[..., Any], *args: Any, lang: Any = None, **options: Any) -> Any:
    if lang is not None and str(lang).upper() not in _LANGUAGES:
        raise ArgumentError(f"usmrt runs HIP and CUDA source, not lang={lang!r}")
    with as_hip():
        return function(*args, lang="HIP", **options)


class Backend(GPUBackend):  # type: ignore[misc]
    """The methods and attributes are those that Kernel Tuner asks of a back end."""

    def __init__(
        self,
        device: Device | str | int = 0,
        iterations: int = 7,
        compiler_options: Sequence[str] | None = None,
        observers: Sequence[Any] | None = None,
    ) -> None:
        if isinstance(device, (int, np.integer)):  # counted on the default device's platform
            device = f"{Device().platform}:{device}" if device else Device()
        self.queue = Queue(device, profiling=True)
        self.compiler_options = list(compiler_options or ())
        self.launches: list[Event] = []  # the first and the latest of a measurement
        self.smem_size = 0
        chosen = self.queue.device
        self.name, self.max_threads = chosen.name, chosen.max_block_size
        self.units = {"time": "ms"}
        self.env = {
            "device_name": chosen.name,
            "device": chosen.selector,
            "architecture": chosen.architecture,
            "usmrt_version": __version__,
            "iterations": iterations,
            "compiler_options": compiler_options,
        }
        self.observers = [*(observers or ()), _Timer()]
        for observer in self.observers:
            observer.register_device(self)

    def ready_argument_list(self, arguments: Sequence[Any]) -> list[Any]:
        for value in arguments:
            if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
                kind = type(value)
                raise ArgumentError(f"pass NumPy arrays, not a {kind.__module__}.{kind.__name__}")
        return [
            self.queue.asarray(_in_memory_order(value), "device")
            if isinstance(value, np.ndarray)
            else value
            for value in arguments
        ]

    def compile(self, kernel_instance: Any) -> Kernel:
        # Kernel Tuner writes a kernel's other files to the working folder.
        source, folders = kernel_instance.kernel_string, [Path.cwd()]
        try:
            self.program = self.queue.compile(
                source, options=self.compiler_options, include_dirs=folders
            )
            kernel = self.program[kernel_instance.name]
        except (CompileError, LaunchError) as error:
            if isinstance(error, LaunchError) or "bytes of __shared__ variables" in str(error):
                raise CompileError(f"{_TOO_MUCH_SHARED}: {error}") from None
            raise
        self.num_regs = kernel.attributes.registers
        return kernel

    def run_kernel(
        self, func: Kernel, gpu_args: Sequence[Any], threads: Any, grid: Any, stream: Any = None
    ) -> None:
        try:
            event = self.queue.launch(func, grid, threads, *gpu_args, shared=self.smem_size)
        except LaunchError as error:
            if min(*grid, *threads) < 1:  # a mistake, which skipping would hide
                raise
            raise LaunchError(f"{_CANNOT_LAUNCH}: {error}") from None
        assert isinstance(event, Event)  # the queue is never capturing
        self.launches[1:] = [event]

    def start_event(self) -> None:
        self.launches.clear()

    def stop_event(self) -> None:
        """The latest launch's own event marks the end."""

    def kernel_finished(self) -> bool:
        return not self.launches or self.launches[-1].done

    def synchronize(self) -> None:
        self.queue.wait()

    def memset(self, allocation: Array, value: int, size: int) -> None:
        self.queue.fill(_bytes_of(allocation)[:size], value)

    def memcpy_dtoh(self, dest: Any, src: Array) -> None:
        dest = _in_memory_order(dest)
        self.queue.copy(dest, src.reshape(dest.shape)).wait()

    def memcpy_htod(self, dest: Array, src: Any) -> None:
        src = _in_memory_order(src)
        self.queue.copy(dest.reshape(src.shape), src)

    def copy_constant_memory_args(self, cmem_args: Mapping[str, Any]) -> None:
        for name, value in cmem_args.items():
            variable, data = (
                self.program.variable(name),
                _in_memory_order(np.asarray(value)).ravel(),
            )
            if not _can_hold(variable.dtype, data.dtype) or data.nbytes > variable.nbytes:
                raise ArgumentError(
                    f"{name} holds {variable.size} of {variable.dtype}, and cmem_args gives it "
                    f"{data.size} of {data.dtype}"
                )
            self.queue.copy(_bytes_of(variable)[: data.nbytes], data.view(np.uint8))

    def copy_shared_memory_args(self, smem_args: Mapping[str, Any]) -> None:
        size = smem_args["size"]
        if not isinstance(size, (int, np.integer)) or size < 0:
            raise ArgumentError(f"the size in smem_args must be a count of bytes, not {size!r}")
        self.smem_size = int(size)

    def copy_texture_memory_args(self, texmem_args: Mapping[str, Any]) -> None:
        raise ArgumentError("texmem_args is not supported: usmrt has no texture references")

    def set_sm_percentage(self, percentage: Any) -> None:
        raise ArgumentError("cuda_sm_percentage is not supported: a kernel has the whole device")


class _Timer(BenchmarkObserver):  # type: ignore[misc]
    """Milliseconds on the device's clock."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def register_configuration(self, params: Any) -> None:
        self.times = []

    def after_finish(self) -> None:
        launches = self.dev.launches
        self.times.append((launches[-1].end_ns - launches[0].start_ns) / 1e6)

    def get_results(self) -> dict[str, Any]:
        times, self.times = self.times, []
        return {"time": statistics.fmean(times), "times": times}


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _can_hold(declared: np.dtype[Any], given: np.dtype[Any]) -> bool:
    """Whether they are made of the same numbers. Bytes may stand for a struct, or for chars."""
    if given.itemsize == 1 and (declared.kind == "V" or declared.itemsize == 1):
        return True
    numbers = _numbers_in(declared)
    return numbers == _numbers_in(given) or any(part.kind == "V" for part in numbers)  # a union


def _numbers_in(dtype: np.dtype[Any]) -> set[np.dtype[Any]]:
    if dtype.names is not None:
        return {part for name in dtype.names for part in _numbers_in(dtype[name].base)}
    if dtype.name == "bfloat16":
        return {np.dtype(np.uint16)}  # as usmrt shows it
    return {np.finfo(dtype).dtype if dtype.kind == "c" else dtype}


def _in_memory_order(array: Any) -> Any:
    """Other back ends hand a kernel a Fortran-ordered array's bytes as they lie."""
    strides = [step for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
    if array.size and len(strides) > 1 and 0 in strides:
        raise ArgumentError(
            f"a broadcast array, with strides {array.strides}, has no order in memory: "
            "use np.ascontiguousarray"
        )
    return array.transpose(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
