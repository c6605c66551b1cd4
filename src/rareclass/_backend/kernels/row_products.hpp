// The inner product of a row of one matrix with a row of another, which are equally wide.
#pragma once

#include "portable.hpp"

namespace rareclass {

// Zero for a negative `row`. The terms are added in order, so every device gives the same bits.
PORTABLE double row_product(const float* values, int64_t row, const double* factors, int64_t factors_row,
                            int64_t width) {
    if (row < 0) return 0;
    double sum = 0;
    for (int64_t j = 0; j < width; ++j) sum += double(values[row * width + j]) * factors[factors_row * width + j];
    return sum;
}

}  // namespace rareclass
