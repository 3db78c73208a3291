"""`usmrt trace`: time per kernel, bytes moved and the overlap reached."""

from __future__ import annotations

import argparse
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .reading import read_slices
from .slices import Slice

_TRANSFERS = ("prefetch to device", "prefetch to host", "copy", "fill")
_WIDEST_COLUMN = 60  # a longer name is printed whole, and pushes only its own row out


@dataclass
class _Total:
    count: int = 0
    ns: int = 0
    longest_ns: int = 0
    nbytes: int = 0

    def add(self, found: Slice) -> None:
        self.count += 1
        self.ns += found.end_ns - found.start_ns
        self.longest_ns = max(self.longest_ns, found.end_ns - found.start_ns)
        self.nbytes += found.nbytes


@dataclass
class _Activity:
    """When one device's commands ran."""

    times: array[int] = field(default_factory=lambda: array("q"))  # start, end, start, end...
    are_kernels: bytearray = field(default_factory=bytearray)

    def add(self, found: Slice) -> None:
        self.times.extend((found.start_ns, found.end_ns))
        self.are_kernels.append(found.kind == "kernel")

    def describe(self) -> Iterator[str]:
        order = np.argsort(self.times)
        steps = np.tile([1, -1], len(self.are_kernels))
        gaps = np.diff(np.asarray(self.times)[order])
        running = np.cumsum(steps[order])[:-1]
        kernels = np.cumsum((steps * np.repeat(self.are_kernels, 2))[order])[:-1]
        busy = int(gaps[running > 0].sum())
        yield f"busy for {_duration(busy)} of {_duration(int(gaps.sum()))}"
        if busy:
            average, peak = (gaps * running).sum() / busy, running[gaps > 0].max()
            yield f"overlap {average:.2f}x while busy, with at most {peak} at once"
        if moving := gaps[running > kernels].sum():
            hidden = gaps[(running > kernels) & (kernels > 0)].sum()
            yield f"a kernel ran during {hidden / moving:.0%} of the time spent on transfers"


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="usmrt trace", description="Summarise a trace file.")
    parser.add_argument("file", help="as written by USMRT_TRACE=FILE or Context(trace=FILE)")
    text = "\n".join(_summarise(read_slices(parser.parse_args(argv).file)))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _summarise(slices: Iterable[Slice]) -> list[str]:
    kernels: defaultdict[str, _Total] = defaultdict(_Total)
    transfers = {name: _Total() for name in _TRANSFERS}
    devices: defaultdict[str, _Activity] = defaultdict(_Activity)
    for found in slices:
        if found.kind == "kernel":
            kernels[found.name].add(found)
        elif found.kind == "prefetch":
            transfers["prefetch to host" if found.to == "host" else "prefetch to device"].add(found)
        else:
            transfers[found.kind].add(found)
        devices[found.device].add(found)
    if not devices:
        return ["The trace has no commands."]

    rows = [("kernel", "launches", "total", "mean", "longest")] if kernels else []
    for name, total in sorted(kernels.items(), key=lambda item: -item[1].ns):
        times = (total.ns, total.ns // total.count, total.longest_ns)
        whole, mean, longest = map(_duration, times)
        rows.append((_printable(name), f"{total.count:,}", whole, mean, longest))
    lines = [*_table(rows), ""] if rows else []
    lines += _table(
        [("transfer", "count", "total", "bytes")]
        + [
            (name, f"{total.count:,}", _duration(total.ns), f"{total.nbytes:,}")
            for name, total in transfers.items()
        ]
    )
    for device, activity in sorted(devices.items()):
        lines += ["", _printable(device), *(f"  {line}" for line in activity.describe())]
    return lines


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *others = (min(max(map(len, each)), _WIDEST_COLUMN) for each in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]


def _duration(ns: int) -> str:
    for unit, size in ("s", 10**9), ("ms", 10**6), ("us", 10**3):
        if ns >= size:
            return f"{ns / size:.2f} {unit}"
    return f"{ns} ns"


def _printable(text: str) -> str:
    """A name must not be able to send the terminal control codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
