"""Puts the bodies of functions that have a barrier, or that read threadIdx, into the kernel."""

from __future__ import annotations

from ....compiler.layouts import is_reference, spelling
from ....compiler.parsing import Cursor, Kind, is_builtin, kind_of
from .effects import Effect, Effects
from .program import Program
from .reader import Names, Reader, integer_of
from .syntax import (
    EXPRESSION_STATEMENT,
    Node,
    Role,
    Unsplittable,
    Variable,
    declare,
    has_cases,
    is_assignment,
    may_return,
    render,
    statement,
    stripped,
    walk,
)
from .usage import is_static

_MAX_CALLS = 64  # also ends recursion


class Inliner:
    def __init__(self, program: Program, kernel: Cursor, names: Names, effects: Effects) -> None:
        self._program = program
        self._scope = kernel.semantic_parent.get_usr()
        self._names = names
        self._effects = effects
        self._calls = 0
        self._statics: dict[str, dict[int, Variable]] = {}  # function -> offset -> variable
        self._hoisted: list[Node] = []

    def run(self, body: Node) -> None:
        steps = set()  # of loops, where only expressions can stand
        for node in walk(body):  # which sees the statements that are put in
            if node.is_structured(Kind.FOR_STMT):
                steps.add(node.children[2])
            if node.kind == Kind.COMPOUND_STMT and node not in steps and not has_cases(node):
                node.children = [new for old in node.children for new in self._expanded(old)]
        body.children[:0] = self._hoisted

    def _expanded(self, holder: Node) -> list[Node]:
        call = self._call_in(holder)
        if call is None:
            return [holder]
        has_barrier = Effect.BARRIER in self._effects.of_one(call)
        try:
            statements = self._inline(call, holder, has_barrier)
        except Unsplittable:
            if has_barrier:
                raise
            return [holder]
        return [new for old in statements for new in self._expanded(old)]

    def _call_in(self, holder: Node) -> Node | None:
        """A call worth inlining, if running it before the rest changes nothing."""
        if holder.kind not in (EXPRESSION_STATEMENT, Kind.VAR_DECL) or not holder.children:
            return None
        top = stripped(holder.children[0])
        found = []
        pending = [holder.children[0]]
        while pending:
            node = pending.pop()
            effect = self._effects.of_one(node)
            if effect & (Effect.BARRIER | Effect.POSITION) and _definition(node) is not None:
                found.append(node)
            elif _may_skip_operands(node) or (node is not top and _changes_state(node, effect)):
                return None
            else:
                pending += node.children
        return found[0] if len(found) == 1 else None

    def _inline(self, call: Node, holder: Node, has_barrier: bool) -> list[Node]:
        function: Cursor = _definition(call)
        refusal = f"line {call.line} reaches a barrier in {function.spelling}, which"
        self._calls += 1
        if self._calls > _MAX_CALLS:
            raise Unsplittable(f"{refusal} is recursive or called too often")
        if function.semantic_parent.get_usr() != self._scope:
            raise Unsplittable(f"{refusal} is in another namespace")
        parameters, arguments = list(function.get_arguments()), call.children[1:]
        if len(parameters) != len(arguments) or not all(map(render, arguments)):
            raise Unsplittable(f"{refusal} has default arguments")
        if is_reference(function.result_type):
            raise Unsplittable(f"{refusal} returns a reference")

        known = dict(self._statics.get(function.get_usr(), {}))
        statements = []
        types = function.type.get_canonical().argument_types()
        for parameter, passed, argument in zip(parameters, types, arguments, strict=True):
            variable = _bound_variable(parameter, argument)
            if variable is None:
                variable = self._names.fresh(parameter.spelling, passed)
                statements.append(declare(variable, spelling(passed), argument))
            known[parameter.location.offset] = variable
        reader = Reader(self._program, function, self._names, known)
        body = reader.body().children
        last = body.pop() if body and body[-1].kind == Kind.RETURN_STMT else None
        if may_return(*body):
            raise Unsplittable(f"{refusal} returns early")
        statements += self._without_statics(body, function, reader, refusal, has_barrier)

        value = last.children[0] if last is not None and last.children else None
        if holder.kind == EXPRESSION_STATEMENT and stripped(holder.children[0]) is call:
            return statements if value is None else [*statements, statement(value)]
        if value is None:
            raise Unsplittable(f"{refusal} gives no value")
        result = self._names.fresh(function.spelling, function.result_type)
        statements.append(declare(result, spelling(function.result_type), value))
        _become(call, result)
        self._effects.forget(call)
        return [*statements, holder]

    def _without_statics(
        self, body: list[Node], function: Cursor, reader: Reader, refusal: str, has_barrier: bool
    ) -> list[Node]:
        """All calls share the function's __shared__ variables, so those are declared once."""
        memory = [node for node in walk(*body) if node.kind == Kind.VAR_DECL and _is_memory(node)]
        if not memory:
            return body
        if not has_barrier or not all("__shared__" in str(node.parts[0]) for node in memory):
            raise Unsplittable(f"{refusal} has a static variable")
        is_repeated = function.get_usr() in self._statics
        if is_repeated and any(node not in body for node in memory):
            raise Unsplittable(f"{refusal} is called twice and has a nested __shared__ variable")
        statics = [node for node in body if is_static(node)]
        if not is_repeated:
            declared = {node.variable for node in statics}
            self._statics[function.get_usr()] = {
                offset: variable
                for offset, variable in reader.variables.items()
                if variable in declared
            }
            self._hoisted += statics
        return [node for node in body if node not in statics]


def _may_skip_operands(node: Node) -> bool:
    return node.kind == Kind.CONDITIONAL_OPERATOR or node.operator in ("&&", "||", ",")


def _changes_state(node: Node, effect: Effect) -> bool:
    return is_assignment(node) or bool(effect & (Effect.BARRIER | Effect.ORDERED | Effect.STORE))


def _definition(node: Node) -> Cursor | None:
    """The plain function that a node calls."""
    target = node.cursor.referenced if node.kind == Kind.CALL_EXPR and node.cursor else None
    if target is None or kind_of(target) != Kind.FUNCTION_DECL or is_builtin(target):
        return None
    return None if target.spelling.startswith("operator") else target.get_definition()


def _is_memory(declaration: Node) -> bool:
    return declaration.variable is not None and declaration.variable.role == Role.MEMORY


def _bound_variable(parameter: Cursor, argument: Node) -> Variable | None:
    """The caller's variable, for a reference parameter that is bound to one."""
    variable = stripped(argument).variable
    if variable is None or variable.type is None or not is_reference(parameter.type):
        return None
    wanted = spelling(parameter.type.get_canonical().get_pointee())
    return variable if spelling(variable.type) in (wanted, wanted.removeprefix("const ")) else None


def _become(call: Node, result: Variable) -> None:
    """Turns a call into a read of its result."""
    integer = integer_of(result.type)
    name = Node(Kind.DECL_REF_EXPR, [result], type=result.type, integer=integer, variable=result)
    call.kind, call.parts, call.children, call.cursor = Kind.UNEXPOSED_EXPR, [name], [name], None
