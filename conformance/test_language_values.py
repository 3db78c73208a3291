"""The kernel language, one thread at a time: intrinsics, maths, vectors and 16-bit floats.

Results are compared bit for bit where IEEE 754 or the intrinsic's definition fixes them.
"""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest

from .support import needs

COUNT = 256
C_TYPES = {
    "i4": "int",
    "u4": "unsigned",
    "i8": "long long",
    "u8": "unsigned long long",
    "f4": "float",
    "f8": "double",
}
ROUNDINGS = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}
FLOAT, DOUBLE, HALF, BFLOAT = (
    (24, -126),
    (53, -1022),
    (11, -14),
    (8, -126),
)  # digits, least exponent


def evaluate(q, inputs, cases, preamble=""):
    """Each C expression of `cases` at each index of `inputs`, in the dtype of what is expected."""
    parameters = "".join(f", const {c_type(array)}* all_{name}" for name, array in inputs.items())
    lines = [f"{c_type(array)} {name} = all_{name}[i];" for name, array in inputs.items()]
    lines += [
        f"(({c_type(expected)}*)(out + {row * COUNT}))[i] = {expression};"
        for row, (expression, expected) in enumerate(cases.items())
    ]
    body = "\n".join(["int i = blockIdx.x * blockDim.x + threadIdx.x;", *lines])
    program = q.compile(f"{preamble}\n__global__ void cases(double* out{parameters}) {{{body}}}")
    out = q.zeros((len(cases), COUNT), np.float64, kind="device")
    arrays = [q.asarray(array, kind="device") for array in inputs.values()]
    q.launch(program["cases"], COUNT // 64, 64, out, *arrays)
    rows = zip(cases.items(), out.to_host(), strict=True)
    return {text: row.view(expected.dtype)[:COUNT] for (text, expected), row in rows}


def c_type(array):
    return C_TYPES[array.dtype.str[1:]]


def assert_exact(q, inputs, cases, preamble=""):
    wrong = {}
    for expression, actual in evaluate(q, inputs, cases, preamble).items():
        expected = cases[expression]
        bits = f"u{expected.itemsize}"
        are_nan = np.isnan(actual) & np.isnan(expected)
        for index in np.flatnonzero((actual.view(bits) != expected.view(bits)) & ~are_nan)[:1]:
            given = {name: array[index] for name, array in inputs.items()}
            wrong[expression] = f"{actual[index]!r}, not {expected[index]!r}, for {given}"
    assert wrong == {}


def each(dtype, function, *arrays):
    """Applies a function of Python numbers. An integer result wraps to the dtype."""
    results = [function(*values) for values in zip(*(a.tolist() for a in arrays), strict=True)]
    if np.dtype(dtype).kind == "f":
        return np.array(results, dtype)
    return np.array([int(result) % 2**64 for result in results], np.uint64).astype(dtype)


def rounded(exact, precision, mode="rn"):
    digits, least_exponent = precision
    exact = Fraction(exact)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > abs(exact)
    unit = Fraction(2) ** (max(exponent, least_exponent) - digits + 1)
    return math.copysign(ROUNDINGS[mode](exact / unit) * unit, exact)


def root(value):
    """Close enough to the square root to round as it does."""
    scaled = int(Fraction(value) * 4**200)
    below = math.isqrt(scaled)
    return Fraction(2 * below + (below * below != scaled), 2 * 2**200)


def integers(seed, dtype):
    limits = np.iinfo(dtype)
    random = np.random.default_rng(seed)
    values = random.integers(limits.min, limits.max, COUNT, dtype, endpoint=True)
    values[::2] >>= random.integers(0, limits.bits, COUNT // 2, dtype)
    values[:16] = random.choice(np.array([0, 1, limits.min, limits.max], dtype), 16)
    return values


def reals(seed, dtype, exponents=20):
    random = np.random.default_rng(seed)
    magnitudes = random.uniform(1, 2, COUNT) * 2.0 ** random.integers(-exponents, exponents, COUNT)
    return (magnitudes * random.choice([-1, 1], COUNT)).astype(dtype)


def test_integer_intrinsics(q):
    u, v, w = (integers(seed, np.uint32) for seed in range(3))
    x, y = (integers(seed, np.uint64) for seed in range(2))
    a, b, m, n = u.view(np.int32), v.view(np.int32), x.view(np.int64), y.view(np.int64)

    def low24(value):
        return (value + 2**23) % 2**24 - 2**23

    def permute(low, high, selector):
        source = (high << 32 | low).to_bytes(8, "little")
        return int.from_bytes([source[selector >> 4 * i & 7] for i in range(4)], "little")

    cases = {
        "__popc(u)": each("i4", int.bit_count, u),
        "__popcll(x)": each("i4", int.bit_count, x),
        "__clz(a)": each("i4", lambda u: 32 - u.bit_length(), u),
        "__clzll(m)": each("i4", lambda x: 64 - x.bit_length(), x),
        "__ffs(a)": each("i4", lambda u: (u & -u).bit_length(), u),
        "__ffsll(m)": each("i4", lambda x: (x & -x).bit_length(), x),
        "__brev(u)": each("u4", lambda u: int(f"{u:032b}"[::-1], 2), u),
        "__brevll(x)": each("u8", lambda x: int(f"{x:064b}"[::-1], 2), x),
        "__byte_perm(u, v, w & 0x7777)": each("u4", permute, u, v, w),
        "__funnelshift_l(u, v, w)": each(
            "u4", lambda u, v, w: (v << 32 | u) << w % 32 >> 32, u, v, w
        ),
        "__funnelshift_r(u, v, w)": each("u4", lambda u, v, w: (v << 32 | u) >> w % 32, u, v, w),
        "__funnelshift_rc(u, v, w)": each(
            "u4", lambda u, v, w: (v << 32 | u) >> min(w, 32), u, v, w
        ),
        "__mul24(a, b)": each("i4", lambda a, b: low24(a) * low24(b), a, b),
        "__umul24(u, v)": (u & 0xFFFFFF) * (v & 0xFFFFFF),
        "__mulhi(a, b)": each("i4", lambda a, b: a * b >> 32, a, b),
        "__umulhi(u, v)": each("u4", lambda u, v: u * v >> 32, u, v),
        "__mul64hi(m, n)": each("i8", lambda m, n: m * n >> 64, m, n),
        "__umul64hi(x, y)": each("u8", lambda x, y: x * y >> 64, x, y),
        "__rhadd(a, b)": each("i4", lambda a, b: a + b + 1 >> 1, a, b),
        "__uhadd(u, v)": each("u4", lambda u, v: u + v >> 1, u, v),
        "__sad(a, b, w)": each("u4", lambda a, b, w: abs(a - b) + w, a, b, w),
        "__usad(u, v, w)": each("u4", lambda u, v, w: abs(u - v) + w, u, v, w),
        "min(a, b)": np.minimum(a, b),
        "max(x, y)": np.maximum(x, y),
        "abs(m / 2)": each("i8", lambda m: abs(m) // 2, m),
        "__ldg(all_a + i)": a,
    }
    assert_exact(q, {"u": u, "v": v, "w": w, "x": x, "y": y, "a": a, "b": b, "m": m, "n": n}, cases)


@needs("cuda_intrinsics")
@pytest.mark.parametrize(
    ("dtype", "prefix", "fma", "precision"),
    [("f4", "__f", "__fmaf", FLOAT), ("f8", "__d", "__fma", DOUBLE)],
)
def test_arithmetic_in_each_rounding(q, dtype, prefix, fma, precision):
    a, b, c = (reals(seed, dtype) for seed in range(3))
    operations = {
        f"{prefix}add_@(a, b)": lambda a, b, c: a + b,
        f"{prefix}sub_@(a, b)": lambda a, b, c: a - b,
        f"{prefix}mul_@(a, b)": lambda a, b, c: a * b,
        f"{prefix}div_@(a, b)": lambda a, b, c: a / b,
        f"{prefix}rcp_@(a)": lambda a, b, c: 1 / a,
        f"{prefix}sqrt_@(fabs(a))": lambda a, b, c: root(abs(a)),
        f"{fma}_@(a, b, c)": lambda a, b, c: a * b + c,
    }
    operands = [[Fraction(value) for value in array.tolist()] for array in (a, b, c)]
    cases = {
        text.replace("@", mode): np.array(
            [rounded(exact, precision, mode) for exact in map(operation, *operands)], dtype
        )
        for text, operation in operations.items()
        for mode in ROUNDINGS
    }
    cases[f"{prefix}add_rn({prefix}mul_rn(a, b), c)"] = a * b + c  # never fused
    cases["fma(a, b, c)"] = cases[f"{fma}_rn(a, b, c)"]
    assert_exact(q, {"a": a, "b": b, "c": c}, cases)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_exact_functions(q, dtype):
    a, b = reals(3, dtype, 8), reals(4, dtype, 8)
    tiny = np.finfo(dtype).smallest_subnormal
    a[:10] = [0.5, 1.5, 2.5, -0.5, -2.5, -0.0, np.inf, -np.inf, np.nan, 3 * tiny]
    b[10] = np.nan
    with np.errstate(all="ignore"):
        whole = np.trunc(a)
        cases = {
            "a + b": a + b,
            "a * b": a * b,
            "a / b": a / b,
            "sqrt(a)": np.sqrt(a),
            "fabs(a)": np.abs(a),
            "floor(a)": np.floor(a),
            "ceil(a)": np.ceil(a),
            "trunc(a)": whole,
            "rint(a)": np.rint(a),
            "round(a)": np.where(abs(a - whole) >= 0.5, whole + np.sign(a), whole),
            "fmin(a, b)": np.fmin(a, b),
            "fmax(a, b)": np.fmax(a, b),
            "fmod(a, b)": np.fmod(a, b),
            "copysign(b, i % 2 ? -fabs(b) : fabs(b))": abs(b)
            * np.resize([1, -1], COUNT).astype(dtype),
            "nextafter(a, b)": np.nextafter(a, b),
            "ldexp(a, 3)": a * 8,
            "isnan(a) + 2 * isinf(a) + 4 * isfinite(a)": (
                np.isnan(a) + 2 * np.isinf(a) + 4 * np.isfinite(a)
            ).astype("i4"),
        }
    assert_exact(q, {"a": a, "b": b}, cases)


def test_conversions(q):
    f, d, m = reals(5, "f4", 40), reals(6, "f8", 70), integers(7, np.int64)
    f[:6] = d[:6] = [0.5, 1.5, 2.5, -0.5, -1.5, 2**31]
    a = m.astype(np.int32)

    def to_integer(dtype, mode, values):
        limits = np.iinfo(dtype)
        return each(dtype, lambda x: min(max(ROUNDINGS[mode](x), limits.min), limits.max), values)

    def to_real(dtype, precision, mode, values):
        return each(dtype, lambda x: rounded(x, precision, mode), values)

    cases = {
        "__float_as_uint(f)": f.view("u4"),
        "__int_as_float(a)": a.view("f4"),
        "__double_as_longlong(d)": d.view("i8"),
        "__hiloint2double(__double2hiint(d), __double2loint(d))": d,
        "__saturatef(fabsf(f))": np.minimum(abs(f), 1),
    }
    for mode in ROUNDINGS:
        cases[f"__float2int_{mode}(f)"] = to_integer("i4", mode, f)
        cases[f"__float2uint_{mode}(f)"] = to_integer("u4", mode, f)
        cases[f"__double2ll_{mode}(d)"] = to_integer("i8", mode, d)
        cases[f"__double2ull_{mode}(d)"] = to_integer("u8", mode, d)
        cases[f"__double2float_{mode}(d)"] = to_real("f4", FLOAT, mode, d)
        cases[f"__int2float_{mode}(a)"] = to_real("f4", FLOAT, mode, a)
        cases[f"__ll2double_{mode}(m)"] = to_real("f8", DOUBLE, mode, m)
        cases[f"__ull2float_{mode}(m)"] = to_real("f4", FLOAT, mode, m.view("u8"))
    assert_exact(q, {"f": f, "d": d, "m": m, "a": a}, cases)


@pytest.mark.parametrize(("dtype", "suffix"), [("f4", "f"), ("f8", "")])
def test_approximate_functions(q, dtype, suffix):
    random = np.random.default_rng(8)
    a, p = random.uniform(-4, 4, COUNT).astype(dtype), random.random(COUNT).astype(dtype)
    p[:8] = 10.0 ** -np.arange(2, 26, 3)
    quantile = NormalDist().inv_cdf
    functions = {
        "sin@(a)": lambda a, p: math.sin(a),
        "cos@(a)": lambda a, p: math.cos(a),
        "tan@(p)": lambda a, p: math.tan(p),
        "asin@(p)": lambda a, p: math.asin(p),
        "atan2@(a, p)": math.atan2,
        "tanh@(a)": lambda a, p: math.tanh(a),
        "exp@(a)": lambda a, p: math.exp(a),
        "exp2@(a)": lambda a, p: 2**a,
        "exp10@(a)": lambda a, p: 10**a,
        "expm1@(a)": lambda a, p: math.expm1(a),
        "log@(p)": lambda a, p: math.log(p),
        "log2@(p)": lambda a, p: math.log2(p),
        "log1p@(p)": lambda a, p: math.log1p(p),
        "pow@(fabs@(a), p)": lambda a, p: abs(a) ** p,
        "cbrt@(a)": lambda a, p: math.cbrt(a),
        "rcbrt@(p)": lambda a, p: 1 / math.cbrt(p),
        "rsqrt@(p)": lambda a, p: p**-0.5,
        "hypot@(a, p)": math.hypot,
        "rnorm3d@(a, p, a)": lambda a, p: 1 / math.hypot(a, p, a),
        "sinpi@(a)": lambda a, p: math.sin(math.pi * a),
        "cospi@(a)": lambda a, p: math.cos(math.pi * a),
        "erf@(a)": lambda a, p: math.erf(a),
        "erfc@(a)": lambda a, p: math.erfc(a),
        "erfcx@(a)": lambda a, p: math.exp(a * a) * math.erfc(a),
        "erfinv@(p)": lambda a, p: -quantile((1 - p) / 2) / math.sqrt(2),
        "erfcinv@(p)": lambda a, p: -quantile(p / 2) / math.sqrt(2),
        "normcdf@(a)": lambda a, p: NormalDist().cdf(a),
        "normcdfinv@(p)": lambda a, p: quantile(p),
        "tgamma@(p)": lambda a, p: math.gamma(p),
    }
    if suffix:
        functions["__expf(a)"] = functions["exp@(a)"]
        functions["__logf(p)"] = functions["log@(p)"]
        functions["__sinf(p)"] = lambda a, p: math.sin(p)
        functions["__fdividef(p, a)"] = lambda a, p: p / a
    cases = {text.replace("@", suffix): each(dtype, f, a, p) for text, f in functions.items()}
    tolerance = 32 * np.finfo(dtype).eps
    for expression, actual in evaluate(q, {"a": a, "p": p}, cases).items():
        np.testing.assert_allclose(
            actual, cases[expression], tolerance, tolerance, err_msg=expression
        )


def test_vector_types(q):
    a, b = (integers(seed, np.int32) >> 18 for seed in (9, 10))
    f, g = reals(11, "f4"), reals(12, "f4")
    preamble = """
    static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float4) == 16, "");
    static_assert(sizeof(uchar4) == 4 && alignof(short2) == 4 && alignof(double2) == 16, "");
    __device__ int3 changed(int3 v, int by) { v += make_int3(1, 2, 3); v *= by; return v; }
    """
    cases = {
        "(make_float4(f, g, g, f) + make_float4(g, g, f, f)).z": g + f,
        "(make_float3(f, g, f) / g).x": f / g,
        "(2.0f * make_float2(f, g)).y": 2 * g,
        "(-make_double2(f, g)).y": -g.astype("f8"),
        "(make_int4(a, b, a, b) * make_int4(b, b, a, a)).w": a * b,
        "(make_int2(a, b) ^ make_int2(b, 5)).y": b ^ 5,
        "(make_uchar4(a, b, 0, 0) + make_uchar4(b, a, 0, 0)).x": (a + b) % 256,
        "changed(make_int3(0, a, 0), b).y": (a + 2) * b,
        "make_int2(a, b) == make_int2(a, a)": (a == b).astype("i4"),
        "((const float4*)all_f)[i / 4].w": f[3::4].repeat(4),
    }
    assert_exact(q, {"a": a, "b": b, "f": f, "g": g}, cases, preamble)


@pytest.mark.parametrize(
    ("word", "header", "precision"),
    [
        ("half", "hip_fp16", HALF),
        pytest.param("bfloat16", "hip_bf16", BFLOAT, marks=needs("cuda_intrinsics")),
    ],
)
def test_short_floats(q, word, header, precision):
    def nearest(function, *arrays, mode="rn"):
        def result(*values):
            return rounded(function(*map(Fraction, values)), precision, mode)

        return each("f4", result, *arrays)

    a, b, c = (nearest(Fraction, reals(seed, "f4", 6)) for seed in (13, 14, 15))
    f = reals(16, "f4", 20) / 64  # down to a half's subnormals
    f[:4] = 1 + np.array([1, 3, 5, 7]) * 2.0 ** -precision[0]  # ties
    preamble = f"""
    #include <hip/{header}.h>
    #define S(x) __float2{word}(x)
    #define F(x) __{word}2float(x)
    #define PAIR(x, y) __halves2{word}2(S(x), S(y))
    """
    cases = {
        "F(S(f))": nearest(Fraction, f),
        "F(S(a) + S(b))": nearest(lambda a, b: a + b, a, b),
        "F(__hsub(S(a), S(b)))": nearest(lambda a, b: a - b, a, b),
        "F(S(a) * S(b))": nearest(lambda a, b: a * b, a, b),
        "F(__hfma(S(a), S(b), S(c)))": nearest(lambda a, b, c: a * b + c, a, b, c),
        "F(-S(a))": -a,
        "F(__habs(S(a)))": abs(a),
        "F(__hmax(S(a), S(b)))": np.maximum(a, b),
        "F(hfloor(S(a)))": np.floor(a),
        "(S(a) < S(b)) + 2 * __hge(S(a), S(c))": ((a < b) + 2 * (a >= c)).astype("i4"),
        "__hisnan(S(a * INFINITY) - S(a * INFINITY))": np.ones(COUNT, "i4"),
        f"__{word}2int_rz(S(a))": a.astype("i4"),
        "__low2float(__hadd2(PAIR(a, b), PAIR(c, a)))": nearest(lambda a, c: a + c, a, c),
        "__high2float(PAIR(a, b) * PAIR(a, c))": nearest(lambda b, c: b * c, b, c),
        "__high2float(__hfma2(PAIR(c, a), PAIR(c, b), PAIR(a, c)))": nearest(
            lambda a, b, c: a * b + c, a, b, c
        ),
    }
    for mode in ROUNDINGS if word == "half" else ():
        cases[f"F(__float2half_{mode}(f))"] = nearest(Fraction, f, mode=mode)
    assert_exact(q, {"a": a, "b": b, "c": c, "f": f}, cases, preamble)
