// What every CUDA kernel here uses. Grids and blocks have one dimension.
//
// ../cuda_launch.py reads each kernel's parameters from its source, and checks the arguments of a
// launch against them. So a kernel is a plain extern "C" function of pointers and numbers.
// A pointer to structs, whose names are capitalised, is given an array of uint32.
#pragma once

#include "portable.hpp"

extern __shared__ uint64_t shared_memory[];

namespace rareclass {

using Count = unsigned long long;  // the 64-bit integer that atomicAdd takes

PORTABLE int64_t thread_number() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }
PORTABLE int64_t thread_count() { return int64_t(gridDim.x) * blockDim.x; }

}  // namespace rareclass
