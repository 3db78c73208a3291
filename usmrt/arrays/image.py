"""Images: pixels that kernels reach as texture and surface objects.

An image is rows in ordinary device memory, so it is copied and ordered as any array is. Each layer
or plane starts with a spare row, whose end holds the `Header` of usmrt_common/images.h. Where the
device has texture units, that names a texture over the plane.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..adapter import Texture
from ..device import index_of
from ..errors import ArgumentError
from ..memory.space import Cleanup
from ..support import settings
from ..support.dtypes import brief, is_bfloat16, spelled
from . import display
from .array import Array
from .creation import contents
from .placements import Placement, placements
from .region import NDArray, Region, region_of

_DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32")
_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")  # in the order of images.h and of drivers
_ALIGNMENT = 512  # that a texture unit needs of a plane
_MAX_EXTENT = 2**24  # beyond it, a float cannot name each pixel
_MAX_PLANES = 16384

_HEADER = np.dtype(
    [
        *((name, np.uint64) for name in ("unit", "pitch", "plane_pitch")),
        *((name, np.int32) for name in ("width", "height", "depth", "layers", "channels", "bytes")),
        *((name, np.int32) for name in ("kind", "address", "is_linear", "is_normalized")),
    ]
)


class Image(Array):
    """What `Queue.image` gives: an array of pixels that fits a texture or surface parameter.

    `image[i]` of a layered image is that layer, an image too. Any other index gives an `Array` on
    the same memory, for copying a region.
    """

    __slots__ = ("_is_layered",)

    def __init__(self, region: Region, is_layered: bool) -> None:
        super().__init__(region)
        self._is_layered = is_layered

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        is_layer = self._is_layered and _is_integer(key)
        return Image(region_of(part), False) if is_layer else part

    def __repr__(self) -> str:
        return display.represent("Image" + " layered" * self._is_layered, region_of(self))

    def __copy__(self) -> NoReturn:
        raise ArgumentError("an Image cannot be copied this way: use q.image(it, …)")

    def __deepcopy__(self, memo: Any) -> NoReturn:
        self.__copy__()


def new_image(
    allocate: Callable[[int], Array],
    data: Any,
    layered: Any,
    channels: Any,
    filter: Any,
    address: Any,
    normalized: Any,
) -> Image:
    """`allocate` gives that many bytes of device memory."""
    pixels = _checked_pixels(data)
    planes, height, width = _extents(pixels, _switch("layered", layered), channels)
    sampling = _checked_sampling(pixels, filter, address, _switch("normalized", normalized))
    channels, size = operator.index(channels), pixels.itemsize
    pitch = -(-width * channels * size // _ALIGNMENT) * _ALIGNMENT
    plane_pitch = (height + 1) * pitch

    storage = allocate(planes * plane_pitch + _ALIGNMENT)
    whole = region_of(storage)
    rows = storage[-whole.address % _ALIGNMENT :][: planes * plane_pitch]
    rows = rows.reshape(planes, height + 1, pitch)
    view = rows[:, 1:, : width * channels * size].view(pixels.dtype)
    image = Image(region_of(view.reshape(pixels.shape)), layered)
    first = region_of(image).address
    starts = range(first, first + planes * plane_pitch, plane_pitch)

    space, device = whole.space(), storage.device
    texture = Texture(0, pitch, width, height, pixels.dtype.name, channels, *sampling)
    textures = [texture._replace(address=start) for start in starts]
    units = space.timeline.adapter.create_textures(index_of(device), textures)
    cleanup = None
    if any(units):
        cleanup = Cleanup(space.dropped_modules, "destroy_textures", index_of(device), units)

    headers = np.zeros(planes, _HEADER)
    depth = 1 if layered else planes
    form = (channels, size, ord(pixels.dtype.kind))
    headers[:] = (0, pitch, plane_pitch, width, height, depth, 1, *form, *sampling)
    headers["unit"] = units
    if layered:
        headers["layers"] = range(planes, 0, -1)
    rows[:, 0, -_HEADER.itemsize :] = headers.view(np.uint8).reshape(planes, -1)
    image[...] = pixels

    views: dict[int, tuple[tuple[int, ...], ...]]
    views = dict.fromkeys(starts if layered else (), (pixels.shape[1:],))
    views[first] = (pixels.shape, *views.get(first, ()))
    span = (whole.address, whole.address + whole.nbytes)
    placements[whole.allocation] = Placement(span, views, image.strides, device, cleanup)
    return image


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def _checked_pixels(data: Any) -> NDArray:
    if isinstance(data, Array):
        data = data.to_host()
    if not isinstance(data, np.ndarray):
        raise ArgumentError(f"an image is made from a NumPy array, not {brief(data)}")
    if data.dtype.name not in _DTYPES or is_bfloat16(data.dtype):
        raise ArgumentError(
            f"an image's dtype is one of {', '.join(_DTYPES)}, not {spelled(data.dtype)}"
        )
    return contents(data, data.dtype.name, {})  # in this machine's byte order


def _extents(pixels: NDArray, layered: bool, channels: Any) -> tuple[int, int, int]:
    """Planes, which are layers or the z axis, then height and width."""
    if not _is_integer(channels) or channels not in (1, 2, 4):
        raise ArgumentError(f"an image has 1, 2 or 4 channels, not {brief(channels)}")
    shape = pixels.shape
    if channels > 1 and shape[-1:] != (channels,):
        raise ArgumentError(f"with {channels} channels the last axis has {channels} items: {shape}")
    axes = shape[:-1] if channels > 1 else shape
    if not 1 <= len(axes) - layered <= 3 - layered:
        expected = "[layer][x] or [layer][y][x]" if layered else "[x], [y][x] or [z][y][x]"
        raise ArgumentError(
            f"an image's axes are {expected}, and then any channels, but the shape is {shape} "
            f"with channels={channels}"
        )
    planes, height, width = (
        (axes[0], 1, axes[1]) if layered and len(axes) == 2 else (1, 1, *axes)[-3:]
    )
    if not 0 < planes <= _MAX_PLANES or not 0 < min(height, width) <= max(axes) <= _MAX_EXTENT:
        raise ArgumentError(
            f"an image has 1 to {_MAX_PLANES} layers or planes, and 1 to {_MAX_EXTENT} pixels "
            f"across and down, but the shape is {shape}"
        )
    return planes, height, width


def _checked_sampling(
    pixels: NDArray, filter: Any, address: Any, normalized: bool
) -> tuple[int, bool, bool]:
    is_linear = settings.one_of("filter", filter, ("point", "linear")) == "linear"
    mode = settings.one_of("address", address, _ADDRESS_MODES)
    if is_linear and pixels.dtype.kind != "f" and pixels.itemsize == 4:
        raise ArgumentError(f"filter='linear' needs floats or shorter integers, not {pixels.dtype}")
    if mode in ("wrap", "mirror") and not normalized:
        raise ArgumentError(f"address={mode!r} needs normalized=True")
    return _ADDRESS_MODES.index(mode), is_linear, normalized
