"""Which memory a kernel uses. SYCL never says, and the prefetch rule needs to know.

Every value gets the set of places that it may point into. Integers have one too, since an
address may pass through them. What is stored in a work-item's own variables is tracked, word by
word; whatever comes from any other memory may point anywhere. The order of instructions and the
caller of a function are ignored, which can only make the sets larger.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .executable import EntryPoint
from .grammar import Decoration, Storage
from .instructions import ACCESS_CHAINS, CASTS, Instruction, chain_offset
from .refusals import WRONG_OPERANDS, wrong_operands

Slot = tuple[int, int]
"""A pointer among the arguments: the parameter's index, and the offset inside it."""

Space = Literal["private", "local", "global", "unknown"]

_WORD = 8
_MOST_ORIGINS = 24  # then offsets are forgotten, so that a pointer in a loop settles
_MOST_WORDS = 1024
_ANY_WORD = None


@dataclass(eq=False, slots=True)
class _Place:
    space: Space
    slot: Slot | None = None
    words: dict[int | None, _Origins] = field(default_factory=dict)  # a private place's contents


class _Origin(NamedTuple):
    place: _Place
    offset: int | None = None  # kept only for private places


_Origins = frozenset[_Origin]
_NOWHERE: _Origins = frozenset()
_ANYWHERE: _Origins = frozenset([_Origin(_Place("unknown"))])
_LOCAL: _Origins = frozenset([_Origin(_Place("local"))])
_STATIC: _Origins = frozenset([_Origin(_Place("global"))])

# The operands through which other instructions than loads and stores reach memory.
_READERS = {"AtomicLoad": 0, "SubgroupBlockReadINTEL": 0, "GroupAsyncCopy": 2}
_WRITERS = {"SubgroupBlockWriteINTEL": 0, "GroupAsyncCopy": 1}
_MERGES = frozenset([*CASTS, "Phi", "Select", "Bitcast", "GenericCastToPtrExplicit"])


@dataclass
class Effects:
    read: set[Slot] = field(default_factory=set)
    written: set[Slot] = field(default_factory=set)
    is_indirect: bool = False  # it may use memory that no argument points into
    uses_atomics: bool = False
    spaces: dict[Instruction, set[Space]] = field(default_factory=dict)
    """For each cast that tests a generic pointer, where that pointer may point."""


def effects_of(kernel: EntryPoint) -> Effects:
    return _Analysis(kernel).run()


class _Analysis:
    def __init__(self, kernel: EntryPoint) -> None:
        self._functions = {function.head: function for function in kernel.functions}
        self._origins: dict[Instruction, _Origins] = {}
        self._results: dict[Instruction, _Origins] = defaultdict(frozenset)
        self._effects = Effects()
        self._has_grown = False
        self._uses_bare_number = False  # as an address
        for index, param in enumerate(kernel.params):
            self._origins[param] = _argument(index, param)

    def run(self) -> Effects:
        self._has_grown = True
        while self._has_grown:
            self._has_grown = self._uses_bare_number = False
            for head, function in self._functions.items():
                for instruction in function.body:
                    try:
                        self._visit(head, instruction)
                    except WRONG_OPERANDS:
                        raise wrong_operands(instruction.op, instruction.position) from None
        self._effects.is_indirect |= self._uses_bare_number
        for function in self._functions.values():
            for each in function.body:
                if each.op == "GenericCastToPtrExplicit":
                    spaces = {origin.place.space for origin in self._of(each.args[0])}
                    self._effects.spaces[each] = spaces
        return self._effects

    def _of(self, value: Instruction) -> _Origins:
        if value.is_global and value not in self._origins:
            if value.is_built_in:
                origins = frozenset([_Origin(_Place("private"))])  # it holds no address
            elif value.op == "Variable":
                origins = _LOCAL if value.type.storage == Storage.LOCAL else _STATIC
            elif value.type.size == _WORD and Decoration.SPEC_ID in value.decorations:
                origins = _ANYWHERE
            else:
                origins = _NOWHERE.union(*map(self._of, value.args))
            self._origins[value] = origins
        return self._origins.get(value, _NOWHERE)

    def _merged(self, known: _Origins, more: _Origins) -> _Origins:
        if more <= known:
            return known
        more = frozenset(each for each in more if _Origin(each.place) not in known)
        merged = known | more
        if len(merged) > _MOST_ORIGINS:
            merged = _moved(merged, None)
        self._has_grown |= merged != known
        return merged

    def _flow(self, target: Instruction, origins: _Origins) -> None:
        self._origins[target] = self._merged(self._origins.get(target, _NOWHERE), origins)

    def _visit(self, function: Instruction, instruction: Instruction) -> None:
        op, args = instruction.op, instruction.args
        if op in _MERGES:
            result = _NOWHERE.union(*map(self._of, args))
        elif op in ACCESS_CHAINS:
            offset, terms = chain_offset(instruction)
            is_from_null = args[0].op == "Null"
            result = _ANYWHERE if is_from_null else self._of(args[0])
            result = _moved(result, None if terms else offset)
        elif op == "Load":
            result = self._load(args[0], instruction.type.size)
        elif op == "Store":
            self._store(args[0], args[1].type.size, self._of(args[1]))
            return
        elif op == "Variable":
            if instruction not in self._origins:
                self._flow(instruction, frozenset([_Origin(_Place("private"), 0)]))
            if args:
                self._store(instruction, None, self._of(args[0]))
            return
        elif op in ("CopyMemory", "CopyMemorySized"):
            size = args[0].type.pointee.size if op == "CopyMemory" else args[2].constant
            self._copy(args[0], args[1], size)
            return
        elif op == "FunctionCall":
            for param, arg in zip(self._functions[args[0]].params, args[1:], strict=True):
                self._flow(param, self._of(arg))
            result = self._results[args[0]]
        elif op == "ReturnValue":
            self._results[function] = self._merged(self._results[function], self._of(args[0]))
            return
        else:
            result = self._other(instruction)
        if result and instruction.type.kind not in ("bool", "void"):
            self._flow(instruction, result)

    def _other(self, instruction: Instruction) -> _Origins:
        op, args = instruction.op, instruction.args
        mixed = _moved(_NOWHERE.union(*map(self._of, args)), None)
        read = [args[_READERS[op]]] if op in _READERS else []
        written = [args[_WRITERS[op]]] if op in _WRITERS else []
        if op.startswith("Atomic"):
            self._effects.uses_atomics = True
            if op != "AtomicLoad":
                read = written = args[:1]
        elif (op.startswith("cl.") and op != "cl.prefetch") or op == "Assert":
            pointers = [arg for arg in args if arg.type.kind == "pointer"]
            only_reads = op.startswith(("cl.vload", "cl.printf", "Assert"))
            read, written = (pointers, []) if only_reads else ([], pointers)
        for pointer in read:
            mixed |= self._load(pointer, None)
        for pointer in written:
            self._store(pointer, None, mixed)
        return mixed

    def _touch(self, pointer: Instruction, slots: set[Slot]) -> _Origins:
        origins = _LOCAL if pointer.type.storage == Storage.LOCAL else self._of(pointer)
        self._uses_bare_number |= not origins
        for place, _ in origins:
            if place.slot is not None:
                slots.add(place.slot)
            self._effects.is_indirect |= place.space == "unknown"
        return origins

    def _load(self, pointer: Instruction, size: int | None, skip: int = 0) -> _Origins:
        loaded = _NOWHERE
        for place, offset in self._touch(pointer, self._effects.read):
            if place.space != "private":
                loaded |= _ANYWHERE
                continue
            words = _words(offset, skip, size)
            for word in place.words if words is None else (*words, _ANY_WORD):
                loaded |= place.words.get(word, _NOWHERE)
        return loaded

    def _store(
        self, pointer: Instruction, size: int | None, value: _Origins, skip: int = 0
    ) -> None:
        # A private address that is stored elsewhere comes back as "anywhere", and using that
        # makes the kernel indirect, so such a variable needs no special care.
        for place, offset in self._touch(pointer, self._effects.written):
            if place.space == "private" and value:
                for word in _words(offset, skip, size) or (_ANY_WORD,):
                    place.words[word] = self._merged(place.words.get(word, _NOWHERE), value)

    def _copy(self, target: Instruction, source: Instruction, size: int | None) -> None:
        if size is None or size > _WORD * _MOST_WORDS:
            self._store(target, None, self._load(source, None))
            return
        for skip in range(0, size, _WORD):
            part = min(_WORD, size - skip)
            self._store(target, part, self._load(source, part, skip), skip)


def pointer_offsets(param: Instruction) -> list[int]:
    """Those of a by-value struct."""
    leaves = param.type.pointee.leaves()
    return [offset for offset, leaf in leaves if leaf.kind == "pointer" and not offset % _WORD]


def _argument(index: int, param: Instruction) -> _Origins:
    if param.type.kind != "pointer":
        return _ANYWHERE
    if param.type.storage == Storage.LOCAL:
        return _LOCAL
    if not param.is_by_value:
        return frozenset([_Origin(_Place("global", (index, 0)))])
    struct = _Place("private")
    struct.words = dict.fromkeys(range(-(-param.type.pointee.size // _WORD)), _ANYWHERE)
    for offset in pointer_offsets(param):
        struct.words[offset // _WORD] = frozenset([_Origin(_Place("global", (index, offset)))])
    return frozenset([_Origin(struct, 0)])


def _moved(origins: _Origins, distance: int | None) -> _Origins:
    if distance == 0 or all(offset is None for _, offset in origins):
        return origins
    return frozenset(
        _Origin(place, None if offset is None or distance is None else offset + distance)
        for place, offset in origins
    )


def _words(offset: int | None, skip: int, size: int | None) -> Iterable[int] | None:
    """None if it may be any of them."""
    if offset is None or size is None or size > _WORD * _MOST_WORDS:
        return None
    start = offset + skip
    return range(start // _WORD, (start + max(size, 1) - 1) // _WORD + 1)
