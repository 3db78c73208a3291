// Texture and surface objects, for the images that `Queue.image` makes.
//
// An object is the address of an image's first pixel. Each layer or plane is rows of pixels, after
// a `Header`. usmrt/arrays/image.py lays them out.
#pragma once
#include "qualifiers.h"

struct USMRT_MARK("image") usmrt_texture {};
struct USMRT_MARK("image") usmrt_surface {};
template <class Result> struct usmrt_texture_of : usmrt_texture {};  // see image_references.h
enum usmrt_boundary { usmrt_boundary_zero, usmrt_boundary_clamp, usmrt_boundary_trap };

// Macros, because each GPU's compiler has its own spelling of them built in.
typedef const usmrt_texture* usmrt_texture_object;
typedef usmrt_surface* usmrt_surface_object;
#define cudaTextureObject_t usmrt_texture_object
#define hipTextureObject_t usmrt_texture_object
#define cudaSurfaceObject_t usmrt_surface_object
#define hipSurfaceObject_t usmrt_surface_object
#define cudaBoundaryModeZero usmrt_boundary_zero
#define hipBoundaryModeZero usmrt_boundary_zero
#define cudaBoundaryModeClamp usmrt_boundary_clamp
#define hipBoundaryModeClamp usmrt_boundary_clamp
#define cudaBoundaryModeTrap usmrt_boundary_trap
#define hipBoundaryModeTrap usmrt_boundary_trap

namespace usmrt_images {

enum Address { wrap, clamp, mirror, border };

struct Header {
    unsigned long long unit;  // a texture of the GPU's own over this plane, or 0
    unsigned long long pitch, plane_pitch;
    int width, height, depth;
    int layers;  // from this one to the last
    int channels, bytes;  // of a pixel, and of a channel
    int kind;  // NumPy's: 'i', 'u' or 'f'
    int address, is_linear, is_normalized;
};

USMRT_FUNCTION const Header& header_of(const char* plane) { return ((const Header*)plane)[-1]; }
USMRT_FUNCTION int clamped(int index, int extent) {
    return index < 0 ? 0 : index < extent ? index : extent - 1;
}
USMRT_FUNCTION const char* layer_of(const void* image, int layer) {
    const Header& header = header_of((const char*)image);
    return (const char*)image + clamped(layer, header.layers) * header.plane_pitch;
}

// What a fetch gives: a number, or a vector of them. Integers travel as their 32 bits.
template <class T> struct Lanes {
    using Floats = float;
    static constexpr bool is_float = T(0.5) != T(0);
    template <class Four> static USMRT_FUNCTION T from(const Four& four) { return T(four.x); }
};
#define USMRT_LANES(name, T)                                                                       \
    USMRT_LANES_OF(name##1, float1, T, T(four.x))                                                  \
    USMRT_LANES_OF(name##2, float2, T, T(four.x), T(four.y))                                       \
    USMRT_LANES_OF(name##4, float4, T, T(four.x), T(four.y), T(four.z), T(four.w))
#define USMRT_LANES_OF(Vector, FloatVector, T, ...)                                                \
    template <> struct Lanes<Vector> {                                                             \
        using Floats = FloatVector;                                                                \
        static constexpr bool is_float = Lanes<T>::is_float;                                       \
        template <class Four> static USMRT_FUNCTION Vector from(const Four& four) {                \
            return make_##Vector(__VA_ARGS__);                                                     \
        }                                                                                          \
    };
USMRT_LANES(char, char)
USMRT_LANES(uchar, uchar)
USMRT_LANES(short, short)
USMRT_LANES(ushort, ushort)
USMRT_LANES(int, int)
USMRT_LANES(uint, uint)
USMRT_LANES(float, float)
#undef USMRT_LANES_OF
#undef USMRT_LANES

template <class Lane> struct Four {
    Lane x, y, z, w;
};

USMRT_FUNCTION int integer_at(const Header& header, const char* at) {
    if (header.bytes == 4) return *(const int*)at;
    if (header.bytes == 2) return header.kind == 'i' ? *(const short*)at : *(const ushort*)at;
    return header.kind == 'i' ? *(const signed char*)at : *(const uchar*)at;
}

// Integers of 8 and 16 bits are scaled to [0, 1], or to [-1, 1] if they are signed.
USMRT_FUNCTION float float_at(const Header& header, const char* at) {
    int bits = integer_at(header, at);
    if (header.bytes == 4) {
        return header.kind == 'f' ? __int_as_float(bits) : header.kind == 'i' ? bits : float(uint(bits));
    }
    if (header.kind != 'f') {
        int largest = (1 << (8 * header.bytes - (header.kind == 'i'))) - 1;
        return fmaxf(float(bits) / largest, -1);
    }
    int magnitude = bits & 0x7fff;
    float value = magnitude < 0x400    ? magnitude * 0x1p-24f
                  : magnitude < 0x7c00 ? __int_as_float((magnitude << 13) + (112 << 23))
                                       : __int_as_float(magnitude << 13 | 0x7f800000);
    return bits & 0x8000 ? -value : value;
}

USMRT_FUNCTION void load(const Header& header, const char* at, float& lane) {
    lane = float_at(header, at);
}
USMRT_FUNCTION void load(const Header& header, const char* at, int& lane) {
    lane = header.kind == 'f' ? __float2int_rz(float_at(header, at)) : integer_at(header, at);
}

// The index that an address mode makes of one, or -1 for the border.
USMRT_FUNCTION int addressed(const Header& header, int index, int extent) {
    if (header.address == border) return uint(index) < uint(extent) ? index : -1;
    if (header.address == wrap) return index < 0 ? extent - 1 : index < extent ? index : 0;
    return clamped(index, extent);
}

// Channels that the image lacks are 0, as the whole border is.
template <class Lane> USMRT_FUNCTION Four<Lane> pixel(const char* plane, int x, int y) {
    const Header& header = header_of(plane);
    Four<Lane> four = {};
    if (x < 0 || y < 0) return four;
    const char* at = plane + y * header.pitch + size_t(x) * header.channels * header.bytes;
    load(header, at, four.x);
    if (header.channels > 1) load(header, at + header.bytes, four.y);
    if (header.channels > 2) load(header, at + 2 * header.bytes, four.z);
    if (header.channels > 2) load(header, at + 3 * header.bytes, four.w);
    return four;
}

// The pixel at a coordinate on one axis, or the two around it and the second's weight.
struct Neighbours {
    int first, second;
    float weight;

    USMRT_FUNCTION Neighbours(const Header& header, float at, int extent, bool is_linear) {
        if (header.address == wrap) at -= floorf(at);
        if (header.address == mirror) at = fabsf(at - 2 * rintf(at / 2));
        at = at != at ? 0 : header.is_normalized ? at * extent : at;
        at = fminf(fmaxf(at, -2), extent + 2.0f) - (is_linear ? 0.5f : 0);
        float whole = floorf(at);
        first = addressed(header, int(whole), extent);
        second = addressed(header, int(whole) + 1, extent);
        weight = is_linear ? at - whole : 0;
    }
};

USMRT_FUNCTION Four<float> blend(const Four<float>& a, const Four<float>& b, float weight) {
    if (weight == 0) return a;  // so that an infinite neighbour does not make a NaN
    float rest = 1 - weight;
    return {a.x * rest + b.x * weight, a.y * rest + b.y * weight, a.z * rest + b.z * weight,
            a.w * rest + b.w * weight};
}

template <class Lane> constexpr bool can_blend = Lanes<Lane>::is_float;

// With `has_y` false, the first row is meant, wherever the border is.
template <class Lane>
__device__ inline Four<Lane> in_software(const char* plane, float x, float y, bool has_y) {
    const Header& header = header_of(plane);
    bool is_linear = can_blend<Lane> && header.is_linear;
    Neighbours column(header, x, header.width, is_linear);
    Neighbours row(header, y, header.height, is_linear);
    if (!has_y) row.first = row.second = 0, row.weight = 0;
    Four<Lane> four = pixel<Lane>(plane, column.first, row.first);
    if constexpr (can_blend<Lane>) {
        if (is_linear) {
            Four<float> below = blend(pixel<float>(plane, column.first, row.second),
                                      pixel<float>(plane, column.second, row.second), column.weight);
            four = blend(four, pixel<float>(plane, column.second, row.first), column.weight);
            four = blend(four, below, row.weight);
        }
    }
    return four;
}

template <class Lane> USMRT_FUNCTION Four<Lane> in_plane(const char* plane, float x, float y, bool has_y) {
#if defined(__CUDACC_RTC__) && !defined(USMRT_FRONT_END) && !defined(USMRT_SOFTWARE_TEXTURES)
    // A unit gives floats for a float image or a filtered one, and else integers.
    const Header& header = header_of(plane);
    bool gives_floats = header.kind == 'f' || header.is_linear;
    if (header.unit && gives_floats == can_blend<Lane> && (has_y || header.height == 1)) {
        Four<Lane> four;
        if constexpr (can_blend<Lane>) {
            float4 all = ::tex2D<float4>(header.unit, x, has_y ? y : 0.5f);
            four = {all.x, all.y, all.z, all.w};
        } else {
            int4 all = ::tex2D<int4>(header.unit, x, has_y ? y : 0.5f);
            four = {all.x, all.y, all.z, all.w};
        }
        if (header.channels < 2) four.y = 0;
        if (header.channels < 4) four.z = four.w = 0;
        return four;
    }
#endif
    return in_software<Lane>(plane, x, y, has_y);
}

template <class Lane> USMRT_FUNCTION Four<Lane> in_volume(const char* image, float x, float y, float z) {
    const Header& header = header_of(image);
    Neighbours planes(header, z, header.depth, can_blend<Lane> && header.is_linear);
    Four<Lane> near = {}, far = {};
    if (planes.first >= 0) near = in_plane<Lane>(image + planes.first * header.plane_pitch, x, y, true);
    if constexpr (can_blend<Lane>) {
        if (planes.weight != 0 && planes.second >= 0) {
            far = in_plane<Lane>(image + planes.second * header.plane_pitch, x, y, true);
        }
        near = blend(near, far, planes.weight);
    }
    return near;
}

template <class Lane> USMRT_FUNCTION Four<Lane> at_index(const char* image, int x) {
    return pixel<Lane>(image, x < header_of(image).width ? x : -1, 0);
}

template <bool IsFloat> struct Carrier { using Lane = int; };
template <> struct Carrier<true> { using Lane = float; };
template <class T> using LaneOf = typename Carrier<Lanes<T>::is_float>::Lane;

// Where a surface's `Size` bytes at the byte `x` of a row lie. Null if they are to be left alone.
template <int Size>
USMRT_FUNCTION char* place(usmrt_surface* image, int x, int y, int z, int planes, usmrt_boundary mode) {
    const Header& header = header_of((const char*)image);
    int count = int(size_t(header.width) * header.channels * header.bytes / Size);
    if (x % Size || !count) __trap();
    x /= Size;
    if (uint(x) >= uint(count) || uint(y) >= uint(header.height) || uint(z) >= uint(planes)) {
        if (mode == usmrt_boundary_trap) __trap();
        if (mode != usmrt_boundary_clamp) return nullptr;
        x = clamped(x, count), y = clamped(y, header.height), z = clamped(z, planes);
    }
    return (char*)image + z * header.plane_pitch + y * header.pitch + size_t(x) * Size;
}

}  // namespace usmrt_images

#define USMRT_LIST(...) __VA_ARGS__

#define USMRT_TEXTURE(name, parameters, coordinates, function, ...)                                \
    template <class T> USMRT_FUNCTION T name(usmrt_texture_object image, USMRT_LIST parameters) {  \
        using namespace usmrt_images;                                                              \
        return Lanes<T>::from(function<LaneOf<T>>(__VA_ARGS__));                                   \
    }                                                                                              \
    template <class T>                                                                             \
    USMRT_FUNCTION void name(T* result, usmrt_texture_object image, USMRT_LIST parameters) {       \
        *result = name<T>(image, USMRT_LIST coordinates);                                          \
    }                                                                                              \
    template <class T>                                                                             \
    USMRT_FUNCTION T name(const usmrt_texture_of<T>* image, USMRT_LIST parameters) {               \
        return name<T>(usmrt_texture_object(image), USMRT_LIST coordinates);                       \
    }
USMRT_TEXTURE(tex1Dfetch, (int x), (x), at_index, (const char*)image, x)
USMRT_TEXTURE(tex1D, (float x), (x), in_plane, (const char*)image, x, 0, false)
USMRT_TEXTURE(tex2D, (float x, float y), (x, y), in_plane, (const char*)image, x, y, true)
USMRT_TEXTURE(tex3D, (float x, float y, float z), (x, y, z), in_volume, (const char*)image, x, y, z)
USMRT_TEXTURE(tex1DLayered, (float x, int layer), (x, layer), in_plane, layer_of(image, layer), x, 0,
              false)
USMRT_TEXTURE(tex2DLayered, (float x, float y, int layer), (x, y, layer), in_plane,
              layer_of(image, layer), x, y, true)
#undef USMRT_TEXTURE

// `planes` is the header's count of whatever the last coordinate picks.
#define USMRT_SURFACE(name, parameters, coordinates, y, z, planes)                                 \
    template <class T>                                                                             \
    USMRT_FUNCTION T name##read(usmrt_surface_object image, USMRT_LIST parameters,                 \
                                usmrt_boundary mode = usmrt_boundary_trap) {                       \
        int count = usmrt_images::header_of((const char*)image).planes;                            \
        char* at = usmrt_images::place<sizeof(T)>(image, x, y, z, count, mode);                    \
        return at ? *(T*)at : T{};                                                                 \
    }                                                                                              \
    template <class T>                                                                             \
    USMRT_FUNCTION void name##read(T* result, usmrt_surface_object image, USMRT_LIST parameters,   \
                                   usmrt_boundary mode = usmrt_boundary_trap) {                    \
        *result = name##read<T>(image, USMRT_LIST coordinates, mode);                              \
    }                                                                                              \
    template <class T>                                                                             \
    USMRT_FUNCTION void name##write(T value, usmrt_surface_object image, USMRT_LIST parameters,    \
                                    usmrt_boundary mode = usmrt_boundary_trap) {                   \
        int count = usmrt_images::header_of((const char*)image).planes;                            \
        if (char* at = usmrt_images::place<sizeof(T)>(image, x, y, z, count, mode)) *(T*)at = value; \
    }
USMRT_SURFACE(surf1D, (int x), (x), 0, 0, depth)
USMRT_SURFACE(surf2D, (int x, int y), (x, y), y, 0, depth)
USMRT_SURFACE(surf3D, (int x, int y, int z), (x, y, z), y, z, depth)
USMRT_SURFACE(surf1DLayered, (int x, int layer), (x, layer), 0, layer, layers)
USMRT_SURFACE(surf2DLayered, (int x, int y, int layer), (x, y, layer), y, layer, layers)
#undef USMRT_SURFACE
#undef USMRT_LIST
