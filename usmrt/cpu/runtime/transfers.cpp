#include "transfers.h"

#include <cstring>

#include "devices.h"
#include "faults.h"

namespace usmrt {

static size_t multiply_add(size_t a, size_t b, size_t c) {
    size_t result;
    bool overflows = __builtin_mul_overflow(a, b, &result);
    require(!overflows && !__builtin_add_overflow(result, c, &result), "the size overflows");
    return result;
}

static Strided locate(const hipPitchedPtr& memory, hipPos position, hipExtent extent) {
    require(memory.ptr, "the pointer is null");
    require(extent.width <= memory.pitch, "rows are wider than their pitch",
            hipErrorInvalidPitchValue);
    require(extent.depth == 1 || extent.height <= memory.ysize, "planes overlap");
    Strided side;
    side.row_pitch = memory.pitch;
    side.plane_pitch = multiply_add(memory.pitch, memory.ysize, 0);
    auto offset = [&](size_t x, size_t y, size_t z) {
        return multiply_add(z, side.plane_pitch, multiply_add(y, side.row_pitch, x));
    };
    side.start = static_cast<char*>(memory.ptr) + offset(position.x, position.y, position.z);
    side.span = offset(extent.width, extent.height - 1, extent.depth - 1);
    side.allocation = find_range(side.start, side.span);
    return side;
}

template <class Write>
static void write_as_device(const Strided& target, const Executor& executor, Write write) {
    Residency* residency = target.allocation ? target.allocation->residency.load() : nullptr;
    if (residency) {
        residency->begin_device_write(uintptr_t(target.start), target.span);
    }
    if (!survives(write)) {
        executor.progress.add_fault("a copy or fill failed: " + recovery().fault.what);
    }
    if (residency) {
        residency->end_device_write(uintptr_t(target.start), target.span);
    }
}

CopyCommand::CopyCommand(const hipMemcpy3DParms& copy) : extent_(copy.extent) {
    require(!copy.srcArray && !copy.dstArray, "there are no HIP arrays", hipErrorNotSupported);
    if (!is_empty()) {
        to_ = locate(copy.dstPtr, copy.dstPos, extent_);
        from_ = locate(copy.srcPtr, copy.srcPos, extent_);
    }
}

CopyCommand::CopyCommand(void* destination, const void* source, size_t nbytes)
    : extent_{nbytes, 1, 1} {
    if (!is_empty()) {
        to_ = locate({destination, nbytes, nbytes, 1}, {}, extent_);
        from_ = locate({const_cast<void*>(source), nbytes, nbytes, 1}, {}, extent_);
    }
}

void CopyCommand::run(const Executor& executor) {
    if (is_empty()) {
        return;
    }
    write_as_device(to_, executor, [&] {
        for (size_t z = 0; z < extent_.depth; ++z) {
            for (size_t y = 0; y < extent_.height; ++y) {
                memmove(to_.start + z * to_.plane_pitch + y * to_.row_pitch,
                        from_.start + z * from_.plane_pitch + y * from_.row_pitch, extent_.width);
            }
        }
    });
}

FillCommand::FillCommand(const hipMemsetParams& fill) : fill_(fill) {
    size_t element = fill.elementSize;
    require(element == 1 || element == 2 || element == 4, "an element is not 1, 2 or 4 bytes");
    if (fill.width == 0 || fill.height == 0) {
        return;
    }
    size_t row = multiply_add(fill.width, element, 0);
    size_t pitch = fill.height == 1 ? row : fill.pitch;
    require((uintptr_t(fill.dst) | pitch) % element == 0, "the address is misaligned");
    to_ = locate({fill.dst, pitch, row, fill.height}, {}, {row, fill.height, 1});
    require(to_.allocation != nullptr, "the memory was not allocated by this runtime");
}

void FillCommand::run(const Executor& executor) {
    if (to_.span == 0) {
        return;
    }
    write_as_device(to_, executor, [&] {
        for (size_t y = 0; y < fill_.height; ++y) {
            char* row = to_.start + y * to_.row_pitch;
            if (fill_.elementSize == 1 || fill_.value == 0) {
                memset(row, fill_.value, fill_.width * fill_.elementSize);
            } else if (fill_.elementSize == 2) {
                std::fill_n(reinterpret_cast<uint16_t*>(row), fill_.width, uint16_t(fill_.value));
            } else {
                std::fill_n(reinterpret_cast<uint32_t*>(row), fill_.width, uint32_t(fill_.value));
            }
        }
    });
}

// Memory is uniform here, so a prefetch only moves the pages that check mode keeps track of.
struct PrefetchCommand : Command {
    PrefetchCommand(std::shared_ptr<Allocation> memory, uintptr_t address, size_t nbytes, int to)
        : allocation(std::move(memory)), address(address), nbytes(nbytes), device(to) {}

    void run(const Executor&) override {
        allocation->residency.load()->prefetch(address, nbytes, device);
    }

    std::shared_ptr<Allocation> allocation;
    uintptr_t address;
    size_t nbytes;
    int device;
};

static std::shared_ptr<Allocation> find_managed(const void* address, size_t nbytes) {
    require(nbytes > 0, "the size is 0");
    auto allocation = find_range(address, nbytes);
    require(allocation && allocation->kind == MemoryKind::managed, "the memory is not managed");
    return allocation;
}

static void submit_copy(CopyCommand copy, hipStream_t handle) {
    Stream& stream = Stream::from(handle);
    // As in HIP, the caller may reuse pageable memory once the call returns.
    bool must_wait = copy.is_pageable();
    uint64_t commands = stream.submit<CopyCommand>(std::move(copy));
    if (must_wait) {
        stream.after(commands).wait();
    }
}

static hipError_t submit_fill(void* address, unsigned element, unsigned value, size_t count,
                              hipStream_t stream) {
    return api_call([&] {
        FillCommand fill({address, element, 1, 0, value, count});
        Stream::from(stream).submit<FillCommand>(std::move(fill));
    });
}

USMRT_EXPORT hipError_t hipMemcpyAsync(void* destination, const void* source, size_t nbytes,
                                       hipMemcpyKind, hipStream_t stream) {
    return api_call([&] { submit_copy(CopyCommand(destination, source, nbytes), stream); });
}

USMRT_EXPORT hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* copy, hipStream_t stream) {
    return api_call([&] { submit_copy(CopyCommand(*copy), stream); });
}

USMRT_EXPORT hipError_t hipMemsetD8Async(void* address, unsigned char value, size_t count,
                                         hipStream_t stream) {
    return submit_fill(address, 1, value, count, stream);
}

USMRT_EXPORT hipError_t hipMemsetD16Async(void* address, unsigned short value, size_t count,
                                          hipStream_t stream) {
    return submit_fill(address, 2, value, count, stream);
}

USMRT_EXPORT hipError_t hipMemsetD32Async(void* address, int value, size_t count,
                                          hipStream_t stream) {
    return submit_fill(address, 4, value, count, stream);
}

USMRT_EXPORT hipError_t hipMemPrefetchAsync(const void* address, size_t nbytes, int device,
                                            hipStream_t handle) {
    return api_call([&] {
        auto allocation = find_managed(address, nbytes);
        if (device != hipCpuDeviceId) {
            require_device(device);
        }
        Stream& stream = Stream::from(handle);
        if (allocation->residency) {
            stream.submit<PrefetchCommand>(allocation, uintptr_t(address), nbytes, device);
        }
    });
}

USMRT_EXPORT hipError_t hipMemAdvise(const void* address, size_t nbytes, int advice, int device) {
    return api_call([&] {
        find_managed(address, nbytes);
        require(advice >= hipMemAdviseSetReadMostly && advice <= hipMemAdviseUnsetAccessedBy,
                "the advice is unknown");
        if (advice > hipMemAdviseUnsetReadMostly && device != hipCpuDeviceId) {
            require_device(device);
        }
    });
}

}  // namespace usmrt
