// Mean scores to probabilities, a thread per row.
#include "calibration.hpp"
#include "grid.cuh"

using namespace rareclass;

extern "C" __global__ void calibrate(const float* scores, int64_t n_rows, double slope,
                                     double intercept, const double* knots, const double* heights,
                                     int32_t n_knots, double* out) {
    const int64_t row = thread_number();
    if (row < n_rows) out[row] = calibrated(scores[row], {slope, intercept, knots, heights, n_knots});
}
