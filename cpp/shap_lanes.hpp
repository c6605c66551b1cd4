// SHAP values with a row in each lane, built once for each instruction set.
#pragma once

#include <cstddef>

#include "rows.hpp"
#include "shap.hpp"

namespace rareclass::shap {

constexpr int kTileRows = 128;  // that take each tree in turn, while it is in cache

struct alignas(64) Scratch {  // one vector of the widest instruction set
    float lanes[16];
};

// How many Scratch a kernel needs: a tile's keys and sums, and a stack.
static inline size_t scratch_size(int64_t n_rows, int32_t n_features, int32_t n_levels) {
    const size_t n_vectors = ((n_rows < kTileRows ? n_rows : kTileRows) + 15) / 16;
    return 2 * n_vectors * n_features + n_levels * sizeof(Level<Scratch>) / sizeof(Scratch);
}

struct Kernel {
    // `out` has a line of rows for each feature and round.
    void (*values)(const Trees& trees, const Rows& rows, int32_t n_levels, Scratch* scratch, float* out);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::shap
