"""Writes the text of one LLVM function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

LIKELY = ', !prof !{!"branch_weights", i32 200, i32 1}'
ROLLED = ", !llvm.loop !0"
METADATA = (
    "!0 = distinct !{!0, !1, !2}",
    '!1 = !{!"llvm.loop.unroll.disable"}',
    '!2 = !{!"llvm.loop.isvectorized", i32 1}',
)


class Builder:
    """Variables are stack slots, of which LLVM makes SSA values."""

    def __init__(self) -> None:
        self.here = "%entry"  # the block that is being written
        self.support: dict[str, str] = {}  # declarations and definitions that the code needs
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def body(self) -> str:
        return "\n".join(["entry:", *self._slots, *self._lines])

    def name(self) -> str:
        self._names += 1
        return f"%t{self._names}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        name = self.name()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def call(self, kind: str, callee: str, *arguments: str) -> str:
        """Gives "" for void."""
        text = f"call {kind} {callee}({', '.join(arguments)})"
        if kind != "void":
            return self.value(text)
        self.do(text)
        return ""

    def slot(self, kind: str, alignment: int = 64) -> str:
        name = self.name()
        self._slots.append(f"  {name} = alloca {kind}, align {alignment}")
        return name

    def load(self, kind: str, address: str) -> str:
        return self.value(f"load {kind}, ptr {address}, align 1")

    def store(self, kind: str, value: str, address: str) -> None:
        self.do(f"store {kind} {value}, ptr {address}, align 1")

    def offset(self, address: str, nbytes: str | int) -> str:
        return self.value(f"getelementptr i8, ptr {address}, i64 {nbytes}") if nbytes else address

    def resize(self, value: str, have: int, want: int) -> str:
        """An unsigned integer of another number of bits."""
        op = "zext" if want > have else "trunc"
        return value if have == want else self.value(f"{op} i{have} {value} to i{want}")

    def all_of(self, *conditions: str) -> str:
        if "false" in conditions:
            return "false"
        result, *others = [item for item in dict.fromkeys(conditions) if item != "true"] or ["true"]
        for other in others:
            result = self.value(f"and i1 {result}, {other}")
        return result

    def start(self, label: str) -> None:
        self._lines.append(f"{label[1:]}:")
        self.here = label

    def jump(self, label: str) -> None:
        self.do(f"br label {label}")

    def fall_into(self, label: str) -> None:
        self.jump(label)
        self.start(label)

    def branch(self, condition: str, yes: str, no: str, hint: str = "") -> None:
        self.do(f"br i1 {condition}, label {yes}, label {no}{hint}")

    def go_on_if(self, condition: str, otherwise: str) -> None:
        onward = self.name()
        self.branch(condition, onward, otherwise)
        self.start(onward)

    @contextmanager
    def counting(
        self, end: str | int, step: int = 1, kind: str = "i32", limit: str = ""
    ) -> Iterator[str]:
        """Repeats what is written meanwhile, at least once, with a counter that starts at 0.

        `limit` is the address of a second end, which is read after each turn.
        """
        before, top, latch, after, following = self.here, *(self.name() for _ in range(4))
        self.fall_into(top)
        counter = self.value(f"phi {kind} [0, {before}], [{following}, {latch}]")
        yield counter
        self.fall_into(latch)
        self.do(f"{following} = add nuw nsw {kind} {counter}, {step}")
        if limit:
            end = self.call(kind, "@llvm.umin", f"{kind} {end}", f"{kind} {self.load(kind, limit)}")
        self.branch(self.value(f"icmp ult {kind} {following}, {end}"), top, after)
        self.start(after)

    def splat(self, kind: str, scalar: str, count: int) -> str:
        if scalar[0] != "%":
            return f"splat ({kind} {scalar})" if scalar != "zeroinitializer" else scalar
        one = self.value(f"insertelement <1 x {kind}> poison, {kind} {scalar}, i32 0")
        order = f"<{count} x i32> zeroinitializer"
        return self.value(f"shufflevector <1 x {kind}> {one}, <1 x {kind}> poison, {order}")

    def shuffle(self, kind: str, count: int, first: str, second: str, order: list[int]) -> str:
        vector = f"<{count} x {kind}>"
        indices = f"<{len(order)} x i32> {constants('i32', order)}"
        return self.value(f"shufflevector {vector} {first}, {vector} {second}, {indices}")

    def pieces(self, kind: str, count: int, vector: str, size: int) -> list[str]:
        if size == count:
            return [vector]
        return [
            self.shuffle(kind, count, vector, "poison", list(range(start, start + size)))
            for start in range(0, count, size)
        ]

    def joined(self, kind: str, size: int, pieces: list[str]) -> str:
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [self.shuffle(kind, size, *pair, list(range(2 * size))) for pair in pairs]
            size *= 2
        return pieces[0]


def constants(kind: str, numbers: list[int]) -> str:
    half = 1 << int(kind[1:]) - 1
    return f"<{', '.join(f'{kind} {(number + half) % (2 * half) - half}' for number in numbers)}>"
