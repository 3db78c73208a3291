"""The C twins and the Python methods make the same HIP calls, and refuse the same things."""

import inspect
import itertools
import random

import numpy as np
import pytest

import usmrt
from usmrt import queue
from usmrt.adapters.hip.api import Status
from usmrt.kernels import plan
from usmrt.support import native

from . import programs
from .support import KERNELS, run_python


@pytest.fixture(autouse=True)
def extension_is_built():
    assert native.extension is not None, "the C extension was not built"


class Spy:
    """Logs calls at the table of HIP functions, with handles and addresses made comparable."""

    def __init__(self, monkeypatch, context):
        self.calls = []
        self.context = context
        self.plans = {}
        self.names = {}
        self.counter = itertools.count()
        api = context.devices[0]._adapter._api
        real_launch = api.hipModuleLaunchKernel

        @api.ffi.callback(api.ffi.typeof(real_launch))
        def launch(function, *rest):
            *shape, stream, arguments, _ = rest
            known = self.plans[function]
            values = [
                self.value(
                    param,
                    api.ffi.buffer(api.ffi.cast("char*", arguments[i]), param.dtype.itemsize)[:],
                )
                for i, param in enumerate(known.params)
            ]
            self.calls.append((known.name, shape, self.name(stream), values))
            return real_launch(function, *rest)

        monkeypatch.setattr(api, "hipModuleLaunchKernel", launch)
        # What a poll finds depends on timing, so here it finds nothing.
        monkeypatch.setattr(api, "hipEventQuery", lambda event: int(Status.hipErrorNotReady))
        for name, describe in {
            "hipMemPrefetchAsync": lambda at, n, to, s: (self.address(at), n, to, self.name(s)),
            "hipEventRecord": lambda event, stream: (self.name(event), self.name(stream)),
            "hipStreamWaitEvent": lambda stream, event, _: (self.name(stream), self.name(event)),
        }.items():
            monkeypatch.setattr(api, name, self.logging(name, getattr(api, name), describe))

    def logging(self, name, real, describe):
        def call(*args):
            self.calls.append((name, describe(*args)))
            return real(*args)

        return call

    def name(self, handle):
        if handle not in self.names:
            self.names[handle] = next(self.counter)
        return self.names[handle]

    def address(self, address):
        slab = self.context._runtime.heap.slabs.find(address)
        return slab and (slab.kind, slab.block_size, address - slab.address)

    def value(self, param, data):
        return self.address(int.from_bytes(data, "little")) if param.is_pointer else data


def record(scenario, is_native, **options):
    """The scenario's HIP calls, and how many of its launches took the Python path."""
    with usmrt.Context("cpu", **options) as context, pytest.MonkeyPatch.context() as patch:
        spy = Spy(patch, context)
        in_python = []
        real = queue.plan_for
        patch.setattr(queue, "plan_for", lambda *args: in_python.append(1) or real(*args))
        queues = [usmrt.Queue(context=context, in_order=order) for order in (True, False)]
        for q in [] if is_native else queues:
            q._native = None
        program = queues[0].compile(KERNELS)
        for name in program.kernels:
            each = program[name]._plan(context.devices[0])
            spy.plans[each.function.handle] = each
        scenario(queues, program)
        for q in queues:
            q.wait()
        return spy.calls, len(in_python), context.stats


def compare(scenario, **options):
    native_calls, declined, native_stats = record(scenario, True, **options)
    python_calls, launches, python_stats = record(scenario, False, **options)
    assert native_calls == python_calls
    assert native_stats == python_stats
    return declined, launches


@pytest.mark.parametrize("prefetch", ["needed", "always", "never"])
@pytest.mark.parametrize("queue_choices", [(0,), (1,), (0, 0, 1)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed, queue_choices, prefetch):
    def scenario(queues, program):
        chance = random.Random(seed)
        arrays, kept = programs.starting_arrays(queues[0]), []
        for command in programs.random_program(seed, 150, ("add_through",)):
            q = queues[queue_choices[command.queue % len(queue_choices)]]
            event = command.on_queue(q, program, arrays)
            luck = chance.randrange(12)
            if luck == 0:
                kept.append(event)
            elif luck == 1:
                kept[:] = [arrays[chance.randrange(3)].numpy()]
            elif luck == 2:
                arrays[chance.randrange(3)][0] = 1
            elif luck == 3:
                q.wait()
            del event

    declined, launches = compare(scenario, prefetch=prefetch)
    assert declined < launches * (0.25 if queue_choices == (0,) else 0.8)


def test_many_independent_launches_take_the_same_streams():
    def scenario(queues, program):
        arrays = [queues[1].zeros(4, np.uint32) for _ in range(21)]
        for turn in range(5):
            for a in arrays[turn:]:
                queues[1].parallel_for(program["add"], 4, a, 4, 1)
            queues[1].launch(program["count"], 1, 1)

    declined, launches = compare(scenario)
    assert declined < launches / 4


@pytest.mark.parametrize("which", [0, 1])
def test_any_order_launches_take_the_same_streams(which):
    def scenario(queues, program):
        q = queues[which]
        for _ in range(3):
            arrays = [q.zeros(4, np.uint32, "device") for _ in range(11)]
            for turn in range(6):
                for a in arrays[turn:]:
                    q.launch(program["add"], 1, 4, a, 4, 1, any_order=True)
                q.launch(program["add"], 1, 4, arrays[0], 4, 1)
                if turn % 3 == 0:
                    q.wait()

    declined, launches = compare(scenario)
    assert declined < launches / 2


VALUES = [
    *(
        sign * 2**bits + step
        for sign in (1, -1)
        for bits in (7, 8, 16, 31, 63, 64)
        for step in (-1, 0)
    ),
    *(0, 1, 2, True, 2.0, 2.5, 1e39, -1e39, 3.4028235e38, float("inf"), 10**400, None, "1", 1j),
    *(np.int8(-3), np.uint16(9), np.int32(7), np.uint64(2**63), np.int64(-1), np.bool_(True)),
    *(np.float32(1.5), np.float64(2.5), np.float16(0.5)),
]


def test_scalars_are_converted_or_refused_alike():
    refusals = []

    def scenario(queues, program):
        out, refused = queues[0].zeros(8), []
        for position, value in itertools.product(range(8), VALUES):
            args = [value if i == position else 1 for i in range(8)]
            try:
                queues[0].launch(program["scalars"], 1, 1, out, *args)
            except usmrt.ArgumentError as error:
                refused.append(str(error))
        refusals.append(refused)

    declined, launches = compare(scenario)
    assert refusals[0] == refusals[1]
    assert 0 < len(refusals[0]) < declined < launches


def test_shapes_are_taken_or_refused_alike():
    extents = [
        1,
        0,
        -1,
        1024,
        1025,
        2**31,
        2**64,
        (2, 3),
        (1, 1, 65),
        (1, 70000),
        (),
        (1,) * 4,
        1.0,
    ]
    refusals = []

    def scenario(queues, program):
        refusals.append([])
        cases = [(e, 1, 0) for e in extents] + [(1, e, 0) for e in extents]
        for grid, block, shared in [*cases, (1, 1, 64), (1, 1, -1), (1, 1, 1 << 20)]:
            try:
                queues[0].launch(program["add"], grid, block, None, 0, 0, shared=shared)
            except usmrt.LaunchError as error:
                refusals[-1].append(str(error))

    declined, launches = compare(scenario)
    assert refusals[0] == refusals[1]
    assert len(refusals[0]) == declined < launches


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_allocations_get_the_same_blocks(kind):
    def addresses(allocate):
        chance, live, found = random.Random(1), [], []
        with usmrt.Context("cpu") as context:
            q = usmrt.Queue(context=context)
            for _ in range(500):
                live.append(allocate(q, chance.choice([3, (3, 5), 5000, 0]), np.float32))
                slab = context._runtime.heap.slabs.find(live[-1].device_ptr)
                found.append((live[-1].shape, slab and live[-1].device_ptr - slab.address))
                if chance.random() < 0.7:
                    del live[chance.randrange(len(live))]
            return found, context.stats

    twin = getattr(usmrt.Queue, f"malloc_{kind}")
    assert addresses(twin) == addresses(lambda q, *request: q._malloc(kind, *request))


def test_a_driver_s_refusal_is_raised_and_the_queue_goes_on(monkeypatch):
    q = usmrt.Queue(context=usmrt.Context("cpu"))
    add, a = q.compile(KERNELS)["add"], q.zeros(1, np.uint32)
    q.launch(add, 1, 1, a, 1, 1)
    each = add._plan(q.device)
    with monkeypatch.context() as patch:
        patch.setattr(each, "max_shared", 1 << 30)
        patch.setattr(each, "table", plan.Plan._native_table(each))
        with pytest.raises(usmrt.LaunchError, match="hipModuleLaunchKernel"):
            q.launch(add, 1, 1, a, 1, 1, shared=1 << 29)
    q.launch(add, 1, 1, a, 1, 1)
    assert a[0] == 2


def test_twins_keep_their_documentation():
    assert "any_order" in inspect.signature(usmrt.Queue.launch).parameters
    assert "dynamic shared memory" in usmrt.Queue.launch.__doc__


def test_usmrt_works_without_the_extension():
    result = run_python(
        """
        import sys, pathlib
        sys.modules["usmrt._native"] = None
        import usmrt
        q = usmrt.Queue()
        a = q.zeros(4, "u4")
        q.parallel_for(q.compile(pathlib.Path(sys.argv[1]))["add"], 4, a, 4, 7)
        print(usmrt.support.native.extension, a.numpy())
        """,
        KERNELS,
    )
    assert result.stdout == "None [7 7 7 7]\n", result.stderr
