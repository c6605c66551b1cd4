// Finds a score's gap among sorted edges. _packed/gaps.py builds the table.
//
// With edges e[0] < e[1] < ..., bin 2i holds the scores strictly between e[i - 1] and e[i], and bin
// 2i + 1 the scores equal to e[i]. Keeping ties apart is what makes ROC AUC exact.
//
// A binary search per row would be most of the sweep's time, so a two-level table on the score's
// bits stands in for it. The sign and exponent pick a range. Each range is cut into cells in
// proportion to the edges it holds, so that a cell rarely holds more than two, whether the scores
// are probabilities spread over many decades or margins around zero.
#pragma once

#include "portable.hpp"

namespace rareclass {

constexpr int kMantissaBits = 52;
constexpr int kPaddingKeys = 3;

struct GapTable {
    const uint64_t* keys;         // of the edges, then padding that no key exceeds
    const uint32_t* ranges;       // pairs: the first cell, and the mantissa bits within a cell
    const uint32_t* edges_below;  // per cell, and one more
    uint32_t n_bins;
};

// An integer with the order of x. Adding zero makes -0 the same as +0.
PORTABLE uint64_t score_key(double x) {
    const uint64_t bits = bit_cast<uint64_t>(x + 0.0);
    return bits ^ (uint64_t(int64_t(bits) >> 63) | uint64_t(1) << 63);
}

PORTABLE uint32_t cell_of(const GapTable& table, uint64_t key) {
    const uint32_t* range = table.ranges + 2 * (key >> kMantissaBits);
    return range[0] + uint32_t((key & ((uint64_t(1) << kMantissaBits) - 1)) >> range[1]);
}

PORTABLE uint32_t edges_below_cell(const GapTable& table, uint64_t key) {
    return table.edges_below[cell_of(table, key)];
}

// `i` is edges_below_cell(key). A NaN lands in one of the outermost bins.
PORTABLE uint32_t bin_of(const GapTable& table, uint64_t key, uint32_t i) {
    const uint64_t* keys = table.keys;
    if (keys[i + 2] >= key) {
        i += (keys[i] < key) + (keys[i + 1] < key);
    } else {  // a crowded cell
        for (uint32_t end = table.edges_below[cell_of(table, key) + 1]; i < end;) {
            const uint32_t middle = (i + end) / 2;
            if (keys[middle] < key) i = middle + 1;
            else end = middle;
        }
    }
    const uint32_t bin = 2 * i + (keys[i] == key);
    return bin < table.n_bins ? bin : bin - 1;  // one NaN's key equals the padding
}

}  // namespace rareclass
