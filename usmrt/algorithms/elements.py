"""Dtypes as C++ types."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import ArgumentError

DType = np.dtype[Any]

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_NUMBERS = {
    "bool": "bool",
    **{f"int{8 * size}": f"signed {name}" for size, name in _INTEGERS.items()},
    **{f"uint{8 * size}": f"unsigned {name}" for size, name in _INTEGERS.items()},
    "float16": "__half",
    "bfloat16": "__hip_bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}
_SHORT_FLOATS = ("float16", "bfloat16")
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast
    else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename union unsigned using virtual
    void volatile wchar_t while xor xor_eq""".split()  # noqa: SIM905

MAX_RECORD_BYTES = 128  # a thread holds several records in registers


def is_number(dtype: DType) -> bool:
    return dtype.name in _NUMBERS


def kind_of(dtype: DType) -> str:
    """NumPy's letter, which for bfloat16 would be that of raw bytes."""
    return "f" if dtype.name in _SHORT_FLOATS else dtype.kind


def require_number(dtype: DType, purpose: str) -> None:
    if not is_number(dtype):
        raise ArgumentError(
            f"{purpose} takes bool, integers, floats of up to 64 bits and complex numbers of up "
            f"to 128, not {dtype}"
        )


def arithmetic(dtype: DType) -> DType:
    """The dtype that expressions see."""
    return np.dtype(np.float32) if dtype.name in _SHORT_FLOATS else dtype


def unsigned(nbytes: int) -> str:
    return f"unsigned {_INTEGERS[nbytes]}"


def declare(**dtypes: DType) -> str:
    """C++ that gives each dtype its name. Equal dtypes become the same type."""
    records: dict[DType, str] = {}
    lines: list[str] = []

    def spell(dtype: DType) -> str:
        if dtype.names is None:
            require_number(dtype, "a kernel's arithmetic")
            return _NUMBERS[dtype.name]
        if dtype not in records:
            _require_record(dtype)
            fields = " ".join(
                f"{spell(dtype[name].base)} {name}{''.join(f'[{n}]' for n in dtype[name].shape)};"
                for name in dtype.names
            )
            records[dtype] = f"Record{len(records)}"
            lines.append(f"struct {records[dtype]} {{ {fields} }};")
        return records[dtype]

    aliases = [f"using {name} = {spell(dtype)};" for name, dtype in dtypes.items()]
    return "\n".join([*lines, *aliases])


def _require_record(dtype: DType) -> None:
    if dtype.itemsize > MAX_RECORD_BYTES:
        raise ArgumentError(
            f"a record may have {MAX_RECORD_BYTES} bytes, and {dtype} has {dtype.itemsize}"
        )
    for name in dtype.names or ():
        if not (name.isascii() and name.isidentifier()) or name in _KEYWORDS:
            raise ArgumentError(f"field {name!r} of {dtype} is not a name in C++")
    if _as_c_lays_out(dtype) != dtype:
        raise ArgumentError(
            f"{dtype} is not laid out as a plain C struct of its fields; make it with align=True"
        )


def _as_c_lays_out(dtype: DType) -> DType:
    if dtype.names is None:
        return dtype
    fields = [(name, _as_c_lays_out(dtype[name].base), dtype[name].shape) for name in dtype.names]
    return np.dtype(fields, align=True)
