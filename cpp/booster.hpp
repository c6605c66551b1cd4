// One round of the native booster on the CPU.
//
// A tree grows depth first, so that a node's rows and histograms are still in the cache when its
// children need them. Only the smaller child's histograms are summed; the larger child's are what is
// left of the parent's. The scan for a split takes a sampled feature in each SIMD lane.
//
// Threads share a round by dealing out its rows. Each grows the whole tree on its own share, and they
// meet at every node, where each adds up and scans some of the features.
#pragma once

#include <memory>
#include <vector>

#include "boost_tree.hpp"
#include "booster_lanes.hpp"
#include "team.hpp"

namespace rareclass::boosting {

struct Sample {  // a round's part of the batch
    Bins bins;   // row-major
    const int64_t* positions;
    const uint8_t* is_event;
    const float *weights, *margins;
};

// Borrows the arrays of `features`, and copies the sample.
class Booster {
public:
    Booster(const Features&, const Round&, const Sample&, const Kernel&, int n_threads);
    ~Booster();

    int64_t n_cells() const { return int64_t(features_.count) * stride_; }  // in all histograms
    int64_t most_nodes() const;                                             // in a tree

    // The histograms of `counting_pair`.
    void count(Pair* counts) const;

    // Grows the next trees, end to end in `out`.
    void grow(int32_t n_trees, int32_t* nodes_per_tree, GrownNode* out);

private:
    class Share;

    const Features features_;
    const Round round_;
    const Kernel& kernel_;
    const int32_t stride_;  // the most bins of any feature
    Team team_;
    std::vector<std::unique_ptr<Share>> shares_;
    int32_t n_grown_ = 0;
};

}  // namespace rareclass::boosting
