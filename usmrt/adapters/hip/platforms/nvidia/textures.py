"""Texture objects over rows of pixels in ordinary device memory."""

from __future__ import annotations

from typing import Any

from .....adapter import Texture
from .cuda import Constant

_FORMATS = {
    "uint8": Constant.CU_AD_FORMAT_UNSIGNED_INT8,
    "uint16": Constant.CU_AD_FORMAT_UNSIGNED_INT16,
    "uint32": Constant.CU_AD_FORMAT_UNSIGNED_INT32,
    "int8": Constant.CU_AD_FORMAT_SIGNED_INT8,
    "int16": Constant.CU_AD_FORMAT_SIGNED_INT16,
    "int32": Constant.CU_AD_FORMAT_SIGNED_INT32,
    "float16": Constant.CU_AD_FORMAT_HALF,
    "float32": Constant.CU_AD_FORMAT_FLOAT,
}


def create(ffi: Any, driver: Any, texture: Texture) -> int:
    """0 if the driver refuses, as it does an image that is too large for a texture unit."""
    if not driver.cuTexObjectCreate:
        return 0
    resource = ffi.new("CUDA_RESOURCE_DESC*")
    resource.resType = Constant.CU_RESOURCE_TYPE_PITCH2D
    form = (_FORMATS[texture.dtype], texture.channels)
    resource.res.pitch2D = (texture.address, *form, texture.width, texture.height, texture.pitch)
    sampling = ffi.new("CUDA_TEXTURE_DESC*")
    sampling.addressMode = [texture.address_mode] * 3
    sampling.filterMode = texture.is_linear
    if texture.is_normalized:
        sampling.flags |= Constant.CU_TRSF_NORMALIZED_COORDINATES
    if "int" in texture.dtype and not texture.is_linear:
        sampling.flags |= Constant.CU_TRSF_READ_AS_INTEGER
    handle = ffi.new("uintptr_t*")
    return 0 if driver.cuTexObjectCreate(handle, resource, sampling, ffi.NULL) else int(handle[0])
