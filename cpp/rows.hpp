// How the CPU engines read their input.
#pragma once

#include "rules.hpp"

namespace rareclass {

// A borrowed matrix of float32 or float64 values. Strides count elements.
struct Rows {
    const void* data;
    bool is_double;
    int64_t count, row_stride, column_stride;
};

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

}  // namespace rareclass
