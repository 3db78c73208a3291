"""A compiled program, and its form as JSON for the cache."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from ..signature import Image, KernelInfo, Param, PointerField, VariableInfo
from ..support.dtypes import DType, bfloat16_bits, pointer, spelled

_MARKED = {spelled(dtype): dtype for dtype in (pointer, bfloat16_bits)}


@dataclass(frozen=True)
class Build:
    image: Image
    kernels: Mapping[str, KernelInfo]
    templates: tuple[str, ...]  # names of kernel templates
    variables: Mapping[str, VariableInfo]
    refused: Mapping[str, str]  # kernel -> why it cannot be launched
    instance: str = ""  # the same for every spelling of one template instance; else empty
    statics: Mapping[str, bool] = field(default_factory=dict)
    """Variables that it uses and other builds cannot reach, and whether it may write each."""


# The only classes that a cache entry can name.
_CLASSES = {
    cls.__name__: cls for cls in (Build, Image, KernelInfo, Param, PointerField, VariableInfo)
}


def encode(value: Any, blobs: list[bytes]) -> Any:
    """`value` as JSON data. Byte strings are appended to `blobs` and named by position."""
    if isinstance(value, bytes):
        blobs.append(value)
        return {"blob": len(blobs) - 1}
    if isinstance(value, np.dtype):
        return {"dtype": _encode_dtype(value)}
    if is_dataclass(value):
        members = {item.name: encode(getattr(value, item.name), blobs) for item in fields(value)}
        return {"class": type(value).__name__, "members": members}
    if isinstance(value, Mapping):
        return {"mapping": {key: encode(item, blobs) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [encode(item, blobs) for item in value]
    return value


def decode(data: Any, blobs: list[bytes]) -> Any:
    if isinstance(data, list):
        return tuple(decode(item, blobs) for item in data)
    if not isinstance(data, dict):
        return data
    if "blob" in data:
        return blobs[data["blob"]]
    if "dtype" in data:
        return _decode_dtype(data["dtype"])
    if "mapping" in data:
        return MappingProxyType({key: decode(item, blobs) for key, item in data["mapping"].items()})
    members = {name: decode(item, blobs) for name, item in data["members"].items()}
    return _CLASSES[data["class"]](**members)


def _encode_dtype(dtype: DType) -> Any:
    # NumPy's own descriptions drop the metadata that marks a pointer or a bfloat16.
    if dtype.subdtype is not None:
        return {"element": _encode_dtype(dtype.base), "shape": dtype.shape}
    if dtype.fields is not None:
        names = list(dtype.fields)
        return {
            "names": names,
            "formats": [_encode_dtype(dtype[name]) for name in names],
            "offsets": [dtype.fields[name][1] for name in names],
            "itemsize": dtype.itemsize,
        }
    return spelled(dtype) if dtype.metadata else dtype.str


def _decode_dtype(data: Any) -> DType:
    if isinstance(data, str):
        return _MARKED[data] if data in _MARKED else np.dtype(data)
    if "element" in data:
        return np.dtype((_decode_dtype(data["element"]), tuple(data["shape"])))
    description: Any = {**data, "formats": [_decode_dtype(item) for item in data["formats"]]}
    record: DType = np.dtype(description)
    return record
