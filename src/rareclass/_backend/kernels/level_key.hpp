// A level's key: MurmurHash3 (Austin Appleby's, for x86, of 32 bits) of its name's UTF-8, with the
// seeds 0 and 1 as the high and the low half. cuDF and ONNX Runtime compute the same halves.
// An integer's name is its decimal digits.
#pragma once

#include "portable.hpp"

namespace rareclass {
namespace murmur {

PORTABLE uint32_t rotated(uint32_t word, int by) { return word << by | word >> (32 - by); }

PORTABLE uint32_t scrambled(uint32_t word) { return rotated(word * 0xcc9e2d51u, 15) * 0x1b873593u; }

PORTABLE uint32_t absorbed(uint32_t state, uint32_t word) {
    return rotated(state ^ word, 13) * 5 + 0xe6546b64u;
}

PORTABLE uint32_t finished(uint32_t state) {
    state = (state ^ state >> 16) * 0x85ebca6bu;
    state = (state ^ state >> 13) * 0xc2b2ae35u;
    return state ^ state >> 16;
}

// `next_word(n)` gives the name's next n bytes, at most four, as a little-endian number.
template <class NextWord>
PORTABLE uint64_t key_of_words(uint64_t size, NextWord next_word) {
    uint32_t high = 0;
    uint32_t low = 1;
    for (uint64_t n_words = size / 4; n_words > 0; --n_words) {
        const uint32_t word = scrambled(next_word(4));
        high = absorbed(high, word);
        low = absorbed(low, word);
    }
    const uint32_t last = scrambled(next_word(int(size % 4))) ^ uint32_t(size);
    return uint64_t(finished(high ^ last)) << 32 | finished(low ^ last);
}

}  // namespace murmur

PORTABLE uint64_t key_of(const char* text, uint64_t size) {
    return murmur::key_of_words(size, [&](int n_bytes) {
        uint32_t word = 0;
        for (int i = 0; i < n_bytes; ++i) word |= uint32_t(uint8_t(*text++)) << 8 * i;
        return word;
    });
}

// The name waits in three words, with its first character lowest, so a GPU keeps it in registers.
PORTABLE uint64_t key_of_integer(uint64_t bits, bool is_signed) {
    uint64_t first = 0, second = 0, third = 0;
    uint64_t size = 0;
    auto prepend = [&](uint64_t character) {
        third = third << 8 | second >> 56;
        second = second << 8 | first >> 56;
        first = first << 8 | character;
        ++size;
    };
    const bool is_negative = is_signed && bits >> 63;
    uint64_t rest = is_negative ? 0 - bits : bits;
    do {
        prepend('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (is_negative) prepend('-');

    return murmur::key_of_words(size, [&](int) {  // beyond the name, there are only zeros
        const uint32_t word = uint32_t(first);
        first = first >> 32 | second << 32;
        second = second >> 32 | third << 32;
        third >>= 32;
        return word;
    });
}

}  // namespace rareclass
