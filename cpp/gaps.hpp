// The sweep's pass over the scores: drops each negative row into its gap between sorted edges.
//
// With edges e[0] < e[1] < ..., bin 2i holds the scores strictly between e[i - 1] and e[i], and bin
// 2i + 1 the scores equal to e[i]. Keeping ties apart is what makes ROC AUC exact.
//
// A binary search per row would be most of the sweep's time, so a two-level table on the score's
// bits stands in for it. The sign and exponent pick a range. Each range is cut into cells in
// proportion to the edges it holds, so that a cell rarely holds more than two, whether the scores
// are probabilities spread over many decades or margins around zero.
#pragma once

#include <cstdint>
#include <vector>

#include "forest.hpp"

namespace rareclass {

class GapIndex {
public:
    // Throws std::invalid_argument unless the edges are finite and strictly rising.
    explicit GapIndex(Span<double> edges);

    int64_t n_bins() const { return 2 * n_edges_ + 1; }

    // Adds weight(row) to the bin of each of n rows. A score that is not finite lands in a valid
    // bin, but in no particular one.
    template <class Score, class Weight, class Sum>
    void add(const Score* scores, int64_t n, Weight weight, Sum* bins) const {
        for (int64_t row = 0; row < n; ++row) bins[bin_of(scores[row])] += weight(row);
    }

private:
    static constexpr int kMantissaBits = 52;
    struct Range {
        uint32_t first_cell, shift;
    };

    // An integer with the order of x. Adding zero makes -0 the same as +0.
    static uint64_t key_of(double x) {
        x += 0.0;
        uint64_t bits;
        __builtin_memcpy(&bits, &x, sizeof bits);
        return bits ^ (uint64_t(int64_t(bits) >> 63) | uint64_t(1) << 63);
    }

    uint64_t cell_of(uint64_t key) const {
        const Range range = ranges_[key >> kMantissaBits];
        return range.first_cell + ((key & ((uint64_t(1) << kMantissaBits) - 1)) >> range.shift);
    }

    uint64_t bin_of(double score) const {
        const uint64_t key = key_of(score), cell = cell_of(key);
        uint64_t i = edges_below_[cell];
        i += keys_[i] < key;
        i += keys_[i] < key;
        if (__builtin_expect(keys_[i] < key, 0)) i = search(key, i, edges_below_[cell + 1]);
        return 2 * i + ((keys_[i] == key) & (i < uint64_t(n_edges_)));
    }

    uint64_t search(uint64_t key, uint64_t begin, uint64_t end) const;

    int64_t n_edges_;
    std::vector<uint64_t> keys_;  // of the edges, then one that no score exceeds
    std::vector<Range> ranges_;
    std::vector<uint32_t> edges_below_;  // per cell
};

}  // namespace rareclass
