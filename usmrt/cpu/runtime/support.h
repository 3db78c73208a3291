// Small tools shared by the whole library.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "hip_abi.h"

namespace usmrt {

// The process's one T. It is never destroyed: workers may still be running at exit.
template <class T>
T& the() {
    static T* instance = new T;
    return *instance;
}

constexpr size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...);

// Thrown inside the library, and turned into a status at its edge.
struct Failure {
    hipError_t status;
    std::string reason;
};

// Keeps the reason for usmrtExplain on this thread.
hipError_t report(const Failure& failure);

inline void require(bool condition, const char* reason, hipError_t status = hipErrorInvalidValue) {
    if (!condition) {
        throw Failure{status, reason};
    }
}

// The body of an exported function.
template <class Body>
hipError_t api_call(Body body) noexcept {
    try {
        body();
        return hipSuccess;
    } catch (const Failure& failure) {
        return report(failure);
    } catch (const std::exception& error) {  // no memory, or no more threads
        return report({hipErrorOutOfMemory, error.what()});
    }
}

// The live objects of one type. A handle is the object's address.
template <class T>
class Handles {
public:
    void* add(std::shared_ptr<T> object) {
        std::lock_guard lock(mutex_);
        void* handle = object.get();
        objects_[handle] = std::move(object);
        return handle;
    }

    // As in HIP, the caller may not destroy an object while another call uses it.
    T& get(const void* handle) {
        std::lock_guard lock(mutex_);
        return *find(handle)->second;
    }

    std::shared_ptr<T> remove(const void* handle) {
        std::lock_guard lock(mutex_);
        return std::move(objects_.extract(find(handle)).mapped());
    }

private:
    auto find(const void* handle) {
        auto found = objects_.find(handle);
        require(found != objects_.end(), "the handle is not live", hipErrorInvalidHandle);
        return found;
    }

    std::mutex mutex_;
    std::unordered_map<const void*, std::shared_ptr<T>> objects_;
};

}  // namespace usmrt
