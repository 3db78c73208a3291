"""reduce and scan. Each chunk is reduced in one launch, and a second one uses those totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ArgumentError, Array, CompileError, Queue
from . import elements, operands, programs, staging
from .elements import DType

_ROWS = 4  # packs of 16 bytes that a thread loads at once
_OPERATORS = '"sum", "min", "max" or a C++ expression in a and b'
# A NaN in either operand wins, as in NumPy. The | spares the CPU a branch.
_NAMED = {
    "sum": "a + b",
    "min": "(b < a) | (b != b) ? b : a",
    "max": "(a < b) | (b != b) ? b : a",
}


def reduce(
    q: Queue,
    a: Array,
    op: str = "sum",
    *,
    init: Any = None,
    out: Array | None = None,
    depends_on: Any = (),
) -> Array:
    """Combines `init`, if given, and all the elements of `a`, in order, into a 0-d array.

    `op` is "sum", "min", "max", or an associative C++ expression in `a` and `b`. The arithmetic
    is in the dtype of `out`. With no `out` that is `a`'s, but integers are summed in 64 bits.
    """
    fold = _fold_for(q, a, op, out)
    n = a.size
    if init is None and op == "sum":
        init = fold.zero
    elif init is not None:
        init = fold.checked_init(init)
    elif not n:
        raise ArgumentError(f"reducing an empty array with {op!r} needs init")
    if out is not None and out.size != 1:
        raise ArgumentError(f"out must have one element, not shape {out.shape}")
    if out is not None and operands.overlap(a, out):
        raise ArgumentError("out overlaps a")
    source, kernel = staging.readable(q, a, depends_on), fold.reduce_elements
    if n > fold.geometry.least_chunk:
        n, _, source = fold.totals(q, source, depends_on)
        kernel = fold.reduce_totals
    if out is None:
        out = operands.allocate_like(q, a, (), fold.result)
    start = fold.zero if init is None else init
    q.launch(
        kernel, 1, fold.threads, source, n, start, init is not None, out,
        depends_on=depends_on, indirect=False,
    )  # fmt: skip
    return out


def scan(
    q: Queue,
    a: Array,
    op: str = "sum",
    *,
    init: Any = None,
    exclusive: bool = False,
    out: Array | None = None,
    depends_on: Any = (),
) -> Array:
    """The running totals of `a`, taken flat: element i combines `init`, if given, and `a[: i + 1]`.

    An `exclusive` scan leaves out `a[i]`, so it starts with `init`. `out` may be `a` itself.
    Operators and dtypes are as for `reduce`.
    """
    fold = _fold_for(q, a, op, out)
    operands.require_flag("exclusive", exclusive)
    n = a.size
    if init is not None:
        init = fold.checked_init(init)
    elif exclusive and (init := fold.identity) is None:
        raise ArgumentError(f"an exclusive scan with {op!r} needs init, for its first element")
    if out is None:
        target = out = operands.allocate_like(q, a, n, fold.result)
    elif out.shape != (n,) and out.shape != a.shape:
        raise ArgumentError(f"out has shape {out.shape}, but a has shape {a.shape}")
    elif out is not a and operands.overlap(a, out) and not operands.is_same(a, out):
        raise ArgumentError("out overlaps a, without being the same elements")
    elif operands.is_plain(out):
        target = out
    else:
        operands.require_distinct("out", out)
        target = q.malloc_device(out.shape, fold.result)
    a = staging.readable(q, a, depends_on)
    blocks, chunk, totals = 1, n, None
    if n > fold.geometry.least_chunk:
        blocks, chunk, totals = fold.totals(q, a, depends_on)
    start = fold.zero if init is None else init
    q.launch(
        fold.scan_chunks, blocks, fold.threads, a, n, chunk, totals, start, init is not None,
        exclusive, target, depends_on=depends_on, indirect=False,
    )  # fmt: skip
    if target is not out:
        staging.copy_back(q, out, target)
    return out


class _Fold:
    """The kernels for one operator, from one dtype to another."""

    def __init__(self, q: Queue, op: str, element: DType, result: DType | None = None) -> None:
        if op in _NAMED:
            elements.require_number(element, f"op {op!r}")
        self.result = _result_dtype(op, element, result)
        self.arithmetic = _arithmetic(op, self.result)
        self.geometry = geometry = programs.geometry_of(q.device)
        self.threads = geometry.threads
        pack = 1 if 16 % element.itemsize else 16 // element.itemsize
        self.tile = geometry.threads * _ROWS * pack
        source = declarations(op, element, self.result)
        try:
            self.program = program = programs.compiled(q, geometry, source, "fold")
        except CompileError as error:
            if op in _NAMED:
                raise
            raise programs.quoting(error, "op", op, f"{_OPERATORS}, for {self.result}") from None
        self.reduce_chunks, self.scan_chunks = program["reduce_chunks"], program["scan_chunks"]
        self.reduce_elements = program["reduce_elements"]
        self.reduce_totals = program["reduce_totals"]
        self.zero = {} if self.arithmetic.names else self.checked_init(0)
        self.identity = self.checked_init(_identity(op, self.result)) if op in _NAMED else None

    def checked_init(self, init: Any) -> Any:
        """As a launch takes it. The launch refuses what the type cannot hold."""
        if self.result.kind == "c":
            if not isinstance(init, (int, float, complex, np.number)):
                raise ArgumentError(f"init must be a number, not {type(init).__name__}")
            return init.real, init.imag
        if self.result.kind == "i" and self.arithmetic.kind == "u":
            half = 1 << 8 * self.result.itemsize - 1
            if not isinstance(init, (int, np.integer)) or not -half <= int(init) < half:
                raise ArgumentError(
                    f"init must be an integer that fits {self.result}, not {init!r:.80}"
                )
            return int(init) % (2 * half)
        return init

    def totals(self, q: Queue, a: Array, depends_on: Any) -> tuple[int, int, Array]:
        """The number of chunks, their length, and an array of what each combines to."""
        n = a.size
        blocks, chunk = self.geometry.split(n, self.tile)
        totals = q.malloc_device(blocks, self.arithmetic)
        q.launch(
            self.reduce_chunks, blocks, self.threads, a, n, chunk, totals,
            depends_on=depends_on, indirect=False,
        )  # fmt: skip
        return blocks, chunk, totals


def declarations(op: str, element: DType, result: DType) -> str:
    return "\n".join(
        [
            elements.declare(Element=element, Result=result, T=_arithmetic(op, result)),
            f"constexpr int ROWS = {_ROWS};",
            f"constexpr bool COMMUTES = {str(op in _NAMED).lower()};",
            f"constexpr bool IS_FLOAT = {str(elements.kind_of(result) in 'fc').lower()};",
            programs.function("T combine(const T a, const T b)", "op", _NAMED.get(op, op)),
        ]
    )


def _fold_for(q: Queue, a: Array, op: str, out: Array | None) -> _Fold:
    if type(q) is not Queue or type(a) is not Array or type(op) is not str:
        operands.require_queue(q)
        operands.require_array("a", a)
        programs.require_text("op", op, _OPERATORS)
    if out is None:
        return programs.plan_for(q, _Fold, op, a.dtype)
    operands.require_array("out", out)
    return programs.plan_for(q, _Fold, op, a.dtype, out.dtype)


def _result_dtype(op: str, element: DType, wanted: DType | None) -> DType:
    if wanted is None:
        is_count = op == "sum" and element.kind in "biu"
        return np.dtype(np.uint64 if element.kind == "u" else np.int64) if is_count else element
    if op == "sum" and wanted.kind == "b":
        raise ArgumentError("out must not be bool for a sum; 'max' tells whether any is true")
    kinds = elements.kind_of(element) + elements.kind_of(wanted)
    widens = kinds in ("bi", "bu", "ii", "uu", "ui", "ff", "cc") and np.can_cast(element, wanted)
    if wanted != element and not widens:
        raise ArgumentError(f"out is {wanted}; it must be {element}, or a wider dtype of that kind")
    return wanted


def _arithmetic(op: str, result: DType) -> DType:
    if op == "sum" and result.kind == "i":  # the same bits, and overflow is defined
        return np.dtype(f"u{result.itemsize}")
    return elements.arithmetic(result)


def _identity(op: str, dtype: DType) -> Any:
    if op == "sum":
        return 0
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    limit = np.inf if op == "min" else -np.inf
    return complex(limit, limit) if dtype.kind == "c" else limit
