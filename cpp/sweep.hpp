// The sweep's pass over the scores on a CPU. gaps.hpp describes the bins.
#pragma once

#include "gaps.hpp"

namespace rareclass {

// Adds each negative row's weight, or 1 if there are no weights, to its bin.
template <class Score, class Sum>
void add_negatives(const GapTable& table, const Score* scores, const uint8_t* is_event,
                   const Sum* weights, int64_t n, Sum* bins) {
    // A row is a long chain of dependent loads. Short loops, one per link, let many overlap.
    constexpr int kBlock = 256;
    uint64_t key[kBlock];
    uint32_t at[kBlock];
    for (int64_t first = 0; first < n; first += kBlock) {
        const int size = n - first < kBlock ? int(n - first) : kBlock;
        for (int r = 0; r < size; ++r) key[r] = score_key(scores[first + r]);
        for (int r = 0; r < size; ++r) at[r] = edges_below_cell(table, key[r]);
        for (int r = 0; r < size; ++r) at[r] = bin_of(table, key[r], at[r]);
        for (int r = 0; r < size; ++r)
            bins[at[r]] += Sum(!is_event[first + r]) * (weights ? weights[first + r] : 1);
    }
}

}  // namespace rareclass
