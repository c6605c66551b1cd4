// Grows one tree of a round, on any device. _packed/boosting.py describes the arrays.
//
// The device does the passes over a node's rows:
//
//   Pair    start_tree(key)               Computes every row's gradients, and returns their sum.
//   Split   best_split(node, key)         Among the features that sample_features(key) picks.
//   int32_t partition(node, split)        Moves the rows that go left to the front; returns where
//                                         the others start.
//   void    descend(smaller, larger)      Announces a node's children.
//   void    add_leaf(node, value)         Adds to the rows' margins. It is also a barrier.
//
// On a GPU every thread of a block runs this code in step, and only the leader writes.
#pragma once

#include "boost_splits.hpp"

namespace rareclass::boosting {

struct Features {
    const int32_t *n_categories, *n_bins;
    const float* cuts;  // `width` for each: a power of two, padded with a value above all others
    int32_t count, width;
};

struct Settings {
    int32_t max_depth, n_sampled;
    float learning_rate, reg_lambda, gamma, subsample;
};

struct Round {
    float steps;  // in a weight of 1; a power of two that keeps every sum within 31 bits
    float base_margin;
    int32_t least_hessian;
    uint32_t seed;
};

struct Trees {  // the arrays of a surveyed forest
    int32_t *feature, *left;
    float *value, *cover, *gain;
    uint8_t* missing_right;
    Listed* listed;  // written for categorical splits only
    float *least_cut, *most_cut;
    bool* saw_missing;
};

struct Node {
    Pair sum;
    int32_t number, depth;
    int32_t begin, end;  // of its rows, in the device's order for this depth
};

// The smaller child goes first, so the nodes that wait are fewer than the bits of a row count.
constexpr int kMostWaiting = 32;

PORTABLE Penalty penalty_of(const Settings& settings, const Round& round) {
    return {settings.reg_lambda * round.steps, round.least_hessian};
}

PORTABLE bool may_split(const Node& node, const Settings& settings, const Round& round) {
    return node.depth < settings.max_depth && hessian(node.sum) / 2 >= round.least_hessian;
}

// Calls visit(feature, is_taken) for each feature in order, and takes exactly `n_sampled`.
template <class Visit>
PORTABLE void sample_features(int32_t n_features, int32_t n_sampled, uint32_t key, Visit visit) {
    for (int32_t feature = 0; feature < n_features; ++feature) {
        const auto draw = int32_t(uint64_t(random_bits(key, feature)) * (n_features - feature) >> 32);
        const bool is_taken = draw < n_sampled;
        visit(feature, is_taken);
        n_sampled -= is_taken;
    }
}

// Writes the tree at position `root` of `out`, and returns its number of nodes.
template <class Device>
PORTABLE int32_t grow_tree(Device& device, const Features& features, const Settings& settings,
                           const Round& round, int32_t tree, int32_t n_rows, const Trees& out,
                           int64_t root) {
    const Penalty penalty = penalty_of(settings, round);
    const uint32_t key = random_bits(round.seed, tree);
    int32_t size = 1, n_waiting = 0;
    Node node{device.start_tree(random_bits(key, ~0u)), 0, 0, 0, n_rows};
    while (true) {
        Split split{};
        if (may_split(node, settings, round))
            split = device.best_split(node, random_bits(key, node.number));
        const float weight = leaf_weight(node.sum, penalty);
        const float gain = gain_of(split.score, node.sum, penalty) / round.steps;
        const bool is_leaf = !(gain > 1e-6f && gain >= settings.gamma);
        const float step = weight * settings.learning_rate;

        if (device.is_leader()) {
            const int64_t i = root + node.number;
            out.feature[i] = is_leaf ? -1 : split.feature;
            out.left[i] = is_leaf ? -1 : size;
            out.missing_right[i] = !is_leaf && split.missing_right;
            out.cover[i] = float(hessian(node.sum)) / round.steps;
            out.gain[i] = is_leaf ? 0 : gain;
            const float* cuts = features.cuts + int64_t(split.feature) * features.width;
            const bool has_cut = !is_leaf && split.bin;
            if (is_leaf) out.value[i] = tree ? step : step + round.base_margin;
            else out.value[i] = has_cut ? cuts[split.bin - 1] : 0;
            out.least_cut[i] = has_cut ? cuts[split.least_bin - 1] : 0;
            out.most_cut[i] = has_cut ? cuts[split.most_bin - 1] : 0;
            out.saw_missing[i] = !is_leaf && split.saw_missing;
            if (!is_leaf && !split.bin) out.listed[i] = split.listed;
        }
        if (is_leaf) {
            device.add_leaf(node, step);
            if (!n_waiting) return size;
            node = device.waiting[--n_waiting];
            continue;
        }
        const int32_t middle = device.partition(node, split);
        const Node left{node.sum - split.right, size, node.depth + 1, node.begin, middle};
        const Node right{split.right, size + 1, node.depth + 1, middle, node.end};
        const bool left_is_smaller = middle - node.begin <= node.end - middle;
        const Node larger = left_is_smaller ? Node(right) : Node(left);
        node = left_is_smaller ? Node(left) : Node(right);
        device.descend(node, larger);
        if (device.is_leader()) device.waiting[n_waiting] = larger;
        ++n_waiting;
        size += 2;
    }
}

}  // namespace rareclass::boosting
