"""Keeps the lanes of a warp in step at volatile accesses, for source that counts on it.

AMD's hardware runs a warp's lanes together, so older kernels pass values through `volatile`
memory with no barrier. Here each such access first waits for the rest of the warp. That costs a
kernel its loops and hides what is a race on NVIDIA's GPUs, so it has to be asked for.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...compiler.parsing import Cursor, Kind, descendants, is_builtin, kind_of
from ...errors import CompileError
from ...signature import Unit
from .lowering import Edit, edited
from .splitter.program import Program
from .splitter.reader import operator_of
from .splitter.syntax import Unsplittable


def keep_in_step(text: str, unit: Unit, macros: Mapping[str, str]) -> str:
    """`text` is the unit's own, preprocessed. Its lines stay where they are."""
    names = [kernel.name for kernel in unit.kernels]
    program = Program(text, names, unit.options, macros)
    spans: set[tuple[int, int]] = set()
    for index, name in enumerate(names):
        try:
            spans.update(_volatile_accesses(program, program.kernel(index)))
        except Unsplittable as reason:
            raise CompileError(f"cannot keep the warps of {name} in step: {reason}") from None
    openings = [Edit(start, start, "usmrt_in_step(") for start, _ in spans]
    closings = [Edit(end, end, ")") for _, end in spans]
    return edited(text, openings + closings)


def _volatile_accesses(program: Program, kernel: Cursor) -> Iterator[tuple[int, int]]:
    reached = program.reach.of(kernel)
    if reached.is_in_doubt:  # an access might be missed
        problems = [f" ({problem.message})" for problem in program.tree.problems[:1]]
        raise Unsplittable(f"it runs code that libclang cannot follow{''.join(problems)}")
    for declaration in reached.uses:
        if is_builtin(declaration):
            continue
        for cursor in filter(_is_volatile_access, descendants(declaration)):
            yield cursor.extent.start.offset, cursor.extent.end.offset


def _is_volatile_access(cursor: Cursor) -> bool:
    kind = kind_of(cursor)
    if kind == Kind.MEMBER_REF_EXPR:
        is_object = cursor.referenced is not None and not cursor.referenced.is_bitfield()
    else:
        is_object = kind in (Kind.ARRAY_SUBSCRIPT_EXPR, Kind.DECL_REF_EXPR)
    if not is_object and operator_of(cursor) != "u*":
        return False
    accessed = cursor.type.get_canonical()
    return bool(accessed.is_volatile_qualified()) and accessed.get_array_size() < 0
