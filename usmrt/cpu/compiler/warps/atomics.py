"""Atomic updates, one lane after another, with a locked instruction only where one is needed."""

from __future__ import annotations

from collections.abc import Callable

from ..ir.code import ACCESSES, Instruction
from ..ir.layout import bits
from .builder import Builder
from .checks import Checks
from .flow import Flow
from .plan import origins
from .values import Values

_PLAIN = {name: name for name in ("add", "sub", "and", "or", "xor", "fadd", "fsub")}
_EXTREMES = {"min": "smin", "max": "smax", "umin": "umin", "umax": "umax"}
_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "and": -1, "umax": 0, "umin": -1}

_SUMS = 1024  # entries in a worker's table of gathered adds
_FEWEST_GATHERING_THREADS = _SUMS
_MOST_EVICTIONS = 64


class Atomics:
    def __init__(self, values: Values, checks: Checks) -> None:
        self._values = values
        self._code = values.code
        self._checks = checks
        flow = values.flow
        self._used = {operand.name for item in flow.function for operand in item.operands}
        adds = _adds_that_can_wait(flow, self._used)
        if checks.is_on and any(
            item.op == "store" and not _is_in_block(flow, item) for item in flow.function
        ):
            adds = []  # whether a store races with an add depends on the value that it replaces
        self._waiting_adds = set(adds)
        has_table = adds and not checks.is_on
        self.gathering = Gathering(values.code, adds[0].value.type) if has_table else None

    def update(self, update: Instruction) -> str:
        values = self._values
        is_used = update.value.name in self._used
        if not is_used and self._is_foldable(update):
            self._one(update, [values.own(update.operands[0]), self._folded(update)])
            return "undef"
        if self.gathering and update in self._waiting_adds and values.width > 1:
            self._add_in_lanes(update, self.gathering)
            return "undef"

        def write(lane: str, operands: list[str]) -> list[str]:
            self._checks.access(update, lane, operands[0])
            return [self._one(update, operands)][:is_used]

        return "".join(values.each_lane(update.operands, [update.value.type][:is_used], write))

    def _add_in_lanes(self, update: Instruction, gathering: Gathering) -> None:
        """A loop for each way: locked adds overlap their misses best with little between them."""
        values, code = self._values, self._code

        def each_lane(action: Callable[..., object]) -> str:
            def write(_: str, operands: list[str]) -> list[str]:
                action(*operands)
                return []

            return "".join(values.each_lane(update.operands, [], write))

        def prefetch(address: str, _: str) -> None:
            code.call("void", "@llvm.prefetch", f"ptr {address}", "i32 1", "i32 3", "i32 1")

        def at_once() -> str:
            each_lane(prefetch)
            return each_lane(gathering.add_at_once)

        values.either(gathering.is_on(), "", lambda: each_lane(gathering.add), at_once)

    def _is_foldable(self, update: Instruction) -> bool:
        """Whether all lanes' operands can be combined first, and sent as one."""
        is_whole_warp = self._values.width > 1 and self._values.is_uniform(update.operands[0])
        is_integer = update.mode in _NEUTRAL or update.mode in _EXTREMES
        return is_whole_warp and is_integer and not self._checks.is_on

    def _folded(self, update: Instruction) -> str:
        values, kind, mode = self._values, update.value.type, update.mode
        half = 1 << bits(kind) - 1
        neutral = {**_NEUTRAL, "min": half - 1, "max": -half}[mode]
        vector = values.vector(update.operands[1])
        vector = values.blend(kind, values.mask, vector, f"splat ({kind} {neutral})")
        callee = f"@llvm.vector.reduce.{_EXTREMES.get(mode, mode)}"
        return self._code.call(kind, callee, f"{values.wide_type(kind)} {vector}")

    def _one(self, update: Instruction, operands: list[str]) -> str:
        code, kind, mode = self._code, update.value.type, update.mode
        address, value = operands[:2]
        if update in self._waiting_adds:
            if self.gathering:
                self.gathering.add(address, value)
            else:
                self._checks.add_later(address, kind, value)
            return "undef"
        is_known = update.op == "exchange" or mode in (*_PLAIN, *_EXTREMES, "xchg")
        if is_known and _is_in_block(self._values.flow, update):
            old = code.load(kind, address)
            code.store(kind, self._changed(update, old, operands[1:]), address)
            return old
        manner = f"{update.ordering}, align {update.alignment}"
        if update.op == "exchange":
            values = f"{kind} {value}, {kind} {operands[2]}"
            pair = code.value(f"cmpxchg ptr {address}, {values} {manner}")
            return code.value(f"extractvalue {{{kind}, i1}} {pair}, 0")
        locked = f"atomicrmw {mode} ptr {address}, {kind} {value} {manner}"
        if mode not in _EXTREMES or update.ordering != "monotonic":
            return code.value(locked)
        # A new extreme is rare, and a load takes the cache line from no other worker.
        old = code.value(f"load atomic {kind}, ptr {address} {manner}")
        is_same = code.value(f"icmp eq {kind} {old}, {self._changed(update, old, [value])}")
        return self._values.either(is_same, kind, lambda: old, lambda: code.value(locked))

    def _changed(self, update: Instruction, old: str, operands: list[str]) -> str:
        code, kind, mode = self._code, update.value.type, update.mode
        if update.op == "exchange":
            matches = code.value(f"icmp eq {kind} {old}, {operands[0]}")
            return code.value(f"select i1 {matches}, {kind} {operands[1]}, {kind} {old}")
        if mode in _EXTREMES:
            callee = f"@llvm.{_EXTREMES[mode]}"
            return code.call(kind, callee, f"{kind} {old}", f"{kind} {operands[0]}")
        return operands[0] if mode == "xchg" else code.value(f"{mode} {kind} {old}, {operands[0]}")


def _is_in_block(flow: Flow, access: Instruction) -> bool:
    """Such memory is used by one worker only."""
    return origins(flow, access.operands[0]) <= {"shared", "local"}


def _adds_that_can_wait(flow: Flow, used: set[str]) -> list[Instruction]:
    """Integer adds that no thread can observe before the launch ends: all of them, or none.

    Their results are dropped, nothing follows them that could read their target, and the kernel
    has no other atomic or fence by which a thread could learn that they were made.
    """
    outside = [
        item for item in flow.function if item.op in ACCESSES and not _is_in_block(flow, item)
    ]
    adds = [item for item in outside if item.ordering or item.is_volatile]
    kinds = {(item.mode, item.accessed_type, item.ordering) for item in adds}
    if kinds not in ({("add", "i32", "monotonic")}, {("add", "i64", "monotonic")}):
        return []
    if any(item.value.name in used for item in adds):
        return []
    if any(item.op in ("fence", "call") for item in flow.function):
        return []
    if any(item.op in ("shared", "local") for item in flow.function) and not all(
        origins(flow, add.operands[0]) <= {"argument", "constant"} for add in adds
    ):
        return []  # a target may be the block's own memory after all
    blocks = flow.function.blocks
    later = flow.reached_from(label for add in adds for label in blocks[add.block][-1].labels)
    if later - flow.leading_to(label for label, block in blocks.items() if not block[-1].labels):
        return []  # a thread may never end, and the host may be watching
    following = {item for label in later for item in blocks[label]}
    for add in adds:
        following.update(blocks[add.block][blocks[add.block].index(add) :])
    return [] if following.intersection(outside).difference(adds) else adds


class Gathering:
    """A worker's table of sums by address, which it sends on when it has run its blocks."""

    def __init__(self, code: Builder, kind: str) -> None:
        self._code = code
        self._kind = kind
        self._addresses = code.slot(f"[{_SUMS} x i64]")  # -1 where vacant, as null must fault
        self._sums = code.slot(f"[{_SUMS} x {kind}]")
        self._evictions_left = code.slot("i32")
        self._is_in_use = ""

    def begin(self, threads: str) -> None:
        """`threads` is an i64: how many the worker is about to run."""
        code, ready = self._code, self._code.name()
        self._is_in_use = code.value(f"icmp uge i64 {threads}, {_FEWEST_GATHERING_THREADS}")
        allowed = code.value(f"select i1 {self._is_in_use}, i32 {_MOST_EVICTIONS}, i32 0")
        code.store("i32", allowed, self._evictions_left)
        code.go_on_if(self._is_in_use, ready)
        table = f"ptr {self._addresses}"
        code.call("void", "@llvm.memset", table, "i8 -1", f"i64 {8 * _SUMS}", "i1 false")
        code.fall_into(ready)

    def is_on(self) -> str:
        """Once addresses evict each other, they are too many for the table to pay."""
        return self._code.value(f"icmp ne i32 {self._code.load('i32', self._evictions_left)}, 0")

    def add(self, address: str, value: str) -> None:
        code, kind = self._code, self._kind
        at_once, missed, done = code.name(), code.name(), code.name()
        code.go_on_if(self.is_on(), at_once)
        key = code.value(f"ptrtoint ptr {address} to i64")
        word = code.value(f"udiv i64 {key}, {bits(kind) // 8}")
        held, total = self._entry(code.value(f"urem i64 {word}, {_SUMS}"))
        code.go_on_if(code.value(f"icmp eq i64 {code.load('i64', held)}, {key}"), missed)
        code.store(kind, code.value(f"add {kind} {code.load(kind, total)}, {value}"), total)
        code.jump(done)
        code.start(missed)
        evicts = code.resize(self._send(held, total), 1, 32)
        code.store("i64", key, held)
        code.store(kind, value, total)
        left = code.load("i32", self._evictions_left)
        code.store("i32", code.value(f"sub i32 {left}, {evicts}"), self._evictions_left)
        code.jump(done)
        code.start(at_once)
        self.add_at_once(address, value)
        code.fall_into(done)

    def add_at_once(self, address: str, value: str) -> None:
        self._code.value(f"atomicrmw add ptr {address}, {self._kind} {value} monotonic")

    def end(self) -> None:
        code, done = self._code, self._code.name()
        code.go_on_if(self._is_in_use, done)
        with code.counting(_SUMS, kind="i64") as index:
            self._send(*self._entry(index))
        code.fall_into(done)

    def _entry(self, index: str) -> tuple[str, str]:
        held = self._code.value(f"getelementptr i64, ptr {self._addresses}, i64 {index}")
        return held, self._code.value(f"getelementptr {self._kind}, ptr {self._sums}, i64 {index}")

    def _send(self, held: str, total: str) -> str:
        """Gives whether the entry was in use."""
        code, kind, done = self._code, self._kind, self._code.name()
        key = code.load("i64", held)
        is_used = code.value(f"icmp ne i64 {key}, -1")
        code.go_on_if(is_used, done)
        address = code.value(f"inttoptr i64 {key} to ptr")
        code.value(f"atomicrmw add ptr {address}, {kind} {code.load(kind, total)} monotonic")
        code.fall_into(done)
        return is_used
