// All that differs between the builds of bitsliced_block.cpp: how a comparison sets a bit, how
// lanes are permuted, and how a byte picks a leaf's value.
//
// add_leaves<Pages>(leaves, pages, margin) takes one byte per row, each a position in a table of
// `Pages` pages, and adds the value for byte b of lane i to lane i of margin[8 * b].
#pragma once

#if defined(EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#elif defined(__AVX2__)
#include <immintrin.h>
#endif

#include "bitsliced_program.hpp"
#include "lanes.hpp"

namespace rareclass::bitsliced {
namespace {

// Shifts each lane of `bits` left, and sets its lowest bit where x >= threshold.
inline Bits push_at_least(Bits bits, Floats x, Floats threshold) {
    bits += bits;
#ifdef HAS_AVX512
    const __mmask16 holds = _mm512_cmp_ps_mask(x, threshold, _CMP_GE_OQ);
    return Bits(_mm512_mask_or_epi32(__m512i(bits), holds, __m512i(bits), _mm512_set1_epi32(1)));
#else
    return bits - Bits(x >= threshold);
#endif
}

// Each lane takes the lane of `table` that it names.
inline Floats pick_lanes(Floats table, Bits lanes) {
#if defined(HAS_AVX512)
    return _mm512_permutex2var_ps(table, __m512i(lanes), table);
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(table, __m256i(lanes));
#else
    return Floats{table[lanes[0]], table[lanes[1]], table[lanes[2]], table[lanes[3]]};
#endif
}

#if defined(HAS_AVX512)

// One permute picks among 32 floats, and ignores the higher bits of its index.
inline void prepare_page(Page&) {}

template <int Pages>
inline __m512 look_up(__m512i leaf, const Page* pages) {
    if constexpr (Pages <= 2) {
        return _mm512_permutex2var_ps(_mm512_load_ps(pages), leaf,
                                      _mm512_load_ps(pages + Pages - 1));
    } else {
        constexpr int kLow = Pages > 8 ? 8 : Pages > 4 ? 4 : 2;
        const __mmask16 high = _mm512_test_epi32_mask(leaf, _mm512_set1_epi32(kLow * kPageLeaves));
        return _mm512_mask_blend_ps(high, look_up<kLow>(leaf, pages),
                                    look_up<Pages - kLow>(leaf, pages + kLow));
    }
}

template <int Pages>
inline void add_leaves(Bits leaves, const Page* pages, Floats* margin) {
    for (int b = 0; b < 4; ++b) margin[8 * b] += look_up<Pages>(__m512i(leaves >> 8 * b), pages);
}

#elif defined(__AVX2__)

// One byte shuffle picks among 16 bytes for 32 rows, so a page is stored as four tables, one for
// each byte of a float.
inline void prepare_page(Page& page) {
    const Page floats = page;
    auto* from = reinterpret_cast<const uint8_t*>(floats.values);
    auto* to = reinterpret_cast<uint8_t*>(page.values);
    for (int leaf = 0; leaf < kPageLeaves; ++leaf)
        for (int byte = 0; byte < 4; ++byte) to[byte * kPageLeaves + leaf] = from[4 * leaf + byte];
}

template <int Pages>
inline void add_leaves(Bits leaves, const Page* pages, Floats* margin) {
    // Undoes in advance the interleaving that reassembles the floats.
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m256i leaf = _mm256_shuffle_epi8(__m256i(leaves), _mm256_broadcastsi128_si256(order));

    __m256i bytes[4] = {};
    for (int p = 0; p < Pages; ++p) {
        // Rows of other pages get their top bit set, for which the shuffle gives zero.
        const __m256i in_page = leaf ^ _mm256_set1_epi8(char(p * kPageLeaves));
        const __m256i index = _mm256_adds_epu8(in_page, _mm256_set1_epi8(0x70));
        const auto* tables = reinterpret_cast<const __m128i*>(pages + p);
        for (int byte = 0; byte < 4; ++byte)
            bytes[byte] |= _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(tables[byte]), index);
    }
    const __m256i low[] = {_mm256_unpacklo_epi8(bytes[0], bytes[1]),
                           _mm256_unpackhi_epi8(bytes[0], bytes[1])};
    const __m256i high[] = {_mm256_unpacklo_epi8(bytes[2], bytes[3]),
                            _mm256_unpackhi_epi8(bytes[2], bytes[3])};
    for (int half = 0; half < 2; ++half) {
        margin[16 * half] += Floats(_mm256_unpacklo_epi16(low[half], high[half]));
        margin[16 * half + 8] += Floats(_mm256_unpackhi_epi16(low[half], high[half]));
    }
}

#else

inline void prepare_page(Page&) {}

template <int Pages>
inline void add_leaves(Bits leaves, const Page* pages, Floats* margin) {
    const auto* values = reinterpret_cast<const float*>(pages);
    for (int b = 0; b < 4; ++b) {
        auto value = [&](int lane) { return values[leaves[lane] >> 8 * b & 0xff]; };
        margin[8 * b] += Floats{value(0), value(1), value(2), value(3)};
    }
}

#endif

}  // namespace
}  // namespace rareclass::bitsliced
