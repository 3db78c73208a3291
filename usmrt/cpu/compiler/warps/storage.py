"""The variables that hold values between blocks, and the frame that a warp keeps at a barrier."""

from __future__ import annotations

from ..ir.layout import bits
from ..ir.text import Unsupported, Value
from .builder import Builder
from .homes import Homes
from .shapes import Kind, Shapes

_FRAME_ALIGNMENT = 64
_LARGEST_FRAMES = 4 << 20  # for a block, on the worker's stack


class Storage:
    def __init__(
        self,
        code: Builder,
        homes: Homes,
        shapes: Shapes,
        in_block: Shapes | None,
        values: dict[str, Value],
    ) -> None:
        """`in_block` tells the values of which all warps can share one copy."""
        self._code = code
        self._slots: dict[tuple[str, str], str] = {}
        parked = [values[name] for name in sorted(set().union(*homes.parked.values()))]
        self.common = {
            value.name: value
            for value in parked
            if in_block and Kind.UNIFORM == in_block[value].kind == shapes[value].kind
        }
        sizes = {"mask": 8, "state": 8}
        for value in parked:
            if value.name not in self.common:
                lanes = shapes.width if shapes[value].kind == Kind.VARYING else 1
                sizes[value.name] = 1 << max(0, (bits(value.type) * lanes - 1).bit_length() - 3)
        self._offsets: dict[str, int] = {}
        self.frame_bytes = 0
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            self._offsets[name] = self.frame_bytes
            self.frame_bytes += sizes[name]
        self.frame_bytes += -self.frame_bytes % min(_FRAME_ALIGNMENT, max(sizes.values()))
        if self.frame_bytes * shapes.most_warps > _LARGEST_FRAMES:
            raise Unsupported(f"keeps {len(parked)} values at its barriers")
        self._frames = self._frame = ""

    def allocate_frames(self, warps: str) -> None:
        self._frames = self._code.value(
            f"alloca [{self.frame_bytes} x i8], i32 {warps}, align {_FRAME_ALIGNMENT}"
        )

    def enter_warp(self, warp: str) -> None:
        frame = f"[{self.frame_bytes} x i8]"
        self._frame = self._code.value(f"getelementptr {frame}, ptr {self._frames}, i32 {warp}")

    def is_in_frame(self, name: str) -> bool:
        return name in self._offsets

    def home(self, name: str, kind: str) -> str:
        """The address of a value, or of the frame's "mask" or "state"."""
        if name in self._offsets:
            return self._code.offset(self._frame, self._offsets[name])
        return self.slot("value", name, kind)

    def slot(self, purpose: str, name: str, kind: str) -> str:
        if (purpose, name) not in self._slots:
            self._slots[purpose, name] = self._code.slot(kind)
        return self._slots[purpose, name]
