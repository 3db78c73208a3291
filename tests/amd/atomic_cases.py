"""Every way to spell an atomic, on every type that it takes, with what it should compute."""

from typing import NamedTuple

import numpy as np

DTYPES = {
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "unsigned long": "u8",
    "unsigned long long": "u8",
    "float": "f4",
    "double": "f8",
    "short": "i2",
    "unsigned char": "u1",
    "__half": "f2",
}
INTEGERS = ("int", "unsigned", "long long", "unsigned long", "unsigned long long")
REALS = ("float", "double")
MEANINGS = {
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1).astype(old.dtype),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda old, value: value,
    "read": lambda old, value: old,
}


class Case(NamedTuple):
    operation: str
    type: str
    call: str  # gives the old value, from the address `p` and the value `v`


def _cases():
    for operation in ("add", "sub", "and", "or", "xor", "min", "max", "exch"):
        is_bitwise = operation in ("and", "or", "xor")
        for type in INTEGERS if is_bitwise else (*INTEGERS, *REALS):
            yield Case(operation, type, f"atomic{operation.title()}(p, v)")
        for type in ("int", "unsigned long long" if is_bitwise else "double"):
            yield Case(operation, type, f"atomic{operation.title()}_system(p, v)")
        if operation != "exch":
            scope = "__ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_WORKGROUP"
            yield Case(operation, "int", f"__hip_atomic_fetch_{operation}(p, v, {scope})")
            yield Case(operation, "short", f"__atomic_fetch_{operation}(p, v, __ATOMIC_RELAXED)")
            type = "unsigned" if is_bitwise else "float"
            yield Case(operation, type, f"cuda::atomic_ref<{type}>(*p).fetch_{operation}(v)")
    for operation in ("inc", "dec"):
        for scope in ("", "_block", "_system"):
            yield Case(operation, "unsigned", f"atomic{operation.title()}{scope}(p, v)")
    for operation in ("add", "min", "max"):
        for type in REALS:
            yield Case(operation, type, f"unsafeAtomic{operation.title()}(p, v)")
            yield Case(operation, type, f"safeAtomic{operation.title()}(p, v)")
    yield Case("add", "__half", "atomicAdd(p, v)")
    yield Case("add", "__half", "unsafeAtomicAdd(p, v)")
    yield Case("xor", "unsigned char", "__sync_fetch_and_xor(p, v)")
    yield Case("xor", "unsigned", "__atomic_xor_fetch(p, v, __ATOMIC_SEQ_CST) ^ v")
    yield Case("sub", "long long", "__sync_sub_and_fetch((volatile long long*)p, v) + v")
    yield Case("read", "int", "atomicAdd(p, 0)")
    yield Case("read", "unsigned long long", "atomicOr_system(p, 0)")


CASES = list(_cases())

# Thread i updates the cell that `cells` names for it. With `in_lds`, on a copy in the LDS.
_KERNEL = """
extern "C" __global__ void case_{number}({T}** table, const int* cells, const {T}* values,
                                         {T}* seen, bool in_lds) {{
    __shared__ {T} copy[8];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (in_lds && i < 8) copy[i] = (*table)[i];
    __syncthreads();
    {T}* p = (in_lds ? copy : *table) + cells[i];
    {T} v = values[i];
    if (cells[i] >= 0) seen[i] = {call};
    __syncthreads();
    if (in_lds && i < 8) (*table)[i] = copy[i];
}}
"""
SOURCE = "#include <cuda/atomic>\n" + "".join(
    _KERNEL.format(number=number, T=case.type, call=case.call) for number, case in enumerate(CASES)
)
