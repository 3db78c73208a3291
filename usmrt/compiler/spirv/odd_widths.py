"""Which instructions are right for an integer that is kept in a larger one."""

from __future__ import annotations

from .grammar import Decoration
from .instructions import ACCESS_CHAINS, CASTS, Instruction
from .refusals import Unserved

# Each reads an operand's sign through `Scalar`, and needs only its result's spare bits cleared.
_NAMES = """
    IAdd ISub IMul UDiv UMod SDiv SRem SMod SNegate Not BitwiseOr BitwiseXor BitwiseAnd BitCount
    ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic IEqual INotEqual Select
    ULessThan UGreaterThan ULessThanEqual UGreaterThanEqual
    SLessThan SGreaterThan SLessThanEqual SGreaterThanEqual
    UConvert SConvert ConvertUToF ConvertSToF ConvertFToU ConvertFToS ConvertPtrToU ConvertUToPtr
    Bitcast Load Store Constant FunctionCall CompositeConstruct CompositeExtract CompositeInsert
    VectorExtractDynamic VectorInsertDynamic
    cl.s_abs cl.s_max cl.s_min cl.u_max cl.u_min cl.popcount
"""
_SERVED = frozenset([*_NAMES.split(), *CASTS, *ACCESS_CHAINS])


def check(instruction: Instruction) -> None:
    if instruction.op in _SERVED and Decoration.SATURATED not in instruction.decorations:
        return
    for each in (instruction, *instruction.args):
        if each.type.spare_bits:
            raise Unserved(f"Op{instruction.op} on ints of {each.type.width} bits is not served")
