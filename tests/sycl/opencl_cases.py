"""OpenCL C's functions and conversions on every type, as kernels with their inputs.

As a script, `opencl_cases MODULE OUTPUT` runs them through dpctl on SYCL's default device.
"""

import sys
from typing import NamedTuple

import numpy as np

COUNT = 1024
INTEGERS = {
    f"{'u' * (sign == 'u')}{name}": f"{sign}{size}"
    for name, size in {"char": 1, "short": 2, "int": 4, "long": 8}.items()
    for sign in "iu"
}
FLOATS = {"half": "f2", "float": "f4", "double": "f8"}
DTYPES = INTEGERS | FLOATS
MODES = ("_rte", "_rtz", "_rtp", "_rtn")

_ROUGH = """
    acos(a); acosh(a); acospi(a); asin(a); asinh(a); asinpi(a); atan(a); atan2(a, b); atanh(a);
    atanpi(a); atan2pi(a, b); cbrt(a); cos(a); cosh(a); cospi(a); erfc(a); erf(a); exp(a); exp2(a);
    exp10(a); expm1(a); hypot(a, b); log(a); log2(a); log10(a); log1p(a); pow(a, b); pown(a, n);
    powr(a, b); rootn(a, n); rsqrt(a); sin(a); sinh(a); sinpi(a); sqrt(a); tan(a); tanh(a);
    tanpi(a); tgamma(a); lgamma(fabs(a) + 3); degrees(a); radians(a); a / b; sincos(a, &t);
    (sincos(a, &t), t); length(U); distance(U, U.yzx); normalize(U).y; dot(fabs(U), fabs(U.zxy));
    cross(U, (T3)(0, 0, 2)).x; smoothstep((T)-2, (T)2, U.x); mix((T)0, U.x, (T)0.25)
"""
_EXACT = """
    ceil(a); copysign(a, b); fabs(a); fdim(a, b); floor(a); fma(a, b, c); fmax(a, b); fmin(a, b);
    fmod(a, b); fract(a, &t); (fract(a, &t), t); frexp(a, &i); (frexp(U.x, &i), i); ldexp(a, n);
    ilogb(fabs(U.x) + 1); logb(a); maxmag(a, b); minmag(a, b); modf(a, &t); (modf(a, &t), t);
    nextafter(a, b); remainder(a, b); remquo(a, b, &i); (remquo(U.x, (T)1.5, &i), i % 8); rint(a);
    round(a); trunc(a); sign(a); step(U.x, U.y); clamp(U.x, (T)-1, (T)2); -a; a + b; a - b; a * b;
    (lgamma_r(U.x + (T)0.001, &i), i); isnan(a); isinf(a); isfinite(a); isnormal(a); signbit(a);
    isordered(a, b); isunordered(a, b); islessgreater(a, b); a < b; a <= b; a == b; a != b;
    !(a > b); !(a >= b); bitselect(U.x, -U.x, U.y); (U < U.zxy ? U : -U).y
"""
_WHOLE = """
    abs(a); abs_diff(a, b); add_sat(a, b); sub_sat(a, b); hadd(a, b); rhadd(a, b); clz(a); ctz(a);
    clamp(a, min(b, c), max(b, c)); mad_hi(a, b, c); mad_sat(a, b, c); mul_hi(a, b); rotate(a, b);
    popcount(a); bitselect(a, b, c); select(a, b, c); select(V, V.wzyx, V.yzwx).x; (V << V.yzwx).x;
    (V >> V.yzwx).x; a / (T)(b | 2) * (b != (T)-1); a % (T)(b & 0x7e | 1); ~a; (V < V.yzwx).x;
    any(V < V.yzwx); all(V <= V.xxwz); V[b & 3]; shuffle(V, (BITS4)(b)).z; vload3(1, six).y;
    shuffle2(V, V.wwyy, (BITS2)(c)).x; (vstore2(V.zw, 2, six), six[5]); as_uchar16((ulong2)(a)).s1
"""


class Case(NamedTuple):
    source: str  # the inputs' type
    result: str
    expressions: list
    is_exact: bool = True


def _split(text):
    return [" ".join(each.split()) for each in text.split(";")]


def _conversions(source):
    """Those to integers saturate, since others have no defined value out of range."""
    modes = MODES if source in FLOATS else ("",)
    whole = [f"convert_{target}_sat{mode}(a)" for target in INTEGERS for mode in modes]
    yield f"{source}_to_integers", Case(source, "long", whole)
    real = [f"convert_{target}{mode}(a)" for target in FLOATS for mode in MODES]
    if source in ("float", "double"):
        stored = "(vstore_half{}(a, 0, (half*)six), vload_half(0, (half*)six))"
        real += map(stored.format, MODES)
    if source not in ("char", "uchar", "ushort"):
        yield f"{source}_to_floats", Case(source, "double", real)


CASES = {
    **{f"{name}_rough": Case(name, name, _split(_ROUGH), is_exact=False) for name in FLOATS},
    **{f"{name}_exact": Case(name, name, _split(_EXACT)) for name in FLOATS},
    **{f"{name}_whole": Case(name, name, _split(_WHOLE)) for name in INTEGERS},
    **{name: case for source in DTYPES for name, case in _conversions(source)},
}


def source():
    lines = ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable", "#pragma OPENCL FP_CONTRACT OFF"]
    for name, case in CASES.items():
        kind = case.source
        bits = next(key for key, code in INTEGERS.items() if code == f"u{DTYPES[kind][1]}")
        lines += [
            f"kernel void {name}(global const {kind}* in, global {case.result}* out) {{",
            f"typedef {kind} T; typedef {kind}3 T3; typedef {bits}2 BITS2; typedef {bits}4 BITS4;",
            "size_t at = get_global_id(0); int n = (int)(at % 11) - 5, i;",
            f"T a = in[at], b = in[at + {COUNT}], c = in[at + {2 * COUNT}], t;",
            f"{kind}4 V = ({kind}4)(a, b, c, 1); T six[6] = {{a, b, c, c, a, b}};",
            "T3 U = (T3)(at % 37, at % 5, at % 3) / (T)4 - (T)2;",  # ordinary numbers
            *(f"out[at + {row * COUNT}] = {text};" for row, text in enumerate(case.expressions)),
            "}",
        ]
    return "\n".join(lines)


def inputs(case):
    """Three rows. They begin with every pair of the type's special values."""
    dtype, random = np.dtype(DTYPES[case.source]), np.random.default_rng(0)
    values = random.integers(0, 256, 3 * COUNT * dtype.itemsize, np.uint8).view(dtype)
    values = values.reshape(3, COUNT)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        special = [0, 0.5, 1, 2.5, 127.5, limits.max, limits.smallest_subnormal, np.inf]
        special = [*special, *(-each for each in map(float, special)), np.nan]
        values[np.isnan(values)] = np.nan  # a signalling NaN has no one right result
        values[:, COUNT // 2 :] = random.normal(0, 3, (3, COUNT // 2))
    else:
        limits = np.iinfo(dtype)
        special = [0, 1, 2, 7, limits.max, limits.max - 1, limits.max // 2, limits.min]
        special += [-1, -2, limits.min + 1] if limits.min else []
        values[:, COUNT // 2 :] >>= random.integers(0, 8 * dtype.itemsize, COUNT // 2, dtype)
    special = np.array(special, dtype)
    values[:2, : special.size**2] = np.reshape(np.meshgrid(special, special), (2, -1))
    return values


def on_usmrt(q, code):
    program = q.load(code)
    results = {}
    for name, case in CASES.items():
        out = q.zeros((len(case.expressions), COUNT), DTYPES[case.result])
        q.launch(program[name], COUNT // 64, 64, q.asarray(inputs(case)), out)
        results[name] = out.to_host()
    return results


def through_dpctl(code, names=CASES):
    import dpctl.memory
    import dpctl.program

    q = dpctl.SyclQueue()
    program = dpctl.program.create_program_from_spirv(q, code)
    results = {}
    for name in names:
        case = CASES[name]
        given, dtype = inputs(case), np.dtype(DTYPES[case.result])
        data = dpctl.memory.MemoryUSMShared(given.nbytes, queue=q)
        data.copy_from_host(given.reshape(-1).view(np.uint8))
        out = dpctl.memory.MemoryUSMShared(len(case.expressions) * COUNT * dtype.itemsize, queue=q)
        q.submit(program.get_sycl_kernel(name), [data, out], [COUNT])
        results[name] = out.copy_to_host().view(dtype).reshape(-1, COUNT)
    return results


def _saturated(value, dtype):
    return min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)


def _own_result(name, text, theirs):
    """Intel's 2026.2 device gets these wrong for some inputs, so they are worked out here."""
    a, b, c = inputs(CASES[name])
    at = np.arange(COUNT)
    if text.startswith("mad_sat"):
        exact = a.astype(object) * b.astype(object) + c.astype(object)
        return np.array([_saturated(each, a.dtype) for each in exact], a.dtype)
    if text.startswith("shuffle("):
        return np.choose(b.astype(np.uint8) % 4, [a, b, c, np.ones_like(a)])
    if text.startswith("fract"):
        whole = np.where(np.isinf(a) | (a == 0), np.copysign(0, a), theirs)
        return np.where(np.isnan(a), a, whole).astype(a.dtype)
    if text.startswith("convert_uint_sat") and a.dtype.kind == "f":
        return np.where(np.isnan(a), 0, theirs)
    if text.startswith("distance"):
        u = np.array([at % 37, at % 5, at % 3]) / 4
        return np.linalg.norm(u - np.roll(u, -1, 0), axis=0).astype(a.dtype)
    if text.startswith("rootn") and a.dtype == np.float64:
        with np.errstate(all="ignore"):
            root = np.abs(a).astype(np.longdouble) ** (1 / (at % 11 - 5).astype(np.longdouble))
            return np.where(np.isfinite(theirs), np.copysign(root.astype(float), theirs), theirs)
    return theirs


def differences(name, got, wanted):
    """A line for each expression that differs. OpenCL allows 16 units in the last place."""
    case, lines = CASES[name], []
    for text, ours, theirs in zip(case.expressions, got, wanted, strict=True):
        theirs = _own_result(name, text, theirs)
        agrees = ours == theirs
        if ours.dtype.kind == "f":
            with np.errstate(all="ignore"):
                error = np.abs(ours.astype(float) - theirs)
                agrees |= error <= (0 if case.is_exact else 16) * np.spacing(np.abs(theirs))
            if case.is_exact and "max" not in text and "min" not in text:
                agrees &= np.signbit(ours) == np.signbit(theirs)
            agrees |= np.isnan(ours) & np.isnan(theirs)
        for at in np.flatnonzero(~agrees)[:1]:
            wrong, operands = np.count_nonzero(~agrees), inputs(case)[:, at]
            found = f"{ours[at]}, not {theirs[at]}, of {operands}"
            lines.append(f"{name}: {text}, {wrong} times: {found}")
    return lines


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as module:
        np.savez(sys.argv[2], **through_dpctl(module.read(), sys.argv[3:] or CASES))
