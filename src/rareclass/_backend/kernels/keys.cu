// The keys of a column of integers. Each thread strides through the whole array.
#include "grid.cuh"
#include "level_key.hpp"

using namespace rareclass;

extern "C" __global__ void hash_integers(const uint64_t* bits, int32_t is_signed, int64_t n_rows,
                                         uint64_t* keys) {
    for (int64_t row = thread_number(); row < n_rows; row += thread_count())
        keys[row] = key_of_integer(bits[row], is_signed != 0);
}
