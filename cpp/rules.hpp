// The per-row rules that every scoring engine obeys, so that all of them give the same bits.
//
//   Values    are rounded to float32 and clamped to +-kLargestValue. NaN is missing.
//   Numbers   go right when value >= threshold.
//   Codes     go right when they are in the split's set. An invalid code is missing.
//   Margins   are float32 sums of a round's leaves in tree order, as in XGBoost.
//   The mean  is a float64 sum of the rounds' probabilities in round order, rounded to float32.
//
// The functions are static because this header is compiled for several instruction sets: the
// linker must never hand one build's copy to another.
#pragma once

#include <cstdint>

namespace rareclass {

// Under half of float32's range, since XGBoost doubles the largest value to make its last cut.
constexpr float kLargestValue = 1e38f;
constexpr int kMaxCategories = 4096;

// A borrowed matrix of float32 or float64 values. Strides count elements.
struct Rows {
    const void* data;
    bool is_double;
    int64_t count, row_stride, column_stride;
};

static inline float clamp_value(float x) {
    x = x > kLargestValue ? kLargestValue : x;
    return x < -kLargestValue ? -kLargestValue : x;
}

// Reads n values, from (row, column) onwards and `stride` elements apart.
static inline void read_values(const Rows& rows, int64_t row, int64_t column, int64_t stride,
                               int64_t n, float* out) {
    auto read = [&](const auto* data) {
        data += row * rows.row_stride + column * rows.column_stride;
        for (int64_t i = 0; i < n; ++i) out[i] = clamp_value(float(data[i * stride]));
    };
    if (rows.is_double) read(static_cast<const double*>(rows.data));
    else read(static_cast<const float*>(rows.data));
}

// The category that x encodes, or n_categories if it is missing.
static inline int32_t category_of(float x, int32_t n_categories) {
    return x >= 0 && x < float(n_categories) ? int32_t(x) : n_categories;
}

// 1 / (1 + exp(-margin)), to a few units in the last place. Written without libm and without
// branches, so that it vectorises and is the same on every platform.
static inline float sigmoid(float margin) {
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
    const int32_t exponent = (int32_t(n) + 127) << 23;
    float scale;
    __builtin_memcpy(&scale, &exponent, sizeof scale);
    return 1.f / (1.f + e * scale);
}

}  // namespace rareclass
