// The native booster's arithmetic: bins, gradients, and a feature's best split. It follows
// XGBoost's hist method for the logistic loss (Chen and Guestrin, 2016).
//
// Gradients and hessians are whole numbers of small steps. Their sums do not depend on the order of
// the rows, so every device, thread count and run grows the same trees.
#pragma once

#include "rules.hpp"

namespace rareclass::boosting {

// A signed gradient in the high half and a hessian in the low one, so that one addition sums both.
using Pair = uint64_t;
PORTABLE int32_t gradient(Pair pair) { return int32_t(pair >> 32); }
PORTABLE int32_t hessian(Pair pair) { return int32_t(pair); }

// Bin 0 is missing. A category's bin is its code plus one, and a number's is one more than the
// feature's cuts that are at or below it.
PORTABLE uint16_t bin_of(float x, int32_t cuts_below, int32_t n_categories) {
    if (!n_categories) return x == x ? cuts_below + 1 : 0;
    const int32_t code = category_of(x, n_categories);
    return code < n_categories ? code + 1 : 0;
}

// A random number for each counter, by MurmurHash3's finaliser.
PORTABLE uint32_t random_bits(uint32_t key, uint32_t counter) {
    uint32_t x = key + counter * 0x9e3779b9u;
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

// Rounds up with the probability of the fraction, so that sums of tiny values stay unbiased.
PORTABLE int32_t whole_steps(float x, uint32_t random16) {
    const int32_t whole = int32_t(x);
    return whole + (x - float(whole) > (float(int32_t(random16)) + 0.5f) * 0x1p-16f);
}

// `weight` is in steps. A row that `subsample` leaves out gets zeros.
PORTABLE Pair pair_of(float margin, uint8_t is_event, float weight, float subsample, uint32_t random) {
    const float error = sigmoid(is_event ? -margin : margin);
    const bool kept = float(int32_t(random >> 16)) * 0x1p-16f < subsample;
    const float size = error * (kept ? weight : 0.f);
    const int32_t g = whole_steps(size, random & 0xffff);
    const int32_t h = whole_steps(size * (1.f - error), random & 0xffff);
    return Pair(uint32_t(is_event ? -g : g)) << 32 | uint32_t(h);
}

struct Penalty {  // in steps
    float lambda;
    int32_t least_hessian;  // at least 1, so that no side is empty
};

// A split is worth G^2 / (H + lambda), summed over its sides. With a and b for the two denominators,
// that is (score + G^2 / (a + b)^2) (a + b), where G is the node's. Only the score varies between
// splits, and it takes few operations and one division.
struct Scoring {
    Pair total;
    float lambda, mean;  // G / (a + b)
    int32_t least_hessian;
};

PORTABLE float both_sides(Pair total, Penalty penalty) {
    return float(hessian(total)) + 2 * penalty.lambda;
}

PORTABLE Scoring scoring_of(Pair total, Penalty penalty) {
    const float mean = float(gradient(total)) / both_sides(total, penalty);
    return {total, penalty.lambda, mean, penalty.least_hessian};
}

// T is a float or a vector of them.
template <class T>
PORTABLE T score_of(T g_right, T h_right, T h_left, const Scoring& scoring) {
    const T a = h_right + scoring.lambda, excess = g_right - a * scoring.mean;
    return excess * excess / (a * (h_left + scoring.lambda));
}

// Zero if a side is too light.
PORTABLE float split_score(Pair right, const Scoring& scoring) {
    const int32_t h_right = hessian(right), h_left = hessian(scoring.total) - h_right;
    if (h_right < scoring.least_hessian || h_left < scoring.least_hessian) return 0;
    return score_of(float(gradient(right)), float(h_right), float(h_left), scoring);
}

PORTABLE float leaf_weight(Pair sum, Penalty penalty) {
    if (hessian(sum) < penalty.least_hessian) return 0;
    return float(-gradient(sum)) / (float(hessian(sum)) + penalty.lambda);
}

// XGBoost's loss change, in steps.
PORTABLE float gain_of(float score, Pair total, Penalty penalty) {
    const float cost = scoring_of(total, penalty).mean * leaf_weight(total, penalty) * penalty.lambda;
    return score * both_sides(total, penalty) + cost;
}

constexpr int kMostListed = 7;    // XGBoost's max_cat_threshold=8
constexpr int kLeastSorted = 4;   // and its max_cat_to_onehot=4

struct Listed {  // up to eight bins of 16 bits; the rest is zeros
    uint64_t low, high;
};

PORTABLE Listed with_bin(Listed listed, uint64_t bin) {
    return {listed.low << 16 | bin, listed.high << 16 | listed.low >> 48};
}

struct Split {
    float score;  // zero if there is none
    int32_t feature, missing_right;
    int32_t bin;    // numbers in higher bins go right; zero for categories
    Listed listed;  // the categories that go right
    Pair right;     // the sum on that side
    uint16_t least_bin, most_bin;  // any `bin` from one to the other parts the node's rows alike
    bool saw_missing;
};

// For a search to start from.
PORTABLE Split no_split(int32_t feature, const Pair* histogram) {
    return {0, feature, 0, 0, {0, 0}, 0, 0, 0, histogram[0] != 0};
}

// Of equal scores, the first feature wins.
PORTABLE bool beats(const Split& a, const Split& b) {
    return a.score > b.score || (a.score == b.score && a.feature < b.feature);
}

// For a numeric split, and a uint32_t or a vector. Subtracting 1 wraps missing round to the top.
template <class T>
PORTABLE auto is_above(const Split& split, T bin) {
    return bin - uint32_t(split.missing_right) > uint32_t(split.bin - split.missing_right);
}

PORTABLE bool goes_right(const Split& split, uint32_t bin) {
    if (split.bin) return is_above(split, bin);
    // Subtracting 1 from each 16 bits sets a new top bit only if some of them were zero.
    constexpr uint64_t kOnes = 0x0001000100010001;
    const uint64_t a = split.listed.low ^ bin * kOnes, b = split.listed.high ^ bin * kOnes;
    return bin ? (((a - kOnes) & ~a) | ((b - kOnes) & ~b)) & kOnes << 15 : split.missing_right;
}

// Notes the empty bins on both sides of a numeric split's cut.
PORTABLE Split with_empty_bins(Split split, const Pair* histogram, int32_t n_bins) {
    int32_t least = split.bin, most = split.bin;
    while (least > 1 && !histogram[least]) --least;
    while (most + 1 < n_bins && !histogram[most + 1]) ++most;
    split.least_bin = uint16_t(least);
    split.most_bin = uint16_t(most);
    return split;
}

// A caller that knows the best score passes it as `known`, and the search stops there.
PORTABLE Split split_numbers(int32_t feature, const Pair* histogram, int32_t n_bins, Pair total,
                             Penalty penalty, float known = 0) {
    const Scoring scoring = scoring_of(total, penalty);
    Split best = no_split(feature, histogram);
    auto settles = [&](Pair right, int32_t bin, int32_t missing_right) {
        const float score = split_score(right, scoring);
        if (score < known || score <= best.score) return false;
        best = {score, feature, missing_right, bin, {0, 0}, right, 0, 0, best.saw_missing};
        return score == known;
    };
    Pair right = total;
    for (int32_t bin = 1; bin < n_bins; ++bin)
        if (settles(right -= histogram[bin], bin, 1)) return with_empty_bins(best, histogram, n_bins);
    right = 0;
    for (int32_t bin = n_bins - 1; bin > 1 && histogram[0]; --bin)
        if (settles(right += histogram[bin], bin - 1, 0)) break;
    return with_empty_bins(best, histogram, n_bins);
}

// With few categories, each against the rest. Otherwise those with the lowest or the highest
// weights against the rest, which takes the missing values.
PORTABLE Split split_categories(int32_t feature, const Pair* histogram, int32_t n_bins, Pair total,
                                Penalty penalty) {
    const Scoring scoring = scoring_of(total, penalty);
    Split best = no_split(feature, histogram);
    auto consider = [&](Pair right, Listed listed, int32_t missing_right) {
        const float score = split_score(right, scoring);
        if (score > best.score)
            best = {score, feature, missing_right, 0, listed, right, 0, 0, best.saw_missing};
    };
    const int32_t n_categories = n_bins - 1;
    if (n_categories < kLeastSorted) {
        for (int32_t bin = 1; bin <= n_categories; ++bin) {
            consider(histogram[bin], {uint64_t(bin), 0}, 0);
            consider(histogram[bin] + histogram[0], {uint64_t(bin), 0}, 1);
        }
        return best;
    }
    for (int from_top = 0; from_top < 2; ++from_top) {
        // The first few in order of weight and then of bin, as integer keys.
        const uint64_t flip = -uint64_t(from_top);
        uint64_t first[kMostListed];
        UNROLL for (int k = 0; k < kMostListed; ++k) first[k] = ~uint64_t(0);
        for (int32_t i = 0; i < n_categories; ++i) {
            const int32_t bin = from_top ? n_categories - i : i + 1;
            const auto bits = bit_cast<uint32_t>(leaf_weight(histogram[bin], penalty));
            const uint32_t rank = bits ^ (uint32_t(int32_t(bits) >> 31) | 0x80000000u);
            uint64_t key = (uint64_t(rank) << 32 | uint32_t(bin)) ^ flip;
            if (key > first[kMostListed - 1]) continue;
            UNROLL for (int k = 0; k < kMostListed; ++k) {
                const uint64_t held = first[k];
                first[k] = key < held ? key : held;
                key = key < held ? held : key;
            }
        }
        Pair right = 0;
        Listed listed{0, 0};
        UNROLL for (int k = 0; k < kMostListed; ++k) {
            if (k + 1 >= n_categories) break;
            const auto bin = int32_t(first[k] ^ flip);
            consider(right += histogram[bin], listed = with_bin(listed, bin), 0);
        }
    }
    return best;
}

}  // namespace rareclass::boosting
