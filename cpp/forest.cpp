#include "forest.hpp"

#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "rules.hpp"

namespace rareclass {
namespace {

// Leaves the engines room to address nodes, features and category sets with 32 bits.
constexpr int64_t kMaxItems = int64_t(1) << 29;
constexpr int64_t kMaxTrees = 10'000'000;
constexpr int32_t kMaxDepth = 10'000;

void require(bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(std::string("invalid forest: ") + fault);
}

int64_t total(Span<int32_t> sizes, int32_t least, const char* fault) {
    require(sizes.size <= kMaxItems, "more than 2^29 nodes");
    int64_t sum = 0;
    for (int32_t size : sizes) {
        require(size >= least, fault);
        sum += size;
    }
    return sum;
}

}  // namespace

void Forest::validate() const {
    require(n_categories.size > 0 && n_categories.size <= kMaxItems, "bad number of features");
    for (int32_t n : n_categories)
        require(n >= 0 && n <= kMaxCategories, "a column has more than 4,096 categories");

    require(trees_per_round.size > 0, "no rounds");
    require(nodes_per_tree.size <= kMaxTrees, "more than 10,000,000 trees");
    require(total(trees_per_round, 1, "a round has no trees") == nodes_per_tree.size,
            "the rounds do not add up to the trees");
    const int64_t n_nodes = total(nodes_per_tree, 1, "a tree has no nodes");
    for (int64_t size : {feature.size, left.size, set_size.size, value.size, missing_right.size})
        require(size == n_nodes, "the trees do not add up to the nodes");
    require(total(set_size, 0, "a negative set size") == categories.size,
            "the sets do not add up to the categories");

    int64_t node = 0, set_words = 0;
    const int32_t* code = categories.data;
    std::vector<int32_t> depth;  // 0 until a node is given a parent
    for (int32_t size : nodes_per_tree) {
        depth.assign(size, 0);
        for (int32_t i = 0; i < size; ++i, ++node) {
            require(i == 0 || depth[i], "a node has no parent");
            require(feature[node] >= -1 && feature[node] < n_categories.size, "unknown feature");
            require(!std::isnan(value[node]), "a value is NaN");
            require(missing_right[node] <= 1, "bad direction for missing values");
            require(is_categorical(node) || set_size[node] == 0, "a set on a node that has none");
            if (is_leaf(node)) {
                require(std::isfinite(value[node]), "a leaf is infinite");
                continue;
            }
            const int32_t child = left[node], n_codes = n_categories[feature[node]];
            require(child > i && child < size - 1, "a child is out of range");
            require(!depth[child] && !depth[child + 1], "a node has two parents");
            depth[child] = depth[child + 1] = depth[i] + 1;
            require(depth[child] <= kMaxDepth, "a tree is deeper than 10,000");
            for (const int32_t* end = code + set_size[node]; code < end; ++code)
                require(*code >= 0 && *code < n_codes, "unknown category");
            if (n_codes > 0) set_words += n_codes / 32 + 1;
        }
    }
    require(set_words <= kMaxItems, "its categorical splits need more than 2 GiB");
}

}  // namespace rareclass
