// A weighted histogram of few bins. Each thread strides through the whole array.
//
// Atomics on one global address run one at a time, and here millions of rows share each bin. So a
// block sums in shared memory, and adds to the global bins once. Rows in time order stay in one bin
// for long, so a thread also sums in a register until its bin changes.
#include "grid.cuh"

using namespace rareclass;

// Shared memory: 8 bytes a bin.
extern "C" __global__ void sum_by_bin(const int64_t* bins, const double* weights, int64_t n_rows,
                                      int32_t n_bins, double* sums) {
    double* of_block = reinterpret_cast<double*>(shared_memory);
    for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x) of_block[bin] = 0;
    __syncthreads();  // the block's sums are zero

    int64_t current = 0;
    double of_thread = 0;
    for (int64_t row = thread_number(); row < n_rows; row += thread_count()) {
        if (bins[row] != current) {
            if (of_thread != 0) atomicAdd(&of_block[current], of_thread);
            current = bins[row];
            of_thread = 0;
        }
        of_thread += weights[row];
    }
    if (of_thread != 0) atomicAdd(&of_block[current], of_thread);
    __syncthreads();  // the block's sums are whole

    for (int bin = threadIdx.x; bin < n_bins; bin += blockDim.x)
        if (of_block[bin] != 0) atomicAdd(&sums[bin], of_block[bin]);
}
