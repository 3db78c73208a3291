"""What the compiler reports about a program. Plain data, shared by every layer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .support.dtypes import DType


@dataclass(frozen=True)
class PointerField:
    """A pointer inside a by-value struct."""

    path: str  # as in C, below the parameter: "next", "rows[2].data"
    offset: int
    is_const: bool  # its pointee is const
    is_indirect: bool  # its pointee is void, unknown, or holds a pointer
    pointee: DType | None = None  # these four as in Param
    type_name: str = ""
    is_bfloat16: bool = False
    role: str = ""


@dataclass(frozen=True)
class Param:
    """One parameter of a kernel.

    Types are given as dtypes. A pointer at any depth is `pointer`, an enum its underlying
    integer, a half float16. A struct or vector type is a structured dtype with the compiler's
    offsets and size. A type that NumPy cannot spell is opaque: "V<size>".
    """

    name: str
    type_name: str  # as the user wrote it, for messages
    dtype: DType  # of the value that is passed
    alignment: int
    is_pointer: bool = False
    is_const: bool = False  # a pointer's pointee is const; else, the value is
    pointee: DType | None = None  # None for void and for incomplete types
    pointee_alignment: int = 1
    is_indirect: bool = False  # it can lead to memory that `pointer_fields` does not list
    pointer_fields: tuple[PointerField, ...] = ()
    is_bfloat16: bool = False  # the value or pointee is a bfloat16; its dtype is uint16
    role: str = ""  # of a pointer that is not to an array: "image", or "code" for a function's


@dataclass(frozen=True)
class KernelInfo:
    name: str  # a C++ expression at global scope: "ns::scale<float>"
    params: tuple[Param, ...]
    uses_atomics: bool = True  # True when in doubt
    variables: tuple[str, ...] = ()  # the globals that it may use; all of them when in doubt
    has_hidden_pointers: bool = False  # in static storage outside `variables`: it is indirect
    may_write_const: bool = False  # a cast, or code in doubt, could write through pointers to const
    syncs_grid: bool = False  # so all its blocks must be resident at once


@dataclass(frozen=True)
class VariableInfo:
    """A `__device__` or `__constant__` global."""

    name: str
    dtype: DType  # of one element
    shape: tuple[int, ...]
    is_constant: bool  # kernels cannot write it
    holds_pointer: bool


@dataclass(frozen=True)
class Unit:
    """One translation unit, as a toolchain gets it."""

    text: str  # the user's source: no byte order mark, "\n" line ends, their line numbers
    file_name: str  # what diagnostics call it
    epilogue: str = ""  # compiled after `text`: assertions that the layouts agree
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    kernels: tuple[KernelInfo, ...] = ()  # to export; templates are instantiated
    variables: tuple[VariableInfo, ...] = ()  # to export


@dataclass(frozen=True)
class Image:
    """A toolchain's output."""

    code: bytes  # for `Adapter.load_module`
    symbols: Mapping[str, str]  # a kernel's or variable's name -> its symbol in `code`
    log: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)  # kernel -> how it runs, and why
    headers: tuple[str, ...] = ()  # files that were read, if the compiler says
    listing: bytes = b""  # the code as text, if the compiler makes that on the way
