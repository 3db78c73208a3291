"""An array as text, for a prompt or a notebook."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..errors import Error
from ..support.dtypes import is_pointer, spelled
from . import casting
from .host import is_settled, read
from .region import NDArray, Region

_MOST_READS = 64


def heading(name: str, region: Region, dtype: str = "") -> str:
    """All that is known without touching the memory."""
    chunk = region.allocation.chunk
    kind = "freed" if chunk is None else chunk.slab.kind
    return f"usmrt.{name} {kind} {region.shape} {dtype or spelled(region.element.dtype)}"


def represent(name: str, region: Region) -> str:
    """With the values, unless queued work has yet to write them."""
    fields = region.element.dtype.names
    title = heading(name, region, f"struct({', '.join(fields)})" if fields else "")
    try:
        if not is_settled(region):
            return f"<{title}, pending>"
        text = _values_as_text(region)
    except Error:  # freed, closed, or being captured
        text = ""
    if not text:
        return f"<{title}>"
    return f"<{title}:\n{text}>" if "\n" in text else f"<{title}: {text}>"


def _values_as_text(region: Region) -> str:
    formatter = {"int": hex} if is_pointer(region.element.dtype) else None
    options = np.get_printoptions()
    is_long = math.prod(region.shape) > options["threshold"]
    values = _corners(region, options["edgeitems"]) if is_long else read(region)
    if values is None:
        return ""
    threshold = 0 if is_long else None
    return np.array2string(casting.readable(values), threshold=threshold, formatter=formatter)  # type: ignore[arg-type]


def _corners(region: Region, edge: int) -> NDArray | None:
    """What NumPy shows of a long array, with one row in the middle for it to leave out."""
    ends = (slice(edge), slice(-edge, None))
    axes = [ends if extent > 2 * edge else (slice(None),) for extent in region.shape]
    if edge < 1 or math.prod(map(len, axes)) > _MOST_READS:
        return None
    values = np.zeros([min(extent, 2 * edge + 1) for extent in region.shape], region.element.dtype)
    for corner in itertools.product(*axes):
        values[corner] = read(region.part(region.ghost()[corner]))
    return values
