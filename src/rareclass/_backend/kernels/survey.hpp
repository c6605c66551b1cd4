// What a round's training rows show at each split. _packed/surveyed.py describes the results.
#pragma once

#include "rules.hpp"

namespace rareclass::surveying {

struct Nodes {
    const int32_t *n_categories, *feature, *left;
    const float* value;
    const uint8_t* missing_right;
    const int64_t* first_side;  // where a categorical split's part of `sides` starts
    const bool* sides;          // for each code, whether it goes right
};

struct Findings {
    float* nearest;  // two a node: the highest number that went left, and minus the lowest right
    bool* saw_missing;
};

// Takes the row one level down the tree at `root`, and returns its new node. A leaf is its own.
PORTABLE int64_t descend(const Nodes& nodes, int64_t root, int64_t node, const float* row,
                         const Findings& found) {
    const int32_t feature = nodes.feature[node];
    if (feature < 0) return node;
    const float x = row[feature];
    const int32_t n_categories = nodes.n_categories[feature];
    const int64_t left = root + nodes.left[node];
    if (n_categories ? category_of(x, n_categories) == n_categories : x != x) {
        found.saw_missing[node] = true;
        return left + nodes.missing_right[node];
    }
    if (n_categories) return left + nodes.sides[nodes.first_side[node] + int32_t(x)];

    const bool is_right = x >= nodes.value[node];
    const float towards_cut = bit_cast<float>(bit_cast<uint32_t>(x) ^ uint32_t(is_right) << 31);
    float& nearest = found.nearest[2 * node + is_right];
    nearest = nearest > towards_cut ? nearest : towards_cut;
    return left + is_right;
}

}  // namespace rareclass::surveying
