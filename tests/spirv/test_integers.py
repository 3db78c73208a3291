"""Integer code that LLVM makes from ordinary C++, beside Python's own integers."""

import itertools
import re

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


def test_a_funnel_shift_by_nothing_keeps_one_operand():
    faulty = """{0} = Function u64 0 signature; x{0} = FunctionParameter u64
    y{0} = FunctionParameter u64; n{0} = FunctionParameter u64; start{0} = Label
    z{0} = BitwiseOr u64 x{0} y{0}; ReturnValue z{0}; FunctionEnd"""
    got = results(
        ["r{n} = FunctionCall u64 left a b b", "r{n} = FunctionCall u64 right a b a"],
        header='Name left "spirv.llvm_fshl_i64"; Name right "spirv.llvm_fshr_i64"',
        declarations="",
        functions="\n".join(map(faulty.format, ("left", "right"))),
    )
    assert got[0] == [((a << 64 | b) << b % 64 >> 64) % 2**64 for a, b in PAIRS]
    assert got[1] == [((a << 64 | b) >> a % 64) % 2**64 for a, b in PAIRS]


def odd_cases(width):
    """Steps on `x` and `y`, which are `a` and `b` cut to the width, with what each should give."""

    def signed(value):
        return value - (value >> width - 1 << width)

    def of(text, expected):
        step = f"t{{n}} = {text}; r{{n}} = UConvert u64 t{{n}}"
        return step, lambda x, y: expected(x, y) % 2**width

    stored = 8 * -(-width // 8)
    return [
        of("IAdd T x y", lambda x, y: x + y),
        of("IMul T x y", lambda x, y: x * y),
        of("Not T x", lambda x, y: ~x),
        of("ShiftLeftLogical T x one", lambda x, y: x << 1),
        of("ShiftRightArithmetic T x one", lambda x, y: signed(x) >> 1),
        of("ExtInst T std 156 x y", lambda x, y: max(x, y, key=signed)),
        of("SDiv T x minus_two", lambda x, y: abs(signed(x)) // 2 * (1 if signed(x) < 0 else -1)),
        ("r{n} = SConvert u64 x", lambda x, y: signed(x) % 2**64),
        (
            "t{n} = SLessThan bool x y; u{n} = Select u32 t{n} one zero; r{n} = UConvert u64 u{n}",
            lambda x, y: signed(x) < signed(y),
        ),
        (
            "p{n} = Bitcast to_T to_a; t{n} = Load T p{n} 2 1; r{n} = UConvert u64 t{n}",
            lambda x, y: x,
        ),
        (
            "p{n} = Bitcast to_T at{n}; Store p{n} x; r{n} = Load u64 at{n}",
            lambda x, y: 2**64 - 2**stored + x,
        ),
    ]


def test_integers_of_odd_widths():
    steps, expected, declarations = [], [], []
    for width in (3, 24, 40, 63):
        names = {"T": f"u{width}", "to_T": f"to{width}", "minus_two": f"m{width}"}
        names |= {"x": f"x{width}", "y": f"y{width}"}

        def named(text, names=names):
            return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)

        words = f"{2**32 - 2} {2**32 - 1}" if width > 32 else 2**32 - 2
        types = f"T = TypeInt {width} 0; to_T = TypePointer 5 T; minus_two = Constant T {words}"
        declarations.append(named(types))
        for at, (step, function) in enumerate(odd_cases(width)):
            steps.append(named("x = UConvert T a; y = UConvert T b; " * (at == 0) + step))
            expected.append([function(a % 2**width, b % 2**width) for a, b in PAIRS])
    got = results(steps, declarations="\n".join(declarations))
    assert [step for step, a, b in zip(steps, got, expected, strict=True) if a != b] == []


@pytest.mark.parametrize(
    ("declarations", "body", "message"),
    [
        ("T = TypeInt 24 0", "x = UConvert T i; y = BitReverse T x", "OpBitReverse on ints of 24"),
        ("T = TypeInt 65 0", "x = UConvert T i", "ints of 65 bits"),
        ("T = TypeInt 4 0; V = TypeVector T 2", "x = Undef V", "a vector of ints of 4 bits"),
    ],
)
def test_what_a_larger_integer_would_get_wrong_is_refused(declarations, body, message):
    with pytest.raises(usmrt.CompileError, match=message):
        usmrt.Queue().load(kernel("", body, declarations=declarations))
