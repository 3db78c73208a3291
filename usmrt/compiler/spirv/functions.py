"""A function's body as C++: a variable for each value, and a `goto` for each branch."""

from __future__ import annotations

from collections import defaultdict
from typing import Protocol

from . import built_ins, odd_widths
from .effects import Effects
from .grammar import Storage
from .instructions import Function, Instruction
from .operations import OPERATIONS
from .refusals import WRONG_OPERANDS, Malformed, Unserved, wrong_operands
from .statics import size_of
from .writer import literal, string_literal

_BRANCHES = ("Branch", "BranchConditional", "Switch")
_ENDINGS = (*_BRANCHES, "Return", "ReturnValue", "Unreachable")
_LARGEST_PRIVATE = 1 << 19


class Surroundings(Protocol):
    """What the functions of one kernel share."""

    effects: Effects

    def function_name(self, head: Instruction) -> str: ...

    def address(self, variable: Instruction) -> str: ...

    def local_test(self, pointer: str) -> str: ...


class FunctionWriter:
    def __init__(self, surroundings: Surroundings, function: Function) -> None:
        self.effects = surroundings.effects
        self.function_name = surroundings.function_name
        self.local_test = surroundings.local_test
        self._surroundings = surroundings
        self._function = function
        self._declarations: list[str] = []  # all come first, since a goto may not pass one
        self._setup: list[str] = []
        self._lines: list[str] = []
        self._outer: dict[Instruction, str] = {}
        self._phis: dict[Instruction, list[Instruction]] = defaultdict(list)  # by the block before

    def emit(self, statement: str) -> None:
        self._lines.append(statement)

    def value(self, operand: Instruction) -> str:
        if not operand.is_global:
            return operand.name
        if operand not in self._outer:
            self._outer[operand] = self._outer_value(operand)
        return self._outer[operand]

    def body(self) -> list[str]:
        body = self._function.body
        if not body or body[0].op != "Label" or body[-1].op not in _ENDINGS:
            raise Malformed(
                f"the function at byte {4 * self._function.head.position:,} is not whole"
            )
        for instruction in body:
            if instruction.op == "Phi":
                for source in instruction.args[1::2]:
                    self._phis[source].append(instruction)
        block, line = body[0], None
        for instruction in body:
            block = instruction if instruction.op == "Label" else block
            start = len(self._lines)
            self._write(instruction, block)
            if (line := instruction.line or line) and line[1] and len(self._lines) > start:
                mark = f"#line {line[1] % 2**31 or 1} {string_literal(line[0].encode())}"
                self._lines[start:] = [mark, " ".join(self._lines[start:])]
        return [*self._declarations, *self._setup, *self._lines]

    def _write(self, instruction: Instruction, block: Instruction) -> None:
        op = instruction.op
        if instruction.type.kind != "void":
            self._declarations.append(f"{instruction.type.name} {instruction.name};")
        try:
            if op in OPERATIONS:
                odd_widths.check(instruction)
                OPERATIONS[op](self, instruction)
                if instruction.type.spare_bits:
                    self.emit(f"{instruction.name} &= low_bits({instruction.type.width});")
            elif op in _ENDINGS:
                self._end_block(instruction, block)
            elif op == "Label":
                self.emit(f"{instruction.name}:;")
            elif op == "Phi":
                self._declarations.append(f"{instruction.type.name} next_{instruction.name};")
                self.emit(f"{instruction.name} = next_{instruction.name};")
            elif op == "Variable":
                self._private_variable(instruction)
            else:
                raise Unserved(f"Op{op} is not served in a function")
        except WRONG_OPERANDS:
            raise wrong_operands(op, instruction.position) from None

    def _outer_value(self, operand: Instruction) -> str:
        if operand.op == "Constant":
            return literal(operand.type, operand.literals[0])
        if operand.op == "Variable":
            if not operand.is_built_in:
                return f"({self._surroundings.address(operand)})"
            # A copy, which the compiler dissolves, lets it be read through any cast or index.
            scalar = operand.type.pointee.scalar.name
            values = ", ".join(f"({scalar})({each})" for each in built_ins.components(operand))
            self._declarations.append(f"alignas(32) {scalar} {operand.name}[4] = {{{values}}};")
            return f"((Address){operand.name})"
        if operand.op in ("Function", "Import"):
            raise Unserved("function pointers are not served")
        # Any other constant is worked out where the function begins.
        for arg in operand.args:
            self.value(arg)
        self._outer[operand] = operand.name
        lines, self._lines = self._lines, self._setup
        self._write(operand, operand)
        self._lines = lines
        return operand.name

    def _private_variable(self, variable: Instruction) -> None:
        if variable.type.storage != Storage.FUNCTION:
            raise ValueError("a function's variable is in another storage class")
        if (size := size_of(variable)) > _LARGEST_PRIVATE:
            raise Unserved(f"a private variable of {size:,} bytes exceeds {_LARGEST_PRIVATE:,}")
        name = variable.name
        self._declarations.append(f"alignas({variable.alignment}) char room_{name}[{size}];")
        self.emit(f"{name} = room_{name};")
        for initial in variable.args[:1]:
            self.emit(f"*({initial.type.name}*){name} = {self.value(initial)};")

    def _end_block(self, ending: Instruction, block: Instruction) -> None:
        op, args = ending.op, ending.args
        for phi in dict.fromkeys(self._phis[block]):
            incoming = phi.args[2 * phi.args[1::2].index(block)]
            self.emit(f"next_{phi.name} = {self.value(incoming)};")
        labels = args[0 if op == "Branch" else 1 :] if op in _BRANCHES else []
        if any(label.op != "Label" or label.is_global for label in labels):
            raise ValueError("a branch leads to no label")
        if op == "Branch":
            self.emit(f"goto {args[0].name};")
        elif op == "BranchConditional":
            self.emit(f"if ({self.value(args[0])}) goto {args[1].name}; else goto {args[2].name};")
        elif op == "Switch":
            cases = zip(ending.literals, args[2:], strict=True)
            arms = " ".join(f"case {value}ull: goto {label.name};" for value, label in cases)
            selector = f"(u64){self.value(args[0])}"
            self.emit(f"switch ({selector}) {{ {arms} default: goto {args[1].name}; }}")
        elif op == "ReturnValue":
            self.emit(f"return {self.value(args[0])};")
        else:
            self.emit("return;" if self._function.head.type.kind == "void" else "return {};")
