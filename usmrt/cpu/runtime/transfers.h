// Copies and fills, checked when they are made and run later by a stream or a graph.
#pragma once

#include "memory.h"
#include "stream.h"

namespace usmrt {

// One side of a copy, or the target of a fill.
struct Strided {
    char* start = nullptr;
    size_t row_pitch = 0;
    size_t plane_pitch = 0;
    size_t span = 0;                         // from the first byte to the last
    std::shared_ptr<Allocation> allocation;  // null for pageable memory
};

class CopyCommand : public Command {
public:
    explicit CopyCommand(const hipMemcpy3DParms& copy);
    CopyCommand(void* destination, const void* source, size_t nbytes);

    bool is_pageable() const { return !is_empty() && !(to_.allocation && from_.allocation); }
    void run(const Executor& executor) override;

private:
    bool is_empty() const { return !extent_.width || !extent_.height || !extent_.depth; }

    hipExtent extent_;
    Strided to_, from_;
};

class FillCommand : public Command {
public:
    explicit FillCommand(const hipMemsetParams& fill);
    void run(const Executor& executor) override;

private:
    hipMemsetParams fill_;
    Strided to_;
};

}  // namespace usmrt
