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

    // Adds weight(row) to the bin of each of n rows. A NaN lands in one of the outermost bins.
    template <class Score, class Weight, class Sum>
    void add(const Score* scores, int64_t n, Weight weight, Sum* bins) const {
        // A row is a long chain of dependent loads. Short loops, one per link, let many overlap.
        constexpr int kBlock = 256;
        uint64_t key[kBlock];
        uint32_t at[kBlock];
        const auto last = uint32_t(n_bins() - 1);  // one NaN's key equals the padding
        for (int64_t first = 0; first < n; first += kBlock) {
            const int size = n - first < kBlock ? int(n - first) : kBlock;
            for (int r = 0; r < size; ++r) key[r] = key_of(scores[first + r]);
            for (int r = 0; r < size; ++r) at[r] = edges_below_[cell_of(key[r])];
            for (int r = 0; r < size; ++r) at[r] = bin_of(key[r], at[r]);
            for (int r = 0; r < size; ++r) bins[at[r] < last ? at[r] : last] += weight(first + r);
        }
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

    // `i` counts the edges below the key's cell.
    uint32_t bin_of(uint64_t key, uint64_t i) const {
        if (__builtin_expect(keys_[i + 2] < key, 0)) i = search(key);
        else i += (keys_[i] < key) + (keys_[i + 1] < key);
        return uint32_t(2 * i + (keys_[i] == key));
    }

    uint64_t search(uint64_t key) const;

    int64_t n_edges_;
    std::vector<uint64_t> keys_;  // of the edges, then three of padding that no key exceeds
    std::vector<Range> ranges_;
    std::vector<uint32_t> edges_below_;  // per cell
};

}  // namespace rareclass
