// The entities of a history's track: a hash table that numbers their keys, and a summary for each.
#pragma once

#include <algorithm>
#include <vector>

#include "buffer.hpp"
#include "history.hpp"

namespace rareclass::history {

class Entities {
public:
    // Two numbers stand for no entity in particular: one whose key is missing, and any new one.
    static constexpr int64_t kMissing = 0, kNew = 1, kFirst = 2;

    Entities() = default;

    // It never grows.
    Entities(const Rule& rule, int64_t capacity)
        : width_(width(rule)), stride_((width_ + 8) / 8 * 8), capacity_(kFirst + capacity),
          summaries_(capacity_ * stride_), keys_(kFirst, kNoEntity) {
        // A small table is kept emptier, so that a search seldom takes a second step.
        const int64_t least_slots = std::max(2 * capacity_, std::min<int64_t>(8 * capacity_, 1 << 16));
        while (n_slots() < least_slots) --shift_;
        slots_ = Buffer<Slot>(n_slots());
        std::fill_n(slots_.data(), n_slots(), Slot{kNoEntity, kNew});
        std::fill_n(summary(kMissing), width_, unknown());
        for (int32_t at = 0; at < width_; ++at) summary(kNew)[at] = started(rule, never(), 0, 0, at);
    }

    int64_t end() const { return keys_.size(); }
    int64_t room() const { return capacity_ - end(); }
    uint64_t key(int64_t entity) const { return keys_[entity]; }
    double* summary(int64_t entity) const { return &summaries_[entity * stride_]; }
    double& spare(int64_t entity) const { return summary(entity)[width_]; }  // for any passing use

    int64_t find(uint64_t key) const { return key == kNoEntity ? kMissing : slot_of(key).entity; }

    // Like `find`, but a new entity gets a number of its own. There must be room.
    int64_t claim(uint64_t key) {
        if (key == kNoEntity) return kMissing;
        Slot& slot = slot_of(key);
        if (slot.key != key) {
            slot = {key, end()};
            keys_.push_back(key);
            std::copy_n(summary(kNew), width_, summary(slot.entity));
        }
        return slot.entity;
    }

    void claim_all(const uint64_t* keys, int n_keys, int64_t* __restrict entities) {
        for (int i = 0; i < n_keys; ++i) entities[i] = claim(keys[i]);
        for (int i = 0; i < n_keys; ++i) prefetch_summary(entities[i]);
    }

    void prefetch_key(uint64_t key) const { __builtin_prefetch(&slots_[home(key)]); }
    void prefetch_summary(int64_t entity) const {
        __builtin_prefetch(summary(entity));
        __builtin_prefetch(summary(entity) + width_);
    }

private:
    struct Slot {
        uint64_t key;
        int64_t entity;
    };

    int64_t n_slots() const { return int64_t(1) << (64 - shift_); }
    int64_t home(uint64_t key) const { return key * 0x9e3779b97f4a7c15u >> shift_; }

    // The key's own, or else the free one where it would go.
    Slot& slot_of(uint64_t key) const {
        int64_t at = home(key);
        while (slots_[at].key != key && slots_[at].key != kNoEntity) at = (at + 1) & (n_slots() - 1);
        return slots_[at];
    }

    int64_t width_ = 0, stride_ = 0, capacity_ = 0;
    Buffer<double> summaries_;
    std::vector<uint64_t> keys_;
    Buffer<Slot> slots_;
    int shift_ = 63;
};

}  // namespace rareclass::history
