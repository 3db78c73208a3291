"""How work is divided on a device, and the kernels that were compiled for a queue."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from importlib import resources
from typing import Any, NamedTuple, TypeVar

from .. import ArgumentError, CompileError, Context, Device, Program, Queue

Plan = TypeVar("Plan")

_MOST_PLANS = 256  # a loop can make expressions without end, and each is a loaded program


class Geometry(NamedTuple):
    threads: int  # in a block
    lanes: int  # in a warp
    least_chunk: int  # elements; fewer are not worth a block of their own
    most_blocks: int

    def split(self, n: int, tile: int) -> tuple[int, int]:
        """The number of blocks, and the length of their chunks: a whole number of tiles."""
        chunk = -(-max(self.least_chunk, -(-n // self.most_blocks)) // tile) * tile
        return -(-n // chunk) or 1, chunk


def geometry_of(device: Device) -> Geometry:
    if device.platform == "cpu":
        # Not by the number of cores, so that floats give the same bits with any number of them.
        return Geometry(threads=1, lanes=1, least_chunk=1 << 16, most_blocks=1 << 10)
    return gpu_geometry(device)


def gpu_geometry(device: Device) -> Geometry:
    return Geometry(256, device.warp_size, 1 << 13, most_blocks=16 * device.compute_units)


# By the queue's id, which is quicker than a weak key. A program holds its context, so a table for
# each context would keep that alive for ever.
_plans: dict[int, dict[Hashable, Any]] = {}
_programs: weakref.WeakValueDictionary[tuple[weakref.ref[Context], Device, str], Program] = (
    weakref.WeakValueDictionary()
)


def plan_for(q: Queue, make: Callable[..., Plan], *key: Hashable) -> Plan:
    """`make(q, *key)`, remembered while the queue lives."""
    plan: Plan
    try:
        plan = _plans[id(q)][make, key]
    except KeyError:
        pass
    else:
        return plan
    if id(q) not in _plans:
        weakref.finalize(q, _plans.pop, id(q), None).atexit = False
    plans = _plans.setdefault(id(q), {})
    if len(plans) >= _MOST_PLANS:
        plans.clear()
    plan = plans[make, key] = make(q, *key)
    return plan


def source_of(geometry: Geometry, declarations: str, *files: str) -> str:
    parts = ["#include <string.h>"]
    parts += ["#include <hip/hip_fp16.h>"] * ("__half" in declarations)
    parts += ["#include <hip/hip_bf16.h>"] * ("__hip_bfloat16" in declarations)
    parts += [_text("complex")] * ("Complex<" in declarations)
    parts += [
        declarations,
        f"#define THREADS {geometry.threads}",
        f"#define LANES {geometry.lanes}",
    ]
    return "\n".join([*parts, *map(_text, ("common", *files))])


def compiled(q: Queue, geometry: Geometry, declarations: str, *files: str) -> Program:
    """The kernels of these files. The queues of a context share them while any has them."""
    source = source_of(geometry, declarations, *files)
    key = weakref.ref(q.context), q.device, source
    program = _programs.get(key)
    if program is None:
        program = _programs[key] = q.compile(source)
    return program


def function(signature: str, name: str, expression: str) -> str:
    """A device function that returns a user's expression. Its errors are on line 1 of `name`."""
    return f'__device__ inline {signature} {{ return (\n#line 1 "{name}"\n{expression}\n\n); }}'


def require_text(name: str, expression: object, wanted: str) -> None:
    if not isinstance(expression, str):
        raise ArgumentError(f"{name} must be {wanted}, not {type(expression).__name__}")


def quoting(error: CompileError, name: str, expression: str, wanted: str) -> CompileError:
    if not error.log:  # there is no compiler, and the expression is not to blame
        return error
    return CompileError(
        f"{name} `{expression}` does not compile as {wanted}", error.log, error.excerpt
    )


def _text(name: str) -> str:
    text = (resources.files(__package__) / "kernels" / f"{name}.hip").read_text("utf-8")
    return f'#line 1 "{name}.hip"\n{text}'
