"""The numbers that SPIR-V gives to instructions, and the shapes of their operands."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Form(NamedTuple):
    name: str
    has_type: bool
    has_result: bool
    operands: str  # a letter for each, "i" for an id or "l" for a literal; the last one repeats


def _numbered(text: str) -> dict[int, str]:
    """A number in the text is that of the next name. Other names count on from the last."""
    names, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            names[number] = word
            number += 1
    return names


_VALUES = """
    1 Undef 12 ExtInst 41 ConstantTrue ConstantFalse Constant ConstantComposite 46 ConstantNull
    48 SpecConstantTrue SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp
    54 Function FunctionParameter 57 FunctionCall 59 Variable 61 Load
    65 AccessChain InBoundsAccessChain PtrAccessChain 70 InBoundsPtrAccessChain
    77 VectorExtractDynamic VectorInsertDynamic VectorShuffle CompositeConstruct CompositeExtract
    CompositeInsert CopyObject
    109 ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert
    117 ConvertPtrToU SatConvertSToU SatConvertUToS ConvertUToPtr PtrCastToGeneric GenericCastToPtr
    GenericCastToPtrExplicit Bitcast
    126 SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod
    VectorTimesScalar 148 Dot IAddCarry ISubBorrow UMulExtended SMulExtended
    154 Any All IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered Unordered
    LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual
    UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan
    ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan
    FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual
    FOrdGreaterThanEqual FUnordGreaterThanEqual
    194 ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not
    BitFieldInsert BitFieldSExtract BitFieldUExtract BitReverse BitCount
    227 AtomicLoad 229 AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak
    AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax
    AtomicUMax AtomicAnd AtomicOr AtomicXor 245 Phi
    259 GroupAsyncCopy 261 GroupAll GroupAny GroupBroadcast GroupIAdd GroupFAdd GroupFMin GroupUMin
    GroupSMin GroupFMax GroupUMax GroupSMax 318 AtomicFlagTestAndSet
    333 GroupNonUniformElect GroupNonUniformAll GroupNonUniformAny GroupNonUniformAllEqual
    GroupNonUniformBroadcast GroupNonUniformBroadcastFirst GroupNonUniformBallot
    GroupNonUniformInverseBallot GroupNonUniformBallotBitExtract GroupNonUniformBallotBitCount
    GroupNonUniformBallotFindLSB GroupNonUniformBallotFindMSB GroupNonUniformShuffle
    GroupNonUniformShuffleXor GroupNonUniformShuffleUp GroupNonUniformShuffleDown
    GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul
    GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax
    GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr
    GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd GroupNonUniformLogicalOr
    GroupNonUniformLogicalXor 400 CopyLogical PtrEqual PtrNotEqual PtrDiff 4427 FmaKHR
    4431 GroupNonUniformRotateKHR 5158 PoisonKHR FreezeKHR
    5571 SubgroupShuffleINTEL SubgroupShuffleDownINTEL SubgroupShuffleUpINTEL
    SubgroupShuffleXorINTEL SubgroupBlockReadINTEL 5614 AtomicFMinEXT AtomicFMaxEXT
    5631 ExpectKHR 5934 PtrCastToCrossWorkgroupINTEL 5938 CrossWorkgroupCastToPtrINTEL
    6035 AtomicFAddEXT 6116 ConvertFToBF16INTEL ConvertBF16ToFINTEL 6145 ArithmeticFenceEXT
    6401 GroupIMulKHR GroupFMulKHR GroupBitwiseAndKHR GroupBitwiseOrKHR GroupBitwiseXorKHR
    GroupLogicalAndKHR GroupLogicalOrKHR GroupLogicalXorKHR
"""
_DECLARATIONS = """
    7 String 11 ExtInstImport 19 TypeVoid TypeBool TypeInt TypeFloat TypeVector 28 TypeArray
    30 TypeStruct TypeOpaque TypePointer TypeFunction TypeEvent 73 DecorationGroup 248 Label
"""
_STATEMENTS = """
    8 Line 14 MemoryModel EntryPoint ExecutionMode Capability 56 FunctionEnd
    62 Store CopyMemory CopyMemorySized 71 Decorate 74 GroupDecorate 224 ControlBarrier
    MemoryBarrier 228 AtomicStore 249 Branch BranchConditional Switch 253 Return ReturnValue
    Unreachable 260 GroupWaitEvents 319 AtomicFlagClear 331 ExecutionModeId
    5576 SubgroupBlockWriteINTEL 6090 TypeStructContinuedINTEL ConstantCompositeContinuedINTEL
    SpecConstantCompositeContinuedINTEL 6142 ControlBarrierArriveINTEL ControlBarrierWaitINTEL
"""
_HINTS = """
    0 Nop 2 SourceContinued Source SourceExtension Name MemberName 10 Extension
    39 TypeForwardPointer 72 MemberDecorate 75 GroupMemberDecorate 246 LoopMerge SelectionMerge
    256 LifetimeStart LifetimeStop 317 NoLine 330 ModuleProcessed 332 DecorateId
    4433 ExtInstWithForwardRefsKHR 5630 AssumeTrueKHR 5632 DecorateString MemberDecorateString
    5887 LoopControlINTEL 5911 AliasDomainDeclINTEL AliasScopeDeclINTEL AliasScopeListDeclINTEL
    6221 SubgroupBlockPrefetchINTEL
"""

_OPERANDS = {
    "Constant": "l",
    "SpecConstant": "l",
    "Variable": "li",
    "Load": "il",
    "Store": "iil",
    "CopyMemory": "iil",
    "CopyMemorySized": "iiil",
    "VectorShuffle": "iil",
    "CompositeExtract": "il",
    "CompositeInsert": "iil",
    "GenericCastToPtrExplicit": "il",
    "BranchConditional": "iiil",
    "GroupNonUniformBallotBitCount": "ili",
}
GROUP_ARITHMETIC = frozenset([*range(264, 272), *range(349, 365), *range(6401, 6409)])

FORMS = {
    number: Form(
        name,
        text is _VALUES,
        text is not _STATEMENTS,
        "ili" if number in GROUP_ARITHMETIC else _OPERANDS.get(name, "i"),
    )
    for text in (_VALUES, _DECLARATIONS, _STATEMENTS)
    for number, name in _numbered(text).items()
}
HINTS = _numbered(_HINTS)
"""Instructions that change no result, and are skipped."""

_FEATURES = {
    "images": [*range(25, 28), 45, 60, *range(86, 108), 5577, 5578, 6529, 6530, 6531],
    "pipes": [38, 36, *range(274, 289), *range(322, 325), 5946, 5947],
    "kernels that enqueue kernels": [35, 37, *range(291, 305), 325, 326],
    "matrices": [24, *range(4456, 4461), *range(6119, 6123), *range(6128, 6131), 6184],
    "function pointers": [5600, 5601],
    "inline assembly": [5609, 5610, 5611],
    "arrays of variable length": [5818, 5819, 5820],
    "untyped pointers": [*range(4417, 4421), *range(4423, 4427)],
    "named barriers": [327, 328, 329],
    "integer dot products": [*range(4450, 4456)],
    "clocks": [5056],
}
UNSERVED = {number: feature for feature, numbers in _FEATURES.items() for number in numbers}
"""Instructions that fail only the kernels that reach them."""

OPENCL_STD = _numbered("""
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh
    cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot ilogb
    ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow pown
    powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi tgamma
    trunc half_cos half_divide half_exp half_exp2 half_exp10 half_log half_log2 half_log10
    half_powr half_recip half_rsqrt half_sin half_sqrt half_tan native_cos native_divide native_exp
    native_exp2 native_exp10 native_log native_log2 native_log10 native_powr native_recip
    native_rsqrt native_sin native_sqrt native_tan fclamp degrees fmax_common fmin_common mix
    radians step smoothstep sign cross distance length normalize fast_distance fast_length
    fast_normalize
    141 s_abs s_abs_diff s_add_sat u_add_sat s_hadd u_hadd s_rhadd u_rhadd s_clamp u_clamp clz ctz
    s_mad_hi u_mad_sat s_mad_sat s_max u_max s_min u_min s_mul_hi rotate s_sub_sat u_sub_sat
    u_upsample s_upsample popcount s_mad24 u_mad24 s_mul24 u_mul24 vloadn vstoren vload_half
    vload_halfn vstore_half vstore_half_r vstore_halfn vstore_halfn_r vloada_halfn vstorea_halfn
    vstorea_halfn_r shuffle shuffle2 printf prefetch bitselect select
    201 u_abs u_abs_diff u_mul_hi u_mad_hi
""")

BUILT_INS = _numbered("""
    24 NumWorkgroups WorkgroupSize WorkgroupId LocalInvocationId GlobalInvocationId
    LocalInvocationIndex WorkDim GlobalSize EnqueuedWorkgroupSize GlobalOffset GlobalLinearId
    36 SubgroupSize SubgroupMaxSize NumSubgroups NumEnqueuedSubgroups SubgroupId
    SubgroupLocalInvocationId
    4416 SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask
""")


class Decoration(IntEnum):
    SPEC_ID = 1
    PACKED = 10
    BUILT_IN = 11
    CONSTANT = 22
    SATURATED = 28
    PARAMETER_ATTRIBUTE = 38
    ROUNDING_MODE = 39
    LINKAGE = 41
    ALIGNMENT = 44
    NO_SIGNED_WRAP = 4469
    OLD_HOST_ACCESS = 6147  # what Intel's compilers emit; Khronos does not list it
    HOST_ACCESS = 6188


class Storage(IntEnum):
    CONSTANT = 0
    LOCAL = 4
    GLOBAL = 5
    FUNCTION = 7


class Scope(IntEnum):
    SYSTEM = 0
    DEVICE = 1
    WORK_GROUP = 2
    SUB_GROUP = 3
    WORK_ITEM = 4


class Mode(IntEnum):
    LOCAL_SIZE = 17
    CONTRACTION_OFF = 31
    SUB_GROUP_SIZE = 35
    LOCAL_SIZE_ID = 38
