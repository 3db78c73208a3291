"""A refusal is typed, names its cause and changes nothing."""

import numpy as np
import pytest

import usmrt
from usmrt import algorithms
from usmrt.algorithms import reduce, scan, select, sort

X = np.arange(10, 0, -1, dtype="i4")
PACKED = np.dtype([("tag", "u1"), ("weight", "f8")])

REFUSED = {
    "a usmrt.Queue, not Array": lambda q, a: reduce(a, a),
    "a must be a usmrt.Array, not ndarray": lambda q, a: scan(q, X, out=a),
    "out must be a usmrt.Array": lambda q, a: scan(q, a, out=X),
    "values must be a usmrt.Array": lambda q, a: sort(q, a, X),
    "op must be .*, not ufunc": lambda q, a: reduce(q, a, np.add),
    "condition must be .*, not NoneType": lambda q, a: select(q, a, None),
    "exclusive must be True or False": lambda q, a: scan(q, a, exclusive="no", out=a),
    "descending must be True or False": lambda q, a: sort(q, a, descending="no"),
    r"out has shape \(10,\), but a has shape \(9,\)": lambda q, a: scan(q, q.asarray(X[1:]), out=a),
    "out must have one element": lambda q, a: reduce(q, q.asarray(X), out=a),
    r"values has shape \(9,\), but there are 10 keys": lambda q, a: sort(q, a, q.zeros(9)),
    r"keys must have one dimension, not shape \(2, 5\)": lambda q, a: sort(q, a.reshape(2, 5)),
    "out overlaps a, without": lambda q, a: scan(q, a[1:], out=a[:-1]),
    "out overlaps a, with": lambda q, a: scan(q, a[::-1], out=a),
    "out overlaps a$": lambda q, a: reduce(q, a, out=a[9:]),
    "values overlaps keys": lambda q, a: sort(q, a, a),
    "values overlaps": lambda q, a: sort(q, a[::2], a[4:9]),
    "out is int32; it must be int64": lambda q, a: scan(q, q.zeros(10, "i8"), out=a),
    "out is float64; it must be int32": lambda q, a: scan(q, a, out=q.zeros(10)),
    "out must not be bool": lambda q, a: reduce(q, q.zeros(3, "?"), out=q.zeros(1, "?")),
    "sort takes .*, not datetime64": lambda q, a: sort(q, q.zeros(10, "M8[s]"), a),
    "op 'sum' takes .*, not float128": lambda q, a: reduce(q, q.zeros(3, np.longdouble)),
    r"op 'min' takes .*'tag'": lambda q, a: reduce(q, q.zeros(3, PACKED), "min"),
    r"not \|S4": lambda q, a: select(q, a.view("S4"), "true"),
    "make it with align=True": lambda q, a: select(q, q.zeros(3, PACKED), "x.tag"),
    "field 'a b' .* is not a name": lambda q, a: select(q, a.view([("a b", "i4")]), "true"),
    "field 'class' .* not a name": lambda q, a: select(q, a.view([("class", "i4")]), "true"),
    "may have 128 bytes": lambda q, a: reduce(q, q.zeros(3, [("m", "f8", 17)]), "a"),
    "empty array with 'max' needs init": lambda q, a: reduce(q, a[:0].view("f4"), "max"),
    r"exclusive scan with 'a \^ b' needs init": lambda q, a: scan(q, a, "a ^ b", exclusive=True),
    "init must be an integer that fits int32, not 1.5": lambda q, a: scan(q, a, init=1.5, out=a),
    "fits int32, not 2147483648": lambda q, a: scan(q, a, init=2**31, out=a),
    "'init'.* cannot take 'one'": lambda q, a: scan(q, a, "a ^ b", init="one", out=a),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal(q, message):
    a = q.asarray(X)
    with pytest.raises(usmrt.ArgumentError, match=message):
        REFUSED[message](q, a)
    assert (a.to_host() == X).all()


@pytest.mark.parametrize("expression", ["prod", "a + (b // comment"])
def test_an_operator_that_does_not_compile_is_quoted(q, expression):
    with pytest.raises(usmrt.CompileError) as caught:
        algorithms.reduce(q, q.asarray(X), expression)
    assert str(caught.value).startswith(f"op `{expression}` does not compile")
    assert "error" in caught.value.log


def test_a_condition_that_does_not_compile_is_quoted(q):
    with pytest.raises(usmrt.CompileError, match="condition `x = 0` does not compile"):
        algorithms.select(q, q.asarray(X), "x = 0")


@pytest.mark.parametrize("n", [10, 3000])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_values_that_cannot_be_reached_leave_the_keys_alone(q, n, shape):
    x = np.arange(n, 0, -1, dtype="f4")
    keys, freed = q.asarray(x), q.zeros((n, *shape), "u4")
    freed.free()
    with usmrt.Context(q.device) as other:
        for values in (freed, usmrt.Queue(context=other).zeros((n, *shape), "u4")):
            with pytest.raises(usmrt.PointerError):
                sort(q, keys, values)
    assert (keys.to_host() == x).all()


def imported(q, x, **layout):
    if q.device.platform != "cpu":
        pytest.skip("only the CPU device imports ordinary host memory")
    return usmrt.from_dlpack(np.lib.stride_tricks.as_strided(x.copy(), **layout), q)


def test_a_read_only_array_leaves_the_other_alone(q):
    x = X.astype("f4")
    a, fixed = q.asarray(x), imported(q, np.tile(x, 3), writeable=False)
    for keys, values in ((a, fixed[::3]), (a, fixed.reshape(10, 3)), (fixed[::3], a)):
        with pytest.raises(usmrt.PointerError, match="read-only"):
            sort(q, keys, values)
    assert (a.to_host() == x).all()


def test_an_output_that_overlaps_itself_is_refused(q):
    a = q.asarray(X)
    repeated = imported(q, X, shape=(10,), strides=(0,))
    windows = imported(q, X, shape=(2, 5), strides=(4, 4))
    assert int(reduce(q, repeated)) == 100
    with pytest.raises(usmrt.ArgumentError, match=r"elements of values overlap .* strides \(0,\)"):
        sort(q, a, repeated)
    with pytest.raises(usmrt.ArgumentError, match="elements of out overlap"):
        scan(q, a.reshape(2, 5), out=windows)
    assert (a.to_host() == X).all()
