"""Generated values of every type, by every route, against exact arithmetic."""

import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import usmrt

from .support import needs, rule, source

pytestmark = needs("kernels")

INTEGERS = ["bool", "int8", "uint16", "int32", "int64", "uint64"]
# Digits, the exponent of the least normal number, and that of the first which overflows.
FLOATS = {
    "float16": (11, -14, 16),
    "bfloat16": (8, -126, 128),
    "float32": (24, -126, 128),
    "float64": (53, -1022, 1024),
}
PARTS = {"complex64": "float32", "complex128": "float64"}
NUMPY_TYPES = "? i1 u1 i2 i4 u4 i8 u8 f2 f4 f8 g c8 c16".split()  # noqa: SIM905
REFUSED = "refused"


def exact(number):
    """A fraction, or the text of a float that is not finite."""
    if isinstance(number, (int, np.integer, np.bool_)):
        return Fraction(int(number))
    if number != number or abs(number) == math.inf:
        return str(float(number))
    return Fraction(*number.as_integer_ratio())


def nearest(number, name):
    if isinstance(number, str) or not number:
        return number
    digits, least, overflow = FLOATS[name]
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > abs(number)
    step = Fraction(2) ** (max(exponent, least) - digits + 1)
    rounded = round(number / step) * step
    return REFUSED if abs(rounded) >= 2**overflow else rounded


def expected(meaning, name):
    if meaning == REFUSED:
        return REFUSED
    real, imaginary = meaning
    if name in PARTS:
        parts = nearest(real, PARTS[name]), nearest(imaginary, PARTS[name])
        return REFUSED if REFUSED in parts else parts
    if imaginary != 0:
        return REFUSED
    if name in FLOATS:
        return REFUSED if nearest(real, name) == REFUSED else (nearest(real, name), 0)
    low, high = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
    fits = not isinstance(real, str) and real.denominator == 1 and low <= real <= high
    return (real, 0) if fits else REFUSED


def stored(array, name):
    """The meaning of an array's first element, from its bytes."""
    data = array.to_host().reshape(-1)[:1].tobytes()
    if name == "bfloat16":
        data, name = b"\0\0" + data, "float32"
    number = np.frombuffer(data, name)[0]
    return (exact(number.real), exact(number.imag)) if name in PARTS else (exact(number), 0)


def some_real(rng):
    edge = rng.choice([1, -1]) * 2 ** rng.choice([7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128])
    return rng.choice(
        [
            rng.randint(-2, 3),
            float(rng.randint(-2, 200)),
            edge + rng.randint(-1, 1),
            float(edge),
            edge * (1 - 2.0 ** -rng.randint(8, 26)),
            rng.uniform(-300, 300),
            math.ldexp(rng.random(), rng.randint(-150, 140)),
            1 + 2.0 ** -rng.choice([8, 11]) + rng.choice([0, 2.0**-40]),  # on a tie, and just past
            rng.choice([math.inf, -math.inf, math.nan, -0.0, 65520.0, 10**400]),
        ]
    )


def some_value(rng, bfloat16):
    """A value, and its real and imaginary parts."""
    number, way = some_real(rng), rng.randrange(10)
    if way == 0:
        no_number = [None, "1", b"1", np.datetime64(1, "s"), np.timedelta64(1, "ns"), np.ma.masked]
        return rng.choice([*no_number, np.ma.array(1, mask=True), np.str_("1"), object()]), REFUSED
    if way == 1:
        bits = rng.getrandbits(16)
        single = np.uint32(bits << 16).view(np.float32)
        return np.array(bits, np.uint16).view(bfloat16), (exact(single), 0)
    if way == 2 and math.inf != abs(number) < 2**53:
        return rng.choice([Fraction, Decimal])(number), (exact(number), 0)
    if way == 3 and abs(number) != 10**400:
        number = complex(number, rng.choice([0, 1.5, 1e300]))
    if way > 5 and abs(number) != 10**400:
        with np.errstate(all="ignore"):
            number = np.array(float(number)).astype(rng.choice(NUMPY_TYPES))[()]
            number += 1j * rng.randint(0, 1) if np.iscomplexobj(number) else number.dtype.type(0)
        wrap = rng.choice([lambda x: x, lambda x: x, np.array, np.ma.array])
        return wrap(number), (exact(number.real), exact(number.imag))
    return number, (exact(number.real), exact(number.imag))


def as_row(value):
    """A NumPy array of one element, of the value's own type."""
    if isinstance(value, (np.ndarray, np.generic)) or type(value) in (float, complex):
        return np.asanyarray(value).reshape(1)
    return np.array([value], object)


def routes(q, program, name):
    """Each takes a value, and gives the array that it went into."""
    Box, variable = program.struct(f"Box_{name}"), program.variable(f"global_{name}")
    dtype = Box.dtype["value"]

    def launched(kernel, value):
        out = q.zeros(1, dtype)
        q.launch(program[f"{kernel}_{name}"], 1, 1, out, value)
        return out

    def assigned(array, key, value):
        array[key] = value
        return array

    def filled(value):
        array = q.zeros(1, dtype, "device")
        q.fill(array, value)
        return array

    def field(value):
        boxes = q.zeros(1, Box)
        boxes[0].value = value
        return boxes["value"]

    def item(key, value):
        boxes = q.zeros(1, Box)
        boxes[0].items[key] = value
        return boxes["items"]

    def from_records(value):
        row = as_row(value)
        if row.dtype == object or np.ma.isMaskedArray(row):
            return q.asarray([{"value": value}], dtype=Box)["value"]
        records = np.zeros(1, [("value", row.dtype), ("items", dtype, 2), ("before", "i8")])
        records["value"] = row
        return q.asarray(records, dtype=Box)["value"]

    return {
        "argument": lambda value: launched("echo", value),
        "field of an argument": lambda value: launched("unbox", {"value": value}),
        "field of a new value": lambda value: launched("unbox", Box(value=value)),
        "element": lambda value: assigned(q.zeros(1, dtype), 0, value),
        "broadcast": lambda value: assigned(q.zeros(2, dtype, "host"), slice(None), value),
        "array": lambda value: assigned(q.zeros(1, dtype, "device"), ..., as_row(value)),
        "mask": lambda value: assigned(q.zeros(2, dtype), [True, False], value),
        "fill": filled,
        "asarray of a list": lambda value: q.asarray([[value, value]], dtype=dtype),
        "asarray of an array": lambda value: q.asarray(as_row(value), dtype=dtype),
        "asarray of records": from_records,
        "field": field,
        "item of a field": lambda value: item(0, value),
        "slice of a field": lambda value: item(slice(2), as_row(value)),
        "global": lambda value: assigned(variable["value"], ..., value),
    }


def outcomes(value, meaning, name, route):
    """What may happen. A number of more than 53 bits may be rounded to a double first."""
    allowed = [expected(meaning, name)]
    if meaning != REFUSED and name not in INTEGERS:
        allowed.append(expected(tuple(nearest(part, "float64") for part in meaning), name))
    is_integer = np.asarray(value).dtype.kind in "biu" or isinstance(value, int)
    is_bfloat16 = isinstance(value, np.ndarray) and value.dtype.metadata is not None
    if name in INTEGERS and route == "argument" and (is_bfloat16 or not is_integer):
        return [REFUSED]
    if name in PARTS and not np.iscomplexobj(value) and meaning != REFUSED:
        allowed.append(REFUSED)  # to C++, a hipComplex is just a pair of floats
    if name == "uint16" and is_bfloat16 and route != "argument":
        allowed.append((int(value), 0))  # uint16 is also how bfloat16's bits are held
    return allowed


@rule(1)
@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS, *PARTS])
def test_a_value_arrives_with_its_meaning_or_is_refused_by_every_route(q, name):
    program, rng = q.compile(source("values")), random.Random(name)
    bfloat16 = program.struct("Box_bfloat16").dtype["value"]
    ways, arrivals, refusals = routes(q, program, name), set(), set()
    for _ in range(150):
        value, meaning = some_value(rng, bfloat16)
        for route, send in ways.items():
            try:
                got = stored(send(value), name)
                arrivals.add(route)
            except usmrt.ArgumentError:
                got = REFUSED
                refusals.add(route)
            assert got in outcomes(value, meaning, name, route), f"{value!r} by {route}"
    assert arrivals == refusals == set(ways)
