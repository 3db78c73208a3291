"""Which atomics a machine can lose, and whether a kernel's machine code has any of them.

The facts are from "Hardware atomics operation support" in AMD's ROCm documentation, and from
Linux's kfd_svm.c. What usmrt compiles has no such atomics (see language/amd/usmrt/atomics.h),
unless it asks for them or holds assembly. A code object from elsewhere usually has.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from .....adapter import AtomicsNeed
from .....support.elf import MAGIC
from . import calls
from .disassembler import Disassembler, instructions

# These do what PCIe lacks as a load and a store, so no atomic of device scope is lost.
_SELF_SUFFICIENT = re.compile(r"gfx(94[02]|950|12\w\w)")

_ATOMIC = re.compile(r"(?:global|flat|buffer|s|s_buffer)_atomic_(\w+)")
_KNOWN_TO_PCIE = re.compile(r"(add|swap|cmpswap)(_x2|_[bu]32|_[bu]64)?")
_FLOATING = re.compile(r"^f|_b?f(16|32|64)$")
# To see a write of the host's, a running kernel must read past its caches, or empty them. An
# atomic that returns a value is marked as such a read is.
_MAY_POLL = re.compile(
    r"\w+_(load|atomic)_.* (glc|slc|dlc|scc|sc0|sc1|nt)\b"
    r"|buffer_(wb)?inv|buffer_gl1_inv|s_dcache_inv"
)

# In gfx9 to gfx11, the top six bits of the FLAT and MUBUF encodings. Their atomics' opcodes, in
# bits 18 to 24, come after those of the loads and stores.
_MEMORY_ENCODINGS = (0b110111, 0b111000)
_FIRST_ATOMIC_OPCODE = 48
# The same for SMEM in gfx9 and gfx10, whose opcodes have one more bit. Only assembly has these.
_SCALAR_ENCODINGS = (0b110000, 0b111101)
_FIRST_SCALAR_ATOMIC_OPCODE = 64


@dataclass(frozen=True)
class Machine:
    """One GPU, and how it is joined to the rest."""

    processor: str
    is_coherent: bool  # with the CPU: integrated, or joined to it by XGMI as an MI250X can be
    has_pcie_atomics: bool
    unlinked_peers: tuple[int, ...]  # GPUs whose access keeps managed pages on the host
    has_xnack: bool = False  # so that a running kernel can bring a page back from the host

    @property
    def is_self_sufficient(self) -> bool:
        return bool(_SELF_SUFFICIENT.fullmatch(self.processor))

    @property
    def keeps_host_atomics(self) -> bool:
        """Of those that usmrt compiles."""
        return self.has_pcie_atomics or self.is_coherent or self.is_self_sufficient

    def remarks(self) -> Iterator[str]:
        if self.is_self_sufficient:
            yield "atomics: kept by the hardware; at system scope, by compare-and-swap"
        elif self.keeps_host_atomics:
            yield (
                "atomics: kept on any memory, by compare-and-swap where the hardware's are lost; "
                "a loaded kernel's, on shared memory, by the prefetch and by coarse grain"
            )
        else:
            yield (
                "atomics: the bus has none, so they are lost on host memory; "
                "on shared memory they are kept by the prefetch and by coarse grain"
            )
        if self.unlinked_peers:
            peers = ", ".join(f"amd:{peer}" for peer in self.unlinked_peers)
            yield (
                f"shared memory stays on the host, and is slow, since {peers} must reach it too "
                "and has no XGMI link; HIP_VISIBLE_DEVICES can hide a GPU"
            )

    def need_of(self, code: bytes, kernel: str) -> AtomicsNeed:
        """The most that any atomic in a kernel, or in a function that it may call, needs."""
        if self.is_self_sufficient or not code.startswith(MAGIC):
            return AtomicsNeed.NOTHING
        own, others = _split(code, kernel)
        need = self._need_of_function(own)
        if all(self._need_of_function(each) <= need for each in others):
            return need  # with no calls to follow, which takes reading every instruction
        return max(map(self._need_of_function, calls.reached(self.processor, own, others)))

    def may_poll(self, code: bytes, kernel: str) -> bool:
        return any(
            self._may_poll(text)
            for function in calls.reached(self.processor, *_split(code, kernel))
            if not _is_the_librarys(function)
            for _, text in instructions(self.processor, function.body)
        )

    def _may_poll(self, instruction: str) -> bool:
        if not _MAY_POLL.match(instruction):
            return False
        # A write of the host's takes the page there, so an atomic that is then lost cannot see it.
        need = self._need(instruction)
        return not need or (need == AtomicsNeed.PREFETCH and self.has_xnack)

    def _need_of_function(self, function: calls.Function) -> AtomicsNeed:
        if _is_the_librarys(function):
            return AtomicsNeed.NOTHING
        body = function.body
        words = np.frombuffer(body, "<u4", len(body) // 4)
        encodings, opcodes = words >> 26, words >> 18 & 255
        may_be_atomic = np.isin(encodings, _MEMORY_ENCODINGS)
        may_be_atomic &= opcodes & 127 >= _FIRST_ATOMIC_OPCODE
        may_be_atomic |= np.isin(encodings, _SCALAR_ENCODINGS) & (
            opcodes >= _FIRST_SCALAR_ATOMIC_OPCODE
        )
        if not may_be_atomic.any():
            return AtomicsNeed.NOTHING
        with closing(Disassembler(self.processor, body)) as disassembler:
            offsets = (4 * np.flatnonzero(may_be_atomic)).tolist()
            suspects = {at: need for at in offsets if (need := self._need(disassembler.at(at)[0]))}
            # A constant may look like an atomic, so each suspect must start an instruction.
            found, offset, last = AtomicsNeed.NOTHING, 0, max(suspects, default=-1)
            while offset <= last:
                found = max(found, suspects.get(offset, found))
                offset += disassembler.at(offset)[1]
            return found

    def _need(self, instruction: str) -> AtomicsNeed:
        atomic = _ATOMIC.match(instruction)
        if atomic is None:
            return AtomicsNeed.NOTHING
        if _FLOATING.search(atomic[1]):
            return AtomicsNeed.COARSE_GRAIN
        if self.is_coherent or (self.has_pcie_atomics and _KNOWN_TO_PCIE.fullmatch(atomic[1])):
            return AtomicsNeed.NOTHING
        return AtomicsNeed.COARSE_GRAIN if self.unlinked_peers else AtomicsNeed.PREFETCH


def _split(code: bytes, kernel: str) -> tuple[calls.Function, list[calls.Function]]:
    """The kernel, and the functions that are no kernels."""
    functions = calls.functions(code)
    others = [each for each in functions if not each.is_kernel]
    for each in functions:
        if each.name == kernel:
            return each, others
    # Only its descriptor says where it starts, so any of the code may be its own.
    return calls.Function(kernel, 0, b"".join(each.body for each in functions), True), others


def _is_the_librarys(function: calls.Function) -> bool:
    """Whether its atomics are all on the device library's own heap and buffers."""
    return "__ockl_" in function.name and "__ockl_atomic" not in function.name
