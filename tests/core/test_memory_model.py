"""Random programs of allocations, views, pointer stores, launches and frees, against NumPy."""

import ctypes
import gc
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.errors import FlakyFailure
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import usmrt
from usmrt.memory import pool

from .stand_in import LateDevice
from .support import KERNELS, checked_context

numbers = st.integers(0, 2**16)
amounts = st.integers(1, 1000)
sizes = st.sampled_from([1, 7, 100, 1500, 40_000])
kinds = st.sampled_from(["shared", "shared", "shared", "device", "host"])
has_arrays = precondition(lambda self: self.arrays)
has_views = precondition(lambda self: self.views)


@dataclass
class Twin:
    real: object
    model: np.ndarray


def same_memory(first, second):
    return (first if first.base is None else first.base) is (
        second if second.base is None else second.base
    )


class Machine(RuleBasedStateMachine):
    def __init__(self, make_context):
        super().__init__()
        self.context = make_context()
        self.queues = [
            usmrt.Queue(device, context=self.context, in_order=in_order)
            for device in self.context.devices
            for in_order in (True, False)
        ]
        self.program = self.queues[0].compile(KERNELS)
        self.span = self.program.struct("Span")
        self.arrays, self.views, self.tables = [], [], []

    def queue(self, choice):
        return self.queues[choice % len(self.queues)]

    def part(self, choice, cut):
        twin = self.arrays[choice % len(self.arrays)]
        if cut % 3 == 0:
            return twin
        start = cut % twin.model.size
        stop = start + 1 + cut * 7 % (twin.model.size - start)
        return Twin(twin.real[start:stop], twin.model[start:stop])

    def wait(self):
        for q in self.queues:
            q.wait()

    @initialize()
    def begin(self):
        for size in (7, 1500):
            self.allocate(size, "shared", size)

    @rule(size=sizes, kind=kinds, q=numbers)
    def allocate(self, size, kind, q):
        model = np.arange(size, dtype=np.uint32) * (q % 2)
        queue = self.queue(q // 2)
        real = queue.asarray(model, kind) if q % 2 else queue.zeros(size, np.uint32, kind)
        self.arrays.append(Twin(real, model))

    @has_arrays
    @rule(a=numbers, cut=numbers, q=numbers, amount=amounts, way=st.integers(0, 3))
    def launch(self, a, cut, q, amount, way):
        part, queue = self.part(a, cut), self.queue(q)
        n = part.model.size
        if way == 0:
            queue.parallel_for(self.program["scale"], n, part.real, n, amount)
            part.model *= 3
        elif way == 1:
            queue.parallel_for(self.program["add_to_span"], n, self.span(part.real, n), amount)
        else:
            pointer = part.real if way == 2 else part.real.device_ptr
            queue.parallel_for(self.program["add"], n, pointer, n, amount)
        part.model += amount

    @has_arrays
    @rule(a=numbers, b=numbers, cut=numbers, q=numbers, is_copy=st.booleans())
    def combine(self, a, b, cut, q, is_copy):
        source, target = self.part(a, cut), self.part(b, cut // 3)
        n = min(source.model.size, target.model.size)
        if np.shares_memory(source.model[:n], target.model[:n]):
            return
        if is_copy:
            self.queue(q).copy(target.real[:n], source.real[:n])
            target.model[:n] = source.model[:n]
        else:
            self.queue(q).parallel_for(self.program["mix"], n, source.real[:n], target.real[:n], n)
            target.model[:n] = target.model[:n] * 5 + source.model[:n]

    @has_arrays
    @rule(a=numbers, cut=numbers, q=numbers, value=amounts, way=st.integers(0, 4))
    def write(self, a, cut, q, value, way):
        part = self.part(a, cut)
        key = [..., slice(None, None, 2), -1, ..., ...][way]
        if way == 3:
            self.queue(q).fill(part.real, value)
        elif way == 4:
            self.queue(q).copy(part.real, np.full_like(part.model, value))
        else:
            part.real[key] = value
        part.model[key] = value

    @has_arrays
    @rule(a=numbers, cut=numbers, q=numbers, way=st.integers(0, 2))
    def read(self, a, cut, q, way):
        part = self.part(a, cut)
        if way == 0:
            assert part.real[-1] == part.model[-1]
            return
        result = part.real.to_host() if way == 1 else np.empty_like(part.model)
        if way == 2:
            self.queue(q).copy(result, part.real).wait()
        np.testing.assert_array_equal(result, part.model)

    @has_arrays
    @rule(a=numbers, cut=numbers)
    def open_view(self, a, cut):
        part = self.part(a, cut)
        if part.real.kind != "device":
            self.views.append(Twin(part.real.numpy(), part.model))
            np.testing.assert_array_equal(self.views[-1].real, part.model)

    @has_views
    @rule(v=numbers, value=amounts)
    def use_view(self, v, value):
        view = self.views[v % len(self.views)]
        self.wait()
        np.testing.assert_array_equal(view.real, view.model)
        view.real[...] = view.model[...] = value

    @has_views
    @rule(v=numbers)
    def drop_view(self, v):
        del self.views[v % len(self.views)]

    @has_arrays
    @rule(a=numbers, value=amounts)
    def use_raw_pointer(self, a, value):
        twin = self.part(a, 0)
        if twin.real.kind != "device" and value % 4 == 0:
            cell = ctypes.c_uint32.from_address(twin.real.ptr)
            self.wait()
            assert cell.value == twin.model[0]
            cell.value = twin.model[0] = value

    @has_arrays
    @rule(t=numbers, a=numbers, cut=numbers)
    def store_pointer(self, t, a, cut):
        if t % 4 == 0 or not self.tables:
            self.tables.append(Twin(self.queue(t).zeros(3, self.span), [None] * 3))
        table, part = self.tables[t % len(self.tables)], self.part(a, cut)
        table.real[t % 3] = self.span(part.real, part.model.size)
        table.model[t % 3] = part.model

    @precondition(lambda self: self.tables)
    @rule(t=numbers, q=numbers, amount=amounts)
    def launch_indirect(self, t, q, amount):
        table = self.tables[t % len(self.tables)]
        self.queue(q).launch(self.program["add_through"], 1, 32, table.real, 3, amount)
        for model in table.model:
            if model is not None:
                model += amount

    @has_arrays
    @rule(a=numbers, is_explicit=st.booleans())
    def drop(self, a, is_explicit):
        """A table that points to a dropped array keeps it; one to a freed array must go."""
        twin = self.arrays.pop(a % len(self.arrays))
        if is_explicit:
            twin.real.free()
            self.tables = [
                table
                for table in self.tables
                if not any(m is not None and same_memory(m, twin.model) for m in table.model)
            ]

    @has_arrays
    @rule(a=numbers, q=numbers)
    def housekeep(self, a, q):
        if q % 2:
            self.queue(a).prefetch(self.part(a, q).real)
        else:
            self.context.trim()

    def teardown(self):
        try:
            self.wait()
            if sys.exception():  # a rule has failed, and that is the error to report
                return
            for twin in self.views:
                np.testing.assert_array_equal(twin.real, twin.model)
            for twin in self.arrays:
                np.testing.assert_array_equal(twin.real.to_host(), twin.model)
        finally:
            self.context.close()


def explore(make_context, examples=60):
    options = settings(
        max_examples=examples,
        stateful_step_count=50,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(lambda: Machine(make_context), settings=options)
    except FlakyFailure as flaky:  # a race with a kernel need not repeat, and is a failure anyway
        raise flaky.exceptions[0] from flaky
    gc.collect()


def two_copies():
    return usmrt.Context(LateDevice(has_mirrors=True))


@pytest.fixture
def small_slabs(monkeypatch):
    """The stand-in copies every slab around every command."""
    monkeypatch.setattr(pool, "SLAB_BYTES", 1 << 16)


@pytest.fixture
def needs_managed_checks():
    if not {"check", "managed_memory"} <= usmrt.Device().capabilities:
        pytest.skip("a lost atomic shows only in check mode, on managed memory")


@pytest.mark.parametrize("prefetch", ["needed", "always"])
def test_matches_the_model_in_check_mode(prefetch):
    explore(lambda: checked_context(prefetch=prefetch), 60 if prefetch == "needed" else 15)


def test_matches_the_model_on_the_native_path():
    explore(usmrt.Context, 40)


def test_matches_the_model_when_allocations_share_pages(monkeypatch):
    monkeypatch.setattr(pool, "PRIVATE_PAGES", 0)
    explore(checked_context, 40)


def test_matches_the_model_on_two_devices():
    if len(cpus := [d for d in usmrt.devices() if d.platform == "cpu"]) < 2:
        pytest.skip("needs USMRT_CPU_DEVICES=2")
    explore(lambda: checked_context(cpus), 40)


def test_matches_the_model_when_commands_run_late():
    explore(lambda: usmrt.Context(LateDevice()), 40)


@pytest.mark.usefixtures("small_slabs")
def test_matches_the_model_under_runtime_migration():
    explore(two_copies, 100)
