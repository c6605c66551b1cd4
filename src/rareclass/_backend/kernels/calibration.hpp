// logit(probability) = slope * logit(score) + intercept + a piecewise linear term.
//
// Libraries round log and exp differently, and a last bit decides whether rows that sit on the
// threshold are flagged. So both are written out here, and every machine gets the same bits.
#pragma once

#include "portable.hpp"

namespace rareclass {

// ln 2, split so that the first part's product with a small integer is exact.
constexpr double kLn2High = 0x1.62e42fee00000p-1, kLn2Low = 0x1.a39ef35793c76p-33;

// For normal x > 0. With x = 2^n m and m near 1, ln m = 2 artanh((m - 1) / (m + 1)).
PORTABLE double portable_log(double x) {
    const uint64_t bits = bit_cast<uint64_t>(x);
    const int32_t n = int32_t((bits - bit_cast<uint64_t>(0.7071067811865476)) >> 32) >> 20;
    const double m = bit_cast<double>(bits - (uint64_t(n) << 52)), t = (m - 1) / (m + 1);
    double series = 0;
    for (int k = 21; k > 0; k -= 2) series = series * (t * t) + 1.0 / k;
    return n * kLn2High + (n * kLn2Low + 2 * t * series);
}

// For |x| < 700. With x = n ln 2 + r, exp r by Taylor's series.
PORTABLE double portable_exp(double x) {
    const double n = (x * 1.4426950408889634 + 0x1.8p52) - 0x1.8p52;
    const double r = (x - n * kLn2High) - n * kLn2Low;
    double series = 0, coefficient = 1.0 / 6227020800;  // 1 / 13!
    for (int k = 13; k > 1; coefficient *= k--) series = series * r + coefficient;
    return ((series * r + 1) * r + 1) * bit_cast<double>(uint64_t(int32_t(n) + 1023) << 52);
}

struct Curve {
    double slope, intercept;
    const double *knots, *heights;  // both rising; the term is flat beyond the ends
    int32_t n_knots;
};

PORTABLE double height_at(const Curve& curve, double z) {
    if (!curve.n_knots) return 0;
    const int32_t last = curve.n_knots - 1;
    if (z <= curve.knots[0] || z >= curve.knots[last]) return curve.heights[z <= curve.knots[0] ? 0 : last];
    // The steps do not depend on z, so the search has no branch to mispredict.
    int32_t low = 0;
    for (int32_t n = last; n > 1; n -= n / 2) low += z >= curve.knots[low + n / 2] ? n / 2 : 0;
    const int32_t high = low + 1;
    const double share = (z - curve.knots[low]) / (curve.knots[high] - curve.knots[low]);
    return curve.heights[low] + share * (curve.heights[high] - curve.heights[low]);
}

PORTABLE double log_odds_of(float score) {
    // 0 and 1 move half a float32 step inwards: finite, yet beyond every other score.
    const double s = score < 1 ? (score > 0 ? score : 0x1p-150) : 1 - 0x1p-25;
    return portable_log(s / (1 - s));
}

PORTABLE double probability_at(double z, double height, const Curve& curve) {
    // A steep slope would carry the extreme scores to where float64 rounds to 0 or 1. So the odds
    // rise by at most e^16 and fall by at most e^-500, which no real fit asks for until the
    // probability is all but certain.
    double shift = (curve.slope - 1) * z + curve.intercept + height;
    shift = shift < 16 ? shift : 16;
    shift = shift > -500 ? shift : -500;
    return 1 / (1 + portable_exp(-(z + shift)));
}

// Distinct scores give distinct probabilities, in the same order.
PORTABLE double calibrated(float score, const Curve& curve) {
    const double z = log_odds_of(score);
    return probability_at(z, height_at(curve, z), curve);
}

}  // namespace rareclass
