"""How each instruction is written in C++, by its name."""

from ..writer import Operation
from . import arithmetic, atomics, composites, conversions, groups, memory, opencl_std, output

OPERATIONS: dict[str, Operation] = {
    **arithmetic.OPERATIONS,
    **atomics.OPERATIONS,
    **composites.OPERATIONS,
    **conversions.OPERATIONS,
    **groups.OPERATIONS,
    **memory.OPERATIONS,
    **opencl_std.OPERATIONS,
    **output.OPERATIONS,
}
