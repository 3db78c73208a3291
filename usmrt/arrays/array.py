"""An array in shared, device or host memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..device import Device
from ..errors import ArgumentError, BadIndexError, PointerError
from ..support.dtypes import DType, brief, checked_dtype, checked_shape, is_pointer
from . import holds, host
from .exchange import exporting
from .region import HasRegion, NDArray, Region
from .values import Pointees


class Array(HasRegion):
    """Memory that kernels can be given. Make one with a `Queue`.

    A slice, a field, `T`, `reshape` and `view` are arrays on the same memory. Reading or
    writing from the host waits for the queued work on those bytes first.
    """

    __slots__ = ()

    def __init__(self, region: Region) -> None:
        self._region = region

    @property
    def shape(self) -> tuple[int, ...]:
        return self._region.shape

    @property
    def dtype(self) -> DType:
        return self._region.dtype

    @property
    def ndim(self) -> int:
        return len(self._region.shape)

    @property
    def size(self) -> int:
        return math.prod(self._region.shape)

    @property
    def nbytes(self) -> int:
        return self._region.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        return self._region.ghost().strides

    @property
    def kind(self) -> str:
        return self._region.block().slab.kind

    @property
    def device(self) -> Device:
        """The device that it was allocated for."""
        return self._region.block().slab.device

    @property
    def ptr(self) -> int:
        """The address. The host may now touch the allocation unseen, so it is always prefetched."""
        host.expose_for_good(self._region)
        return self.device_ptr

    @property
    def device_ptr(self) -> int:
        """The address, with your promise that only kernels will use it."""
        self._region.block()
        self._region.allocation.publish()
        return self._region.address

    def numpy(self) -> NDArray:
        """A view with no copy. While it lives, each launch on the array prefetches it."""
        return host.view(self._region)

    def to_host(self) -> NDArray:
        """A NumPy copy, of any kind of memory."""
        return host.read(self._region)

    def free(self) -> None:
        """Ends the whole allocation now. Queued work and NumPy views keep what they need."""
        region = self._region
        with region.runtime.lock:
            if region.allocation.block is None:
                raise PointerError(f"the array at {region.address:#x} was already freed")
            region.allocation.free()

    @property
    def T(self) -> Array:
        return self._derived(lambda ghost: ghost.T)

    def reshape(self, *shape: Any) -> Array:
        """The same memory in another shape. It never copies."""
        extents = checked_shape(shape[0] if len(shape) == 1 else shape)
        return self._derived(lambda ghost: np.reshape(ghost, extents, copy=False))

    def view(self, dtype: Any) -> Array:
        """The same bytes as another dtype."""
        checked = checked_dtype(dtype)
        return self._derived(lambda ghost: ghost.view(checked))

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("an array with no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self._only_element("bool"))

    def __int__(self) -> int:
        return int(self._only_element("int"))

    def __float__(self) -> float:
        return float(self._only_element("float"))

    def __bytes__(self) -> bytes:
        return self.to_host().tobytes()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if not _is_basic(key):
            return _indexed(self.to_host(), key)
        part = self._select(key)
        if part.shape or isinstance(key, str) or _has_ellipsis(key):
            return Array(part)
        return host.as_element(host.read(part), part, Array(part)._set_field)

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self._select(key) if _is_basic(key) else self._region
        if isinstance(value, Array) and is_pointer(value.dtype) and value.shape == part.shape:
            value = value.to_host()  # its pointers, not a pointer to it
        pointees: Pointees = {}
        values = host.converted(value, part.dtype, pointees)
        holds.before_store(part, pointees)
        try:
            if _is_basic(key):
                values = np.broadcast_to(values, part.shape)
            else:
                chosen, values = values, self.to_host()
                _indexed(values, key)
                values[key] = chosen
        except ValueError as error:
            if isinstance(error, (ArgumentError, PointerError)):
                raise
            raise ArgumentError(f"{brief(value)} does not fit at {brief(key)}: {error}") from None
        host.write(part, values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy:
            return np.asarray(self.to_host(), dtype)
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self.numpy().data

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule that keeps the memory. The consumer's stream, or the host, waits for it."""
        return exporting.to_dlpack(self._region, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exporting.dlpack_device(self._region)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exporting.cuda_array_interface(self._region)

    def __reduce__(self) -> Any:
        raise ArgumentError("an Array cannot be pickled or copied this way: use to_host()")

    def __repr__(self) -> str:
        block = self._region.allocation.block
        kind = "freed" if block is None else block.slab.kind
        return f"<usmrt.Array {kind} {self.shape} {self.dtype}>"

    def _only_element(self, wanted: str) -> Any:
        if self.size != 1:
            raise ArgumentError(f"{wanted}() needs an array of one element, not of {self.size}")
        return self.to_host().reshape(())[()]

    def _select(self, key: Any) -> Region:
        region = self._region
        region.block()
        if type(key) is int and len(region.shape) == 1 and 0 <= key < region.shape[0]:
            size = region.dtype.itemsize  # the commonest case, without the round trip to NumPy
            address = region.address + key * (size if region.strides is None else region.strides[0])
            return Region(region.allocation, address, (), None, region.dtype, size)
        if not isinstance(key, str):
            key = key if isinstance(key, tuple) else (key,)
            # With an ellipsis NumPy gives even one element as a view, and reads nothing.
            key = key if _has_ellipsis(key) else (*key, ...)
        return region.part(_indexed(region.ghost(), key))

    def _derived(self, derive: Callable[[NDArray], NDArray]) -> Array:
        self._region.block()
        try:
            return Array(self._region.part(derive(self._region.ghost())))
        except ValueError as error:
            raise ArgumentError(f"not possible on {self!r} without a copy: {error}") from None

    def _set_field(self, path: tuple[str, ...], value: Any) -> None:
        field = self
        for name in path:
            field = field[name]
        field[...] = value


def _is_basic(key: Any) -> bool:
    """Whether NumPy would answer with a view."""
    if type(key) is int or isinstance(key, (str, slice)):
        return True
    return all(
        item is None
        or item is Ellipsis
        or (isinstance(item, (int, np.integer, slice)) and not isinstance(item, bool))
        for item in (key if isinstance(key, tuple) else (key,))
    )


def _has_ellipsis(key: Any) -> bool:
    return any(item is Ellipsis for item in key) if isinstance(key, tuple) else key is Ellipsis


def _indexed(array: NDArray, key: Any) -> Any:
    try:
        return array[key]
    except (IndexError, KeyError, ValueError, TypeError, OverflowError) as error:
        raise BadIndexError(f"bad index for shape {array.shape}: {error}") from None
