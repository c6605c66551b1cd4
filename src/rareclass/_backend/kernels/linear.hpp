// The rules for scoring linear rounds. _scoring/linear.py describes the arrays.
//
// A library's matrix product adds in an order that depends on the batch. Here a margin is the
// float64 sum of the intercept and then each feature's term, and the mean adds the rounds in order,
// so a row gets the same bits in any batch on any device.
#pragma once

#include "calibration.hpp"
#include "rules.hpp"

namespace rareclass::linear {

struct Rounds {  // the tables have a column for each round
    const int32_t *n_categories, *first_category;
    const double *intercepts, *slopes, *if_missing, *levels;
    int64_t n_features, n_rounds;
};

// Neither missing nor infinite.
PORTABLE bool is_usable(float x) { return (x < kLargestValue) & (x > -kLargestValue); }

// A categorical feature's term in each round.
PORTABLE const double* category_terms(const Rounds& rounds, int64_t feature, float x) {
    const int32_t code = category_of(x, rounds.n_categories[feature]);
    if (code == rounds.n_categories[feature]) return rounds.if_missing + feature * rounds.n_rounds;
    return rounds.levels + (rounds.first_category[feature] + code) * rounds.n_rounds;
}

PORTABLE double probability(double margin) {
    margin = margin < 699 ? margin : 699;
    margin = margin > -699 ? margin : -699;
    return 1 / (1 + portable_exp(-margin));
}

PORTABLE float mean_score(double total, int64_t n_rounds) {
    const double mean = total / double(n_rounds);
    return mean < 0x1p-126 ? 0.f : float(mean);  // a GPU has no subnormal float32
}

}  // namespace rareclass::linear
