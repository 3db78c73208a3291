"""The translation unit around a program: the prelude before it and its exports after it."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ...signature import Unit
from .lowering import DYNAMIC_SHARED

RUNNER_PREFIX = "usmrt_split_"  # of a split kernel, and of the file that its lines are given
GENERATED_FILE = "usmrt_exports"
_START, _END = "#pragma usmrt program", "#pragma usmrt epilogue"
_EXPORTED = 'extern "C" __attribute__((visibility("default")))'
DYNAMIC_SHARED_DEFINITION = f"""
alignas(256) __attribute__((used)) __thread char {DYNAMIC_SHARED}[usmrt::max_shared_bytes];
"""


def kernel_symbol(index: int) -> str:
    return f"usmrt_kernel_{index}"


def function_symbol(index: int) -> str:
    """A pointer to the kernel itself, which tells its mangled name."""
    return f"usmrt_function_{index}"


def variable_symbol(index: int) -> str:
    return f"usmrt_variable_{index}"


def generate(unit: Unit) -> str:
    """The text to preprocess."""
    lines = [
        _START,
        f"#line 1 {_literal(unit.file_name)}",
        unit.text,
        "",  # ends a last line that ends in a backslash
        _END,
        f'#line 1 "{GENERATED_FILE}"',
        unit.epilogue,
    ]
    return "\n".join([*lines, ""])


def own_text(preprocessed: str) -> str:
    """The part that came from the unit's text."""
    return preprocessed.partition(_START)[2].rpartition(_END)[0]


def exports(unit: Unit, runners: Mapping[str, str], check: bool) -> str:
    """What follows the preprocessed text. A runner is a `void (const usmrt::Blocks&)`."""
    lines = ["", f'# 1 "{GENERATED_FILE}"']
    for index, kernel in enumerate(unit.kernels):
        function, entry = function_symbol(index), f"usmrt_entry_{index}"
        runner = runners.get(kernel.name, "nullptr" if check else f"{entry}::run_blocks")
        lines += [
            f"__attribute__((used)) constexpr auto {function} __asm__({_literal(function)}) =",
            f"    usmrt::as_kernel(&{kernel.name});",
            f"using {entry} = usmrt::Entry<{function}>;",
            f"{_EXPORTED} const usmrt::KernelEntry {kernel_symbol(index)}{{",
            f"    {runner}, {entry}::run_thread, {entry}::parameters, {entry}::parameter_count}};",
        ]
    for index, variable in enumerate(unit.variables):
        lines += [
            f"{_EXPORTED} const usmrt::VariableEntry {variable_symbol(index)}{{",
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
