// An uninitialised array that starts on a cache line. Pages that it never uses cost nothing.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace rareclass {

template <class T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(int64_t size) {
        const size_t bytes = size * sizeof(T);
        const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
        data_.reset(static_cast<T*>(std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment)));
        if (!data_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE  // on small pages, scattered rows wait for their addresses
        if (bytes >= kHugePage) madvise(data_.get(), bytes, MADV_HUGEPAGE);
#endif
    }

    T* data() const { return data_.get(); }
    T& operator[](int64_t i) const { return data()[i]; }

private:
    static constexpr size_t kHugePage = 1 << 21;
    struct Free {
        void operator()(T* data) const { std::free(data); }
    };
    std::unique_ptr<T, Free> data_;
};

}  // namespace rareclass
