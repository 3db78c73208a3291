// Where the pages of one managed allocation would be on a GPU. Kept only for checked contexts.
//
// A prefetch moves a page to a device, and a write by the host moves it back. The write watch
// cannot tell who wrote, so kernels, copies and fills announce their writes: a page is watched
// only while none of them is writing it.
#pragma once

#include <mutex>
#include <utility>

#include "write_watch.h"

namespace usmrt {

class Residency {
public:
    Residency(uintptr_t base, size_t nbytes);

    void prefetch(uintptr_t address, size_t nbytes, int device);
    void begin_device_write(uintptr_t address, size_t nbytes);
    void end_device_write(uintptr_t address, size_t nbytes);

    // The run of pages on `device` around `address`, cut to [begin, end); empty if its own page
    // is elsewhere. Host writes count up to the last begin_device_write of those pages.
    std::pair<uintptr_t, uintptr_t> resident_run(uintptr_t address, uintptr_t begin, uintptr_t end,
                                                 int device);

private:
    struct Page {
        int location;
        unsigned writers;

        bool is_watched() const;
    };

    size_t page_of(uintptr_t address) const { return (address - base_) / page_size(); }

    template <class Action>
    void for_each_watched_run(size_t first, size_t last, Action action);
    void arm(size_t first, size_t last);

    const uintptr_t base_;
    std::mutex mutex_;
    std::vector<Page> pages_;
    std::unique_ptr<WriteWatch> watch_;
};

}  // namespace usmrt
