// log and exp, written out. Libraries round them differently, and here every machine gets the same
// bits. `Real` is a double, or on the CPU, a vector of them.
#pragma once

#include "portable.hpp"

namespace rareclass {

template <class Real>
struct BitsOf;
template <>
struct BitsOf<double> {
    using Type = uint64_t;
};

// ln 2, split so that the first part's product with a small integer is exact.
constexpr double kLn2High = 0x1.62e42fee00000p-1, kLn2Low = 0x1.a39ef35793c76p-33;
// The sum of this and a small number is rounded to a whole one, which its lowest bits then hold.
constexpr double kRounder = 0x1.8p52;

// For normal x > 0. With x = 2^n m and m near 1, ln m = 2 artanh((m - 1) / (m + 1)).
template <class Real>
PORTABLE Real portable_log(Real x) {
    using Bits = typename BitsOf<Real>::Type;
    const uint64_t one = bit_cast<uint64_t>(1.0);
    const Bits bits = bit_cast<Bits>(x);
    const Bits exponent = (bits + (one - bit_cast<uint64_t>(0.7071067811865476))) >> 52;  // n + 1023
    const Real n = bit_cast<Real>(exponent + bit_cast<uint64_t>(kRounder)) - (kRounder + 1023);
    const Real m = bit_cast<Real>(bits + one - (exponent << 52)), t = (m - 1) / (m + 1);
    Real series{};
    UNROLL
    for (int k = 21; k > 0; k -= 2) series = series * (t * t) + 1.0 / k;
    return n * kLn2High + (n * kLn2Low + 2 * t * series);
}

// For |x| < 700. With x = n ln 2 + r, exp r by Taylor's series. 13 terms give full precision.
template <int kTerms = 13, class Real>
PORTABLE Real portable_exp(Real x) {
    using Bits = typename BitsOf<Real>::Type;
    const Real rounded = x * 1.4426950408889634 + kRounder;
    const Real n = rounded - kRounder;
    const Real r = (x - n * kLn2High) - n * kLn2Low;
    double factorial = 1;
    UNROLL
    for (int k = 2; k <= kTerms; ++k) factorial *= k;
    double coefficient = 1 / factorial;
    Real series = Real{} + coefficient;
    UNROLL
    for (int k = kTerms; k > 2; --k) series = series * r + (coefficient *= k);
    return ((series * r + 1) * r + 1) * bit_cast<Real>((bit_cast<Bits>(rounded) + 1023) << 52);
}

}  // namespace rareclass
