// The vector types of the instruction set that a file is being built for.
#pragma once

#include <cstdint>

#if defined(__AVX512F__) || defined(EMULATE_AVX512)
#define HAS_AVX512
#endif

namespace rareclass {
namespace {

#if defined(HAS_AVX512)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Bits = uint32_t __attribute__((vector_size(4 * kLanes), may_alias));
using Floats = float __attribute__((vector_size(4 * kLanes), may_alias));

}  // namespace
}  // namespace rareclass
