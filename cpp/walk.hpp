// The general engine: walks each tree from root to leaf. It takes any forest, and it is the
// quickest way to score a few rows, since it has no per-block set-up.
//
// A step is a load, a compare and an add, with no branch. Several trees advance together so that
// their cache misses overlap. A row is laid out in slots that settle the special cases up front:
//
//   slot 0          NaN. Leaves test it, never go right, and are their own left child.
//   slot 1 + 2f     feature f with missing as NaN, which fails every test and so goes left.
//   slot 2 + 2f     feature f with missing as +inf, which goes right.
//
// A categorical feature's slots hold its code, which indexes the split's bit set.
#pragma once

#include <vector>

#include "forest.hpp"
#include "rows.hpp"

namespace rareclass {

class Walk {
public:
    explicit Walk(const Forest& forest);

    // Writes the mean score of rows [begin, rows.count) to the same positions of out.
    void score(const Rows& rows, int64_t begin, float* out) const;

private:
    static constexpr int kTogether = 20;

    struct Node {
        union {
            float value;   // threshold or leaf value
            uint32_t set;  // first word of the bit set
        };
        int32_t slot;  // negated for a categorical split
        uint32_t left;
    };
    struct Group {  // trees that advance together; spare places repeat the last tree
        uint32_t root[kTogether];
        int32_t n_trees, depth;
        bool ends_round;
    };

    void fill_slots(const float* values, float* slots) const;
    template <bool HasSets>
    float add_leaves(const Group& group, const float* slots, float margin) const;

    std::vector<int32_t> n_categories_;
    std::vector<Node> nodes_;
    std::vector<uint32_t> sets_;
    std::vector<Group> groups_;
    int64_t n_rounds_;
    int32_t n_averaged_;
};

}  // namespace rareclass
