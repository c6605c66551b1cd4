// The mean score of linear rounds. _packed/linear.py lays out the terms.
//
// A library's matrix product adds in an order that depends on the batch. Here each margin is a
// float64 sum in the order of the features, so a row gets the same bits in any batch on any device.
#pragma once

#include "calibration.hpp"
#include "rules.hpp"

namespace rareclass {

constexpr int kRoundsTogether = 8;

struct LinearRounds {
    const int32_t *n_categories, *first_line;  // per feature
    const double* terms;  // for each kRoundsTogether rounds, n_lines lines of that many values
    int32_t n_features, n_lines, n_rounds;
};

// Line 0 holds the intercepts. A feature's lines hold its term if it is missing or infinite, and
// then its slope, or the term of each category.
PORTABLE float linear_score(const LinearRounds& rounds, const float* row) {
    double total = 0;
    for (int32_t first = 0; first < rounds.n_rounds; first += kRoundsTogether) {
        const double* lines = rounds.terms + int64_t(first) * rounds.n_lines;
        double margins[kRoundsTogether];
        UNROLL for (int r = 0; r < kRoundsTogether; ++r) margins[r] = lines[r];
        for (int32_t j = 0; j < rounds.n_features; ++j) {
            const float x = row[j];
            const int32_t n_categories = rounds.n_categories[j];
            int64_t line = rounds.first_line[j];
            double factor = 1;
            if (n_categories) {
                const int32_t code = category_of(x, n_categories);
                line += code < n_categories ? code + 1 : 0;
            } else if (x < kLargestValue && x > -kLargestValue) {
                line += 1;
                factor = x;
            }
            const double* terms = lines + line * kRoundsTogether;
            for (int r = 0; r < kRoundsTogether; ++r) margins[r] += factor * terms[r];
        }
        double probabilities[kRoundsTogether];
        for (int r = 0; r < kRoundsTogether; ++r) {
            const double capped = margins[r] < 699 ? margins[r] : 699;
            probabilities[r] = 1 / (1 + portable_exp(capped > -699 ? -capped : 699));
        }
        UNROLL for (int r = 0; r < kRoundsTogether; ++r)
            total += first + r < rounds.n_rounds ? probabilities[r] : 0;
    }
    const double mean = total / rounds.n_rounds;
    return mean < 0x1p-126 ? 0.f : float(mean);  // a GPU has no subnormal float32
}

}  // namespace rareclass
