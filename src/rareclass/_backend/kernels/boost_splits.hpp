// The native booster's search for a feature's best split, from its histogram. It follows XGBoost's
// hist method (Chen and Guestrin, 2016), and its way with monotone constraints.
#pragma once

#include "boost_rows.hpp"

namespace rareclass::boosting {

struct Penalty {  // in steps
    float lambda;
    int32_t least_hessian;  // at least 1, so that no side is empty
};

// On the weights of a node and all below it. A split on a constrained feature divides them between
// its sides, so no leaf on one side passes a leaf on the other, wherever the thresholds are put.
struct Bounds {
    float lower, upper;
};

// Here and below, T is a float or a vector of them.
template <class T>
PORTABLE T within(Bounds bounds, T weight) {
    weight = weight < bounds.lower ? bounds.lower : weight;
    return weight > bounds.upper ? bounds.upper : weight;
}

PORTABLE float free_weight(Pair sum, Penalty penalty) {
    if (hessian(sum) < penalty.least_hessian) return 0;
    return float(-gradient(sum)) / (float(hessian(sum)) + penalty.lambda);
}

// What all the splits of one node share.
struct Scoring {
    Pair total;
    Penalty penalty;
    Bounds bounds;
    float weight;      // the node's own
    float both_sides;  // H + 2 lambda
    float mean;        // G over that
    bool is_constrained;
};

PORTABLE Scoring scoring_of(Pair total, Penalty penalty, Bounds bounds, bool is_constrained) {
    const float weight = within(bounds, free_weight(total, penalty));
    const float both_sides = float(hessian(total)) + 2 * penalty.lambda;
    return {total, penalty, bounds, weight, both_sides, float(gradient(total)) / both_sides, is_constrained};
}

// A split is worth G^2 / (H + lambda), summed over its sides. With a and b for the two denominators,
// that is (score + G^2 / (a + b)^2) (a + b), where G is the node's. Only the score varies between
// splits, and it takes few operations and one division.
template <class T>
PORTABLE T free_score(T g_right, T h_right, T h_left, const Scoring& scoring) {
    const T a = h_right + scoring.penalty.lambda;
    const T excess = g_right - a * scoring.mean;
    return excess * excess / (a * (h_left + scoring.penalty.lambda));
}

// With constraints, the score is what the sides gain by moving from the node's weight towards their
// own, as far as the bounds allow. It is zero if they move apart against the feature's `sign`.
template <class T>
PORTABLE T constrained_score(T g_right, T h_right, T g_left, T h_left, T sign, const Scoring& scoring) {
    auto gain = [&](T g, T h, T& weight) {
        const T curvature = h + scoring.penalty.lambda;
        const T best = -g / curvature;
        weight = within(scoring.bounds, best);
        return curvature * (weight - scoring.weight) * ((best - weight) + (best - scoring.weight));
    };
    T left, right;
    const T score = gain(g_left, h_left, left) + gain(g_right, h_right, right);
    return sign * (right - left) < 0.f ? 0.f : score;
}

// Zero if a side is too light.
PORTABLE float split_score(Pair right, int32_t sign, const Scoring& scoring) {
    const Pair left = scoring.total - right;
    const int32_t least = scoring.penalty.least_hessian;
    if (hessian(right) < least || hessian(left) < least) return 0;
    if (!scoring.is_constrained)
        return free_score(float(gradient(right)), float(hessian(right)), float(hessian(left)), scoring);
    return constrained_score(float(gradient(right)), float(hessian(right)), float(gradient(left)),
                             float(hessian(left)), float(sign), scoring);
}

// XGBoost's loss change, in steps.
PORTABLE float gain_of(float score, const Scoring& scoring) {
    const float lambda = scoring.penalty.lambda;
    if (scoring.is_constrained) return score - scoring.weight * scoring.weight * lambda;
    return score * scoring.both_sides + scoring.mean * scoring.weight * lambda;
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
    int16_t sign;  // of the constraint that it obeys
};

// For a search to start from.
PORTABLE Split no_split(int32_t feature, const Pair* histogram) {
    return {0, feature, 0, 0, {0, 0}, 0, 0, 0, histogram[0] != 0, 0};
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

// The same for a categorical split.
template <class T>
PORTABLE auto is_listed(const Split& split, T bin) {
    constexpr uint32_t kNoBin = ~0u;
    auto is_found = bin == (split.missing_right ? 0 : kNoBin);
    UNROLL for (int k = 0; k < kMostListed; ++k) {
        const uint32_t listed = uint16_t((k < 4 ? split.listed.low : split.listed.high) >> k % 4 * 16);
        is_found |= bin == (listed ? listed : kNoBin);
    }
    return is_found;
}

template <class T>
PORTABLE auto goes_right(const Split& split, T bin) {
    return split.bin ? is_above(split, bin) : is_listed(split, bin);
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
PORTABLE Split split_numbers(int32_t feature, const Pair* histogram, int32_t n_bins, int32_t sign,
                             const Scoring& scoring, float known = 0) {
    Split best = no_split(feature, histogram);
    auto settles = [&](Pair right, int32_t bin, int32_t missing_right) {
        // The last bin's split parts only the missing values from the rest, and they have no order.
        const auto own_sign = int16_t(bin + 1 < n_bins ? sign : 0);
        const float score = split_score(right, own_sign, scoring);
        if (score < known || score <= best.score) return false;
        best = {score, feature, missing_right, bin, {0, 0}, right, 0, 0, best.saw_missing, own_sign};
        return score == known;
    };
    Pair right = scoring.total;
    for (int32_t bin = 1; bin < n_bins; ++bin)
        if (settles(right -= histogram[bin], bin, 1)) return with_empty_bins(best, histogram, n_bins);
    right = 0;
    for (int32_t bin = n_bins - 1; bin > 1 && histogram[0]; --bin)
        if (settles(right += histogram[bin], bin - 1, 0)) break;
    return with_empty_bins(best, histogram, n_bins);
}

// With few categories, each against the rest. Otherwise those with the lowest or the highest
// weights against the rest, which takes the missing values.
// A GPU has too few registers to hold `best` as well, so the caller says where it lies.
PORTABLE void split_categories(int32_t feature, const Pair* histogram, int32_t n_bins,
                               const Scoring& scoring, Split& best) {
    best = no_split(feature, histogram);
    auto consider = [&](Pair right, Listed listed, int32_t missing_right) {
        const float score = split_score(right, 0, scoring);
        if (score > best.score)
            best = {score, feature, missing_right, 0, listed, right, 0, 0, best.saw_missing, 0};
    };
    const int32_t n_categories = n_bins - 1;
    if (n_categories < kLeastSorted) {
        for (int32_t bin = 1; bin <= n_categories; ++bin) {
            consider(histogram[bin], {uint64_t(bin), 0}, 0);
            consider(histogram[bin] + histogram[0], {uint64_t(bin), 0}, 1);
        }
        return;
    }
    for (int from_top = 0; from_top < 2; ++from_top) {
        // The first few in order of weight and then of bin, as integer keys.
        const uint64_t flip = -uint64_t(from_top);
        uint64_t first[kMostListed];
        UNROLL for (int k = 0; k < kMostListed; ++k) first[k] = ~uint64_t(0);
        for (int32_t i = 0; i < n_categories; ++i) {
            const int32_t bin = from_top ? n_categories - i : i + 1;
            const auto bits = bit_cast<uint32_t>(free_weight(histogram[bin], scoring.penalty));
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
}

}  // namespace rareclass::boosting
