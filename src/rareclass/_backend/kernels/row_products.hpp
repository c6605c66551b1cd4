// The inner product of a row of one matrix with a row of another, which are equally wide.
#pragma once

#include "portable.hpp"

namespace rareclass {

// Zero for a negative `row`. Four sums do not wait for each other, and are the same on every device.
PORTABLE double row_product(const float* values, int64_t row, const double* factors, int64_t factors_row,
                            int64_t width) {
    if (row < 0) return 0;
    values += row * width;
    factors += factors_row * width;
    double sums[4] = {};
    int64_t j = 0;
    for (; j + 4 <= width; j += 4) {
        UNROLL for (int k = 0; k < 4; ++k) sums[k] += double(values[j + k]) * factors[j + k];
    }
    UNROLL for (int k = 0; k < 3; ++k)
        if (j + k < width) sums[k] += double(values[j + k]) * factors[j + k];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

}  // namespace rareclass
