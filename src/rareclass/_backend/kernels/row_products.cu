// Inner products of chosen rows of two matrices. Each thread strides through the choices.
#include "grid.cuh"
#include "row_products.hpp"

using namespace rareclass;

extern "C" __global__ void row_products(const float* values, const int32_t* rows, const double* factors,
                                        const int32_t* factors_rows, int64_t width, int64_t n_rows,
                                        double* products) {
    for (int64_t i = thread_number(); i < n_rows; i += thread_count())
        products[i] = row_product(values, rows[i], factors, factors_rows[i], width);
}
