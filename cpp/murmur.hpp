// A level's key: MurmurHash3 (Austin Appleby's, for x86, of 32 bits) of its name's UTF-8, with the
// seeds 0 and 1 as the high and the low half. cuDF and ONNX Runtime compute the same halves.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rareclass {
namespace murmur {

inline uint32_t rotated(uint32_t word, int by) { return word << by | word >> (32 - by); }

inline uint32_t scrambled(uint32_t word) { return rotated(word * 0xcc9e2d51u, 15) * 0x1b873593u; }

inline uint32_t absorbed(uint32_t state, uint32_t word) {
    return rotated(state ^ word, 13) * 5 + 0xe6546b64u;
}

inline uint32_t finished(uint32_t state) {
    state = (state ^ state >> 16) * 0x85ebca6bu;
    state = (state ^ state >> 13) * 0xc2b2ae35u;
    return state ^ state >> 16;
}

inline uint32_t little_endian(const char* bytes, size_t size) {
    uint32_t word = 0;
    for (size_t i = 0; i < size; ++i) word |= uint32_t(uint8_t(bytes[i])) << 8 * i;
    return word;
}

}  // namespace murmur

inline uint64_t key_of(const char* text, size_t size) {
    using namespace murmur;
    uint32_t high = 0;
    uint32_t low = 1;
    const size_t in_words = size / 4 * 4;
    for (size_t at = 0; at < in_words; at += 4) {
        const uint32_t word = scrambled(little_endian(text + at, 4));
        high = absorbed(high, word);
        low = absorbed(low, word);
    }
    const uint32_t last = scrambled(little_endian(text + in_words, size % 4)) ^ uint32_t(size);
    return uint64_t(finished(high ^ last)) << 32 | finished(low ^ last);
}

}  // namespace rareclass
