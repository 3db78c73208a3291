#include "write_watch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

namespace usmrt {

size_t page_size() {
    static const size_t size = sysconf(_SC_PAGESIZE);
    return size;
}

// Asynchronous write protection (Linux 6.7): the kernel lets a write through and clears the
// page's bit in /proc/self/pagemap. The constants are spelled out, as older headers lack them.
class WriteProtection {
public:
    WriteProtection() {
        constexpr int user_mode_only = 1;  // needs no privilege
        constexpr uint64_t unpopulated = 1 << 13, asynchronous = 1 << 15;
        faults_ = syscall(SYS_userfaultfd, O_CLOEXEC | user_mode_only);
        pagemap_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
        uint64_t handshake[3] = {0xAA, unpopulated | asynchronous, 0};
        is_usable_ = pagemap_ >= 0 && control(0x3F, handshake);
    }

    bool enrol(uintptr_t address, size_t nbytes) const {
        constexpr uint64_t write_protect_mode = 2;
        uint64_t request[4] = {address, nbytes, write_protect_mode, 0};
        return is_usable_ && control(0x00, request);
    }

    void set(uintptr_t address, size_t nbytes, bool is_protected) const {
        uint64_t request[3] = {address, nbytes, is_protected};
        control(0x06, request);
    }

    std::vector<bool> written(uintptr_t address, size_t pages) const {
        constexpr uint64_t still_protected = uint64_t(1) << 57;
        std::vector<uint64_t> entries(pages, still_protected);
        off_t offset = address / page_size() * sizeof(uint64_t);
        std::vector<bool> result(pages);
        if (pread(pagemap_, entries.data(), pages * sizeof(uint64_t), offset) > 0) {
            for (size_t i = 0; i < pages; ++i) {
                result[i] = !(entries[i] & still_protected);
            }
        }
        return result;
    }

private:
    template <class Request>
    bool control(int number, Request& request) const {
        return ioctl(faults_, _IOWR(0xAA, number, Request), &request) == 0;
    }

    int faults_;
    int pagemap_;
    bool is_usable_;
};

// Sees every write, even of the value that was already there.
class ProtectionWatch : public WriteWatch {
public:
    explicit ProtectionWatch(uintptr_t base) : base_(base) {}

    void arm(size_t first, size_t count) override {
        the<WriteProtection>().set(base_ + first * page_size(), count * page_size(), true);
    }

    std::vector<bool> disarm(size_t first, size_t count) override {
        uintptr_t address = base_ + first * page_size();
        auto written = the<WriteProtection>().written(address, count);
        the<WriteProtection>().set(address, count * page_size(), false);
        return written;
    }

private:
    uintptr_t base_;
};

// For older kernels, and containers that forbid userfaultfd. Sees writes that change a page.
class ContentWatch : public WriteWatch {
public:
    ContentWatch(uintptr_t base, size_t pages) : base_(base), digests_(pages) {}

    void arm(size_t first, size_t count) override {
        for (size_t page = first; page < first + count; ++page) {
            digests_[page] = digest(page);
        }
    }

    std::vector<bool> disarm(size_t first, size_t count) override {
        std::vector<bool> written(count);
        for (size_t i = 0; i < count; ++i) {
            written[i] = digest(first + i) != digests_[first + i];
        }
        return written;
    }

private:
    // The host may be writing the page: noticing that is the purpose.
    __attribute__((no_sanitize("thread"))) uint64_t digest(size_t page) const {
        auto words = reinterpret_cast<const uint64_t*>(base_ + page * page_size());
        uint64_t sum = 0;
        for (size_t i = 0, count = page_size() / sizeof(uint64_t); i < count; ++i) {
            uint64_t mixed = (words[i] + i * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
            sum += (mixed ^ mixed >> 31) * 0x94d049bb133111eb;
        }
        return sum;
    }

    uintptr_t base_;
    std::vector<uint64_t> digests_;
};

std::unique_ptr<WriteWatch> WriteWatch::create(uintptr_t base, size_t pages) {
    if (!the<WriteProtection>().enrol(base, pages * page_size())) {
        return std::make_unique<ContentWatch>(base, pages);
    }
    // A write to a huge page would be charged to all of its small ones.
    madvise(reinterpret_cast<void*>(base), pages * page_size(), MADV_NOHUGEPAGE);
    return std::make_unique<ProtectionWatch>(base);
}

}  // namespace usmrt
