// The native booster's loops that are built once for each instruction set.
#pragma once

#include "boost_splits.hpp"

namespace rareclass::boosting {

constexpr int kBinRows = 64, kMostLanes = 16;

struct Kernel {
    int32_t lanes;
    // Bins a column of kBinRows values, and writes the first n of them `stride` apart.
    void (*bin_column)(const float* values, const float* cuts, int32_t n_cuts, int32_t n_categories,
                       int64_t n, int64_t stride, uint16_t* bins);
    // Writes each row's pair, and returns their sum.
    Pair (*gradients)(const float* margins, const uint8_t* is_event, const float* weights,
                      float subsample, uint32_t key, int32_t n_rows, Pair* pairs);
    // The score that split_numbers would find for each of `lanes` histograms.
    void (*best_scores)(const Pair* const* histograms, int32_t n_bins, Pair total, Penalty penalty,
                        float* scores);
    // Copies n rows, those that go left first, and counts these.
    int32_t (*partition)(Split split, const uint16_t* bins, const int32_t* from, int32_t n, int32_t* to);
    void (*subtract)(Pair* from, const Pair* cells, int64_t n_cells);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::boosting
