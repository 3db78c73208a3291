"""Keeps the optimiser from reshaping a loop that holds a warp operation.

It sees one thread, so it would merge such a loop with one inside it, or move the last turn out of
it. Either changes which lanes are at the operation together.
"""

from __future__ import annotations

import re
from collections.abc import Container

from .ir.module import SYMBOL

# No pass may copy, merge or remove it, and it makes no code.
DECLARATION = "declare void @llvm.sideeffect()"
_PIN = "  call void @llvm.sideeffect() convergent nomerge\n"

_BLOCK_START = re.compile(r"^(?=\d+:)", re.MULTILINE)
_LABEL_AND_PHIS = re.compile(r".*\n(?:  %\d+ = phi .*\n)*")


def pin_loops(function: str, warp_operations: Container[str]) -> str:
    """For IR that no pass has touched, in which blocks are in the order of the source."""
    blocks = _BLOCK_START.split(function)
    positions = {block.partition(":")[0]: index for index, block in enumerate(blocks)}
    involves_warp = [
        any(symbol in warp_operations for symbol in re.findall(SYMBOL, block)) for block in blocks
    ]
    ends: dict[int, list[int]] = {}
    for index, block in enumerate(blocks):
        for label in re.findall(r"label %(\d+)", block):
            if positions[label] <= index:
                ends.setdefault(positions[label], []).append(index)
    pinned = {
        index
        for header, latches in ends.items()
        if any(involves_warp[header : max(latches) + 1])
        for index in (header, *latches)
    }
    for index in pinned:
        blocks[index] = _LABEL_AND_PHIS.sub(lambda start: start[0] + _PIN, blocks[index], 1)
    return "".join(blocks)
