"""Keys that NumPy answers with a copy: masks, and lists of indices or of fields."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..memory.ledger import WRITE
from . import casting
from .creation import converted, indexed, spread
from .elements import POINTER, RECORD, Element, element_of
from .encoding import Pointees
from .host import read, view, write
from .pointees import store_of
from .region import HasRegion, NDArray, Region, region_of
from .values import release_values

_ROW_COST = 128 << 10  # bytes that can be copied in the time that it takes to reach one more row


def on_host(key: Any, ndim: int) -> Any:
    """With NumPy's arrays for ours, and an `int` for whatever NumPy would take as one."""
    items = [_item_on_host(item) for item in (key if isinstance(key, tuple) else (key,))]
    if len(items) == ndim and all(map(_is_integer, items)):
        items = [int(item) for item in items]
    return tuple(items) if isinstance(key, tuple) else items[0]


def gather(region: Region, key: Any) -> Any:
    rows = _few_rows(region, key)
    if rows is None:
        values = indexed(read(region), key)
    else:
        values = np.empty((len(rows), *region.shape[1:]), region.element.dtype)
        for index, row in enumerate(rows):
            values[index : index + 1] = read(row)
    # As bits, a bfloat16 would make nonsense of `a[mask] *= 2`.
    return casting.plain(values) if isinstance(values, np.ndarray) else values


def scatter(region: Region, key: Any, value: Any) -> None:
    if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
        return _set_fields(region, key, value)
    shape = np.shape(indexed(np.broadcast_to(False, region.shape), key))
    pointees: Pointees = {}
    values = _prepared(value, region.element, (shape, region.shape), key, pointees)
    rows = _few_rows(region, key)
    if rows is not None:
        return _write_all([(row, values[at : at + 1]) for at, row in enumerate(rows)], pointees)
    if region.written(WRITE).chunk.slab.is_device or region.element.pointer_offsets:
        whole = read(region)
        whole[key] = values
        stores = store_of(region, whole, pointees)
        release_values(region, key)
        return write(region, whole, stores, False)
    release_values(region, key)
    memory = view(region)  # so that the other elements are left to whatever else is writing them
    memory[key] = values.copy() if np.may_share_memory(memory, values) else values
    return None


def _prepared(
    value: Any, element: Element, shapes: tuple[Any, ...], key: Any, pointees: Pointees
) -> NDArray:
    """What is stored in the first shape. An array of pointers of any of them gives its own."""
    if isinstance(value, HasRegion):
        given = region_of(value)
        if given.element.form == POINTER and given.shape in shapes:
            value = read(given)
    elif element.form == RECORD and type(value) is int and value == 0:
        value = {}
    return spread(value, converted(value, element, pointees), shapes[0], key)


def _set_fields(region: Region, names: list[str], value: Any) -> None:
    chosen = element_of(indexed(region.ghost(), names).dtype)
    pointees: Pointees = {}
    values = _prepared(value, chosen, (region.shape,), names, pointees)
    _write_all([(region.part(region.ghost()[name]), values[name]) for name in names], pointees)


def _write_all(parts: list[tuple[Region, NDArray]], pointees: Pointees) -> None:
    """Nothing is stored if a pointer is refused. The values may be a view of the destination."""
    parts = [(part, values.copy()) for part, values in parts]
    stores = [store_of(part, values, pointees) for part, values in parts]
    for (part, values), store in zip(parts, stores, strict=True):
        release_values(part, ...)
        write(part, values, store, False)


def _few_rows(region: Region, key: Any) -> list[Region] | None:
    """Those that a list of indices selects, if that is quicker than copying the whole array."""
    is_list = isinstance(key, list) or (type(key) is np.ndarray and key.ndim == 1)
    if not (is_list and region.shape and 0 < len(key) * _ROW_COST <= region.nbytes):
        return None
    if not all(map(_is_integer, key)):
        return None
    indexed(np.broadcast_to(False, region.shape[:1]), key)  # which refuses one out of range
    ghost, count = region.ghost(), region.shape[0]
    return [region.part(ghost[row : row + 1]) for row in [int(index) % count for index in key]]


def _item_on_host(item: Any) -> Any:
    if isinstance(item, HasRegion):
        return read(region_of(item))
    try:
        return item if isinstance(item, (bool, np.ndarray)) else operator.index(item)
    except TypeError:
        return item


def _is_integer(item: Any) -> bool:
    if isinstance(item, (np.ndarray, np.generic)):
        return not item.ndim and item.dtype.kind in "iu"
    return type(item) is int
