// Linear rounds' mean scores, with a thread per row of a row-major matrix.
#include "grid.cuh"
#include "linear.hpp"

using namespace rareclass;

extern "C" __global__ void score_linear(const float* x, int64_t n_rows, const int32_t* n_categories,
                                        const int32_t* first_line, const double* terms,
                                        int32_t n_features, int32_t n_lines, int32_t n_rounds,
                                        float* out) {
    const int64_t row = thread_number();
    const LinearRounds rounds{n_categories, first_line, terms, n_features, n_lines, n_rounds};
    if (row < n_rows) out[row] = linear_score(rounds, x + row * n_features);
}
