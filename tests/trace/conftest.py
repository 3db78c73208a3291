import json

import numpy as np
import pytest

import usmrt

SOURCE = """
__global__ void add(int* out, int amount) { atomicAdd(out, amount); }
__global__ void assign(int* out, const int* in) { *out = *in; }
__global__ void fail() { __builtin_trap(); }
__global__ void hold(const volatile int* gate, int* out) {
    while (!*gate) {}
    *out = 1;
}
template <class T, int N> __global__ void put(T* out) { *out = N; }
"""


class Rig:
    """A traced context on the CPU, with a queue, a program and a counter."""

    def __init__(self, sink, **options):
        self.context = usmrt.Context(options.pop("devices", "cpu"), trace=sink, **options)
        self.q = self.queue()
        self.program = self.q.compile(SOURCE)
        self.counter = self.cell()
        self.gates = []

    def queue(self, device=None, **options):
        return usmrt.Queue(device, context=self.context, **options)

    def cell(self):
        """Host memory, so that no copy or prefetch joins the trace."""
        return self.q.zeros(1, np.int32, kind="host")

    def launch(self, name, *args, q=None, **options):
        return (q or self.q).launch(self.program[name], 1, 1, *args, **options)

    def add(self, times=1, q=None):
        for _ in range(times):
            event = self.launch("add", self.counter, 1, q=q)
        return event

    def hold(self, out, q=None):
        """Starts a kernel that runs until the function that this gives is called."""
        gate = self.cell()
        view = gate.numpy()
        self.gates.append(view)
        self.launch("hold", gate, out, q=q)
        return lambda: view.fill(1)


@pytest.fixture
def rig():
    made = []

    def make(sink, **options):
        made.append(Rig(sink, **options))
        return made[-1]

    yield make
    for each in made:
        for gate in each.gates:
            gate.fill(1)
        each.context.close()


def events_in(path, phase="X"):
    return [event for event in json.loads(path.read_bytes())["traceEvents"] if event["ph"] == phase]
