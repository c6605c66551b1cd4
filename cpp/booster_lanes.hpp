// The native booster's loops that are built once for each instruction set.
#pragma once

#include "boost_splits.hpp"

namespace rareclass::boosting {

constexpr int kBinRows = 64, kMostLanes = 16;

struct Kernel {
    int32_t lanes;
    // Bins a column of kBinRows values.
    void (*bin_column)(const float* values, const float* cuts, int32_t n_cuts, int32_t n_categories,
                       uint16_t* bins);
    // Writes each row's pair, and returns their sum. Row i is `first + i * step` in its round.
    Pair (*gradients)(const float* margins, const uint8_t* is_event, const float* weights, float subsample,
                      uint32_t key, int32_t first, int32_t step, int32_t n_rows, Pair* pairs);
    // The score that split_numbers would find for each of `lanes` histograms.
    void (*best_scores)(const Pair* const* histograms, const float* signs, int32_t n_bins,
                        const Scoring& scoring, float* scores);
    // Copies n rows, those that go left first, and counts these.
    int32_t (*partition)(const Split& split, Bins column, const int32_t* from, int32_t n, int32_t* to);
    // Adds to the margins of n rows the step of the side that each goes to.
    void (*add_steps)(const Split& split, Bins column, int32_t n_bins, const int32_t* rows, int32_t n,
                      float left, float right, float* margins);
    void (*subtract)(Pair* from, const Pair* cells, int64_t n_cells);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::boosting
