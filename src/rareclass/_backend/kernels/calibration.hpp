// logit(probability) = slope * logit(score) + intercept + a piecewise linear term.
//
// A last bit decides whether rows that sit on the threshold are flagged, so log and exp are those
// that give every machine the same bits.
#pragma once

#include "elementary.hpp"

namespace rareclass {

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
