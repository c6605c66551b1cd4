// Scores linear rounds with a row in each SIMD lane. Only plain data lives here.
#pragma once

#include "linear.hpp"
#include "rows.hpp"

namespace rareclass::linear {

constexpr int kBlockRows = 32;

struct alignas(64) Margins {  // of one round
    double of_row[kBlockRows];
};

// One build of linear_block.cpp.
struct Kernel {
    // Scores up to kBlockRows rows from `begin` on. `margins` is scratch space for every round.
    void (*score_block)(const Rounds& rounds, const Rows& rows, int64_t begin, Margins* margins,
                        float* out);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::linear
