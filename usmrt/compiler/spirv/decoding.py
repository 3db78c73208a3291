"""Turns the words of one module into types, constants and functions, as they are asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from . import imports, types
from .binary import Binary
from .grammar import FORMS, HINTS, OPENCL_STD, UNSERVED, Decoration
from .instructions import Function, Instruction
from .refusals import WRONG_OPERANDS, Malformed, Unserved, wrong_operands
from .types import Type

_CONTINUATIONS = (6090, 6091, 6092)  # of an instruction with more than 65,535 words
_ENDS_IN_LITERAL = ("vloadn", "vload_halfn", "vloada_halfn")
_DEBUG_SETS = ("NonSemantic.", "OpenCL.DebugInfo", "SPIRV.debug", "DebugInfo")
_DEBUG_LINE = 103
_COMPOSITES = ("ConstantComposite", "SpecConstantComposite")


class Decoder:
    """`find` gives the definition of a name among all the linked modules."""

    def __init__(
        self,
        binary: Binary,
        index: int,
        constants: Mapping[int, bytes],
        find: Callable[[str], tuple[Decoder, int] | None],
        owners: dict[Instruction, Decoder],
    ) -> None:
        self.binary = binary
        self._index = index
        self._constants = constants
        self._find = find
        self._owners = owners
        self._types: dict[int, Type] = {}
        self._globals: dict[int, Instruction] = {}

    def type(self, number: int) -> Type:
        if number not in self._types:
            op, operands, position = self._declaration(number)
            try:
                self._types[number] = self._new_type(number, op, operands[1:])
            except WRONG_OPERANDS:
                raise wrong_operands(op, position) from None
        return self._types[number]

    def outer(self, number: int) -> Instruction:
        """A constant, a variable or a function, followed to the module that defines it."""
        if number not in self._globals:
            name = self.binary.link_names.get(number)
            decoder, found = (name and self._find(name)) or (self, number)
            is_own = (decoder, found) == (self, number)
            self._globals[number] = self._new_outer(number) if is_own else decoder.outer(found)
        return self._globals[number]

    def function(self, head: Instruction) -> Function:
        words, position = self.binary.words, head.position
        function = Function(head, [], [])
        inner: dict[int, Instruction] = {}
        pending: list[tuple[Instruction, list[int]]] = []
        line = None
        while True:
            position += words[position] >> 16
            if (opcode := words[position] & 0xFFFF) in HINTS:
                continue
            op, operands = _name(opcode), self.binary.operands(position)
            if op == "FunctionEnd":
                break
            try:
                if op == "Line" or (op == "ExtInst" and self._is_debug(operands[2])):
                    line = self._line(op, operands) or line
                    continue
                number, instruction = self._begin(opcode, position, operands)
            except WRONG_OPERANDS:
                raise wrong_operands(op, position) from None
            instruction.line = line
            inner[number] = instruction
            pending.append((instruction, operands))
            (function.params if op == "FunctionParameter" else function.body).append(instruction)

        def resolve(number: int) -> Instruction:
            return inner.get(number) or self.outer(number)

        for instruction, operands in pending:
            try:
                self._finish(instruction, words[instruction.position] & 0xFFFF, operands, resolve)
            except WRONG_OPERANDS:
                raise wrong_operands(instruction.op, instruction.position) from None
        return function

    def _declaration(self, number: int) -> tuple[str, list[int], int]:
        if number not in self.binary.positions:
            raise Malformed(f"the id {number} is used and never defined")
        words, position = self.binary.words, self.binary.positions[number]
        operands = self.binary.operands(position)
        following = position + (words[position] >> 16)
        while following < len(words) and words[following] & 0xFFFF in _CONTINUATIONS:
            operands += self.binary.operands(following)
            following += words[following] >> 16
        return _name(words[position] & 0xFFFF), operands, position

    def _new_type(self, number: int, op: str, operands: list[int]) -> Type:
        match op:
            case "TypeVoid" | "TypeFunction" | "TypeOpaque":
                return types.VOID
            case "TypeBool":
                return types.BOOL
            case "TypeEvent":
                return types.INTEGERS[64]
            case "TypeInt":
                return types.number("int", operands[0])
            case "TypeFloat":
                if operands[1:]:
                    raise Unserved("floating-point types that are not IEEE 754's are not served")
                return types.number("float", operands[0])
            case "TypeVector":
                return types.vector(self.type(operands[0]), operands[1])
            case "TypeArray":
                if (count := self.outer(operands[1]).constant) is None:
                    raise Unserved("an array whose length is an expression is not served")
                return types.array(self.type(operands[0]), count)
            case "TypeStruct":
                is_packed = Decoration.PACKED in self.binary.decorations.get(number, ())
                return types.struct([self.type(member) for member in operands], is_packed)
            case "TypePointer":
                return types.pointer(operands[0], functools.partial(self.type, operands[1]))
        raise Malformed(f"the id {number} is used as a type, and is an Op{op}")

    def _new_outer(self, number: int) -> Instruction:
        op, operands, position = self._declaration(number)
        opcode = self.binary.words[position] & 0xFFFF
        try:
            if not FORMS[opcode].has_type:
                raise Malformed(f"the id {number} is used as a value, and is an Op{op}")
            _, instruction = self._begin(opcode, position, operands)
            instruction.is_global = True
            instruction.name = f"m{self._index}_{number}"
            instruction.symbol = self.binary.name(number)
            is_missing = number in self.binary.imports and not instruction.is_built_in
            if op == "Function":
                instruction.op = "Import" if is_missing else op
                self._owners[instruction] = self
                return instruction
            if is_missing:
                raise Unserved(f"no linked module defines the variable {instruction.symbol!r}")
            if op == "SpecConstantOp":
                opcode = operands.pop(0)
                instruction.op = _name(opcode)
            self._finish(instruction, opcode, operands, self.outer)
        except WRONG_OPERANDS:
            raise wrong_operands(op, position) from None
        return instruction

    def _begin(self, opcode: int, position: int, operands: list[int]) -> tuple[int, Instruction]:
        """Takes the type and the result's id from the front of `operands`."""
        form = FORMS[opcode]
        result_type = self.type(operands.pop(0)) if form.has_type else types.VOID
        number = operands.pop(0) if form.has_result else -1
        decorations = self.binary.decorations.get(number, {})
        return number, Instruction(form.name, result_type, f"v{number}", position, decorations)

    def _finish(
        self,
        instruction: Instruction,
        opcode: int,
        operands: list[int],
        resolve: Callable[[int], Instruction],
    ) -> None:
        op, shape = instruction.op, FORMS[opcode].operands
        if op == "Switch":
            _finish_switch(instruction, operands, resolve)
            return
        if op == "ExtInst":
            name = self._extended_name(operands.pop(0), operands.pop(0))
            instruction.op = f"cl.{name}"
            if name in _ENDS_IN_LITERAL or (name.startswith("vstore") and name.endswith("_r")):
                instruction.literals.append(operands.pop())
        for place, word in enumerate(operands):
            if shape[min(place, len(shape) - 1)] == "i":
                instruction.args.append(resolve(word))
            else:
                instruction.literals.append(word)
        if op == "FunctionCall":
            _replace_call(instruction)
        elif op in _COMPOSITES:
            instruction.op = "CompositeConstruct"
        elif "Constant" in op or op in ("Undef", "PoisonKHR"):
            self._simplify_constant(instruction)

    def _simplify_constant(self, constant: Instruction) -> None:
        if constant.type.is_composite or constant.type.kind == "pointer":
            constant.op = "Null"
            return
        value = sum(word << 32 * place for place, word in enumerate(constant.literals[:2]))
        value |= constant.op.endswith("True")
        identifier = constant.decoration(Decoration.SPEC_ID)
        if identifier is not None and identifier in self._constants:
            given = self._constants[identifier]
            if len(given) != constant.type.size:
                raise Unserved(
                    f"the specialisation constant {identifier} has {constant.type.size} bytes, "
                    f"and was given {len(given)}"
                )
            value = int.from_bytes(given, "little")
        value = bool(value) if constant.type.kind == "bool" else value % (1 << constant.type.width)
        constant.op, constant.literals = "Constant", [int(value)]

    def _extended_name(self, instruction_set: int, number: int) -> str:
        if (set_name := self.binary.strings[instruction_set]) != "OpenCL.std":
            raise Unserved(f"the instruction set {set_name!r} is not served")
        if number not in OPENCL_STD:
            raise Malformed(f"unknown instruction {number} of OpenCL.std")
        return OPENCL_STD[number]

    def _is_debug(self, instruction_set: int) -> bool:
        return self.binary.strings[instruction_set].startswith(_DEBUG_SETS)

    def _line(self, op: str, operands: list[int]) -> tuple[str, int] | None:
        strings = self.binary.strings
        if op == "Line":
            return strings[operands[0]], operands[1]
        if operands[3] != _DEBUG_LINE or "NonSemantic.Shader" not in strings[operands[2]]:
            return None
        file = operands[4]
        if file not in strings:  # a DebugSource; icpx gives the file's name directly
            file = self.binary.operands(self.binary.positions[file])[4]
        return strings[file], self.outer(operands[5]).literals[0]


def _name(opcode: int) -> str:
    if opcode in UNSERVED:
        raise Unserved(f"{UNSERVED[opcode]} are not served (SPIR-V instruction {opcode})")
    return FORMS[opcode].name


def _finish_switch(
    switch: Instruction, operands: list[int], resolve: Callable[[int], Instruction]
) -> None:
    """Its arguments become the selector, the default, and a label for each literal."""
    selector = resolve(operands[0])
    switch.args = [selector, resolve(operands[1])]
    width = 2 if selector.type.size == 8 else 1
    for start in range(2, len(operands), width + 1):
        value = sum(operands[start + place] << 32 * place for place in range(width))
        switch.literals.append(value % (1 << selector.type.width))
        switch.args.append(resolve(operands[start + width]))


def _replace_call(call: Instruction) -> None:
    callee = call.args[0]
    op = imports.replacement(callee.symbol)
    if op is None and callee.op == "Import":
        op = imports.stand_in(callee.symbol)
        if op is None:
            raise Unserved(f"no linked module defines the function {callee.symbol!r}")
    if op is not None:
        call.op, call.args = op, [] if op == "Nothing" else call.args[1:]
    elif callee.op != "Function":
        raise ValueError("the callee is no function")
