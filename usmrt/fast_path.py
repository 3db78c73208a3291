"""Puts the C twins of `Queue`'s hottest methods in front of the Python ones.

The extension reads the same objects as the Python code, through their `__slots__`. Whatever it
does not recognise, every error included, it hands to the Python method before changing anything.
"""

from __future__ import annotations

import inspect
from typing import Any

from . import scheduler
from .arrays import array, region
from .kernels import kernel, plan
from .memory import block, ordering, pool, stats
from .queue import Queue
from .streams import event, lane
from .streams.timeline import Timeline
from .support.native import extension

_METHODS = ("launch", "parallel_for", "malloc_shared", "malloc_device", "malloc_host")


def install() -> None:
    if extension is None:
        return
    classes = (
        Queue, Timeline, array.Array, block.Access, block.Allocation, block.Block,
        block.Placement, block.SizeClass, block.Slab, event.Event, kernel.Kernel, lane.Lane,
        ordering.History, plan.Plan, pool.Layout, pool.Pool, region.Region,
        scheduler.Scheduler, stats.Stats,
    )  # fmt: skip
    by_name = {cls.__name__: cls for cls in classes}
    extension.configure(by_name, ordering.add_access, scheduler.COMPUTE_LANES)
    for name in _METHODS:
        _replace(Queue, name, name)
    _replace(block.Allocation, "release", "__del__")


def _replace(cls: type, name: str, attribute: str) -> None:
    method = getattr(cls, name)
    setattr(cls, attribute, extension.twin(cls, name, method, _documentation(method)))


def _documentation(method: Any) -> str:
    """In the form from which `help` and `inspect` read a C function's signature."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(method).parameters.values()
    ]
    signature = str(inspect.Signature(parameters)).replace("(self", "($self")
    return f"{method.__name__}{signature}\n--\n\n{inspect.getdoc(method)}"
