"""Turns the statements between two barriers into loops that a compiler can vectorise.

Between barriers, threads may run in any order and interleaved in any way. So each statement can
have a loop of its own, and a loop that all threads run alike can be moved outside theirs.
Statements from one atomic or volatile access to the last are the exception: each thread finishes
them before the next thread starts, or one could wait for a lock that no one will release.
"""

from __future__ import annotations

from ....compiler.layouts import is_reference, spelling
from ....compiler.parsing import Kind
from .effects import Effect, Effects, is_thread_block
from .program import constant
from .reader import integer_of
from .steps import Guard, Lockstep, Once, Piece, Scope, Step, Stride
from .syntax import (
    EXPRESSION_STATEMENT,
    LOOPS,
    Integer,
    Node,
    Part,
    Role,
    Variable,
    declare,
    is_assignment,
    jumps_out,
    may_return,
    mentioned,
    stripped,
    walk,
)
from .usage import is_scalar, is_static
from .variation import Variation

_MAX_UNROLLED = 32
_MAX_NEARBY = 4  # elements from one thread's to the next's


class SpanPlanner:
    def __init__(self, body: Node, effects: Effects, variation: Variation) -> None:
        self._effects = effects
        self._variation = variation
        self._order = {node: index for index, node in enumerate(walk(body))}

    def plan(self, statements: list[Node], is_narrow: bool = False) -> list[Step]:
        """`is_narrow` says that the span is likely to be one thread."""
        steps: list[Step] = []
        pending: list[Node] = []

        def add(step: Step | None = None) -> None:
            steps.extend([Piece(pending[:])] if pending else [])
            steps.extend([step] if step else [])
            pending.clear()

        statements = [node for node in statements if not self._is_recomputed(node)]
        ordered = [i for i, node in enumerate(statements) if self._is_ordered(node)]
        undivided = range(ordered[0], ordered[-1] + 1) if len(ordered) > 1 else range(0)
        for index, node in enumerate(statements):
            if is_static(node):
                steps.append(Once(node))
            elif index in undivided:
                pending.append(node)
            elif self._is_early_return(node):
                condition, then, otherwise = node.children
                rest = self.plan([*otherwise.children, *statements[index + 1 :]], is_narrow)
                add(Guard(condition, self.plan(then.children, is_narrow), rest))
                break
            elif step := self._divided(node, is_narrow):
                add(step)
            else:
                pending.append(node)
        add()
        return steps

    def _is_ordered(self, node: Node) -> bool:
        return Effect.ORDERED in self._effects.of(node)

    def _is_recomputed(self, node: Node) -> bool:
        """Gives the role to a variable that can have it."""
        variable = node.variable
        if node.kind != Kind.VAR_DECL or variable is None or not node.children or is_static(node):
            return False
        if variable.role == Role.RECOMPUTED:
            return True
        if not is_thread_block(variable.type):
            if variable.writers or variable.escapes or not is_scalar(variable.type):
                return False
            if variable.type.is_volatile_qualified() or not self._is_lasting(node):
                return False
        if not self._variation.is_cheap(node.children[0]):
            return False
        variable.role = Role.RECOMPUTED
        self._variation.slopes[variable] = self._variation.slope(node.children[0])
        return True

    def _is_lasting(self, declaration: Node) -> bool:
        """Whether the initialiser keeps its value for as long as the variable is in scope."""
        first = self._order[declaration]
        last = self._scope_end(declaration)
        return not any(
            first < self._order[writer] <= last
            for source in mentioned(declaration.children[0])
            if source.role in (Role.BLOCK, Role.COUNTER)
            for writer in source.writers
        )

    def _scope_end(self, declaration: Node) -> int:
        holder = next(node for node in self._order if declaration in node.children)
        for node in self._order:
            if node.is_structured(Kind.FOR_STMT) and node.children[0] is holder:
                holder = node
        return self._order[holder] + sum(1 for _ in walk(holder)) - 1

    def _is_early_return(self, node: Node) -> bool:
        if not node.is_structured(Kind.IF_STMT):
            return False
        condition, then, _ = node.children
        always_returns = bool(then.children) and then.children[-1].kind == Kind.RETURN_STMT
        return always_returns and self._variation.is_foldable(condition)

    def _divided(self, node: Node, is_narrow: bool) -> Step | None:
        if node.is_structured(Kind.IF_STMT) and self._variation.is_foldable(node.children[0]):
            condition, then, otherwise = node.children
            picks_one = any(
                item.operator == "==" and self._variation.is_sloped_comparison(item)
                for item in walk(condition)
            )
            taken = self.plan(then.children, is_narrow or picks_one)
            return Guard(condition, taken, self.plan(otherwise.children, is_narrow))
        if node.kind == Kind.COMPOUND_STMT:
            return Scope(self.plan(node.children, is_narrow))
        is_vectorised = not is_narrow and not self._variation.is_checked
        if node.is_structured(Kind.FOR_STMT) and is_vectorised:
            return self._interchanged(node)
        return None

    def _interchanged(self, loop: Node) -> Step | None:
        start, condition, step, body = loop.children
        if len(start.children) != 1 or len(step.children) != 1:
            return None
        declaration, change = start.children[0], step.children[0].children[0]
        counter = declaration.variable
        if counter is None or declaration.kind != Kind.VAR_DECL or not declaration.children:
            return None
        if not is_assignment(change) or counter.writers != [change.children[0]]:
            return None
        if counter.escapes or is_reference(counter.type) or jumps_out(body) or may_return(body):
            return None
        if any(map(self._waits, body.children)):
            return None
        if count := _short_trip_count(declaration, condition, change, body):
            loop.operator = f"\n#pragma GCC unroll {count}\n"
            return None

        variation = self._variation
        first_slope = variation.slope(declaration.children[0])
        counter.role = Role.COUNTER
        is_even = all(variation.slope(amount) == 0 for amount in change.children[1:])
        if is_even and first_slope == 0 and variation.slope(condition) == 0:
            if self._stays_nearby(body, counter):
                return Lockstep(loop, self.plan(body.children))
        elif first_slope is not None and (stride := self._stride(loop, counter, first_slope)):
            return stride
        counter.role, counter.declaration = Role.THREAD, declaration
        return None

    def _stride(self, loop: Node, counter: Variable, slope: int) -> Stride | None:
        start, condition, step, body = loop.children
        first, change = start.children[0].children[0], step.children[0].children[0]
        operator = {"++": "+=", "--": "-="}.get(change.operator, change.operator)
        one = Node(Kind.INTEGER_LITERAL, ["1"], integer=Integer(32, True))
        amount = (*change.children, one)[1]
        integer = integer_of(counter.type)
        if integer is None or operator not in ("+=", "-=") or not self._variation.is_cheap(first):
            return None
        counter.role = Role.RECOMPUTED
        self._variation.slopes[counter] = slope
        if amount.integer is None or self._variation.slope(amount) != 0:
            return None
        if not self._variation.is_foldable(condition) or not self._stays_nearby(body, counter):
            return None

        # Unsigned, so that the sum wraps as the counter would.
        unsigned = Integer(integer.bits, is_signed=False)
        offset = Variable(f"{counter.name}_offset", role=Role.COUNTER)
        name = Node(Kind.DECL_REF_EXPR, [offset], integer=unsigned, variable=offset)
        type_name = spelling(counter.type)
        own = _cast(type_name, integer, first)
        total = Node(Kind.BINARY_OPERATOR, [own, " + ", name], [own, name], integer=unsigned)
        total.operator = "+"
        declare(counter, type_name, _cast(type_name, integer, total))
        offset_type = f"uint{integer.bits}_t"
        return Stride(condition, offset, offset_type, operator, amount, self.plan(body.children))

    def _waits(self, node: Node) -> bool:
        """Whether it does more with atomics than send values, whose results it drops."""
        if not self._is_ordered(node):
            return False
        if node.is_structured(Kind.IF_STMT) or node.kind == Kind.COMPOUND_STMT:
            return any(map(self._waits, node.children))
        call = stripped(node.children[0]) if node.kind == EXPRESSION_STATEMENT else node
        is_atomic = call.kind == Kind.CALL_EXPR and call.cursor.spelling.startswith("atomic")
        return not is_atomic or any(map(self._is_ordered, call.children))

    def _stays_nearby(self, body: Node, counter: Variable) -> bool:
        """False if each thread walks through memory of its own, which is best done one by one."""
        for node in walk(body):
            if node.kind != Kind.ARRAY_SUBSCRIPT_EXPR or counter not in mentioned(node):
                continue
            base, index = node.children
            while (outer := stripped(base)).kind == Kind.ARRAY_SUBSCRIPT_EXPR:
                base = outer.children[0]
            array = stripped(base).variable
            if array is not None and array.role == Role.MEMORY:
                continue  # __shared__ memory is in the cache either way
            declared = {item.variable for item in walk(body) if item.kind == Kind.VAR_DECL}
            if declared & mentioned(node).keys() or self._variation.reads_memory(index):
                continue  # nothing is known about it
            slope = self._variation.slope(index)
            if slope is None or abs(slope) > _MAX_NEARBY or self._variation.slope(base) != 0:
                return False
        return True


def _cast(type_name: str, integer: Integer, operand: Node) -> Node:
    parts: list[Part] = [f"static_cast<{type_name}>(", operand, ")"]
    return Node(Kind.CXX_STATIC_CAST_EXPR, parts, [operand], integer=integer)


def _short_trip_count(declaration: Node, condition: Node, change: Node, body: Node) -> int | None:
    """For `for (int k = 0; k < 16; ++k)`. Unrolled, it keeps each thread's values in registers."""
    condition = stripped(condition)
    if condition.operator not in ("<", "<=") or change.operator != "++":
        return None
    if stripped(condition.children[0]).variable is not declaration.variable:
        return None
    first, bound = constant(declaration.children[0].cursor), constant(condition.children[1].cursor)
    if first is None or bound is None:
        return None
    count = bound - first + (condition.operator == "<=")
    has_loops = any(node.kind in LOOPS for node in walk(body))
    return count if 0 < count <= _MAX_UNROLLED and not has_loops else None
