"""One kernel, from libclang's tree to the function that runs its blocks."""

from __future__ import annotations

from typing import NamedTuple

from ....compiler.declarations import qualified_name
from ....compiler.layouts import spelling
from ....compiler.parsing import Cursor, Kind, is_inline_namespace, kind_of
from ..generation import RUNNER_PREFIX
from .atomics import cheapen
from .checking import CheckedEmitter, CheckedVariation, mark_lines
from .effects import Effect, Effects
from .emission import Emitter
from .inlining import Inliner
from .lifetimes import separate_lifetimes
from .merging import can_merge
from .planning import Planner
from .program import Program
from .reader import Names, Reader, integer_of
from .steps import pieces
from .syntax import Node, Role, Unsplittable, Variable, compound, declare, walk
from .usage import find_uses, is_static
from .variation import Variation


class Runner(NamedTuple):
    name: str  # an expression at file scope
    definition: str
    note: str


def split(program: Program, index: int, check: bool) -> Runner:
    """Raises Unsplittable with the reason."""
    kernel = program.kernel(index)
    _require_readable(program, kernel)
    names, effects = Names(), Effects(program)
    reader = Reader(program, kernel, names, {})
    body = reader.body()
    Inliner(program, kernel, names, effects).run(body)
    _turn_last_guard_into_return(body, effects)
    find_uses(body, program.layouts)
    parameters = [_received(item, body, names) for item in reader.parameters]
    separate_lifetimes(body, names)
    find_uses(body, program.layouts)
    for node in filter(is_static, walk(body)):
        if node.variable is not None and node.variable.role == Role.THREAD:
            node.variable.role = Role.FIXED

    variation = (CheckedVariation if check else Variation)(effects)
    steps = Planner(body, effects, variation).plan()
    is_merged = not check and can_merge(body, steps, effects, names.builtins)
    sum_type = None if check else cheapen(body, effects)
    if check:
        mark_lines(body, program)
    emitter = (CheckedEmitter if check else Emitter)(steps, effects, variation, program.layouts)
    name = f"{RUNNER_PREFIX}{index}"
    declared = [f"usmrt::split::Worker<{sum_type or 'void'}>& usmrt_worker"]
    declared += [f"usmrt::Same<{spelling(item.type)}> {item.name}" for item in parameters]
    opening, closing = _namespaces(kernel)
    lines = [
        opening,
        f"inline __attribute__((always_inline)) void {name}({', '.join(declared)}) {{",
        *emitter.body(is_merged),
        "}" + closing,
    ]
    prefix = qualified_name(kernel).removesuffix(kernel.spelling)
    way = "split at its barriers into loops" if Effect.BARRIER in effects.of(body) else "loops"
    if check:
        return Runner(f"usmrt::split::run_checked_block<{prefix}{name}>", "\n".join(lines), way)
    note = _note(way, [emitter.is_simd(piece) for piece in pieces(steps)])
    note += "; neighbouring blocks run as one" * is_merged
    note += "; its last atomic adds are gathered" * (sum_type is not None)
    width = emitter.merged_width() if is_merged else 0
    return Runner(f"usmrt::split::run_blocks<{width}, {prefix}{name}>", "\n".join(lines), note)


def _require_readable(program: Program, kernel: Cursor) -> None:
    if not program.reach.of(kernel).is_in_doubt:
        return
    problems = program.tree.problems_in(kernel) or program.tree.problems
    if problems:
        line = program.line(problems[0].offset)
        raise Unsplittable(f"libclang could not read line {line} ({problems[0].message})")
    raise Unsplittable("it reaches an indirect call, `asm`, `new`, or a range-for over a class")


def _received(parameter: Variable, body: Node, names: Names) -> Variable:
    """The parameter to declare. One that the kernel changes becomes a local copy of it."""
    passed = parameter.type
    if not parameter.writers:
        parameter.role = Role.FIXED
        return parameter
    given = names.fresh(parameter.name, passed)
    given.role = Role.FIXED
    integer = integer_of(passed)
    name = Node(Kind.DECL_REF_EXPR, [given], type=passed, integer=integer, variable=given)
    body.children.insert(0, declare(parameter, spelling(passed), name))
    return given


def _turn_last_guard_into_return(body: Node, effects: Effects) -> None:
    """`if (i < n) { ...barriers... }` at the very end means that the other threads return."""
    while body.children and (last := body.children[-1]).is_structured(Kind.IF_STMT):
        condition, then, otherwise = last.children
        if otherwise.children or Effect.BARRIER not in effects.of(then):
            return
        opposite = Node(Kind.UNARY_OPERATOR, ["!(", condition, ")"], [condition], operator="!")
        leave = compound([Node(Kind.RETURN_STMT, ["return", ";"])])
        last.children = [opposite, leave, compound()]
        body.children += then.children


def _namespaces(kernel: Cursor) -> tuple[str, str]:
    opening, closing = "", ""
    scope = kernel.semantic_parent
    while kind_of(scope) != Kind.TRANSLATION_UNIT:
        if kind_of(scope) == Kind.NAMESPACE:
            keyword = "inline namespace" if is_inline_namespace(scope) else "namespace"
            opening, closing = f"{keyword} {scope.spelling} {{ {opening}", closing + "}"
        scope = scope.semantic_parent
    return opening, closing


def _note(way: str, loops: list[bool]) -> str:
    note = f"{way}: {sum(loops)} of {len(loops)} marked for vectorising"
    if not all(loops):
        note += "; the rest have an atomic, a volatile access or a call that prevents it"
    return note
