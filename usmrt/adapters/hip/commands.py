"""Commands in the forms that HIP takes, on a stream or in a graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...adapter import Copy, Fill, Launch, Prefetch
from ...errors import ArgumentError, Error, LaunchError, PointerError

if TYPE_CHECKING:
    from cffi import FFI

    from ...adapter import Command


def describe(command: Command) -> str:
    if isinstance(command, Launch):
        return (
            f"kernel {command.name!r} with grid {command.grid}, block {command.block} "
            f"and {command.shared} bytes of dynamic shared memory"
        )
    if isinstance(command, Copy):
        return (
            f"a copy of {command.depth} x {command.height} x {command.width} bytes "
            f"from {command.source:#x} to {command.destination:#x}"
        )
    if isinstance(command, Prefetch):
        return f"{command.nbytes} bytes at {command.address:#x}, to device {command.device}"
    return f"a fill of {command.repeats} x {len(command.pattern)} bytes at {command.address:#x}"


def refusal(command: Command) -> type[Error]:
    """What is raised when the driver finds fault with the command's values."""
    return LaunchError if isinstance(command, Launch) else PointerError


def out_of_range(command: Command) -> Error:
    return refusal(command)(f"a value is negative or too large in {describe(command)}")


def argument_pointers(ffi: FFI, launch: Launch) -> Any:
    """HIP's kernelParams. They point into `launch.arguments`, which the driver copies."""
    start = ffi.from_buffer(launch.arguments)
    return ffi.new("void*[]", [start + offset for offset in launch.offsets or (0,)])


def fill_value(fill: Fill, signed: bool = False) -> int:
    if len(fill.pattern) not in (1, 2, 4):
        raise ArgumentError(f"a fill pattern has 1, 2 or 4 bytes, not {len(fill.pattern)}")
    return int.from_bytes(fill.pattern, "little", signed=signed)


def is_linear(copy: Copy) -> bool:
    return copy.height == 1 and copy.depth == 1


def split_copy(copy: Copy, max_pitch: int) -> Iterator[Copy]:
    """The fewest copies, each linear or with pitches that the driver takes, that do the same."""
    if 0 in (copy.width, copy.height, copy.depth):
        return
    width, axes = _merge_axes(copy)
    yield from _split(copy.destination, copy.source, width, axes, max_pitch)


_Axis = tuple[int, int, int]  # count, destination pitch, source pitch


def _merge_axes(copy: Copy) -> tuple[int, list[_Axis]]:
    """Drops axes of length 1, and joins those that are contiguous on both sides."""
    axes: list[_Axis] = [(copy.width, 1, 1)]
    counts = (copy.height, copy.depth)
    for axis in zip(counts, copy.destination_pitches, copy.source_pitches, strict=True):
        count, destination_pitch, source_pitch = axes[-1]
        if axis[1:] == (count * destination_pitch, count * source_pitch):
            axes[-1] = (count * axis[0], destination_pitch, source_pitch)
        elif axis[0] != 1:
            axes.append(axis)
    return axes[0][0], axes[1:]


def _split(
    destination: int, source: int, width: int, axes: list[_Axis], max_pitch: int
) -> Iterator[Copy]:
    if not axes:
        yield Copy(destination, source, width)
        return
    height, destination_row, source_row = axes[0]
    whole_planes = (1, height * destination_row, height * source_row)
    depth, destination_plane, source_plane = axes[1] if len(axes) == 2 else whole_planes
    pitches = ((destination_row, destination_plane), (source_row, source_plane))
    rows_fit = all(width <= row < max_pitch for row, _ in pitches)
    if rows_fit and (
        depth == 1
        or all(plane % row == 0 and height * row <= plane < max_pitch for row, plane in pitches)
    ):
        yield Copy(destination, source, width, height, depth, *pitches)
        return
    count, destination_pitch, source_pitch = axes[-1]
    for index in range(count):
        yield from _split(
            destination + index * destination_pitch,
            source + index * source_pitch,
            width,
            axes[:-1],
            max_pitch,
        )


def pitched_copy_parameters(ffi: FFI, copy: Copy, kind: int) -> Any:
    """The hipMemcpy3DParms for one of `split_copy`'s pieces that is not linear."""

    def pitched(address: int, pitches: tuple[int, int]) -> tuple[int, ...]:
        row, plane = pitches
        return (address, row, copy.width, plane // row)

    fields = {
        "srcPtr": pitched(copy.source, copy.source_pitches),
        "dstPtr": pitched(copy.destination, copy.destination_pitches),
        "extent": (copy.width, copy.height, copy.depth),
        "kind": kind,
    }
    return ffi.new("hipMemcpy3DParms*", fields)
