"""The order in which a warp visits a function's blocks.

It is topological, each loop is one run of it, and a loop's last block is its only way back. So
when a warp always takes the earliest block at which lanes wait, lanes that part meet again as soon
as they can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..ir.code import Function, Instruction
from ..ir.text import Unsupported, Value


@dataclass(eq=False)
class Loop:
    header: str
    latch: str
    blocks: set[str]


class Flow:
    """Changes the function: see `_end_blocks_at_waits`, `_add_latch` and `_keep_results`."""

    def __init__(self, function: Function, splits_at_waits: bool = True) -> None:
        self.function = function
        self.waits: dict[str, Instruction] = {}  # by the block that each ends
        self.loops: list[Loop] = []
        if splits_at_waits:
            self._end_blocks_at_waits()
        latches = {header: self._add_latch(header, ends) for header, ends in self._back_edges()}
        self.predecessors: dict[str, list[str]] = defaultdict(list)
        for label in function.blocks:
            for target in function.successors(label):
                self.predecessors[target].append(label)
        self.loops = [self._loop(header, latch) for header, latch in latches.items()]
        self.loops.sort(key=lambda loop: -len(loop.blocks))
        self.loop_at = {loop.header: loop for loop in self.loops}
        self.order = self._order()
        self.position = {label: index for index, label in enumerate(self.order)}
        function.blocks = {label: function.blocks[label] for label in self.order}
        for loop in self.loops:
            self._separate_starts(loop)
        self._keep_results()
        self.definitions = function.definitions()

    def earliest(self, labels: Iterable[str]) -> str:
        return min(labels, key=self.position.__getitem__)

    def blocks_of_inner_loops(self, loop: Loop) -> set[str]:
        return {label for each in self.loops if each.blocks < loop.blocks for label in each.blocks}

    def reached_from(self, labels: Iterable[str], avoiding: Iterable[str] = ()) -> set[str]:
        """The labels, and the blocks that can follow them."""
        found, barred = set(labels), set(avoiding)
        unvisited = list(found)
        while unvisited:
            new = set(self.function.successors(unvisited.pop())) - found - barred
            found |= new
            unvisited += new
        return found

    def leading_to(self, labels: Iterable[str]) -> set[str]:
        """The labels, and the blocks that can come before them."""
        found = set(labels)
        unvisited = list(found)
        while unvisited:
            new = set(self.predecessors[unvisited.pop()]) - found
            found |= new
            unvisited += new
        return found

    def _end_blocks_at_waits(self) -> None:
        """A barrier or a yield is last before its block's branch, which leads to a new block."""
        blocks = self.function.blocks
        for label in list(blocks):
            while waits := [item for item in blocks[label] if item.op in ("barrier", "yield")]:
                wait, rest = waits[0], self.function.new_name()
                cut = blocks[label].index(wait) + 1
                tally = [Instruction("tally", wait.result)] if wait.result else []
                wait.result = None
                blocks[rest] = tally + blocks[label][cut:]
                blocks[label][cut:] = [Instruction("branch", labels=[rest], place=wait.place)]
                for target in self.function.successors(rest):
                    self.function.rename_predecessor(target, label, rest)
                self.waits[label] = wait
                label = rest

    def _back_edges(self) -> list[tuple[str, list[str]]]:
        function = self.function
        ends: dict[str, list[str]] = defaultdict(list)
        path = {function.entry: iter(function.successors(function.entry))}
        seen = {function.entry}
        while path:
            label = next(reversed(path))
            target = next(path[label], None)
            if target is None:
                path.popitem()
            elif target in path:
                ends[target].append(label)
            elif target not in seen:
                seen.add(target)
                path[target] = iter(function.successors(target))
        if seen != function.blocks.keys():
            raise Unsupported("has code that nothing leads to")
        return list(ends.items())

    def _add_latch(self, header: str, ends: list[str]) -> str:
        function, latch = self.function, self.function.new_name()
        block = function.blocks[latch] = []
        for phi in function.phis(header):
            incoming = dict(zip(phi.labels, phi.operands, strict=True))
            carried = [incoming.pop(end) for end in ends]
            if len(ends) > 1:
                merged = Value(phi.value.type, function.new_name())
                block.append(Instruction("phi", merged, carried, labels=list(ends)))
                carried = [merged]
            phi.labels, phi.operands = [*incoming, latch], [*incoming.values(), carried[0]]
        for end in ends:
            branch = function.blocks[end][-1]
            branch.labels = [latch if target == header else target for target in branch.labels]
        block.append(Instruction("branch", labels=[header], place=branch.place))
        return latch

    def _loop(self, header: str, latch: str) -> Loop:
        blocks, unvisited = {header}, [latch]
        while unvisited:
            label = unvisited.pop()
            if label == self.function.entry:
                place = self.function.blocks[latch][-1].place
                raise Unsupported("ends a loop that can be entered in two places", place)
            if label not in blocks:
                blocks.add(label)
                unvisited += self.predecessors[label]
        return Loop(header, latch, blocks)

    def _order(self) -> list[str]:
        latches = {loop.latch for loop in self.loops}
        missing = {label: len(set(before) - latches) for label, before in self.predecessors.items()}
        ready, order = [self.function.entry], []
        inside: list[Loop] = []
        while ready:
            allowed = [label for label in ready if not inside or label in inside[-1].blocks]
            label = allowed[-1]  # every other block of a loop leads to its latch
            ready.remove(label)
            order.append(label)
            if label in self.loop_at:
                inside.append(self.loop_at[label])
            if label in latches:
                inside.pop()
                continue
            for target in reversed(self.function.successors(label)):
                missing[target] -= 1
                if not missing[target]:
                    ready.append(target)
        return order

    def _separate_starts(self, loop: Loop) -> None:
        """Makes `i = start; i += step` into `start + distance`, for addresses and their like.

        The distance is often the same in every lane when the start is not.
        """
        function = self.function
        definitions = function.definitions()
        header = function.blocks[loop.header]
        for phi in function.phis(loop.header):
            start, carried = phi.operands[0], phi.operands[-1]
            step = definitions.get(carried.name)
            if len(phi.operands) != 2 or start.type not in ("i64", "ptr") or start.name[0] != "%":
                continue
            if step is None or step.op not in ("add", "offset") or phi.value not in step.operands:
                continue
            amount = step.operands[step.operands[0] == phi.value]
            distance, further = (Value("i64", function.new_name()) for _ in range(2))
            total = Instruction(step.op, phi.result, [start, distance])
            phi.result, phi.operands = distance, [Value("i64", "0"), further]
            header.insert(len(function.phis(loop.header)), total)
            block = function.blocks[step.block]
            block.insert(block.index(step), Instruction("add", further, [distance, amount]))
            step.operands = [start, further]

    def _keep_results(self) -> None:
        """What is used after a loop is a `keep` of the value inside it, as each lane last saw it.

        Its `labels` are the headers of the loops that lie between it and its uses.
        """
        function = self.function
        definitions = function.definitions()
        around = {
            label: [loop for loop in self.loops if label in loop.blocks] for label in self.order
        }
        keeps: dict[tuple[str, int], Instruction] = {}
        for user in list(function):
            for index, operand in enumerate(user.operands):
                source = definitions.get(operand.name)
                used_in = user.labels[index] if user.op == "phi" else user.block
                loops = around[source.block] if source else []
                left = [loop.header for loop in loops if used_in not in loop.blocks]
                if source is None or not left:
                    continue
                key = operand.name, len(left)
                if key not in keeps:
                    kept = Value(operand.type, function.new_name())
                    keeps[key] = Instruction("keep", kept, [operand], labels=left)
                    block = function.blocks[source.block]
                    block.insert(len(block) - 1 - (source.block in self.waits), keeps[key])
                user.operands[index] = keeps[key].value
