// What the headers in this folder need to compile both as C++ and as CUDA.
#pragma once

#ifdef __CUDACC_RTC__  // NVRTC has no standard headers
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned int;
using int64_t = long long;
using uint64_t = unsigned long long;
#else
#include <cstdint>
#include <cstring>
#endif

// Static, because the CPU kernels are compiled for several instruction sets, and the linker must
// never hand one build's copy of a function to another.
#ifdef __CUDACC__
#define PORTABLE [[maybe_unused]] static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#else
#define PORTABLE static inline
#define UNROLL _Pragma("GCC unroll 32")
#endif

namespace rareclass {

template <class To, class From>
PORTABLE To bit_cast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace rareclass
