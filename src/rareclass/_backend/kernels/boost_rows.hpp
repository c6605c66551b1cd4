// What the native booster knows of a row: its bins, and its gradient and hessian for the logistic loss.
//
// Gradients and hessians are whole numbers of small steps. Their sums do not depend on the order of
// the rows, so every device, thread count and run grows the same trees.
#pragma once

#include "rules.hpp"

namespace rareclass::boosting {

// A signed gradient in the high half and a hessian in the low one, so that one addition sums both.
using Pair = uint64_t;
PORTABLE int32_t gradient(Pair pair) { return int32_t(pair >> 32); }
PORTABLE int32_t hessian(Pair pair) { return int32_t(pair); }

// In place of its gradients, makes a histogram count the events and the rows.
PORTABLE Pair counting_pair(uint8_t is_event) { return Pair(is_event) << 32 | 1; }

struct Bins {  // bytes, unless some feature has over 256 bins
    const void* data;
    bool is_wide;
};

// Calls use() with a pointer of the bins' own type.
template <class Use>
PORTABLE auto with_bins(Bins bins, Use use) {
    if (bins.is_wide) return use(static_cast<const uint16_t*>(bins.data));
    return use(static_cast<const uint8_t*>(bins.data));
}

// Bin 0 is missing. A category's bin is its code plus one, and a number's is one more than the
// feature's cuts that are at or below it.
PORTABLE uint16_t bin_of(float x, int32_t cuts_below, int32_t n_categories) {
    if (!n_categories) return x == x ? cuts_below + 1 : 0;
    const int32_t code = category_of(x, n_categories);
    return code < n_categories ? code + 1 : 0;
}

// A random number for each counter, by MurmurHash3's finaliser.
PORTABLE uint32_t random_bits(uint32_t key, uint32_t counter) {
    uint32_t x = key + counter * 0x9e3779b9u;
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

// Rounds up with the probability of the fraction, so that sums of tiny values stay unbiased.
PORTABLE int32_t whole_steps(float x, uint32_t random16) {
    const int32_t whole = int32_t(x);
    return whole + (x - float(whole) > (float(int32_t(random16)) + 0.5f) * 0x1p-16f);
}

// The probability of the wrong class.
PORTABLE float error_of(float margin, int32_t is_event) { return sigmoid(is_event ? -margin : margin); }

struct Halves {  // of a pair, as they lie in memory
    int32_t hessian, gradient;
};

// `weight` is in steps. A row that `subsample` leaves out gets zeros.
PORTABLE Halves derivatives(float error, int32_t is_event, float weight, float subsample, uint32_t random) {
    const bool kept = float(int32_t(random >> 16)) * 0x1p-16f < subsample;
    const float size = error * (kept ? weight : 0.f);
    const int32_t g = whole_steps(size, random & 0xffff);
    return {whole_steps(size * (1.f - error), random & 0xffff), is_event ? -g : g};
}

}  // namespace rareclass::boosting
