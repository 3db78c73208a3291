"""Writes what a warp does from where it starts or resumes until it ends or has to wait."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..ir.code import Instruction
from .builder import LIKELY
from .flow import Flow
from .instructions import Instructions
from .shapes import Kind, Shapes

_LONGEST_WRITTEN_TWICE = 120  # instructions in a block, which has a version for a full mask


def blocks_from(flow: Flow, starts: Iterable[str]) -> list[str]:
    """Those that threads can reach before their next barrier, in order."""
    resumptions = [flow.function.successors(label)[0] for label in flow.waits]
    return sorted(flow.reached_from(starts, resumptions), key=flow.position.__getitem__)


class Region:
    """Lanes that are sent to a block wait in its mask until the warp comes there.

    A barrier takes its lanes away, through `park`, and the warp goes on with any that are left.
    """

    def __init__(
        self,
        instructions: Instructions,
        starts: list[str],
        everyone: str,
        park: Callable[[Instruction], None],
        before_leaving: Callable[[str], None] = lambda label: None,
    ) -> None:
        """`everyone` is the mask of the lanes that have a thread."""
        self._instructions = instructions
        self._code = code = instructions.code
        self._values = values = instructions.values
        self._storage = instructions.storage
        self._flow: Flow = values.flow
        self._shapes: Shapes = values.shapes
        self._everyone = everyone
        self._park = park
        self._before_leaving = before_leaving
        self._blocks = blocks_from(self._flow, starts)
        self._labels = {label: code.name() for label in self._blocks}
        self.end = code.name()
        for label in self._blocks:
            if label in self._shapes.partial:
                code.store(values.mask_type, "0", self._mask_of(label))
        self._forget(self._blocks, None)

    def enter(self, label: str, mask: str) -> None:
        if label in self._shapes.partial:
            self._code.store(self._values.mask_type, mask, self._mask_of(label))
        self._code.jump(self._labels[label])

    def write(self) -> None:
        for label in self._blocks:
            self._code.start(self._labels[label])
            self._write_block(label)
        self._code.start(self.end)

    def _mask_of(self, label: str) -> str:
        return self._storage.slot("mask", label, self._values.mask_type)

    def _incoming(self, phi: Instruction) -> str:
        return self._storage.slot("incoming", phi.value.name, self._values.own_type(phi.value))

    def _earliest(self, labels: Iterable[str]) -> str:
        """No lane can be waiting at a block outside the region, but it may lead to one inside."""
        labels = set(labels)
        while labels and (label := self._flow.earliest(labels)) not in self._labels:
            labels = labels - {label}
        return self._labels[label] if labels else self.end

    def _forget(self, labels: Iterable[str], header: str | None) -> None:
        """Tells LLVM that nothing is needed from an earlier turn, if a block is skipped in this."""
        code, homes = self._code, self._instructions.homes
        for label in labels:
            for item in self._flow.function.blocks[label]:
                if (
                    item.result is None
                    or label not in self._shapes.skippable | self._shapes.partial
                ):
                    continue
                kind, name = self._values.own_type(item.result), item.result.name
                nothing = "0" if item.result.type == "i1" else "undef"
                if item.op == "phi" and label != header:
                    code.store(kind, nothing, self._incoming(item))
                is_carried = item.op == "keep" and header in item.labels
                is_parked = self._storage.is_in_frame(name) or name in self._storage.common
                if name in homes.stored and not is_carried and not is_parked:
                    code.store(kind, nothing, self._storage.home(name, kind))

    def _write_block(self, label: str) -> None:
        code, values, shapes = self._code, self._values, self._shapes
        mask = self._everyone
        if label in shapes.partial:
            mask = code.load(values.mask_type, self._mask_of(label))
            code.store(values.mask_type, "0", self._mask_of(label))
            if label in shapes.skippable:
                has_lanes = code.value(f"icmp ne {values.mask_type} {mask}, 0")
                code.go_on_if(has_lanes, self._earliest(shapes.waiting[label]))
        if loop := self._flow.loop_at.get(label):
            self._forget((other for other in self._blocks if other in loop.blocks), label)
        block = self._flow.function.blocks[label]
        gains = any(map(self._instructions.memory.gains_from_full_mask, block))
        if mask == "-1" or not gains or len(block) > _LONGEST_WRITTEN_TWICE:
            values.begin_block(mask)
            self._write_instructions(label)
            return
        whole, partial = code.name(), code.name()
        code.branch(code.value(f"icmp eq {values.mask_type} {mask}, -1"), whole, partial, LIKELY)
        for version, lanes in ((whole, "-1"), (partial, mask)):
            code.start(version)
            values.begin_block(lanes, may_be_full=False)
            self._write_instructions(label)

    def _write_instructions(self, label: str) -> None:
        code, values = self._code, self._values
        *body, branch = self._flow.function.blocks[label]
        for item in body:
            if item.op == "phi":
                value = code.load(values.own_type(item.value), self._incoming(item))
                self._instructions.define(item.value, value)
            elif item is self._flow.waits.get(label):
                self._park(item)
            else:
                self._instructions.write(item)
        self._before_leaving(label)
        self._leave(label, branch)

    def _leave(self, label: str, branch: Instruction) -> None:
        code, values, waiting = self._code, self._values, self._shapes.waiting[label]
        if label in self._flow.waits or not branch.labels:
            code.jump(self._earliest(waiting))
        elif self._shapes.is_divergent(label):
            kind, condition = values.mask_type, values.vector(branch.operands[0])
            taken = code.value(f"and {kind} {values.mask}, {condition}")
            self._send(label, branch.labels[0], taken)
            self._send(label, branch.labels[1], code.value(f"xor {kind} {values.mask}, {taken}"))
            code.jump(self._earliest(waiting | set(branch.labels)))
        else:
            sides = [code.name() for _ in branch.labels]
            if branch.operands:
                code.branch(values.own(branch.operands[0]), *sides)
            else:
                code.jump(sides[0])
            for side, target in zip(sides, branch.labels, strict=True):
                code.start(side)
                with values.scope():
                    self._send(label, target, values.mask)
                code.jump(self._earliest(waiting | {target}))

    def _send(self, label: str, target: str, lanes: str) -> None:
        """Adds lanes to those that wait at `target`, with their values of its phis."""
        code, values, kind = self._code, self._values, self._values.mask_type
        joins_others = target in self._shapes.waiting[label]
        if target in self._shapes.partial:
            slot, total = self._mask_of(target), lanes
            if joins_others:
                total = code.value(f"or {kind} {code.load(kind, slot)}, {lanes}")
            code.store(kind, total, slot)
        for phi in self._flow.function.phis(target):
            value, own_type = phi.operands[phi.labels.index(label)], values.own_type(phi.value)
            is_varying = self._shapes[phi.value].kind == Kind.VARYING
            text = values.vector(value) if is_varying else values.own(value)
            if joins_others:
                others = code.load(own_type, self._incoming(phi))
                text = values.blend(value.type, lanes, text, others)
            code.store(own_type, text, self._incoming(phi))
