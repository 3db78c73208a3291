"""The translation unit around a program: the prelude before it and its exports after it."""

from __future__ import annotations

import os
from collections.abc import Callable

from ...signature import Unit

GENERATED_FILE = "usmrt_exports"
START, END = "#pragma usmrt program", "#pragma usmrt epilogue"  # around the program
_EXPORTED = 'extern "C" __attribute__((visibility("default")))'


def kernel_symbol(index: int) -> str:
    return f"usmrt_kernel_{index}"


def function_symbol(index: int) -> str:
    """A pointer to the kernel itself, which tells its mangled name."""
    return f"usmrt_function_{index}"


def blocks_symbol(index: int) -> str:
    """Runs whole blocks. The pass over LLVM IR defines it."""
    return f"usmrt_blocks_{index}"


def thread_symbol(index: int) -> str:
    """Sets a thread's index, and calls the body."""
    return f"usmrt_thread_{index}"


def body_symbol(index: int) -> str:
    """Unpacks the arguments and calls the kernel."""
    return f"usmrt_body_{index}"


def variable_symbol(index: int) -> str:
    return f"usmrt_variable_{index}"


def generate(unit: Unit) -> str:
    """The text to preprocess."""
    lines = [
        START,
        f"#line 1 {_literal(unit.file_name)}",
        unit.text,
        "",  # ends a last line that ends in a backslash
        END,
        f'#line 1 "{GENERATED_FILE}"',
        unit.epilogue,
    ]
    return "\n".join([*lines, ""])


def exports(unit: Unit, check: bool) -> str:
    """What follows the preprocessed text, if kernels run as they are written."""
    return _exports(
        unit,
        lambda _, entry: (
            "",
            "nullptr" if check else f"{entry}::run_blocks",
            f"{entry}::run_thread",
        ),
    )


def exports_for_warps(unit: Unit) -> str:
    def runners(index: int, entry: str) -> tuple[str, str, str]:
        blocks, thread, body = blocks_symbol(index), thread_symbol(index), body_symbol(index)
        definitions = f"""extern "C" {{
void {blocks}(const usmrt::Blocks&);
__attribute__((noinline)) void {body}(const void* __restrict bytes) {{ {entry}::run_body(bytes); }}
void {thread}(const void* bytes, unsigned x, unsigned y, unsigned z) {{
    usmrt::set_thread({{x, y, z}});
    {body}(bytes);
}}
}}"""
        return definitions, blocks, thread

    return _exports(unit, runners)


def _exports(unit: Unit, runners: Callable[[int, str], tuple[str, str, str]]) -> str:
    """`runners` gives any definitions that a kernel needs, its run_blocks and its run_thread."""
    lines = ["", f'# 1 "{GENERATED_FILE}"']
    for index, kernel in enumerate(unit.kernels):
        function, entry = function_symbol(index), f"usmrt_entry_{index}"
        definitions, blocks, thread = runners(index, entry)
        lines += [
            f"__attribute__((used)) constexpr auto {function} __asm__({_literal(function)}) =",
            f"    usmrt::as_kernel(&{kernel.name});",
            f"using {entry} = usmrt::Entry<{function}>;",
            definitions,
            f"{_EXPORTED} const usmrt::KernelEntry {kernel_symbol(index)}{{",
            f"    {blocks}, {thread}, {entry}::parameters, {entry}::parameter_count}};",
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
