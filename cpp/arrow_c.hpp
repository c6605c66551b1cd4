// The structures of Arrow's C stream interface, whose layout its specification fixes:
// https://arrow.apache.org/docs/format/CStreamInterface.html
#pragma once

#include <cstdint>

namespace rareclass::arrow {

struct Schema {
    const char* format;
    const char* name;
    const char* metadata;
    int64_t flags;
    int64_t n_children;
    Schema** children;
    Schema* dictionary;
    void (*release)(Schema*);
    void* private_data;
};

struct Array {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void** buffers;
    Array** children;
    Array* dictionary;
    void (*release)(Array*);
    void* private_data;
};

struct Stream {
    int (*get_schema)(Stream*, Schema*);
    int (*get_next)(Stream*, Array*);
    const char* (*get_last_error)(Stream*);
    void (*release)(Stream*);
    void* private_data;
};

// A Schema or an Array that a stream has handed over.
template <class Structure>
struct Owned : Structure {
    Owned() : Structure{} {}
    Owned(const Owned&) = delete;
    ~Owned() {
        if (this->release) this->release(this);
    }
};

}  // namespace rareclass::arrow
