// The parts of a history's arithmetic that run with a row in each SIMD lane. Only plain data lives
// here. Each array has a whole block's room.
#pragma once

#include "history.hpp"

namespace rareclass::history {

constexpr int kBlockRows = 120;  // no power of two, so that a block's columns share no cache sets

// One row's numbers, in an array that has each number of a block's rows side by side.
struct InBlock {
    double* first;
    [[gnu::always_inline]] double& operator[](int32_t at) const { return first[at * kBlockRows]; }
};

// A matrix that has each column in one piece.
struct Columns {
    float* first;
    int64_t stride;
};

// One build of track_lanes.cpp.
struct Kernel {
    void (*read_entries)(const Rule& rule, int n_rows, double* numbers);  // in place
    void (*fade)(const Rule& rule, int n_rows, const double* elapsed, double* left);
    void (*describe)(const Rule& rule, int n_rows, const double* summaries, const double* times,
                     const double* entries, Columns out);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::history
