"""The edits to a module's IR before the first optimiser, and after the pass over its kernels."""

from __future__ import annotations

import re
from collections.abc import Iterable

from . import hooks, loops, primitives
from .callees import Callees
from .generation import body_symbol, function_symbol, kernel_symbol, thread_symbol
from .ir.module import SYMBOL, Module
from .warps import builder
from .warps.memory import MARGIN

_EXPORT = re.compile(r"@usmrt_(?:module|enter_thread|kernel_\d+|variable_\d+)|@llvm\.global_ctors")
_LINKAGE = re.compile(
    r"^define (?:(?:private|internal|available_externally|linkonce_odr|weak_odr|linkonce|weak"
    r"|dso_local|hidden|protected) )*"
)
_COMDAT = re.compile(r' comdat(?:\(\$(?:"[^"]*"|[^)]*)\))?(?= )')
_PRIVATE_VARIABLE = re.compile(
    rf"^({SYMBOL} = )internal (?=(?:thread_local |unnamed_addr )*global )"
)
_ATTACHMENT = re.compile(r",? ![\w.]+ !\d+")
_LOOP_HINTS = re.compile(r", !llvm\.loop !\d+")
_SCOPE_DECLARATION = re.compile(r"^.*call void @llvm\.experimental\.noalias.*\n", re.MULTILINE)
_ORDERS = re.compile(r" (?:acquire|release|acq_rel|seq_cst)\b")
_EFFECTS = re.compile(r"\bmemory\([^)]*\)|\bspeculatable\b")
_OWN_NAMESPACE = "@_ZN5usmrt"  # its loops are the same in every lane

# Before any __shared__ variable. With the flag R the linker keeps it, and it is first in its file.
_FIRST_MARGIN = tuple(
    f'module asm "{line}"'
    for line in (r".pushsection .tdata.margin,\22awTR\22", f".zero {MARGIN}", ".popsection")
)

_DECLARATIONS = (
    "i64 @usmrt_barrier(i32, ptr, i32)",
    "i32 @usmrt_shuffle(i64, i32, i32, i32)",
    "i64 @usmrt_ballot(i64, i32, i32)",
    "i64 @usmrt_match(i64, i64, i32)",
    "void @usmrt_yield()",
)


def exports(module: Module) -> list[str]:
    return [name for name in (*module.variables, *module.functions) if _EXPORT.fullmatch(name)]


def kernel_function(module: Module, index: int) -> str:
    """The mangled name of a kernel, in a module that has not been prepared."""
    return str(re.findall(SYMBOL, module.variables[f"@{function_symbol(index)}"])[1])


def prepare(module: Module, kernels: int, warp_size: int, is_checked: bool) -> None:
    """Leaves the code of one thread for each kernel, in which only usmrt's primitives are calls."""
    bodies = [f"@{body_symbol(index)}" for index in range(kernels)]
    inlined = {kernel_function(module, index) for index in range(kernels)}
    indices = [primitives.writable(name) for name in primitives.INDICES]
    module.keep_only(module.reachable([*exports(module), *indices]))
    waiting = _callers_of(module, primitives.WAITS)
    warp_wide = _callers_of(module, primitives.WARP_OPERATIONS)
    ordering = [symbol for symbol, text in module.functions.items() if _ORDERS.search(text)]
    synchronising = waiting | _callers_of(module, ordering)
    module.add(loops.DECLARATION)
    for symbol in module.functions:
        is_fixed = symbol in bodies or symbol in primitives.PRIMITIVES
        if not _EXPORT.fullmatch(symbol):
            _set_linkage(module, symbol, "hidden" if is_fixed else "internal")
        # A GPU pays little for `#pragma unroll`. Here each copy of a loop's body is a warp wide.
        module.functions[symbol] = _LOOP_HINTS.sub("", module.functions[symbol])
        if symbol in synchronising and not is_fixed:
            # __restrict__ rules out other pointers, but not other threads with the same one.
            head, _, body = module.functions[symbol].partition("\n")
            module.functions[symbol] = f"{head.replace(' noalias ', ' ')}\n{body}"
        if symbol in warp_wide and not symbol.startswith(_OWN_NAMESPACE):
            module.functions[symbol] = loops.pin_loops(module.functions[symbol], warp_wide)
        words = module.attributes(symbol)
        if "optnone" in words or is_fixed:
            pass
        elif "noreturn" in words and "alwaysinline" not in words:
            words += " noinline"
        elif symbol in inlined or symbol in waiting:
            words = words.replace("noinline", "") + " alwaysinline"
        # This keeps the optimiser from reading memory that the program does not.
        module.set_attributes(symbol, words + " sanitize_thread" * is_checked)
    _hide_primitives(module, warp_size)
    for symbol, text in module.variables.items():
        if symbol in primitives.INDICES:
            module.variables[symbol] = text.replace(" global ", " constant ", 1)
        else:
            # Other threads use it too, which the optimiser would rule out if it saw every use.
            module.variables[symbol] = _PRIVATE_VARIABLE.sub(r"\1hidden ", text)


def finish(module: Module, unneeded: Iterable[str], generated: Iterable[str]) -> None:
    """Makes a whole program again. The `unneeded` entries of kernels become null."""
    for symbol in unneeded:
        entry = f"@{kernel_symbol(int(symbol.rpartition('_')[2]))}"
        module.variables[entry] = module.variables[entry].replace(f"ptr @{symbol},", "ptr null,")
    for primitive in primitives.PRIMITIVES:
        if body := module.functions.pop(primitives.on_fibres(primitive), None):
            module.add(body.replace(primitives.on_fibres(primitive), primitive, 1))
    for name in primitives.INDICES:
        twin = primitives.writable(name)
        module.variables[name] = module.variables.pop(twin).replace(twin, name)
    for symbol, text in module.functions.items():
        text = _ATTACHMENT.sub("", _SCOPE_DECLARATION.sub("", text))
        module.functions[symbol] = text.replace("@usmrt_own_", "@usmrt_")
        if not _EXPORT.fullmatch(symbol):
            _set_linkage(module, symbol, "internal")
    for symbol, text in module.declarations.items():
        module.declarations[symbol] = _ATTACHMENT.sub("", text)
    # What the optimiser inferred while the indices were constants no longer holds.
    for key, words in module.attribute_groups.items():
        module.attribute_groups[key] = f"{_EFFECTS.sub('', words)} nounwind"
    module.metadata = list(builder.METADATA)
    for entity in (*hooks.definitions(), *generated, *_FIRST_MARGIN):
        module.add(entity)
    module.keep_only(module.reachable([*exports(module), hooks.TABLE]))


def callees_of(module: Module, kernels: int) -> Callees:
    variables = [
        symbol for symbol in exports(module) if not re.match("@usmrt_(mod|ker|ent)", symbol)
    ]
    return Callees(module, [*variables, *(f"@{body_symbol(index)}" for index in range(kernels))])


def own_functions(module: Module, kernels: int) -> set[str]:
    """Those that set the indices, and the primitives' bodies."""
    roots = ["@usmrt_module", *map(primitives.on_fibres, primitives.PRIMITIVES)]
    return module.reachable(roots) | {f"@{thread_symbol(index)}" for index in range(kernels)}


def _callers_of(module: Module, symbols: Iterable[str]) -> set[str]:
    """At any depth."""
    references = {function: module.references(function) for function in module.functions}
    found = set(symbols)
    while new := {key for key, used in references.items() if key not in found and used & found}:
        found |= new
    return found


def _set_linkage(module: Module, symbol: str, linkage: str) -> None:
    head, _, body = module.functions[symbol].partition("\n")
    head = _COMDAT.sub("", _LINKAGE.sub(f"define {linkage} ", head))
    module.functions[symbol] = f"{head}\n{body}"


def _hide_primitives(module: Module, warp_size: int) -> None:
    for primitive in primitives.PRIMITIVES:
        if body := module.functions.pop(primitive, None):
            module.add(body.replace(primitive, primitives.on_fibres(primitive), 1))
    for declaration in _DECLARATIONS:
        module.add(f"declare {declaration} convergent nomerge nounwind")
    lane = f"range(i32 0, {warp_size}) i32 {primitives.LANE}()"
    module.add(f"declare {lane} nounwind willreturn speculatable memory(none)")
