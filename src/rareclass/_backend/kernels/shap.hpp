// Exact SHAP values of a tree, in one walk over its nodes. _packed/shap.py lays out the arrays.
//
// A coalition of known features sends a row its own way at their splits, and both ways at the
// others, by the training rows' shares (Lundberg et al., 2020, "From local explanations to global
// understanding"). Let each feature be known with a chance t. A feature's Shapley value is then
// the integral, over t in [0, 1], of the expected output's slope in that feature's own chance
// (Owen, 1972, "Multilinear extensions of games"). With d features on a path, the slope is a
// polynomial of degree d - 1, so ceil(d / 2) Gauss-Legendre points give the integral exactly.
//
// At a split, let s be the right child's share, and z the product of the shares of the splits
// above it on the same feature. Then, for each point t:
//
//   known    = t / (t + z (1 - t)), the chance that the feature is known, given that we got here.
//   surprise = (1 if the row goes right, else 0) - s. It is 0 if the row left the path at one of
//              those earlier splits, since the feature then cannot be known here.
//   right    = s + known x surprise, the chance of going right.
//
// The chance of reaching a node is carried down, and a subtree's expected value back up. The split
// adds reach x surprise x d(known)/dt x (right value - left value) to its feature's slope.
//
// `Real` is a float, or a vector with a row in each lane. Each lane does the same operations in
// the same order, so a row gets the same bits in any batch and on any device.
#pragma once

#include "rules.hpp"

namespace rareclass::shap {

constexpr int kMostPoints = 4;  // in one walk; a deeper tree is walked several times

// A tree's nodes are in preorder, so a split is followed by its left subtree and then its right.
struct Node {
    int32_t feature;  // -1 for a leaf
    float value;      // a threshold, or a leaf's value
    int32_t missing_right;
    int32_t first_side;   // where a categorical split's part of `sides` starts; else -1
    float right_share;    // s
    float earlier_share;  // z
    int32_t earlier;      // 2 x level + side of the nearest split above on this feature; else 0
    int32_t n_finished;   // how many splits' subtrees end with this leaf
};

struct Walk {
    int32_t root;
    int32_t n_points;
    float points[kMostPoints];
    float weights[kMostPoints];
};

struct Trees {
    const Node* nodes;
    const bool* sides;  // whether each of a split's codes goes right, and then a missing value
    const Walk* walks;
    const int32_t* first_walk;    // of each round, and the end
    const int32_t* n_categories;  // per feature
    int32_t n_rounds, n_features;
};

// A split that the walk is below. The root's is at level 1, and level 0 stands for no split.
template <class Real>
struct Level {
    Real follows[2];  // 1 if the row takes this side, and kept to the path at this feature's splits
    Real right[kMostPoints];
    Real pull[kMostPoints];   // what multiplies the difference between the children's values
    Real other[kMostPoints];  // first the right child's reach, and later the left child's value
    int32_t feature;
};

// Numbers are compared as integers with the same order, since a GPU takes subnormals for zero.
PORTABLE uint32_t rank_of(float x) {
    const uint32_t sign = 1u << 31, bits = bit_cast<uint32_t>(x);
    return bits & sign ? 0u - bits : bits | sign;
}

// A category's code, or a number's rank. A missing number is 0.
PORTABLE uint32_t key_of(float x, int32_t n_categories) {
    const uint32_t rank = rank_of(x), least = rank_of(-kLargestValue), most = rank_of(kLargestValue);
    if (n_categories) return rank < rank_of(0) ? n_categories : category_of(x, n_categories);
    if (x != x) return 0;
    return rank < least ? least : rank > most ? most : rank;
}

// `rows` has key(feature), side(sides, codes) and add(feature, contribution).
template <int N, class Real, class Rows>
PORTABLE void walk_points(const Trees& trees, const Walk& walk, const Rows& rows, Level<Real>* stack) {
    const Real zero{};
    float points[N];
    Real carried[N];  // the reach on the way down, and the value on the way up
    UNROLL for (int p = 0; p < N; ++p) {
        points[p] = walk.points[p];
        carried[p] = zero + walk.weights[p];
    }
    stack[0].follows[0] = zero + 1.f;

    Level<Real>* level = stack;
    for (const Node* next = trees.nodes + walk.root;;) {
        const Node& node = *next++;
        if (node.feature >= 0) {
            const auto key = rows.key(node.feature);
            const Real followed = stack[node.earlier >> 1].follows[node.earlier & 1];
            // Taking 1 from a missing number's key wraps it round to the top.
            const uint32_t wrap = node.missing_right;
            Real went_right;
            if (node.first_side < 0) went_right = key - wrap >= rank_of(node.value) - wrap ? followed : zero;
            else went_right = rows.side(trees.sides + node.first_side, key) ? followed : zero;
            const Real surprise = went_right - followed * node.right_share;

            float known[N], slope[N];
            UNROLL for (int p = 0; p < N; ++p) {
                known[p] = points[p];
                slope[p] = 1;
            }
            if (node.earlier) {  // most splits have z = 1, and are spared the divisions
                const float z = node.earlier_share;
                UNROLL for (int p = 0; p < N; ++p) {
                    const float inverse = 1.f / (z + points[p] * (1.f - z));
                    known[p] *= inverse;
                    slope[p] = z * inverse * inverse;
                }
            }
            ++level;
            level->feature = node.feature;
            level->follows[0] = followed - went_right;
            level->follows[1] = went_right;
            UNROLL for (int p = 0; p < N; ++p) {
                const Real right = surprise * known[p] + node.right_share;
                const Real right_reach = carried[p] * right;
                level->right[p] = right;
                level->pull[p] = carried[p] * (surprise * slope[p]);
                level->other[p] = right_reach;
                carried[p] -= right_reach;
            }
            continue;
        }

        UNROLL for (int p = 0; p < N; ++p) carried[p] = node.value - zero;
        for (int32_t finished = 0; finished < node.n_finished; ++finished, --level) {
            Real contribution = zero;
            UNROLL for (int p = 0; p < N; ++p) {
                const Real difference = carried[p] - level->other[p];
                contribution += level->pull[p] * difference;
                carried[p] = level->other[p] + level->right[p] * difference;
            }
            rows.add(level->feature, contribution);
        }
        if (level == stack) return;
        UNROLL for (int p = 0; p < N; ++p) {
            const Real right_reach = level->other[p];
            level->other[p] = carried[p];
            carried[p] = right_reach;
        }
    }
}

// Adds the walk's part of each feature's SHAP value to the rows.
template <class Real, class Rows>
PORTABLE void add_walk(const Trees& trees, const Walk& walk, const Rows& rows, Level<Real>* stack) {
    if (walk.n_points <= 2) walk_points<2>(trees, walk, rows, stack);
    else if (walk.n_points == 3) walk_points<3>(trees, walk, rows, stack);
    else walk_points<4>(trees, walk, rows, stack);
}

}  // namespace rareclass::shap
