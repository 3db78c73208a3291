"""select: count, scan the counts, and store."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import Array, CompileError, DeviceError, Node, Program, Queue
from . import elements, operands, programs, staging
from .elements import DType
from .folding import scan

_CONDITION = "a C++ expression in x"


def select(q: Queue, a: Array, condition: str, *, depends_on: Any = ()) -> Array:
    """The elements of `a`, in order, for which a C++ expression in `x` holds.

    It waits until they are counted, to size the result, so it cannot be captured.
    """
    operands.require_queue(q)
    operands.require_array("a", a)
    programs.require_text("condition", condition, _CONDITION)
    geometry, program = programs.plan_for(q, _compile, condition, a.dtype)
    n, threads = a.size, geometry.threads
    blocks, chunk = geometry.split(n, threads)
    ends = q.malloc_device(blocks * threads // geometry.lanes, np.uint64)
    source = staging.readable(q, a, depends_on)
    counted = q.launch(
        program["select_count"], blocks, threads, source, n, chunk, ends,
        depends_on=depends_on, indirect=False,
    )  # fmt: skip
    if isinstance(counted, Node):
        raise DeviceError("select cannot be captured: the size of its result depends on the data")
    scan(q, ends, out=ends)
    out = operands.allocate_like(q, a, int(ends[-1]), a.dtype)
    q.launch(program["select_store"], blocks, threads, source, n, chunk, ends, out, indirect=False)
    return out


def declarations(condition: str, element: DType) -> str:
    types = elements.declare(Element=element, T=elements.arithmetic(element))
    return f"{types}\n{programs.function('bool holds(const T x)', 'condition', condition)}"


def _compile(q: Queue, condition: str, element: DType) -> tuple[programs.Geometry, Program]:
    geometry, source = programs.geometry_of(q.device), declarations(condition, element)
    try:
        return geometry, programs.compiled(q, geometry, source, "select")
    except CompileError as error:
        wanted = f"{_CONDITION}, for {element}"
        raise programs.quoting(error, "condition", condition, wanted) from None
