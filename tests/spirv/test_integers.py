"""Integer code that LLVM makes from ordinary C++, beside Python's own integers."""

import itertools

import numpy as np
import pytest

import usmrt

from .assembler import kernel

VALUES = [0, 1, 2, 5, 2**23, 2**32, 2**39, 2**62, 2**64 - 3, 2**64 - 1, 0x9E3779B97F4A7C15]
PAIRS = list(itertools.product(VALUES, repeat=2))


def results(steps, **parts):
    """Each step makes the u64 `r{n}` from `a` and `b`, and may use the 8 bytes at `at{n}`."""
    lines = ["to_a = PtrAccessChain wide data i; a = Load u64 to_a"]
    lines.append(
        "to_b = PtrAccessChain wide to_a count; b = Load u64 to_b; at0 = CopyObject wide to_b"
    )
    for n, step in enumerate(steps, 1):
        lines.append(f"at{n} = PtrAccessChain wide at{n - 1} count")
        lines += [step.replace("{n}", str(n)), f"Store at{n} r{n}"]
    parts["declarations"] += f"\nwide = TypePointer 5 u64; count = Constant u64 {len(PAIRS)} 0"
    q = usmrt.Queue()
    data = q.asarray(
        np.array([*zip(*PAIRS, strict=True), *[[2**64 - 1] * len(PAIRS)] * len(steps)], "u8")
    )
    q.launch(q.load(kernel("data:wide", "\n".join(lines), **parts))["k"], 1, len(PAIRS), data)
    return data.to_host()[2:].tolist()


def test_an_overflowing_product_is_found_whatever_the_translator_wrote():
    faulty = """product = Function flagged 0 signature; x = FunctionParameter u64
    y = FunctionParameter u64; start = Label; low = IMul u64 x y; back = UDiv u64 low x
    over = INotEqual bool x back; both = CompositeConstruct flagged low over; ReturnValue both
    FunctionEnd"""
    got = results(
        [
            "p = FunctionCall flagged product a b; r{n} = CompositeExtract u64 p 0",
            "o = CompositeExtract bool p 1; s = Select u32 o one zero; r{n} = UConvert u64 s",
        ],
        header='Name product "spirv.llvm_umul_with_overflow_i64"',
        declarations="flagged = TypeStruct u64 bool",
        functions=faulty,
    )
    assert got == [[a * b % 2**64 for a, b in PAIRS], [a * b >= 2**64 for a, b in PAIRS]]
