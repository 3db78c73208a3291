// Older source declares `texture<float, 2> name;` at file scope. That becomes a __device__ variable
// which holds an object, and whose type says what a fetch gives.
#pragma once
#include "images.h"

namespace usmrt_images {
template <class T, bool IsScaled> struct Fetched { using Type = T; };
template <class T> struct Fetched<T, true> { using Type = typename Lanes<T>::Floats; };
}  // namespace usmrt_images

// The number of dimensions is the image's own business.
template <class T, int Form = 1, bool IsScaled = false>
using usmrt_texture_reference =
    const usmrt_texture_of<typename usmrt_images::Fetched<T, IsScaled>::Type>*;
template <class T, int Form = 1> using usmrt_surface_reference = usmrt_surface_object;

#define cudaReadModeElementType false
#define hipReadModeElementType false
#define cudaReadModeNormalizedFloat true
#define hipReadModeNormalizedFloat true
