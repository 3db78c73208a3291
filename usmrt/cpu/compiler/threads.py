"""Adds calls of the runtime to code that runs one thread at a time, in plain loops or on fibres."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from . import hooks, primitives
from .hooks import Access, Hook, Sites
from .ir.layout import stored_bytes
from .ir.module import LOCAL, Module
from .ir.places import NOWHERE, place_number
from .ir.text import bracketed, first_word, items, typed
from .meetings import Meetings

_ACCESS = re.compile(
    r"  (?:%\S+ = )?(load|store|atomicrmw|cmpxchg) ((?:(?:atomic|weak|volatile) )*)(.*)"
)
_ORDERING = re.compile(
    r'( syncscope\("\w*"\))?( (unordered|monotonic|acquire|release|acq_rel|seq_cst))+$'
)
_BYTES = re.compile(r"  (?:\w+ )?call void @llvm\.mem(?:cpy|move|set)[\w.]*(\(.*)")
_DIVISION = re.compile(rf"  %\S+ = [su](?:div|rem) (?:exact )?(i\d+) [^,]*, ({LOCAL})")
_WARP_OPERATION = re.compile(rf"(.* call .*(?:{'|'.join(primitives.WARP_OPERATIONS)}))(\(.*)")
_LABEL = re.compile(r"([^\s:]+):")
_PHI = re.compile(r"  %\S+ = phi ")
_RUNNING_THREAD = "i32 -1"

DIVISOR_CHECK = f"""define internal void @usmrt_check_divisor(i1 %is_zero, i32 %site) {{
  br i1 %is_zero, label %fail, label %pass
fail:
  %hook = load ptr, ptr {hooks.address_of(Hook.FAIL_DIVISION)}
  call void %hook(i32 %site, {_RUNNING_THREAD})
  unreachable
pass:
  ret void
}}"""


class Instrumenter:
    def __init__(
        self, module: Module, sites: Sites, is_checked: bool, orders_volatile: bool
    ) -> None:
        self._module = module
        self._sites = sites
        self._is_checked = is_checked
        self.keeps_step = orders_volatile or not is_checked  # else to rely on it is a race
        self._place = NOWHERE
        self._names = 0
        self._meetings: Meetings | None = None
        self._label = ""

    def instrument(
        self, functions: Iterable[str], on_fibres: set[str], meetings: Mapping[str, Meetings]
    ) -> None:
        """In those `on_fibres`, a warp keeps in step at volatile accesses, and spins give way."""
        module = self._module
        for symbol in functions:
            is_own = "disable_sanitizer_instrumentation" in module.attributes(symbol)
            if is_own or not (self._is_checked or symbol in on_fibres):
                continue
            self._place, self._meetings = NOWHERE, meetings.get(symbol)
            lines = self._instrumented(module.functions[symbol], symbol in on_fibres)
            module.functions[symbol] = "\n".join(lines)

    def _instrumented(self, function: str, is_on_fibres: bool) -> Iterator[str]:
        meetings, between_turns = self._meetings, None
        self._label = meetings.entry if meetings else ""
        for line in function.split("\n"):
            if line.startswith("  "):
                if between_turns and not _PHI.match(line):
                    yield from self._call(Hook.KEEP_IN_STEP, f"i32 {between_turns}")
                    between_turns = None
                yield from self._before(line, is_on_fibres)
                if meetings and (operation := _WARP_OPERATION.fullmatch(line)):
                    place = meetings.take_place(self._label, is_warp_operation=True)
                    line = operation[1] + _with_last_argument(operation[2], f"i32 {place}")
                if meetings and primitives.YIELD in line and not meetings.may_spin(self._label):
                    continue  # the warp's other lanes would take it for a spin
            elif meetings and (label := _LABEL.match(line)):
                self._label = f"%{label[1]}"
                between_turns = meetings.place_before(self._label)
            yield line

    def _give_way(self, is_poll: bool, is_volatile: bool) -> Iterator[str]:
        meetings = self._meetings
        if is_poll and (meetings is None or meetings.may_spin(self._label)):
            yield from self._call(Hook.POLL)
        if is_volatile and self.keeps_step:
            place = self._place.line
            if meetings:
                place = meetings.take_place(self._label, is_warp_operation=False)
            yield from self._call(Hook.KEEP_IN_STEP, f"i32 {place}")

    def _before(self, line: str, is_on_fibres: bool) -> Iterator[str]:
        place = self._sites.places[place_number(line)]
        self._place = place if place.line else self._place
        if is_on_fibres and line.startswith("  fence "):
            yield from self._give_way(is_poll=True, is_volatile=False)
        if access := _ACCESS.match(line):
            op, flags, rest = access.groups()
            if is_on_fibres:
                is_poll = op in ("atomicrmw", "cmpxchg") or (op == "load" and bool(flags))
                yield from self._give_way(is_poll, "volatile" in flags)
            if self._is_checked:
                yield from self._check_access(op, flags, rest)
        elif not self._is_checked:
            return
        elif copy := _BYTES.match(line):
            target, source, length, _ = map(typed, items(bracketed(copy[1])[0][1:-1]))
            if source.type == "ptr":
                yield from self._check(source.name, str(length), Access.READ | Access.BLIND)
            yield from self._check(target.name, str(length), Access.WRITE)
        elif line.startswith("  fence ") and hooks.releases(line):
            yield from self._fence("singlethread" not in line)
        elif division := _DIVISION.match(line):
            is_zero, site = self._name(), self._sites.add(self._place)
            yield f"  {is_zero} = icmp eq {division[1]} {division[2]}, 0"
            yield f"  call void @usmrt_check_divisor(i1 {is_zero}, i32 {site})"

    def _check_access(self, op: str, flags: str, rest: str) -> Iterator[str]:
        operation, rest = rest.split(" ", 1) if op == "atomicrmw" else ("", rest)
        first, second = items(rest)[:2]
        value, pointer = (first, second) if op in ("load", "store") else (second, first)
        kind, layout = first_word(value)[0], self._module.layout
        nbytes = stored_bytes(kind) if layout.is_scalar(kind) else layout.size(kind)
        is_atomic = op not in ("load", "store") or "atomic" in flags
        if is_atomic and hooks.releases(rest):
            yield from self._fence(True)
        access = hooks.access_of(op != "load", is_atomic, "volatile" in flags)
        access |= Access.BLIND * (op == "store" or operation == "xchg")
        yield from self._check(typed(_ORDERING.sub("", pointer)).name, f"i64 {nbytes}", access)

    def _check(self, address: str, nbytes: str, access: int) -> Iterator[str]:
        what = f"i64 {self._sites.add(self._place) | access << 32}"
        return self._call(Hook.CHECK_THREAD, f"ptr {address}", nbytes, what, _RUNNING_THREAD)

    def _fence(self, reaches_other_blocks: bool) -> Iterator[str]:
        return self._call(Hook.PASS_FENCE, _RUNNING_THREAD, f"i32 {reaches_other_blocks:d}")

    def _call(self, hook: Hook, *arguments: str) -> Iterator[str]:
        function = self._name()
        yield f"  {function} = load ptr, ptr {hooks.address_of(hook)}"
        yield f"  call void {function}({', '.join(arguments)})"

    def _name(self) -> str:
        self._names += 1
        return f"%hook{self._names}"


def _with_last_argument(call: str, argument: str) -> str:
    """The old one's attributes go with it, such as the range of lines that it could be."""
    arguments, rest = bracketed(call)
    return f"({', '.join([*items(arguments[1:-1])[:-1], argument])}) {rest}"
