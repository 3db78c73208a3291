"""The built-in variables, in terms of HIP's indices and the launch's `range`."""

from __future__ import annotations

from .grammar import BUILT_INS, Decoration
from .instructions import Instruction
from .refusals import Unserved

_GROUP = "(blockIdx.{axis} + range.first_group[{index}])"
_POSITION = f"((u64){_GROUP} * blockDim.{{axis}} + threadIdx.{{axis}})"
POSITIONS = [_POSITION.format(axis=axis, index=index) for index, axis in enumerate("xyz")]
"""A work-item's place in the range, before the global offset."""

_BY_AXIS = {
    "GlobalInvocationId": f"{_POSITION} + range.offset[{{index}}]",
    "GlobalOffset": "range.offset[{index}]",
    "GlobalSize": "range.size[{index}]",
    "WorkgroupId": _GROUP,
    "NumWorkgroups": "range.groups[{index}]",
    "LocalInvocationId": "threadIdx.{axis}",
    "WorkgroupSize": "blockDim.{axis}",
    "EnqueuedWorkgroupSize": "blockDim.{axis}",
}
_SUB_GROUPS = "(group_size() + SubGroup::width - 1) / SubGroup::width"
_SCALARS = {
    "GlobalLinearId": "{} + range.size[0] * ({} + range.size[1] * {})".format(*POSITIONS),
    "LocalInvocationIndex": "rank()",
    "WorkDim": "range.dimensions",
    "SubgroupSize": "SubGroup::size()",
    "SubgroupMaxSize": "SubGroup::width",
    "NumSubgroups": _SUB_GROUPS,
    "NumEnqueuedSubgroups": _SUB_GROUPS,
    "SubgroupId": "rank() / SubGroup::width",
    "SubgroupLocalInvocationId": "SubGroup::lane()",
}
_MASKS = {
    "SubgroupEqMask": "1ull << SubGroup::lane()",
    "SubgroupLtMask": "low_bits(SubGroup::lane())",
    "SubgroupLeMask": "low_bits(SubGroup::lane() + 1)",
    "SubgroupGeMask": "low_bits(SubGroup::size()) & ~low_bits(SubGroup::lane())",
    "SubgroupGtMask": "low_bits(SubGroup::size()) & ~low_bits(SubGroup::lane() + 1)",
}


def components(variable: Instruction) -> list[str]:
    number = variable.decoration(Decoration.BUILT_IN) or 0
    name = BUILT_INS.get(number)
    if name in _BY_AXIS:
        return [_BY_AXIS[name].format(axis=axis, index=index) for index, axis in enumerate("xyz")]
    if name in _MASKS:
        return [_MASKS[name], f"({_MASKS[name]}) >> 32", "0", "0"]
    if name not in _SCALARS:
        raise Unserved(f"the built-in variable {variable.symbol or number} is not served")
    return [_SCALARS[name]]
