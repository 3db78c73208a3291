#include "residency.h"

#include "support.h"

namespace usmrt {

bool Residency::Page::is_watched() const {
    return location != hipCpuDeviceId && writers == 0;
}

Residency::Residency(uintptr_t base, size_t nbytes)
    : base_(base),
      pages_(round_up(nbytes, page_size()) / page_size(), Page{hipCpuDeviceId, 0}),
      watch_(WriteWatch::create(base, pages_.size())) {}

// Here and below, `last` is included.
template <class Action>
void Residency::for_each_watched_run(size_t first, size_t last, Action action) {
    while (first <= last) {
        size_t end = first;
        while (end <= last && pages_[end].is_watched()) {
            ++end;
        }
        if (end > first) {
            action(first, end - first);
        }
        first = end + 1;
    }
}

void Residency::arm(size_t first, size_t last) {
    for_each_watched_run(first, last, [&](size_t start, size_t count) {
        watch_->arm(start, count);
    });
}

void Residency::prefetch(uintptr_t address, size_t nbytes, int device) {
    std::lock_guard lock(mutex_);
    size_t first = page_of(address), last = page_of(address + nbytes - 1);
    for (size_t page = first; page <= last; ++page) {
        pages_[page].location = device;
    }
    arm(first, last);
}

void Residency::begin_device_write(uintptr_t address, size_t nbytes) {
    std::lock_guard lock(mutex_);
    size_t first = page_of(address), last = page_of(address + nbytes - 1);
    for_each_watched_run(first, last, [&](size_t start, size_t count) {
        std::vector<bool> written = watch_->disarm(start, count);
        for (size_t i = 0; i < count; ++i) {
            if (written[i]) {
                pages_[start + i].location = hipCpuDeviceId;
            }
        }
    });
    for (size_t page = first; page <= last; ++page) {
        ++pages_[page].writers;
    }
}

void Residency::end_device_write(uintptr_t address, size_t nbytes) {
    std::lock_guard lock(mutex_);
    size_t first = page_of(address), last = page_of(address + nbytes - 1);
    for (size_t page = first; page <= last; ++page) {
        --pages_[page].writers;
    }
    arm(first, last);
}

std::pair<uintptr_t, uintptr_t> Residency::resident_run(uintptr_t address, uintptr_t begin,
                                                        uintptr_t end, int device) {
    std::lock_guard lock(mutex_);
    size_t first = page_of(address), last = first;
    if (pages_[first].location != device) {
        return {0, 0};
    }
    while (first > page_of(begin) && pages_[first - 1].location == device) {
        --first;
    }
    while (last < page_of(end - 1) && pages_[last + 1].location == device) {
        ++last;
    }
    return {std::max(begin, base_ + first * page_size()),
            std::min(end, base_ + (last + 1) * page_size())};
}

}  // namespace usmrt
