"""Which memory holds images, so that a region can be recognised as one."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from ..device import Device
from ..memory.chunk import Allocation
from ..memory.space import Cleanup
from .region import Region


class Placement(NamedTuple):
    span: tuple[int, int]  # of the allocation, headers included
    views: dict[int, tuple[tuple[int, ...], ...]]  # address -> the shapes that are images there
    strides: tuple[int, ...]
    device: Device
    units: Cleanup | None


# By allocation, since a graph or a view may outlive the `Image`.
placements: weakref.WeakKeyDictionary[Allocation, Placement] = weakref.WeakKeyDictionary()


def placement_of(region: Region) -> Placement | None:
    """None unless the region is a whole image, or a whole layer of one."""
    placement = placements.get(region.allocation)
    if placement is None or region.shape not in placement.views.get(region.address, ()):
        return None
    expected = placement.strides[-len(region.shape) :]
    axes = zip(region.shape, region.ghost().strides, expected, strict=True)
    return placement if all(n == 1 or own == other for n, own, other in axes) else None
