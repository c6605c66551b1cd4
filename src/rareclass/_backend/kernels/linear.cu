// Linear rounds' mean scores, with a thread per row. The matrix is column-major, so that
// neighbouring threads read neighbouring values, and each value read serves several rounds.
#include "grid.cuh"
#include "linear.hpp"

using namespace rareclass;
using namespace rareclass::linear;

constexpr int kRoundsTogether = 8;

extern "C" __global__ void score_linear(
    const float* columns, int64_t n_rows, const int32_t* n_categories, const int32_t* first_category,
    const double* intercepts, const double* slopes, const double* if_missing, const double* levels,
    int64_t n_features, int64_t n_rounds, float* out) {
    const int64_t row = thread_number();
    if (row >= n_rows) return;
    const Rounds rounds{n_categories, first_category, intercepts, slopes,
                        if_missing,   levels,         n_features, n_rounds};
    double total = 0;
    for (int64_t first = 0; first < n_rounds; first += kRoundsTogether) {
        const int64_t n = n_rounds - first;
        double margins[kRoundsTogether];
        UNROLL for (int r = 0; r < kRoundsTogether; ++r) margins[r] = r < n ? intercepts[first + r] : 0;
        for (int64_t j = 0; j < n_features; ++j) {
            const float x = columns[j * n_rows + row];
            const bool is_number = !n_categories[j] && is_usable(x);
            const double factor = is_number ? x : 1;
            const double* terms = n_categories[j] ? category_terms(rounds, j, x)
                                                  : (is_number ? slopes : if_missing) + j * n_rounds;
            UNROLL for (int r = 0; r < kRoundsTogether; ++r)
                if (r < n) margins[r] += factor * terms[first + r];
        }
        UNROLL for (int r = 0; r < kRoundsTogether; ++r)
            if (r < n) total += probability(margins[r]);
    }
    out[row] = mean_score(total, n_rounds);
}
