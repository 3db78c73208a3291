"""How an expression's value differs from one thread to the next."""

from __future__ import annotations

from ....compiler.declarations import FUNCTIONS
from ....compiler.layouts import is_const, is_reference
from ....compiler.parsing import Kind, is_builtin, kind_of
from .effects import Effect, Effects, is_thread_block
from .program import constant
from .syntax import CASTS, Node, Role, Variable, is_assignment, stripped, walk
from .usage import is_pointer

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

_IMPURE = Effect.BARRIER | Effect.ORDERED | Effect.POSITION | Effect.STORE
_MAX_SLOPE = 2**16
_LITERALS = (
    Kind.INTEGER_LITERAL,
    Kind.FLOATING_LITERAL,
    Kind.CHARACTER_LITERAL,
    Kind.CXX_BOOL_LITERAL_EXPR,
    Kind.CXX_NULL_PTR_LITERAL_EXPR,
    Kind.GNU_NULL_EXPR,
    Kind.CXX_UNARY_EXPR,  # sizeof
)
_OPERATIONS = (
    *CASTS,
    *_LITERALS,
    Kind.PAREN_EXPR,
    Kind.UNARY_OPERATOR,
    Kind.BINARY_OPERATOR,
    Kind.CONDITIONAL_OPERATOR,
    Kind.MEMBER_REF_EXPR,
    Kind.ARRAY_SUBSCRIPT_EXPR,
    Kind.DECL_REF_EXPR,
    Kind.CALL_EXPR,
)


class Variation:
    """Answers from the roles that variables have when it is asked."""

    is_checked = False

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self.slopes: dict[Variable, int | None] = {}  # of recomputed variables

    def is_pure(self, node: Node) -> bool:
        """Whether one node only computes a value, from its operands or from memory."""
        is_operation = node.kind in _OPERATIONS and not is_assignment(node)
        return is_operation and not self._effects.of_one(node) & _IMPURE

    def reads_memory(self, *roots: Node) -> bool:
        return any(self._reads_memory(node) for node in walk(*roots))

    def is_harmless(self, *roots: Node) -> bool:
        """Whether it can be evaluated where the program would not, or at another time."""
        return not self.reads_memory(*roots) and not any(map(_may_trap, walk(*roots)))

    def is_cheap(self, root: Node) -> bool:
        """Harmless integer or address arithmetic on values that no thread keeps for itself."""
        return self.is_harmless(root) and all(
            self.is_pure(node)
            and (node.variable is None or node.variable.role != Role.THREAD)
            and (node.kind != Kind.CALL_EXPR or _is_cheap_call(node))
            and not (node.type is not None and node.type.spelling in ("float", "double"))
            for node in walk(root)
        )

    def slope(self, node: Node) -> int | None:
        """What is added from one threadIdx.x to the next; None if that is no known constant.

        The sum wraps as the node's type does. Where a value is widened, this holds only among
        threads for which the narrower one does not wrap.
        """
        if not self.is_pure(node):
            return None
        if node.variable is not None:
            return self._slope_of(node.variable)
        if node.children and _is_position(node):
            return int(node.operator == ".x")
        slopes = [self.slope(child) for child in node.children]
        known = [slope for slope in slopes if slope is not None]
        if len(known) < len(slopes):
            return None
        if not any(known):
            return 0
        if node.integer is None or any(child.integer is None for child in node.children):
            return None
        slope = _combined(node, known)
        return slope if slope and abs(slope) <= _MAX_SLOPE else None

    def is_foldable(self, condition: Node) -> bool:
        """Whether it can be worked out for how many threads in a row the answer is the same."""
        inner = stripped(condition)
        if inner.operator in ("&&", "||", "!"):
            return all(map(self.is_foldable, inner.children))
        return self.is_sloped_comparison(inner) or self.slope(condition) == 0

    def is_sloped_comparison(self, node: Node) -> bool:
        if node.operator not in COMPARISONS or not all(item.integer for item in node.children):
            return False
        slopes = [self.slope(child) for child in node.children]
        return None not in slopes and any(slopes)

    def _slope_of(self, variable: Variable) -> int | None:
        if variable.role in (Role.THREAD, Role.POSITION):
            return None
        return self.slopes[variable] if variable.role == Role.RECOMPUTED else 0

    def _reads_memory(self, node: Node) -> bool:
        if node.kind == Kind.DECL_REF_EXPR:
            return _names_memory(node)
        is_dereference = node.operator == "u*" or node.operator.startswith("->")
        if is_dereference or node.kind == Kind.ARRAY_SUBSCRIPT_EXPR:
            return True
        return node.kind == Kind.CALL_EXPR and Effect.LOAD in self._effects.of_one(node)


def _is_position(node: Node) -> bool:
    variable = node.children[0].variable if node.kind == Kind.MEMBER_REF_EXPR else None
    return variable is not None and variable.role == Role.POSITION


def is_thread_x(node: Node) -> bool:
    """threadIdx.x or a plain copy of it, which is too small to wrap."""
    while node.integer is not None:
        if node.children and _is_position(node):
            return node.operator == ".x"
        variable = node.variable
        if variable is not None and variable.role == Role.RECOMPUTED and variable.declaration:
            node = variable.declaration.children[0]
        elif node.kind in (*CASTS, Kind.PAREN_EXPR) and node.children:
            node = node.children[0]
        else:
            break
    return False


def _combined(node: Node, slopes: list[int]) -> int | None:
    if node.kind in (*CASTS, Kind.PAREN_EXPR) or node.operator == "u+":
        return slopes[0]
    if node.operator in ("u-", "~"):
        return -slopes[0]
    if node.operator in ("+", "-"):
        return slopes[0] + (slopes[1] if node.operator == "+" else -slopes[1])
    if node.operator in ("*", "<<") and not slopes[1]:
        factor = constant(node.children[1].cursor)
        if factor is None or (node.operator == "<<" and not 0 <= factor < 32):
            return None
        return slopes[0] * (factor if node.operator == "*" else 2**factor)
    if node.operator == "*" and not slopes[0]:
        return slopes[1] * (constant(node.children[0].cursor) or 0)
    return None


def _names_memory(name: Node) -> bool:
    """Whether a name stands for a value that can change. An array's stands for its address."""
    if name.type is not None and name.type.spelling.endswith("]"):
        return False
    if name.variable is not None:
        written = name.variable.type
        return name.variable.role == Role.MEMORY or (written is not None and is_reference(written))
    target = name.cursor.referenced
    if target is None or kind_of(target) in (*FUNCTIONS, Kind.ENUM_CONSTANT_DECL):
        return False  # with no target, it is a template's argument
    return not is_const(target.type) or is_pointer(name.type)


def _may_trap(node: Node) -> bool:
    is_division = node.operator in ("/", "%", "/=", "%=") and node.children[1].integer is not None
    return is_division and constant(node.children[1].cursor) in (None, 0, -1)


def _is_cheap_call(call: Node) -> bool:
    target = call.cursor.referenced
    if target is None or not is_builtin(target):
        return False
    return target.spelling in ("min", "max", "__mul24", "__umul24") or is_thread_block(call.type)
