// Surveys a round's trees with a thread for each tree and share of the rows.
// Each share has findings of its own, which ../survey.py merges, so no two threads write one place.
#include "grid.cuh"
#include "survey.hpp"

using namespace rareclass;
using namespace rareclass::surveying;

extern "C" __global__ void survey_splits(
    const float* x, int64_t n_rows, int32_t n_features, const int32_t* n_categories,
    const int32_t* feature, const int32_t* left, const float* value, const uint8_t* missing_right,
    const int64_t* first_side, const bool* sides, const int64_t* roots, int64_t n_trees,
    int64_t n_nodes, int64_t n_shares, float* nearest, bool* saw_missing) {
    const int64_t tree = thread_number() / n_shares, share = thread_number() % n_shares;
    if (tree >= n_trees) return;
    const Nodes nodes{n_categories, feature, left, value, missing_right, first_side, sides};
    const Findings found{nearest + 2 * share * n_nodes, saw_missing + share * n_nodes};
    const int64_t root = roots[tree];
    for (int64_t row = share; row < n_rows; row += n_shares)
        for (int64_t node = root; feature[node] >= 0;)
            node = descend(nodes, root, node, x + row * n_features, found);
}
