#include "walk.hpp"

#include <algorithm>
#include <cmath>

namespace rareclass {

Walk::Walk(const Forest& forest)
    : n_categories_(forest.n_categories.begin(), forest.n_categories.end()),
      nodes_(forest.feature.size),
      n_rounds_(forest.trees_per_round.size),
      n_averaged_(forest.n_averaged) {
    const int32_t* code = forest.categories.data;
    std::vector<int32_t> depth;

    // Packs the tree that starts at `root`, and returns its depth.
    auto pack = [&](uint32_t root, int32_t size) {
        depth.assign(size, 0);
        for (uint32_t i = root; i < root + size; ++i) {
            Node& node = nodes_[i];
            node.value = forest.value[i];
            node.slot = 0;
            node.left = i;
            if (forest.is_leaf(i)) continue;
            node.slot = 1 + 2 * forest.feature[i] + forest.missing_right[i];
            node.left = root + forest.left[i];
            depth[forest.left[i]] = depth[forest.left[i] + 1] = depth[i - root] + 1;
            if (!forest.is_categorical(i)) continue;

            const int32_t missing = n_categories_[forest.feature[i]];
            node.slot = -node.slot;
            node.set = uint32_t(sets_.size());
            sets_.resize(sets_.size() + missing / 32 + 1);
            auto add = [&](int32_t c) { sets_[node.set + c / 32] |= 1u << c % 32; };
            for (int32_t k = 0; k < forest.set_size[i]; ++k) add(*code++);
            if (forest.missing_right[i]) add(missing);
        }
        return *std::max_element(depth.begin(), depth.end());
    };

    const int32_t* size = forest.nodes_per_tree.data;
    uint32_t root = 0;
    for (int32_t n_trees : forest.trees_per_round) {
        for (int32_t remaining = n_trees; remaining > 0; remaining -= kTogether) {
            Group group{{}, std::min(remaining, kTogether), 0, remaining <= kTogether};
            for (int t = 0; t < group.n_trees; ++t, root += *size++) {
                std::fill(group.root + t, group.root + kTogether, root);
                group.depth = std::max(group.depth, pack(root, *size));
            }
            groups_.push_back(group);
        }
    }
}

void Walk::fill_slots(const float* values, float* slots) const {
    *slots++ = NAN;
    for (int32_t n_codes : n_categories_) {
        const float x = n_codes ? float(category_of(*values, n_codes)) : *values;
        *slots++ = x;
        *slots++ = std::isnan(x) ? INFINITY : x;
        ++values;
    }
}

template <bool HasSets>
float Walk::add_leaves(const Group& group, const float* slots, float margin) const {
    const Node* nodes = nodes_.data();
    auto next = [&](uint32_t at) -> uint32_t {
        const Node& node = nodes[at];
        if (HasSets && node.slot < 0) {
            const auto code = uint32_t(slots[-node.slot]);
            return node.left + (sets_[node.set + code / 32] >> code % 32 & 1);
        }
        return node.left + (slots[node.slot] >= node.value);
    };

    uint32_t at[kTogether];
    std::copy_n(group.root, kTogether, at);
    for (int32_t step = 1; step <= group.depth; ++step) {
#pragma GCC unroll 20
        for (int t = 0; t < kTogether; ++t) at[t] = next(at[t]);
        // Most paths through a deep tree are much shorter than its longest.
        if (step >= 8 && step % 4 == 0) {
            int32_t busy = 0;
#pragma GCC unroll 20
            for (int t = 0; t < kTogether; ++t) busy |= nodes[at[t]].slot;
            if (!busy) break;
        }
    }
#pragma GCC unroll 20
    for (int t = 0; t < kTogether; ++t)
        if (t < group.n_trees) margin += nodes[at[t]].value;
    return margin;
}

void Walk::score(const Rows& rows, int64_t begin, float* out) const {
    // Each group of trees serves a block of rows while it is in cache.
    constexpr int64_t kBlock = 128;
    const int64_t n_features = n_categories_.size(), width = 1 + 2 * n_features;
    std::vector<float> values(n_features), slots(std::min(kBlock, rows.count - begin) * width);
    float margin[kBlock];
    double sum[kBlock];

    for (; begin < rows.count; begin += kBlock) {
        const int64_t n = std::min(kBlock, rows.count - begin);
        for (int64_t r = 0; r < n; ++r) {
            read_values(rows, begin + r, 0, rows.column_stride, n_features, values.data());
            fill_slots(values.data(), &slots[r * width]);
            sum[r] = margin[r] = 0;
        }
        for (const Group& group : groups_) {
            for (int64_t r = 0; r < n; ++r) {
                const float* row = &slots[r * width];
                margin[r] = sets_.empty() ? add_leaves<false>(group, row, margin[r])
                                          : add_leaves<true>(group, row, margin[r]);
                if (group.ends_round) {
                    sum[r] += probability_of(margin[r], n_averaged_);
                    margin[r] = 0;
                }
            }
        }
        for (int64_t r = 0; r < n; ++r) out[begin + r] = float(sum[r] / n_rounds_);
    }
}

}  // namespace rareclass
