#include "gaps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace rareclass {

GapIndex::GapIndex(Span<double> edges) : n_edges_(edges.size), ranges_(1 << (64 - kMantissaBits)) {
    if (edges.size > int64_t(1) << 29)
        throw std::invalid_argument("a sweep takes at most 2^29 distinct thresholds");

    std::vector<uint64_t> edges_in_range(ranges_.size());
    keys_.reserve(edges.size + 3);
    for (double edge : edges) {
        const uint64_t key = key_of(edge);
        if (!std::isfinite(edge) || (!keys_.empty() && key <= keys_.back()))
            throw std::invalid_argument("edges must be finite and strictly rising");
        keys_.push_back(key);
        ++edges_in_range[key >> kMantissaBits];
    }

    uint32_t n_cells = 0;
    for (size_t r = 0; r < ranges_.size(); ++r) {
        uint32_t bits = 0;
        while (uint64_t(1) << bits < 2 * edges_in_range[r]) ++bits;
        ranges_[r] = {n_cells, kMantissaBits - bits};
        n_cells += 1u << bits;
    }

    edges_below_.resize(size_t(n_cells) + 1);
    for (uint64_t key : keys_) ++edges_below_[cell_of(key) + 1];
    std::partial_sum(edges_below_.begin(), edges_below_.end(), edges_below_.begin());
    keys_.insert(keys_.end(), 3, UINT64_MAX);
}

uint64_t GapIndex::search(uint64_t key) const {
    const uint32_t* bounds = &edges_below_[cell_of(key)];
    return std::lower_bound(&keys_[bounds[0]], &keys_[bounds[1]], key) - keys_.data();
}

}  // namespace rareclass
