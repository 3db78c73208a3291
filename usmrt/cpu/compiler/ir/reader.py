"""Reads one function. The list of instructions is closed: any other is `Unsupported`.

Structs, arrays and vectors are taken apart into scalars. Flags that can make a result poison are
dropped, since lanes that are switched off compute on whatever they hold.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from .code import BINARY, CASTS, Argument, Function, Instruction, Signature
from .layout import FLOATS, Layout, bits, is_vector, zero
from .module import LOCAL, SYMBOL
from .places import place_number
from .text import Unsupported, Value, attributes, bracketed, first_word, items, typed

_ATTACHMENTS = re.compile(r"(?:, ![\w.]+ !\d+)+$")
_CASES = re.compile(r"\[\n(.*?)\n\s*\]", re.DOTALL)
_FLAGS = re.compile(
    r"(?:(?:nsw|nuw|nusw|exact|disjoint|nneg|samesign|inbounds|fast|nnan|ninf|nsz|arcp|contract"
    r"|afn|reassoc|volatile|atomic|weak|fastcc|coldcc) )*"
)
_HARMLESS_FLAGS = ("nsz", "arcp", "contract", "afn", "reassoc")
_ORDERING = re.compile(
    r'((?: syncscope\("\w*"\))?(?: (?:unordered|monotonic|acquire|release|acq_rel|seq_cst))+)$'
)
_HINT = re.compile(
    r"@llvm\.(?:lifetime|assume|experimental\.noalias|dbg|invariant|prefetch|sideeffect|donothing)"
)
_ELEMENTWISE = re.compile(
    r"@llvm\.(fmuladd|fma|sqrt|fabs|floor|ceil|trunc|rint|round|roundeven|nearbyint|copysign"
    r"|[su]m(?:in|ax)|abs|ctpop|ctlz|cttz|fsh[lr]|bswap|bitreverse|m(?:in|ax)num|m(?:in|ax)imum"
    r"|[su](?:add|sub)\.sat|fpto[su]i\.sat|[su]cmp|is\.fpclass)\.(?:v\d+)?(?:i|f|bf)\d"
)
_MATHS = re.compile(
    r"@(?:llvm\.)?(a?(?:cos|sin|tan)h?|atan2|cbrt|erfc?|exp(?:2|10|m1)?|log(?:2|10|1p)?|hypot|pow)"
    r"(?:f|\.f32|\.f64)?"
)
_EMPTY_ASSEMBLY = re.compile(r'asm (?:sideeffect )?"", "(=[rxw],0)?(?:,?~\{\w+\})*"')
_CALLEE = re.compile(rf'{SYMBOL}|{LOCAL}|asm (?:\w+ )*"[^"]*", "[^"]*"')


def read_function(text: str, layout: Layout, is_defined: Callable[[str], bool]) -> Function:
    """`is_defined` tells the module's own functions from the C library's."""
    return _Reader(layout, is_defined).read(text)


class _Reader:
    def __init__(self, layout: Layout, is_defined: Callable[[str], bool]) -> None:
        self._layout = layout
        self._is_defined = is_defined
        self._function = Function()
        self._label = ""
        self._aliases: dict[str, str] = {}
        self._switches: list[tuple[str, dict[str, str]]] = []
        self._place = 0
        self._flags: list[str] = []

    def read(self, text: str) -> Function:
        head, *lines, _ = _CASES.sub(lambda cases: f"[{cases[1]}]".replace("\n", ""), text).split(
            "\n"
        )
        listed = bracketed(re.split(SYMBOL, head, maxsplit=1)[1])[0][1:-1]
        parameters = [typed(item) for item in items(listed) if item != "..."]
        self._function.parameters = parameters
        if lines[0][0] == " ":  # the entry has no name
            self._start_block(f"%{len(parameters)}")
        for line in filter(None, lines):
            if line[0] != " ":
                self._start_block("%" + line.partition(":")[0])
                continue
            self._place = place_number(line)
            try:
                self._read_instruction(_ATTACHMENTS.sub("", line.strip()))
            except Unsupported as error:
                raise Unsupported(str(error), self._place) from None
        for source, edges in self._switches:
            for target, label in edges.items():
                self._function.rename_predecessor(target, source, label)
        for instruction in self._function:
            instruction.operands = [self._resolved(operand) for operand in instruction.operands]
        return self._function

    def _start_block(self, label: str) -> None:
        self._label = label
        self._function.blocks[label] = []

    def _resolved(self, value: Value) -> Value:
        name = value.name
        while name in self._aliases:
            name = self._aliases[name]
        is_empty = name in ("undef", "poison", "zeroinitializer")
        return Value(value.type, zero(value.type) if is_empty else name)

    def _read_instruction(self, line: str) -> None:
        name = ""
        if line[0] == "%":
            name, line = line.split(" = ", 1)
        op, _, rest = re.sub(r"^(?:no|must)?tail ", "", line).partition(" ")
        flags = _FLAGS.match(rest)
        assert flags is not None
        self._flags, rest = flags[0].split(), rest[flags.end() :]
        if op in BINARY:
            self._binary(op, name, rest)
        elif op in CASTS:
            self._cast(op, name, rest)
        elif method := getattr(self, f"_on_{op}", None):
            method(name, rest)
        else:
            raise Unsupported(f"needs the instruction {op}")

    # Values and their scalars

    def _scalars(self, value: Value) -> list[Value]:
        kinds = [member.type for member in self._layout.scalars(value.type)]
        if self._layout.is_scalar(value.type):
            return [value]
        if value.name[0] == "%":
            return [Value(kind, f"{value.name}#{index}") for index, kind in enumerate(kinds)]
        if value.name in ("undef", "poison", "zeroinitializer"):
            return [Value(kind, "undef") for kind in kinds]
        if value.name.startswith("splat ("):
            return [typed(value.name[7:-1])] * len(kinds)
        if value.name[0] not in "<{[":
            raise Unsupported(f"has a constant of the type {value.type}")
        listed = value.name[2:-2] if value.name.startswith("<{") else value.name[1:-1]
        return [scalar for item in items(listed) for scalar in self._scalars(typed(item))]

    def _bind(self, result: Value, scalars: Sequence[Value]) -> None:
        for part, scalar in zip(self._scalars(result), scalars, strict=True):
            self._aliases[part.name] = scalar.name

    def _add(self, op: str, result: Value | None, operands: Sequence[Value], **rest: Any) -> None:
        instruction = Instruction(op, result, list(operands), place=self._place, **rest)
        self._function.blocks[self._label].append(instruction)

    def _compute(self, op: str, kind: str, *operands: Value, mode: str = "") -> Value:
        result = Value(kind, self._function.new_name())
        self._add(op, result, operands, mode=mode)
        return result

    def _add_each(self, op: str, result: Value, operands: Sequence[Value], mode: str = "") -> None:
        """One instruction for each scalar of the result. A scalar operand goes to all."""
        split = [self._scalars(operand) for operand in operands]
        for index, part in enumerate(self._scalars(result)):
            self._add(op, part, [scalars[index % len(scalars)] for scalars in split], mode=mode)

    def _offset(self, pointer: Value, nbytes: int) -> Value:
        nbytes = (nbytes + 2**63) % 2**64 - 2**63
        if not nbytes:
            return pointer
        return self._compute("offset", "ptr", pointer, Value("i64", str(nbytes)))

    def _float_flags(self) -> str:
        is_fast = "fast" in self._flags
        return " ".join(flag for flag in _HARMLESS_FLAGS if is_fast or flag in self._flags)

    # Arithmetic

    def _binary(self, op: str, name: str, rest: str) -> None:
        first, second = items(rest)
        left = typed(first)
        op = "add" if "disjoint" in self._flags else op
        operands = [left, Value(left.type, second)]
        self._add_each(op, Value(left.type, name), operands, self._float_flags())

    def _compare(self, op: str, name: str, rest: str) -> None:
        predicate, rest = rest.split(" ", 1)
        first, second = items(rest)
        left = typed(first)
        kind = f"<{len(self._scalars(left))} x i1>" if is_vector(left.type) else "i1"
        self._add_each(op, Value(kind, name), [left, Value(left.type, second)], predicate)

    def _on_icmp(self, name: str, rest: str) -> None:
        self._compare("icmp", name, rest)

    def _on_fcmp(self, name: str, rest: str) -> None:
        self._compare("fcmp", name, rest)

    def _on_fneg(self, name: str, rest: str) -> None:
        operand = typed(rest)
        self._add_each("fneg", Value(operand.type, name), [operand], self._float_flags())

    def _on_freeze(self, name: str, rest: str) -> None:
        operand = typed(rest)
        self._bind(Value(operand.type, name), self._scalars(operand))

    def _on_select(self, name: str, rest: str) -> None:
        operands = [typed(item) for item in items(rest)]
        self._add_each("select", Value(operands[1].type, name), operands)

    def _cast(self, op: str, name: str, rest: str) -> None:
        source, kind = rest.rsplit(" to ", 1)
        operand, result = typed(source), Value(kind, name)
        if "nneg" in self._flags:
            op = {"zext": "sext", "uitofp": "sitofp"}[op]
        sources, targets = self._scalars(operand), self._scalars(result)
        if len(sources) == len(targets):
            self._add_each(op, result, [operand])
        else:
            self._bind(result, self._regrouped(sources, targets[0].type))

    def _regrouped(self, sources: list[Value], kind: str) -> list[Value]:
        """The same bits, in scalars of another size."""
        had, wanted = bits(sources[0].type), bits(kind)
        if max(had, wanted) % min(had, wanted):
            raise Unsupported(f"casts vectors of {sources[0].type} to {kind}")
        small, large = f"i{min(had, wanted)}", f"i{max(had, wanted)}"
        words = [self._compute("bitcast", f"i{had}", source) for source in sources]
        if had > wanted:
            words = [
                self._compute(
                    "trunc", small, self._compute("lshr", large, word, Value(large, str(shift)))
                )
                for word in words
                for shift in range(0, had, wanted)
            ]
            return [self._compute("bitcast", kind, word) for word in words]
        joined = []
        for start in range(0, len(words), wanted // had):
            total = Value(large, "0")
            for index, word in enumerate(words[start : start + wanted // had]):
                shift = Value(large, str(index * had))
                moved = self._compute("shl", large, self._compute("zext", large, word), shift)
                total = self._compute("or", large, total, moved)
            joined.append(self._compute("bitcast", kind, total))
        return joined

    # Aggregates

    def _member_range(self, kind: str, path: Sequence[str]) -> tuple[str, slice]:
        start = 0
        for index in map(int, path):
            members = self._layout.members(kind)
            start += sum(len(self._layout.scalars(member.type)) for member in members[:index])
            kind = members[index].type
        return kind, slice(start, start + len(self._layout.scalars(kind)))

    def _on_extractvalue(self, name: str, rest: str) -> None:
        whole, *path = items(rest)
        kind, part = self._member_range(typed(whole).type, path)
        self._bind(Value(kind, name), self._scalars(typed(whole))[part])

    def _on_insertvalue(self, name: str, rest: str) -> None:
        whole, member, *path = items(rest)
        kind, scalars = typed(whole).type, self._scalars(typed(whole))
        scalars[self._member_range(kind, path)[1]] = self._scalars(typed(member))
        self._bind(Value(kind, name), scalars)

    def _chosen_if(self, index: Value, position: int, chosen: Value, other: Value) -> Value:
        if index.integer is not None:
            return chosen if index.integer == position else other
        is_it = self._compute("icmp", "i1", index, Value(index.type, str(position)), mode="eq")
        return self._compute("select", chosen.type, is_it, chosen, other)

    def _on_extractelement(self, name: str, rest: str) -> None:
        vector, index = map(typed, items(rest))
        found, *others = self._scalars(vector)
        for position, element in enumerate(others, 1):
            found = self._chosen_if(index, position, element, found)
        self._aliases[name] = found.name

    def _on_insertelement(self, name: str, rest: str) -> None:
        vector, element, index = map(typed, items(rest))
        old = enumerate(self._scalars(vector))
        scalars = [self._chosen_if(index, position, element, kept) for position, kept in old]
        self._bind(Value(vector.type, name), scalars)

    def _on_shufflevector(self, name: str, rest: str) -> None:
        first, second, order = map(typed, items(rest))
        sources = self._scalars(first) + self._scalars(second)
        picked = [sources[index.integer or 0] for index in self._scalars(order)]
        self._bind(Value(f"<{len(picked)} x {sources[0].type}>", name), picked)

    # Memory

    def _on_getelementptr(self, name: str, rest: str) -> None:
        kind, *operands = items(rest)
        pointer, *indices = map(typed, operands)
        if any(is_vector(operand.type) for operand in (pointer, *indices)):
            raise Unsupported("has a vector of addresses")
        constant = 0
        for depth, index in enumerate(indices):
            if depth and self._layout.is_struct(kind):
                offset, kind = self._layout.members(kind)[int(index.name)]
                constant += offset
                continue
            kind = self._layout.element(kind) if depth else kind
            size = self._layout.size(kind)
            if index.integer is not None:
                constant += index.integer * size
                continue
            if index.type != "i64":
                index = self._compute("sext" if bits(index.type) < 64 else "trunc", "i64", index)
            if size != 1:
                index = self._compute("mul", "i64", index, Value("i64", str(size)))
            pointer = self._compute("offset", "ptr", pointer, index)
        self._aliases[name] = self._offset(pointer, constant).name

    def _on_alloca(self, name: str, rest: str) -> None:
        kind, *counts, alignment = items(rest)
        count = typed(counts[0]).integer if counts else 1
        if count is None or self._label != self._function.entry:
            raise Unsupported("has an array whose size is not constant")
        size, aligned = max(1, self._layout.size(kind) * count), int(alignment.split()[1])
        self._add("local", Value("ptr", name), [], number=size + -size % aligned, alignment=aligned)

    def _access(self, rest: str) -> tuple[list[str], dict[str, Any]]:
        """The operands of an access, and the fields that tell its manner."""
        *operands, alignment = items(rest)
        operands[-1], *ordering = _ORDERING.split(operands[-1])
        return operands, {
            "alignment": int(alignment.split()[1]),
            "ordering": "".join(ordering).strip(),
            "is_volatile": "volatile" in self._flags,
        }

    def _addresses(self, pointer: Value, kind: str) -> list[Value]:
        members = self._layout.scalars(kind)
        if is_vector(kind) and bits(members[0].type) % 8:
            raise Unsupported("keeps a vector of bits in memory")
        return [self._offset(pointer, member.offset) for member in members]

    def _on_load(self, name: str, rest: str) -> None:
        (kind, pointer), manner = self._access(rest)
        addresses = self._addresses(typed(pointer), kind)
        for address, part in zip(addresses, self._scalars(Value(kind, name)), strict=True):
            self._add("load", part, [address], **manner)

    def _on_store(self, _: str, rest: str) -> None:
        (value, pointer), manner = self._access(rest)
        addresses = self._addresses(typed(pointer), typed(value).type)
        for address, part in zip(addresses, self._scalars(typed(value)), strict=True):
            self._add("store", None, [address, part], **manner)

    def _on_atomicrmw(self, name: str, rest: str) -> None:
        operation, rest = rest.split(" ", 1)
        texts, manner = self._access(rest)
        operands = [typed(text) for text in texts]
        if not self._layout.is_scalar(operands[1].type):
            raise Unsupported("has an atomic operation on a vector")
        self._add("update", Value(operands[1].type, name), operands, mode=operation, **manner)

    def _on_cmpxchg(self, name: str, rest: str) -> None:
        texts, manner = self._access(rest)
        operands = [typed(text) for text in texts]
        old = Value(operands[1].type, f"{name}#0")
        self._add("exchange", old, operands, **manner)
        self._add("icmp", Value("i1", f"{name}#1"), [old, operands[1]], mode="eq")

    def _on_fence(self, _: str, rest: str) -> None:
        self._add("fence", None, [], mode=f"fence {rest}")

    # Calls

    def _on_call(self, name: str, rest: str) -> None:
        kind, rest = first_word(attributes(rest)[1])
        variadic_type, rest = bracketed(rest) if rest[0] == "(" else ("", rest)
        found = _CALLEE.match(rest)
        if found is None:
            raise Unsupported("calls a constant address")
        callee = found[0]
        if _HINT.match(callee):
            return
        texts = items(bracketed(rest[found.end() :])[0][1:-1])
        arguments, result = [typed(text) for text in texts], Value(kind, name)
        if self._read_builtin(callee, result, arguments):
            return
        described = (
            Argument(argument.type, attributes(first_word(text)[1])[0])
            for argument, text in zip(arguments, texts, strict=True)
        )
        convention = " ".join(flag for flag in self._flags if flag.endswith("cc"))
        signature = Signature(convention, kind, variadic_type, tuple(described))
        scalars = [scalar for argument in arguments for scalar in self._scalars(argument)]
        self._add("call", None, [Value("ptr", callee), *scalars], signature=signature)
        if kind != "void":
            for index, part in enumerate(self._scalars(result)):
                self._add("result", part, [], number=index)

    def _read_builtin(self, callee: str, result: Value, arguments: list[Value]) -> bool:
        maths = _MATHS.fullmatch(callee)
        is_real = all(item.type == result.type for item in arguments) and result.type in FLOATS
        if elementwise := _ELEMENTWISE.match(callee):
            self._add_each("intrinsic", result, arguments, elementwise[1])
        elif maths and is_real and bits(result.type) >= 32 and not self._is_defined(callee):
            self._add("maths", result, arguments, mode=maths[1])
        elif callee.startswith("@llvm.threadlocal.address"):
            self._add("shared", result, [], mode=arguments[0].name)
        elif callee.startswith(("@llvm.stack", "@llvm.va_", "@llvm.eh.", "@setjmp", "@_setjmp")):
            raise Unsupported(f"calls {callee[1:]}")
        elif (empty := _EMPTY_ASSEMBLY.fullmatch(callee)) and empty[1] and len(arguments) == 1:
            self._add_each("opaque", result, arguments)
        elif empty and not empty[1]:
            self._add("fence", None, [], mode=f"call void {callee}()")
        else:
            return False
        return True

    # Control

    def _on_phi(self, name: str, rest: str) -> None:
        kind, rest = first_word(rest)
        incoming = {label: value for value, label in (items(pair[1:-1]) for pair in items(rest))}
        split = [self._scalars(Value(kind, value)) for value in incoming.values()]
        for index, part in enumerate(self._scalars(Value(kind, name))):
            self._add("phi", part, [scalars[index] for scalars in split], labels=list(incoming))

    def _on_br(self, _: str, rest: str) -> None:
        parts = items(rest)
        labels = list(dict.fromkeys(part.removeprefix("label ") for part in parts[-2:]))
        self._add("branch", None, [typed(parts[0])] if len(labels) > 1 else [], labels=labels)

    def _on_switch(self, _: str, rest: str) -> None:
        """It becomes a chain of tests, with one edge to each target."""
        subject, targets = items(rest)
        default = targets.split()[1]
        cases: dict[str, list[Value]] = {}
        for kind, number, label in re.findall(rf"(i\d+) (\S+), label ({LOCAL})", targets):
            if label != default:
                cases.setdefault(label, []).append(Value(kind, number))
        source, edges = self._label, {}
        for label, numbers in cases.items():
            is_it, *others = (
                self._compute("icmp", "i1", typed(subject), number, mode="eq") for number in numbers
            )
            for other in others:
                is_it = self._compute("or", "i1", is_it, other)
            edges[label], otherwise = self._label, self._function.new_name()
            self._add("branch", None, [is_it], labels=[label, otherwise])
            self._start_block(otherwise)
        self._add("branch", None, [], labels=[default])
        self._switches.append((source, {**edges, default: self._label}))

    def _on_ret(self, _: str, __: str) -> None:
        self._add("branch", None, [])

    _on_unreachable = _on_ret
