"""A loaded kernel's atomics on memory that another library or context owns."""

import ctypes

import numpy as np
import pytest

import usmrt
from usmrt.adapters.hip.adapter import HipAdapter

from . import raw_hip
from .machine import NAME, only_on
from .test_atomics import EXACT, UNTOUCHED
from .test_residency import FOREIGN

CASES = [
    *(("managed", way) for way in ("straight", "imported", "graph", "table")),
    *(("pinned", way) for way in ("straight", "table")),
    *((kind, "straight") for kind in ("device", "coarse managed", "coarse pinned")),
]


class Theirs:
    """Says only that it is on the GPU, as a library with a managed allocator does."""

    def __init__(self, kind, start):
        self.pointer = raw_hip.allocate(kind.replace("coarse managed", "managed"))
        if kind == "coarse managed":
            raw_hip.advise(self.pointer, raw_hip.COARSE_GRAIN)
        self.start = start
        self.copy(self.pointer, ctypes.c_void_p(start.ctypes.data))

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.start.shape, "typestr": self.start.dtype.str}
        return {"version": 3, "data": (self.pointer.value, False), "stream": 1, **layout}

    def copy(self, destination, source):
        raw_hip.call("hipMemcpy", destination, source, ctypes.c_size_t(self.start.nbytes), 4)

    def values(self):
        values = np.empty_like(self.start)
        self.copy(ctypes.c_void_p(values.ctypes.data), self.pointer)
        return values.tolist()


def load(q):
    return q.load(raw_hip.code_object(FOREIGN), FOREIGN)


@only_on("single", "unlinked-pair", "no-hmm")
@pytest.mark.parametrize(("kind", "way"), CASES if NAME == "single" else CASES[:1])
@pytest.mark.filterwarnings("always::usmrt.HostAtomicsWarning")
def test_there_is_a_warning_exactly_when_atomics_are_lost(kind, way, recwarn):
    cases = [("min_and_xor", np.uint32(UNTOUCHED), EXACT), ("add_reals", np.float32([0]), [16])]
    for name, start, exact in cases[:1] if way == "table" else cases:
        theirs = Theirs(kind, start)
        with usmrt.Context("amd") as context:
            q = usmrt.Queue(context=context)
            program = load(q)
            array = theirs if way == "straight" else usmrt.from_dlpack(theirs, q)
            if way == "table":
                q.launch(program["through"], 1, 16, q.asarray([array], "device"))
            elif way == "graph":
                with q.capture() as graph:
                    q.launch(program[name], 1, 16, array)
                q.replay(graph)
            else:
                q.launch(program[name], 1, 16, array)
            q.wait()
        prefetch_suffices = name == "min_and_xor" and NAME == "single"
        is_lost = kind == "pinned" or (
            kind == "managed" and NAME != "no-hmm" and not prefetch_suffices
        )
        assert (theirs.values() != exact) == is_lost
        assert [each.category for each in recwarn] == [usmrt.HostAtomicsWarning] * is_lost
        recwarn.clear()


@only_on("single")
def test_another_contexts_shared_memory_is_prefetched_for_each_launch(q):
    program = load(q)
    with usmrt.Context("amd") as other:
        theirs = usmrt.Queue(context=other).zeros(2, np.uint32)
        view = theirs.numpy()
        pair = usmrt.from_dlpack(theirs, q)
        for _ in range(2):
            view[:] = UNTOUCHED
            q.launch(program["min_and_xor"], 1, 16, pair).wait()
            assert view.tolist() == EXACT
        with pytest.warns(usmrt.HostAtomicsWarning, match="another library or context"):
            q.launch(program["add_reals"], 1, 16, pair.view(np.float32)).wait()


@only_on("single")
def test_the_runtime_is_asked_only_for_kernels_that_need_it(q, monkeypatch):
    asked = []
    monkeypatch.setattr(HipAdapter, "foreign_memory", lambda *request: asked.append(request[2:]))
    program, theirs = load(q), Theirs("managed", np.uint32(UNTOUCHED))
    q.launch(program["add_integers"], 1, 16, theirs)
    q.launch(program["min_and_xor"], 1, 16, q.zeros(2, np.uint32, "device"))
    assert asked == []
    q.launch(program["min_and_xor"], 1, 16, theirs).wait()  # as under an adapter that cannot say
    assert asked == [(theirs.pointer.value, 8)]
