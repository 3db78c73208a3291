"""The translation unit around a program: the prelude before it and its exports after it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from .....signature import Unit
from .lowering import DYNAMIC_SHARED

GENERATED_FILE = "usmrt_exports"
DYNAMIC_SHARED_DEFINITION = f"""
alignas(256) __attribute__((used)) __thread char {DYNAMIC_SHARED}[usmrt::max_shared_bytes];
"""


@dataclass(frozen=True)
class Rewrite:
    """Faster ways to run some of a unit's kernels. `toolchain.py` describes the contract."""

    text: str  # compiled instead of the unit's text
    runners: Mapping[str, str] = field(default_factory=dict)  # kernel -> a C++ expression
    notes: Mapping[str, str] = field(default_factory=dict)  # kernel -> how it runs, and why
    options: tuple[str, ...] = ()  # for the compiler, before the user's own


def kernel_symbol(index: int) -> str:
    return f"usmrt_kernel_{index}"


def function_symbol(index: int) -> str:
    """A pointer to the kernel itself, which tells its mangled name."""
    return f"usmrt_function_{index}"


def variable_symbol(index: int) -> str:
    return f"usmrt_variable_{index}"


def generate(unit: Unit, rewrite: Rewrite, check: bool) -> str:
    lines = [
        "#pragma usmrt program",
        f"#line 1 {_literal(unit.file_name)}",
        rewrite.text,
        "",  # ends a last line that ends in a backslash
        f'#line 1 "{GENERATED_FILE}"',
        unit.epilogue,
        f'#line 1 "{GENERATED_FILE}"',
    ]
    for index, kernel in enumerate(unit.kernels):
        function, entry = function_symbol(index), f"usmrt_entry_{index}"
        runner = "nullptr" if check else rewrite.runners.get(kernel.name, f"{entry}::run_blocks")
        lines += [
            f"__attribute__((used)) constexpr auto {function} __asm__({_literal(function)}) =",
            f"    usmrt::as_kernel(&{kernel.name});",
            f"using {entry} = usmrt::Entry<{function}>;",
            f"USMRT_EXPORTED const usmrt::KernelEntry {kernel_symbol(index)}{{",
            f"    {runner}, {entry}::run_thread, {entry}::parameters, {entry}::parameter_count}};",
        ]
    for index, variable in enumerate(unit.variables):
        lines += [
            f"USMRT_EXPORTED const usmrt::VariableEntry {variable_symbol(index)}{{",
            f"    __builtin_addressof({variable.name}), sizeof({variable.name})}};",
        ]
    return "\n".join([*lines, ""])


def _literal(text: str) -> str:
    """A C string literal. All but plain characters are escaped, so any text stays text."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(text)
    )
    return '"' + "".join(characters) + '"'
