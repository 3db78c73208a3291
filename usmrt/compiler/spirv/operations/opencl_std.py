"""OpenCL's maths, integer and geometric functions. Halves are worked out as floats."""

from __future__ import annotations

from ..instructions import Instruction
from ..writer import Operation, Writer, assign_each, by_template, component, components, rounded

_UNARY = """
    acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi erfc erf exp exp2 exp10 expm1 fabs
    floor ilogb lgamma log log2 log10 log1p logb rint round rsqrt sin sinh sinpi sqrt tan tanh
    tgamma trunc
"""
_BINARY = "atan2 copysign fdim fmax fmin fmod hypot pow remainder"
_PI = "3.14159265358979323846"

_FLOATS = {
    **{name: f"{name}{{f}}({{0}})" for name in _UNARY.split()},
    **{name: f"{name}{{f}}({{0}}, {{1}})" for name in _BINARY.split()},
    **{f"{name}pi": f"{name}{{f}}({{0}}) / {_PI}{{f}}" for name in ("acos", "asin", "atan")},
    "atan2pi": f"atan2{{f}}({{0}}, {{1}}) / {_PI}{{f}}",
    "tanpi": "sinpi({0:double}) / cospi({0:double})",
    "ldexp": "ldexp{f}({0}, {1:signed})",
    "pown": "pow({0:double}, (f64){1:signed})",
    "powr": "positive_power({0}, {1}, pow{f}(fabs{f}({0}), {1}))",
    "rootn": "nth_root({0:double}, {1:signed})",
    "mad": "fma{f}({0}, {1}, {2})",
    "maxmag": "either(fabs{f}({0}) > fabs{f}({1}), {0}, "
    "either(fabs{f}({1}) > fabs{f}({0}), {1}, fmax{f}({0}, {1})))",
    "minmag": "either(fabs{f}({0}) < fabs{f}({1}), {0}, "
    "either(fabs{f}({1}) < fabs{f}({0}), {1}, fmin{f}({0}, {1})))",
    "maximum": "either(({0} != {0}) | ({1} != {1}), {0} + {1}, fmax{f}({0}, {1}))",
    "minimum": "either(({0} != {0}) | ({1} != {1}), {0} + {1}, fmin{f}({0}, {1}))",
    "fclamp": "fmin{f}(fmax{f}({0}, {1}), {2})",
    "fmax_common": "fmax{f}({0}, {1})",
    "fmin_common": "fmin{f}({0}, {1})",
    "degrees": "{0} * 57.295779513082320877{f}",
    "radians": "{0} * 0.017453292519943295769{f}",
    "mix": "{0} + ({1} - {0}) * {2}",
    "step": "{1} < {0} ? 0.0{f} : 1.0{f}",
    "smoothstep": "smooth(fmin{f}(fmax{f}(({2} - {0}) / ({1} - {0}), 0.0{f}), 1.0{f}))",
    "sign": "{0} > 0 ? 1.0{f} : {0} < 0 ? -1.0{f} : {0} == 0 ? {0} : 0.0{f}",
}
_INTRINSICS = ("cos", "exp", "exp10", "log", "log2", "log10", "sin")
_APPROXIMATE = {
    **{name: _FLOATS[name] for name in (*_INTRINSICS, "exp2", "powr", "rsqrt", "sqrt", "tan")},
    "divide": "{0} / {1}",
    "recip": "1 / {0}",
}
_FAST = {name: f"__{name}f({{0}})" for name in _INTRINSICS} | {"divide": "__fdividef({0}, {1})"}

# These take the operands as signed or as unsigned, by their prefix.
_INTEGERS = {
    "abs": "absolute({0})",
    "abs_diff": "{0} > {1} ? (u64){0} - (u64){1} : (u64){1} - (u64){0}",
    "add_sat": "add_saturating({0}, {1})",
    "sub_sat": "subtract_saturating({0}, {1})",
    "hadd": "({0} >> 1) + ({1} >> 1) + ({0} & {1} & 1)",
    "rhadd": "({0} >> 1) + ({1} >> 1) + (({0} | {1}) & 1)",
    "clamp": "Min::of(Max::of({0}, {1}), {2})",
    "max": "Max::of({0}, {1})",
    "min": "Min::of({0}, {1})",
    "mul_hi": "multiply_high({0}, {1})",
    "mad_hi": "(u64)multiply_high({0}, {1}) + (u64){2}",
    "mad_sat": "multiply_add_saturating({0}, {1}, {2})",
    "mul24": "(u32){0} * (u32){1}",
    "mad24": "(u32){0} * (u32){1} + (u32){2}",
}
_BITS = {
    "s_upsample": "(u64){0} << {bits} | {1}",
    "u_upsample": "(u64){0} << {bits} | {1}",
    "clz": "leading_zeros({0:wide}) - ({bits} < 32 ? 32 - {bits} : 0)",
    "ctz": "{0} ? lowest_bit({0}) : {bits}",
    "popcount": "count_ones({0:wide})",
    "rotate": "funnel({0}, {0}, {1} % {bits})",
    "fshl": "funnel({0}, {1}, {2} % {bits})",
    "fshr": "{2} % {bits} ? funnel({0}, {1}, {bits} - {2} % {bits}) : {1}",
    "bswap": "swap_bytes({0})",
    "nextafter": "next_after({0:bits}, {1:bits})",
    "bitselect": "select_bits({0:bits}, {1:bits}, {2:bits})",
}
# What is returned, and what is stored through the last operand.
_TWO_RESULTS = {
    "sincos": ("sin{f}({0})", "cos{f}({0})"),
    "modf": (
        "copysign{f}(trunc{f}({0}) == {0} ? 0.0{f} : {0} - trunc{f}({0}), {0})",
        "trunc{f}({0})",
    ),
    "fract": ("fraction<{T}>({0}, floor{f}({0}))", "floor{f}({0})"),
    "frexp": ("frexp{f}({0}, &second)", None),
    "remquo": ("remquo{f}({0}, {1}, &second)", None),
    "lgamma_r": ("(second = gamma_sign({0:double}), lgamma{f}({0}))", None),
}


def _native(name: str) -> Operation:
    exact = by_template(_APPROXIMATE[name])
    fast = by_template(_FAST[name]) if name in _FAST else exact

    def write(writer: Writer, instruction: Instruction) -> None:
        (fast if instruction.type.bits <= 32 else exact)(writer, instruction)

    return write


def _fused(writer: Writer, instruction: Instruction) -> None:
    """In floats, the sum for halves would be rounded twice."""
    in_doubles = "fma({0:double}, {1:double}, {2:double})"
    template = in_doubles if instruction.type.scalar.is_half else _FLOATS["mad"]
    by_template(template)(writer, instruction)


def _nan(writer: Writer, instruction: Instruction) -> None:
    name = instruction.type.scalar.name
    assign_each(writer, instruction, lambda _: f"bit_cast<{name}>(Float<{name}>::quiet_nan)")


def _select(writer: Writer, instruction: Instruction) -> None:
    test = "{2:signed} < 0" if instruction.type.kind == "vector" else "{2}"
    by_template(f"{test} ? {{1:bits}} : {{0:bits}}", gives_bits=True)(writer, instruction)


def _two_results(first: str, second: str | None) -> Operation:
    """With no template for it, the second result is an int that the first one sets."""

    def write(writer: Writer, instruction: Instruction) -> None:
        *args, pointer = instruction.args
        scalar = instruction.type.scalar
        names = {"f": "" if scalar.size == 8 else "f", "T": scalar.name}
        for index, target in enumerate(components(writer, instruction)):
            operands = [component(writer, arg, index) for arg in args]
            result = f"{target.text} = {rounded(scalar, first.format(*operands, **names))};"
            place = f"(({scalar.name if second else 'i32'}*){writer.value(pointer)})[{index}]"
            if second is None:
                writer.emit(f"{{ i32 second = 0; {result} {place} = second; }}")
            else:
                stored = rounded(scalar, second.format(*operands, **names))
                writer.emit(f"{result} {place} = {stored};")

    return write


def _length(parts: list[str], instruction: Instruction) -> str:
    """Floats are squared as doubles, and doubles not at all, so that nothing overflows."""
    if "fast" in instruction.op:
        return f"sqrt({' + '.join(f'{part} * {part}' for part in parts)})"
    if instruction.type.bits < 64:
        return f"sqrt({' + '.join(f'(f64){part} * {part}' for part in parts)})"
    text = f"fabs({parts[0]})"
    for part in parts[1:]:
        text = f"hypot({text}, {part})"
    return text


def _distance(writer: Writer, instruction: Instruction) -> None:
    columns = zip(*(components(writer, arg) for arg in instruction.args), strict=True)
    parts = ["({})".format(" - ".join(map(format, column))) for column in columns]
    length = rounded(instruction.type, _length(parts, instruction))
    assign_each(writer, instruction, lambda _: length)


def _normalize(writer: Writer, instruction: Instruction) -> None:
    parts = [format(part) for part in components(writer, instruction.args[0])]
    writer.emit(f"{{ auto length = {_length(parts, instruction)};")
    scaled = [f"length == 0 ? {part} : {part} / length" for part in parts]
    assign_each(writer, instruction, lambda at: rounded(instruction.type.scalar, scaled[at]))
    writer.emit("}")


def _cross(writer: Writer, instruction: Instruction) -> None:
    a, b = (components(writer, arg) for arg in instruction.args)
    parts = [f"{a[i]} * {b[j]} - {a[j]} * {b[i]}" for i, j in ((1, 2), (2, 0), (0, 1))] + ["0.0f"]
    assign_each(writer, instruction, lambda at: rounded(instruction.type.scalar, parts[at]))


def _signed(template: str) -> str:
    for place in range(3):
        template = template.replace(f"{{{place}}}", f"({{{place}:signed}})")
    return template


_BY_NAME: dict[str, Operation] = {
    **{name: by_template(template) for name, template in _FLOATS.items()},
    **{f"half_{name}": by_template(template) for name, template in _APPROXIMATE.items()},
    **{f"native_{name}": _native(name) for name in _APPROXIMATE},
    **{f"u_{name}": by_template(template) for name, template in _INTEGERS.items()},
    **{f"s_{name}": by_template(_signed(template)) for name, template in _INTEGERS.items()},
    **{name: by_template(template, gives_bits=True) for name, template in _BITS.items()},
    **{name: _two_results(*templates) for name, templates in _TWO_RESULTS.items()},
    **dict.fromkeys(("length", "distance", "fast_length", "fast_distance"), _distance),
    "normalize": _normalize,
    "fast_normalize": _normalize,
    "cross": _cross,
    "fma": _fused,
    "nan": _nan,
    "select": _select,
}
OPERATIONS = {"FmaKHR": _fused, **{f"cl.{name}": each for name, each in _BY_NAME.items()}}
