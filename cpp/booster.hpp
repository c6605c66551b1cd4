// One round of the native booster on one CPU thread: the device that boost_tree.hpp drives.
//
// On small samples the time goes to per-node work, so everything is laid out for the L1 cache.
// Features form tiles of up to 32. A row's part of a tile is one cache line of cell numbers, and
// adding it to the histograms is one integer addition per feature. Only the smaller child's
// histograms are summed; the larger child's are what is left of the parent's. The scan for a split
// takes a sampled feature in each SIMD lane.
#pragma once

#include <vector>

#include "boost_tree.hpp"
#include "booster_lanes.hpp"

namespace rareclass::boosting {

struct Sample {
    const uint16_t* bins;  // row-major, and shared by the batch
    const int64_t* rows;   // positions in it
    const uint8_t* is_event;
    const float* weights;
    float* margins;
    int32_t n_rows;
};

// Borrows the arrays that it is given.
class Booster {
public:
    Booster(const Features&, const Settings&, const Round&, const Sample&, const Kernel&);

    // Grows the next trees, end to end in `out`.
    void grow(int32_t n_trees, int32_t* nodes_per_tree, const Trees& out);

    static constexpr bool is_leader() { return true; }
    Pair start_tree(uint32_t key);
    Split best_split(const Node& node, uint32_t key);
    int32_t partition(const Node& node, const Split& split);
    void descend(const Node& smaller, const Node& larger);
    void add_leaf(const Node& node, float value);
    Node waiting[kMostWaiting];

private:
    // Adding to a cell is bound by stores. The root's rows never change, so they are listed by
    // cell in advance, a run of rows at a time, and a group of them shares a store.
    static constexpr int kGroupRows = 15;
    struct Group {
        uint16_t rows[kGroupRows], cell;
    };
    struct Tile {
        int32_t first_feature, n_features;
        std::vector<uint16_t> cells;  // per row and feature, counted from the first feature's
        std::vector<std::vector<Group>> runs;
    };

    int32_t* order(int32_t depth) { return orders_[depth % 2].data(); }
    Pair* histogram(int32_t feature) { return histograms_[level_].data() + first_cell_[feature]; }
    void lay_out(Tile& tile);
    void sum_root();
    void sum_histograms(const Node& node);

    const Features features_;
    const Settings settings_;
    const Round round_;
    const Sample sample_;
    const Kernel& kernel_;
    std::vector<Tile> tiles_;
    std::vector<int64_t> first_cell_;  // per feature, and the end
    std::vector<uint16_t> columns_;    // the bins again, column-major, for partitioning
    std::vector<Pair> pairs_;
    std::vector<int32_t> orders_[2], sampled_;
    std::vector<Pair> histograms_[kMostWaiting];  // of each waiting node, and then the current one
    int32_t height_ = 0;                          // of every numeric feature's histogram
    int32_t level_ = 0, n_grown_ = 0;
};

}  // namespace rareclass::boosting
