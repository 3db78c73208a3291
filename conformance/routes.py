"""The ways in which a pointer can reach a kernel.

Each takes a queue, the basic kernels and a counter. It gives a function that launches
`THREADS` threads, each adding 1 to the counter's first element.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import usmrt

from .support import BLOCK, GRID

Launch = Callable[[], Any]


def _launcher(q: usmrt.Queue, kernel: usmrt.Kernel, argument: Any, **how: Any) -> Launch:
    return functools.partial(q.launch, kernel, GRID, BLOCK, argument, **how)


def _linked_list(q: usmrt.Queue, k: Any, counter: usmrt.Array) -> Launch:
    Node = k.program.struct("Node")
    head = counter[:4].view(Node)
    for kind in ("shared", "device", "shared"):
        head = q.asarray([Node(next=head)], kind)
    return _launcher(q, k.count_last, head)


def _narrowed(q: usmrt.Queue, k: Any, counter: usmrt.Array) -> Launch:
    return _launcher(q, k.count_through, q.asarray([counter]), indirect=[counter])


def _table_of_integers(q: usmrt.Queue, k: Any, counter: usmrt.Array) -> Launch:
    addresses = q.asarray(np.array([counter.device_ptr], np.uint64))
    return _launcher(q, k.count_through, addresses)


ROUTES: dict[str, Callable[[usmrt.Queue, Any, usmrt.Array], Launch]] = {
    "array": lambda q, k, c: _launcher(q, k.count, c),
    "address": lambda q, k, c: _launcher(q, k.count, c.device_ptr),
    "struct": lambda q, k, c: _launcher(q, k.count_target, k.program.struct("Target")(1, c)),
    "table": lambda q, k, c: _launcher(q, k.count_through, q.asarray([c])),
    "device table": lambda q, k, c: _launcher(q, k.count_through, q.asarray([c], "device")),
    "integer table": _table_of_integers,
    "void": lambda q, k, c: _launcher(q, k.count_through_void, q.asarray([c])),
    "list": _linked_list,
    "narrowed": _narrowed,
    "declared": lambda q, k, c: _launcher(q, k.count_at, c.device_ptr, indirect=True),
}
