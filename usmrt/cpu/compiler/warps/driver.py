"""Writes the function that runs blocks: loops over their warps, from one barrier to the next."""

from __future__ import annotations

from dataclasses import replace

from ..ir.code import Instruction
from .builder import Builder
from .guards import Guard, guards_of
from .instructions import Instructions, Surroundings
from .plan import Plan
from .position import BLOCK_SIZE_OFFSET
from .regions import Region, blocks_from
from .shapes import Grouping, Shapes

_ENDED = 0  # a warp's state, which is otherwise the number of the place where it goes on
_MOST_REPEATED = 300  # instructions beyond twice the kernel's own, in regions that overlap


def write_kernel(name: str, attributes: str, plan: Plan, surroundings: Surroundings) -> list[str]:
    """Gives the definition of `name`, a `void (const usmrt::Blocks&)`, and of all that it needs."""
    if plan.in_block and _repeats_too_much(plan):
        plan = replace(plan, in_block=None)
    names = [f"{name}.{shapes.grouping.name.lower()}" for shapes in plan.variants]
    entities = []
    for own_name, shapes in zip(names, plan.variants, strict=True):
        code = (_Together if plan.in_block else _Apart)(plan, shapes, surroundings).write()
        entities += [*code.support.values(), _definition(own_name, attributes, code)]

    code, otherwise = Builder(), names[-1]
    row = code.load("i32", code.offset("%blocks", BLOCK_SIZE_OFFSET))
    rest = code.value(f"urem i32 {row}, {plan.variants[0].width}")
    is_whole = code.value(f"icmp eq i32 {rest}, 0")
    chosen = code.value(f"select i1 {is_whole}, ptr {names[0]}, ptr {otherwise}")
    code.call("void", chosen, "ptr %blocks")
    return [*entities, _definition(name, attributes, code)]


def _definition(name: str, attributes: str, code: Builder) -> str:
    return (
        f"define internal void {name}(ptr %blocks) {attributes} {{\n{code.body()}\n  ret void\n}}"
    )


def _starts(plan: Plan) -> list[str]:
    function = plan.flow.function
    return [function.entry, *(function.successors(label)[0] for label in plan.flow.waits)]


def _repeats_too_much(plan: Plan) -> bool:
    blocks = plan.flow.function.blocks
    regions = (blocks_from(plan.flow, [start]) for start in _starts(plan))
    written = sum(len(blocks[label]) for region in regions for label in region)
    return written > 2 * sum(map(len, blocks.values())) + _MOST_REPEATED


class _Driver:
    def __init__(self, plan: Plan, shapes: Shapes, surroundings: Surroundings) -> None:
        self.plan = plan
        self.shapes = shapes
        self.instructions = Instructions(plan, shapes, surroundings)
        self.code = self.instructions.code
        self.values = self.instructions.values
        self.position = self.instructions.position
        self.storage = self.instructions.storage
        self.starts = dict(enumerate(_starts(plan), 1))  # by state
        self.states = {label: state for state, label in enumerate(plan.flow.waits, 2)}
        self.has_tally = any(item.op == "tally" for item in plan.flow.function)
        self._arrivals = self.code.slot("i64")

    def write(self) -> Builder:
        code, position, gathering = self.code, self.position, self.instructions.atomics.gathering
        if self.plan.flow.waits:
            self.storage.allocate_frames(position.warps)
            code.store("i64", "0", self._arrivals)
        if gathering:
            threads = code.resize(position.threads, 32, 64)
            gathering.begin(code.value(f"mul i64 {position.block_count}, {threads}"))
        with position.each_block():
            self.write_block()
        if gathering:
            gathering.end()
        return code

    def write_block(self) -> None:
        raise NotImplementedError

    def arrive(self, barrier: Instruction) -> None:
        code, values = self.code, self.values
        if not self.plan.in_block or barrier.operands[2].integer is None:
            self.instructions.checks.reach_barrier(barrier)
        if not self.has_tally:
            return
        predicate, kind = barrier.operands[0], values.mask_type
        if values.width == 1:
            agreeing = code.value(f"icmp ne i32 {values.own(predicate)}, 0")
        else:
            test = f"icmp ne {values.wide_type('i32')} {values.vector(predicate)}, zeroinitializer"
            agreeing = code.value(f"and {kind} {values.packed(code.value(test))}, {values.mask}")
        total = code.load("i64", self._arrivals)
        for lanes, shift in ((values.mask, 0), (agreeing, 32)):
            count = code.resize(code.call(kind, "@llvm.ctpop", f"{kind} {lanes}"), values.width, 64)
            total = code.value(f"add i64 {total}, {code.value(f'shl i64 {count}, {shift}')}")
        code.store("i64", total, self._arrivals)

    def release(self) -> None:
        self.instructions.checks.pass_barrier()
        if self.has_tally:
            self.code.store("i64", self.code.load("i64", self._arrivals), self.instructions.tally)
            self.code.store("i64", "0", self._arrivals)

    def switch(self, state: str, otherwise: str, labels: dict[int, str]) -> None:
        cases = " ".join(f"i32 {number}, label {label}" for number, label in labels.items())
        self.code.do(f"switch i32 {state}, label {otherwise} [{cases}]")


class _Together(_Driver):
    """All warps stop at the same barrier, so each stretch has a loop of its own over them."""

    def write_block(self) -> None:
        code, storage, in_block = self.code, self.storage, self.plan.in_block
        assert in_block is not None
        partial = in_block.partial | self.shapes.partial
        self._may_thin = any(self.starts[state] in partial for state in self.states.values())
        self._next, self._limit = code.slot("i32"), code.slot("i32")
        done = code.name()
        labels = {state: code.name() for state in self.starts}
        code.jump(labels[1])
        for state, start in self.starts.items():
            code.start(labels[state])
            common = []
            if state > 1:
                self.release()
                (before,) = self.plan.flow.predecessors[start]
                common = [
                    (value, code.load(value.type, storage.slot("parked", name, value.type)))
                    for name, value in storage.common.items()
                    if name in self.instructions.homes.parked[before]
                ]
            code.store("i32", str(_ENDED), self._next)
            reached = blocks_from(self.plan.flow, [start])
            self._guards = self._guards_of(start)
            with self.position.each_warp(self._limit * bool(self._guards)) as everyone:
                code.store("i32", "0", self._limit)
                for value, text in common:
                    code.store(value.type, text, storage.home(value.name, value.type))
                self._write_stretch(start, everyone)
            onward = [self.states[label] for label in reached if label in self.states]
            self.switch(code.load("i32", self._next), done, {key: labels[key] for key in onward})
        code.start(done)

    def _guards_of(self, start: str) -> dict[str, Guard]:
        flow, in_block = self.plan.flow, self.plan.in_block
        counts_warps = self._may_thin or self.has_tally or self.instructions.checks.is_on
        if counts_warps or in_block is None or self.shapes.grouping == Grouping.RANKS:
            return {}
        kept = set(filter(self.storage.is_in_frame, flow.definitions))
        guards = guards_of(flow, in_block, start, kept)
        homes = self.instructions.homes
        return (
            guards if all(homes.is_at_hand(item.bound, at) for at, item in guards.items()) else {}
        )

    def _raise_limit(self, label: str) -> None:
        if (guard := self._guards.get(label)) is None:
            return
        code, bound = self.code, f"i32 {self.values.own(guard.bound)}"
        if guard.is_signed:
            bound = f"i32 {code.call('i32', '@llvm.smax', bound, 'i32 0')}"
        if guard.is_inclusive:
            bound = f"i32 {code.call('i32', '@llvm.uadd.sat', bound, 'i32 1')}"
        so_far = f"i32 {code.load('i32', self._limit)}"
        code.store("i32", code.call("i32", "@llvm.umax", so_far, bound), self._limit)

    def _write_stretch(self, start: str, everyone: str) -> None:
        code, kind = self.code, self.values.mask_type
        if self.states:
            self.storage.enter_warp(self.position.warp())
        region = Region(self.instructions, [start], everyone, self._park, self._raise_limit)
        mask = everyone
        if self._may_thin:
            home = self.storage.home("mask", kind)
            if start != self.starts[1]:
                mask = code.load(kind, home)
                code.go_on_if(code.value(f"icmp ne {kind} {mask}, 0"), region.end)
            code.store(kind, "0", home)
        region.enter(start, mask)
        region.write()

    def _park(self, barrier: Instruction) -> None:
        code, storage, values = self.code, self.storage, self.values
        self.arrive(barrier)
        code.store("i32", str(self.states[barrier.block]), self._next)
        if self._may_thin:
            code.store(values.mask_type, values.mask, storage.home("mask", values.mask_type))
        for name, value in storage.common.items():
            if name in self.instructions.homes.parked[barrier.block]:
                code.store(value.type, values.own(value), storage.slot("parked", name, value.type))


class _Apart(_Driver):
    """Each warp has a state. A round runs every warp that can go on, as far as it can."""

    _AT_BARRIER, _YIELDED = 1, 2  # bits of what a round has left behind
    _YIELD_BIT = 1 << 16  # of a state

    def write_block(self) -> None:
        code, storage, kind = self.code, self.storage, self.values.mask_type
        self._left = code.slot("i32")
        code.store("i32", "0", self._left)
        with self.position.each_warp() as everyone:
            storage.enter_warp(self.position.warp())
            code.store("i32", "1", storage.home("state", "i32"))
            code.store(kind, everyone, storage.home("mask", kind))
        again, done = code.name(), code.name()
        code.fall_into(again)
        # While some warp has only yielded, those at the barrier stay there.
        left = code.load("i32", self._left)
        is_held = code.value(f"icmp uge i32 {left}, {self._YIELDED}")
        held = code.value(f"and i32 {left}, {self._AT_BARRIER}")
        code.store("i32", code.value(f"select i1 {is_held}, i32 {held}, i32 0"), self._left)
        least = code.value(f"select i1 {is_held}, i32 {self._YIELD_BIT}, i32 1")
        with self.position.each_warp() as everyone:
            self._write_turn(everyone, least)
        left = code.load("i32", self._left)
        code.go_on_if(code.value(f"icmp ne i32 {left}, 0"), done)
        code.go_on_if(code.value(f"icmp eq i32 {left}, {self._AT_BARRIER}"), again)
        self.release()
        code.jump(again)
        code.start(done)

    def _write_turn(self, everyone: str, least: str) -> None:
        code, storage, kind = self.code, self.storage, self.values.mask_type
        storage.enter_warp(self.position.warp())
        region = Region(self.instructions, list(self.starts.values()), everyone, self._park)
        state = code.load("i32", storage.home("state", "i32"))
        code.go_on_if(code.value(f"icmp uge i32 {state}, {least}"), region.end)
        code.store("i32", str(_ENDED), storage.home("state", "i32"))
        mask = code.load(kind, storage.home("mask", kind))
        labels = {number: code.name() for number in self.starts}
        self.switch(code.value(f"and i32 {state}, {self._YIELD_BIT - 1}"), region.end, labels)
        for number, start in self.starts.items():
            code.start(labels[number])
            region.enter(start, mask)
        region.write()

    def _park(self, wait: Instruction) -> None:
        code, storage, values = self.code, self.storage, self.values
        is_yield = wait.op == "yield"
        if is_yield:
            code.do('call void asm sideeffect "", "~{memory}"()')
        else:
            self.arrive(wait)
        state = self.states[wait.block] + self._YIELD_BIT * is_yield
        code.store("i32", str(state), storage.home("state", "i32"))
        code.store(values.mask_type, values.mask, storage.home("mask", values.mask_type))
        bit = self._YIELDED if is_yield else self._AT_BARRIER
        code.store("i32", code.value(f"or i32 {code.load('i32', self._left)}, {bit}"), self._left)
