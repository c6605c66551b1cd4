// Built once per instruction set. The compiler vectorises the loops over a block's rows.
#include "linear_block.hpp"

namespace rareclass::linear {
namespace {

void add_numbers(const Rounds& rounds, int64_t feature, const float* values, Margins* margins) {
    double x[kBlockRows];
    int32_t n_usable = 0;
    for (int i = 0; i < kBlockRows; ++i) {
        x[i] = is_usable(values[i]) ? values[i] : __builtin_nanf("");
        n_usable += is_usable(values[i]);
    }
    for (int64_t r = 0; r < rounds.n_rounds; ++r) {
        const double slope = rounds.slopes[feature * rounds.n_rounds + r];
        double* margin = margins[r].of_row;
        if (n_usable == kBlockRows) {
            for (int i = 0; i < kBlockRows; ++i) margin[i] += x[i] * slope;
            continue;
        }
        const double if_missing = rounds.if_missing[feature * rounds.n_rounds + r];
#pragma GCC unroll 1  // unrolled first, it would not be vectorised
        for (int i = 0; i < kBlockRows; ++i) margin[i] += x[i] == x[i] ? x[i] * slope : if_missing;
    }
}

void add_categories(const Rounds& rounds, int64_t feature, const float* values, int64_t n,
                    Margins* margins) {
    for (int64_t i = 0; i < n; ++i) {
        const double* terms = category_terms(rounds, feature, values[i]);
        for (int64_t r = 0; r < rounds.n_rounds; ++r) margins[r].of_row[i] += terms[r];
    }
}

void score_block(const Rounds& rounds, const Rows& rows, int64_t begin, Margins* margins, float* out) {
    const int64_t n = rows.count - begin < kBlockRows ? rows.count - begin : kBlockRows;
    for (int64_t r = 0; r < rounds.n_rounds; ++r)
        for (double& margin : margins[r].of_row) margin = rounds.intercepts[r];

    float values[kBlockRows] = {};
    for (int64_t j = 0; j < rounds.n_features; ++j) {
        read_values(rows, begin, j, rows.row_stride, n, values);
        if (rounds.n_categories[j]) add_categories(rounds, j, values, n, margins);
        else add_numbers(rounds, j, values, margins);
    }

    double totals[kBlockRows] = {};
    for (int64_t r = 0; r < rounds.n_rounds; ++r)
        for (int64_t i = 0; i < n; ++i) totals[i] += probability(margins[r].of_row[i]);
    for (int64_t i = 0; i < n; ++i) out[begin + i] = mean_score(totals[i], rounds.n_rounds);
}

}  // namespace

const Kernel RARECLASS_KERNEL{score_block};

}  // namespace rareclass::linear
