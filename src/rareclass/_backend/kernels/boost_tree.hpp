// What becomes of a node of the native booster's trees, on any device.
//
// The CPU grows a tree depth first, and a GPU a level at a time. They get the same tree because a
// node's random key comes from its path, and its final number from `write_by_level`.
#pragma once

#include "boost_splits.hpp"

namespace rareclass::boosting {

struct Features {
    const int32_t *n_categories, *n_bins, *signs;
    const float* cuts;  // `width` for each: a power of two, padded with a value above all others
    int32_t count, width;
};

struct Round {  // ROUND in _packed/boosting.py
    int64_t start;  // of its rows, in the batch's arrays
    int32_t n_rows, max_depth, n_sampled, is_constrained;
    float learning_rate, reg_lambda, gamma, subsample;
    float steps;  // in a weight of 1; a power of two that keeps every sum within 31 bits
    float base_margin;
    int32_t least_hessian;
    uint32_t seed;
    float max_delta_step;  // the largest weight of a leaf
    uint32_t padding;
};

struct GrownNode {  // NODE in _packed/boosting.py
    Listed listed;
    int32_t feature, left;
    float value, cover, gain, least_cut, most_cut;
    uint8_t missing_right;
    bool saw_missing;
    uint16_t padding;
};
static_assert(sizeof(Round) == 64 && sizeof(GrownNode) == 48);

struct Node {  // while it grows
    Pair sum;
    Bounds bounds;
    uint32_t key;
    int32_t number, depth;
    int32_t begin, end;  // of its rows, in the device's order for this depth
};

PORTABLE uint32_t gradients_key(const Round& round, int32_t tree) {
    return random_bits(random_bits(round.seed, tree), ~0u);
}

PORTABLE Node root_of(const Round& round, int32_t tree, Pair sum, int32_t n_rows) {
    const uint32_t key = random_bits(random_bits(round.seed, tree), 0);
    return {sum, {-round.max_delta_step, round.max_delta_step}, key, 0, 0, 0, n_rows};
}

PORTABLE Scoring scoring_of(const Node& node, const Round& round) {
    const Penalty penalty{round.reg_lambda * round.steps, round.least_hessian};
    return scoring_of(node.sum, penalty, node.bounds, round.is_constrained);
}

PORTABLE bool may_split(const Node& node, const Round& round) {
    return node.depth < round.max_depth && hessian(node.sum) / 2 >= round.least_hessian;
}

struct Sampler {
    uint32_t key;
    int32_t n_features, n_left;
};

// Asked about each feature in order, it takes exactly as many as `n_left` began with.
PORTABLE bool takes(Sampler& sampler, int32_t feature) {
    const uint64_t bits = random_bits(sampler.key, feature);
    const bool is_taken = int32_t(bits * (sampler.n_features - feature) >> 32) < sampler.n_left;
    sampler.n_left -= is_taken;
    return is_taken;
}

PORTABLE float gain_of(const Split& split, const Node& node, const Round& round) {
    return gain_of(split.score, scoring_of(node, round)) / round.steps;
}

PORTABLE bool is_worth_making(const Split& split, const Node& node, const Round& round) {
    const float gain = gain_of(split, node, round);
    return gain > 1e-6f && gain >= round.gamma;
}

struct Children {
    Node left, right;
};

// The left one gets this number. The caller divides the rows.
PORTABLE Children children_of(const Node& node, const Split& split, const Round& round, int32_t number) {
    Node left{node.sum - split.right, node.bounds, random_bits(node.key, ~0u), number,
              node.depth + 1, node.begin, node.end};
    Node right{split.right, node.bounds, random_bits(node.key, ~1u), number + 1,
               node.depth + 1, node.begin, node.end};
    if (split.sign) {
        const float middle = (scoring_of(left, round).weight + scoring_of(right, round).weight) / 2;
        if (split.sign > 0) left.bounds.upper = right.bounds.lower = middle;
        else left.bounds.lower = right.bounds.upper = middle;
    }
    return {left, right};
}

// Then their rows need not be divided: each takes its side's step at once.
PORTABLE bool are_leaves(const Children& children, const Round& round) {
    return !may_split(children.left, round) && !may_split(children.right, round);
}

// What a leaf adds to its rows' margins.
PORTABLE float step_of(const Node& leaf, const Round& round) {
    return scoring_of(leaf, round).weight * round.learning_rate;
}

PORTABLE GrownNode as_leaf(const Node& node, const Round& round, int32_t tree) {
    const float step = step_of(node, round);
    const float value = tree ? step : step + round.base_margin;
    return {{0, 0}, -1, -1, value, float(hessian(node.sum)) / round.steps, 0, 0, 0, 0, false, 0};
}

PORTABLE GrownNode as_split(const Node& node, const Round& round, const Split& split, int32_t left,
                            const Features& features) {
    const float* cuts = features.cuts + int64_t(split.feature) * features.width;
    auto cut_above = [&](int32_t bin) { return split.bin ? cuts[bin - 1] : 0; };
    return {split.listed,
            split.feature,
            left,
            cut_above(split.bin),
            float(hessian(node.sum)) / round.steps,
            gain_of(split, node, round),
            cut_above(split.least_bin),
            cut_above(split.most_bin),
            uint8_t(split.missing_right),
            split.saw_missing,
            0};
}

// Copies a tree whose nodes were numbered in any order, level by level and from left to right.
PORTABLE void write_by_level(const GrownNode* grown, GrownNode* out) {
    out[0] = grown[0];
    for (int32_t i = 0, size = 1; i < size; ++i) {
        const int32_t left = out[i].left;
        if (left < 0) continue;
        out[i].left = size;
        out[size++] = grown[left];
        out[size++] = grown[left + 1];
    }
}

}  // namespace rareclass::boosting
