// The per-row rules that every scoring engine obeys on every device, so that all give the same bits.
//
//   Values    are rounded to float32 and clamped to +-kLargestValue. NaN is missing.
//   Numbers   go right when value >= threshold.
//   Codes     go right when they are in the split's set. An invalid code is missing.
//   Margins   are float32 sums of a round's leaves in tree order, as in XGBoost.
//   The mean  is a float64 sum of the rounds' probabilities in round order, rounded to float32.
#pragma once

#include "portable.hpp"

namespace rareclass {

// Under half of float32's range, since XGBoost doubles the largest value to make its last cut.
constexpr float kLargestValue = 1e38f;
constexpr int kMaxCategories = 4096;

PORTABLE float clamp_value(float x) {
    x = x > kLargestValue ? kLargestValue : x;
    return x < -kLargestValue ? -kLargestValue : x;
}

// The category that x encodes, or n_categories if it is missing.
PORTABLE int32_t category_of(float x, int32_t n_categories) {
    return x >= 0 && x < float(n_categories) ? int32_t(x) : n_categories;
}

// 1 / (1 + exp(-margin)), to a few units in the last place. Written without libm and without
// branches, so that it vectorises and is the same on every platform.
PORTABLE float sigmoid(float margin) {
    float x = -margin;
    x = x < 87.f ? x : 87.f;  // keeps exp(x) and the result normal numbers
    x = x > -87.f ? x : -87.f;

    // exp(x) = 2^n exp(r). Adding 1.5 * 2^23 rounds to an integer; ln 2 is split in two so
    // that the first product is exact. For |r| <= ln(2) / 2, Taylor's series to r^7 is enough.
    const float n = (x * 1.44269504f + 12582912.f) - 12582912.f;
    const float r = (x - n * 0.693145751953125f) - n * 1.42860682e-6f;
    float e = 1.f / 5040;
    e = e * r + 1.f / 720;
    e = e * r + 1.f / 120;
    e = e * r + 1.f / 24;
    e = e * r + 1.f / 6;
    e = e * r + 0.5f;
    e = e * r + 1.f;
    e = e * r + 1.f;
    return 1.f / (1.f + e * bit_cast<float>((int32_t(n) + 127) << 23));
}

// A round's probability. `n_averaged` is 0 for boosted trees, and a random forest's number of trees.
PORTABLE float probability_of(float margin, int32_t n_averaged) {
    if (!n_averaged) return sigmoid(margin);
    const float mean = margin / float(n_averaged);
    return mean < 1e-30f ? 0.f : mean < 1.f ? mean : 1.f;
}

}  // namespace rareclass
