"""A thin rig over the adapter, so that these tests see the CPU platform with no core between."""

import ctypes
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from usmrt import compiler
from usmrt.adapter import Launch
from usmrt.adapters import hip

PATIENCE = 60  # seconds; only a hang takes this long


class Module:
    def __init__(self, rig, source, options):
        self.rig = rig
        self.source = compiler.Source.load(source, options)
        self.build = compiler.build(self.source, rig.toolchain)
        self.handle = rig.adapter.load_module(0, self.build.image.code)

    def function(self, name):
        return self.rig.adapter.function(0, self.handle, self.build.image.symbols[name])

    def variable(self, name):
        return self.rig.adapter.variable(0, self.handle, self.build.image.symbols[name])

    def command(self, name, grid, block, *arguments, shared=0):
        params = self.build.kernels[name].params
        layout = np.dtype([(param.name, param.dtype) for param in params], align=True)
        values = [item.ctypes.data if isinstance(item, np.ndarray) else item for item in arguments]
        offsets = tuple(layout.fields[param.name][1] for param in params)
        packed = np.array(tuple(values), layout).tobytes()
        grid, block = ((*np.atleast_1d(shape).tolist(), 1, 1)[:3] for shape in (grid, block))
        return Launch(name, self.function(name).handle, grid, block, shared, packed, offsets)

    def launch(self, *launch, stream=None, shared=0):
        self.rig.enqueue(self.command(*launch, shared=shared), stream)

    def run(self, *launch, shared=0):
        self.launch(*launch, shared=shared)
        self.rig.wait()


class Rig:
    def __init__(self, check):
        self.adapter = hip.load("cpu")
        self.check = check
        self.toolchain = self.adapter.toolchain(0, check)
        self._streams, self._memory = [], []
        self.stream = self.new_stream()

    def new_stream(self):
        self._streams.append(self.adapter.create_stream(0))
        return self._streams[-1]

    def compile(self, source, options=()):
        return Module(self, source, options)

    def slab(self, nbytes, memory="managed"):
        self._memory.append((memory, self.adapter.allocate(0, memory, nbytes)))
        return self._memory[-1][1]

    def array_at(self, address, count, dtype=np.int32):
        nbytes = count * np.dtype(dtype).itemsize
        if self.check:
            self.adapter.describe_allocation(address, nbytes, True)
            ctypes.memset(address, 0, nbytes)
        return np.frombuffer((ctypes.c_char * nbytes).from_address(address), dtype)

    def zeros(self, count, dtype=np.int32, memory="pinned"):
        return self.array_at(self.slab(count * np.dtype(dtype).itemsize, memory), count, dtype)

    def enqueue(self, command, stream=None):
        self.adapter.enqueue(0, stream or self.stream, command)

    def mark(self, stream=None, timed=False):
        event = self.adapter.create_event(0, timed)
        self.adapter.record_event(0, stream or self.stream, event)
        return event

    def is_idle(self, stream=None, timeout=0):
        event = self.mark(stream)
        try:
            return self.adapter.wait_event(0, event, timeout)
        finally:
            self.adapter.destroy_event(0, event)

    def wait(self, stream=None):
        assert self.is_idle(stream, PATIENCE)

    def close(self):
        for stream in self._streams:
            self.wait(stream)
            self.adapter.destroy_stream(0, stream)
        for memory, address in self._memory:
            self.adapter.free(0, memory, address)


@pytest.fixture(scope="module")
def rig():
    made = Rig(check=False)
    yield made
    made.close()


@pytest.fixture(scope="module")
def checked():
    made = Rig(check=True)
    yield made
    made.close()


@pytest.fixture
def run_python():
    """Runs a script in a new process, in which `Rig` and `np` are defined."""

    def run(script, **environment):
        preamble = f"import runpy, numpy as np\nRig = runpy.run_path({__file__!r})['Rig']\n"
        result = subprocess.run(
            [sys.executable, "-c", preamble + textwrap.dedent(script)],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=4 * PATIENCE,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run
