"""An array in shared, device or host memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from ..device import Device
from ..errors import ArgumentError, PointerError
from ..memory.chunk import Kind
from ..memory.ledger import INITIALISE, WRITE
from ..support.dtypes import DType, brief, checked_dtype, checked_shape, is_bfloat16
from ..support.raw import small
from . import casting, display, indexing, operators
from .casting import Mismatch
from .creation import converted, indexed, refusal, spread
from .elements import POINTER, RECORD
from .encoding import Pointees
from .exchange import exporting
from .host import expose_for_good, read, view, write
from .pointees import store_of
from .region import HasRegion, NDArray, Region, allocate, like, new_array, new_region, region_of
from .transfer import copy_region
from .values import as_complex, release_values, set_value_at, value_at

_WITH_FORMAT = 4  # PyBUF_FORMAT

_INDICES = (int, np.integer, slice)


class Array(HasRegion):
    """Memory that kernels can be given. Make one with a `Queue`.

    A slice, a field, `T`, `reshape` and `view` are arrays on the same memory. Reading or
    writing from the host waits for the queued work on those bytes first.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return region_of(self).shape

    @property
    def dtype(self) -> DType:
        return region_of(self).element.dtype

    @property
    def ndim(self) -> int:
        return len(region_of(self).shape)

    @property
    def size(self) -> int:
        return region_of(self).nbytes // region_of(self).element.size

    @property
    def nbytes(self) -> int:
        return region_of(self).nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        return region_of(self).ghost().strides

    @property
    def kind(self) -> Kind:
        return cast(Kind, region_of(self).chunk().slab.kind)

    @property
    def device(self) -> Device:
        """The device that it was allocated for."""
        return region_of(self).chunk().slab.device

    @property
    def ptr(self) -> int:
        """The address. The host may now touch the allocation unseen, so it is always prefetched."""
        expose_for_good(region_of(self))
        return self.device_ptr

    @property
    def device_ptr(self) -> int:
        """The address, with your promise that only kernels will use it."""
        region_of(self).chunk()
        region_of(self).allocation.publish()
        return region_of(self).address

    def numpy(self) -> NDArray:
        """A view with no copy. While it lives, each launch on the array prefetches it."""
        return view(region_of(self))

    def to_host(self) -> NDArray:
        """A NumPy copy, of any kind of memory."""
        return read(region_of(self))

    def item(self) -> Any:
        """The one element, as a Python value."""
        return self._only_element("item").item()

    def copy(self) -> Array:
        """A contiguous array of the same kind, on the same device, with the same contents."""
        region = region_of(self)
        space, slab = region.space(), region.chunk().slab
        result = allocate(like(region), region.owner(), space.heap.pools[slab.device, slab.kind])
        copy_region(space.services[slab.device], result, region, (), WRITE | INITIALISE).wait()
        return Array(result)

    def free(self) -> None:
        """Ends the whole allocation now. Queued work and NumPy views keep what they need."""
        region = region_of(self)
        with region.space().section:
            if region.allocation.chunk is None:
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
        return int(self._only_number("int"))

    def __float__(self) -> float:
        return float(self._only_number("float"))

    def __complex__(self) -> complex:
        return as_complex(self._only_element("complex"))

    def __format__(self, spec: str) -> str:
        return format(self._only_number("format"), spec) if spec else repr(self)

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __bytes__(self) -> bytes:
        return self.to_host().tobytes()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if not _is_basic(key):
            key = indexing.on_host(key, self.ndim)
            if not _is_basic(key):
                return indexing.gather(region_of(self), key)
        part = _select(region_of(self), key)
        if part.shape or isinstance(key, str) or _has_ellipsis(key):
            return array_of(part)
        return value_at(part)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_basic(key):
            key = indexing.on_host(key, self.ndim)
            if not _is_basic(key):
                return indexing.scatter(region_of(self), key, value)
        part = _select(region_of(self), key)
        if isinstance(value, HasRegion):
            given = region_of(value)
            if given.element.form == POINTER and given.shape == part.shape:
                value = read(given)  # its pointers, not a pointer to it
        if not part.shape:
            try:
                return set_value_at(part, value)
            except Mismatch as mismatch:
                raise ArgumentError(refusal(value, part.element, mismatch)) from None
        pointees: Pointees = {}
        if part.element.form == RECORD and small(value) == 0:
            value = {}
        values = spread(value, converted(value, part.element, pointees), part.shape, key)
        stores = store_of(part, values, pointees)
        release_values(part, ...)
        return write(part, values, stores, False)

    def __eq__(self, other: object) -> Any:
        return operators.compared(self, operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return operators.compared(self, operator.ne, other)

    def __lt__(self, other: object) -> Any:
        return operators.compared(self, operator.lt, other)

    def __le__(self, other: object) -> Any:
        return operators.compared(self, operator.le, other)

    def __gt__(self, other: object) -> Any:
        return operators.compared(self, operator.gt, other)

    def __ge__(self, other: object) -> Any:
        return operators.compared(self, operator.ge, other)

    # Without these, `a += ones` would leave the memory as it was, and make `a` a NumPy array.
    def __iadd__(self, other: Any) -> Array:
        return _updated(self, operator.add, other)

    def __isub__(self, other: Any) -> Array:
        return _updated(self, operator.sub, other)

    def __imul__(self, other: Any) -> Array:
        return _updated(self, operator.mul, other)

    def __imatmul__(self, other: Any) -> Array:
        return _updated(self, operator.matmul, other)

    def __itruediv__(self, other: Any) -> Array:
        return _updated(self, operator.truediv, other)

    def __ifloordiv__(self, other: Any) -> Array:
        return _updated(self, operator.floordiv, other)

    def __imod__(self, other: Any) -> Array:
        return _updated(self, operator.mod, other)

    def __ipow__(self, other: Any) -> Array:
        return _updated(self, operator.pow, other)

    def __ilshift__(self, other: Any) -> Array:
        return _updated(self, operator.lshift, other)

    def __irshift__(self, other: Any) -> Array:
        return _updated(self, operator.rshift, other)

    def __iand__(self, other: Any) -> Array:
        return _updated(self, operator.and_, other)

    def __ior__(self, other: Any) -> Array:
        return _updated(self, operator.or_, other)

    def __ixor__(self, other: Any) -> Array:
        return _updated(self, operator.xor, other)

    def __hash__(self) -> int:
        return id(self) >> 4

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if dtype is not None and is_bfloat16(self.dtype) and np.dtype(dtype) != self.dtype:
            if copy is False:
                raise ArgumentError(f"{brief(self)} cannot be {np.dtype(dtype)} without a copy")
            return np.asarray(casting.plain(self.to_host()), dtype)
        if copy:
            return np.asarray(self.to_host(), dtype)
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return operators.ufunc_result(ufunc, method, inputs, options)

    def __buffer__(self, flags: int) -> memoryview:
        if flags & _WITH_FORMAT and is_bfloat16(self.dtype):
            # NumPy asks this first, and would take the bits for integers.
            raise BufferError("a buffer has no format for bfloat16; use a.numpy() for the bits")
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
        return exporting.to_dlpack(region_of(self), stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return exporting.dlpack_device(region_of(self))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exporting.cuda_array_interface(region_of(self))

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Array:
        return self.copy()

    def __reduce__(self) -> Any:
        raise ArgumentError(f"{brief(self)} cannot be pickled: pickle its to_host() instead")

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.dtype.names or ())

    def __brief__(self) -> str:
        return f"<{display.heading('Array', region_of(self))}>"

    def __repr__(self) -> str:
        return display.represent("Array", region_of(self))

    def _only_element(self, wanted: str) -> Any:
        if self.size != 1:
            raise ArgumentError(f"{wanted}() needs an array of one element, not of {self.size}")
        return casting.readable(self.to_host()).reshape(())[()]

    def _only_number(self, wanted: str) -> Any:
        element = self._only_element(wanted)
        if self.dtype.kind == "V" or (self.dtype.kind == "c" and wanted != "format"):
            raise ArgumentError(f"{wanted}() needs a real number, and {brief(self)} has none")
        return element.item()

    def _derived(self, derive: Callable[[NDArray], NDArray]) -> Array:
        region_of(self).chunk()
        try:
            return Array(region_of(self).part(derive(region_of(self).ghost())))
        except ValueError as error:
            raise ArgumentError(f"not possible on {brief(self)} without a copy: {error}") from None


def array_of(region: Region) -> Array:
    return cast(Array, new_array(Array, region))


def _select(region: Region, key: Any) -> Region:
    region.chunk()
    part = _block(region, key) if region.nbytes and region.strides is None else None
    if part is not None:
        return part
    if not isinstance(key, str):
        key = key if isinstance(key, tuple) else (key,)
        # With an ellipsis NumPy gives even one element as a view, and reads nothing.
        key = key if _has_ellipsis(key) else (*key, ...)
    return region.part(indexed(region.ghost(), key))


def _block(region: Region, key: Any) -> Region | None:
    """The commonest keys of a contiguous array, without the round trip to NumPy.

    They are integers, and at most one slice, which comes last.
    """
    part: Region | None = region
    if type(key) is not tuple:
        return _rows(region, key)
    is_sliced: bool = False
    for item in key:
        if part is None or is_sliced:
            return None
        part, is_sliced = _rows(part, item), type(item) is slice
    return part


def _rows(region: Region, key: Any) -> Region | None:
    if not region.shape:
        return None
    count: int = region.shape[0]
    row = region.nbytes // count
    if type(key) is slice:
        start = 0 if key.start is None else small(key.start)
        stop = count if key.stop is None else small(key.stop)
        if key.step is not None or not 0 <= start < stop <= count:
            return None
        shape = (stop - start,) + region.shape[1:]  # noqa: RUF005
    else:
        start = small(key)
        if not -count <= start < count:
            return None
        start += count if start < 0 else 0
        stop = start + 1
        shape = region.shape[1:]
    address = region.address + start * row
    return new_region(region.allocation, address, shape, region.element, (stop - start) * row)


def _updated(array: Array, operation: Any, other: Any) -> Array:
    array[...] = operators.combined(array, operation, other)
    return array


def _is_basic(key: Any) -> bool:
    """Whether NumPy would answer with a view."""
    if type(key) is int or type(key) is slice or isinstance(key, str):
        return True
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) is int or type(item) is slice:
            continue
        is_index = isinstance(item, _INDICES) and not isinstance(item, bool)
        if not (is_index or item is None or item is Ellipsis):
            return False
    return True


def _has_ellipsis(key: Any) -> bool:
    return Ellipsis in key if isinstance(key, tuple) else key is Ellipsis
