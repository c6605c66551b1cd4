// The native booster: it grows one level of every round's tree at a time, over the whole grid.
//
//   A tree:   open_roots, find_gradients, and then the levels.
//   A level:  sum_histograms, find_splits, move_rows, open_children.
//
// A level has a list of its nodes and one of their tiles, from all rounds. The lists' lengths stay
// on the device, and the blocks stride through them, so the host never waits within a tree.
//
// A large node keeps the histograms of all features in a slot. Its tiles are summed in shared
// memory, unless it is the larger child and can subtract its sibling's from its parent's. A small
// node keeps none: one block sums just the features that it sampled, which is quicker than storing
// them all. So the slots take memory in proportion to the rows, however deep the trees are.
#include "boost_level.cuh"

using namespace rareclass;
using namespace rareclass::boosting;

// A thread per value of a row-major matrix.
extern "C" __global__ void bin_values(const float* x, int64_t n_values, const int32_t* n_categories,
                                      const float* cuts, int32_t n_features, int32_t width,
                                      int32_t is_wide, void* bins) {
    const int64_t i = thread_number(), j = i % n_features;
    if (i >= n_values) return;
    const float value = clamp_value(x[i]);
    int32_t below = 0;
    for (int32_t step = width / 2; step; step /= 2)
        if (cuts[j * width + below + step - 1] <= value) below += step;
    const uint16_t bin = bin_of(value, below, n_categories[j]);
    if (is_wide) static_cast<uint16_t*>(bins)[i] = bin;
    else static_cast<uint8_t*>(bins)[i] = uint8_t(bin);
}

// A thread per round. A root's slot is its round's number.
extern "C" __global__ void open_roots(const Round* rounds, int32_t n_rounds, int32_t tree,
                                      int32_t tile_rows, int32_t most_small_rows, Level* level,
                                      OpenNode* nodes, Tile* tiles) {
    for (auto r = int32_t(thread_number()); r < n_rounds; r += thread_count()) {
        const Node root = root_of(rounds[r], tree, 0, rounds[r].n_rows);
        const int32_t slot = n_rows_of(root) > most_small_rows ? r : kNoSlot;
        open_node({root, r, tree, slot, kNoSlot}, tile_rows, level, nodes, tiles);
    }
}

// A block per tile of the roots. Shared memory: a pair.
extern "C" __global__ void find_gradients(const Round* rounds, const Level* level, OpenNode* nodes,
                                          const Tile* tiles, const int64_t* positions,
                                          const bool* is_event, const float* weights,
                                          const float* margins, int32_t is_counting, Row* rows) {
    Pair* total = shared_memory;
    for (uint32_t t = blockIdx.x; t < level->n_tiles; t += gridDim.x) {
        const Tile tile = tiles[t];
        OpenNode& root = nodes[tile.node];
        const Round round = rounds[root.round];
        const uint32_t key = gradients_key(round, root.tree);
        if (threadIdx.x == 0) *total = 0;
        __syncthreads();  // the total is zero

        Pair sum = 0;
        for (int32_t i = tile.begin + threadIdx.x; i < tile.end; i += blockDim.x) {
            const int64_t at = round.start + i;
            const Halves halves = derivatives(error_of(margins[at], is_event[at]), is_event[at], weights[at],
                                              round.subsample, random_bits(key, i));
            const Pair pair = is_counting ? counting_pair(is_event[at]) : bit_cast<Pair>(halves);
            rows[at] = {pair, uint32_t(positions[at]), i};
            sum += pair;
        }
        add_to_shared(total, sum);
        __syncthreads();  // the total is whole
        if (threadIdx.x == 0) atomicAdd(reinterpret_cast<Count*>(&root.node.sum), Count(*total));
    }
}

// A block per tile and group of `at_once` features. Shared memory: their cells.
// The level's histograms must start as zeros.
extern "C" __global__ void sum_histograms(const Round* rounds, const Level* level,
                                          const OpenNode* nodes, const Tile* tiles, const Row* rows,
                                          const void* bins, int32_t is_wide, int32_t n_features,
                                          int32_t stride, int32_t at_once, uint64_t* histograms) {
    Pair* cells = shared_memory;
    const int32_t n_groups = (n_features - 1) / at_once + 1;
    for (int64_t item = blockIdx.x; item < int64_t(level->n_tiles) * n_groups; item += gridDim.x) {
        const Tile tile = tiles[item / n_groups];
        const OpenNode& open = nodes[tile.node];
        if (open.slot == kNoSlot || open.parent_slot != kNoSlot) continue;

        const int32_t first = int32_t(item % n_groups) * at_once;
        const int32_t n_chosen = n_features - first < at_once ? n_features - first : at_once;
        sum_in_shared({{bins, is_wide != 0}, n_features}, rows + rounds[open.round].start + tile.begin,
                      tile.end - tile.begin, [&](int32_t k) { return first + k; }, n_chosen, stride, cells);
        // Each thread zeroes the cells that it reads here, so the next item needs no barrier first.
        auto* sums = reinterpret_cast<Count*>(histograms) + (int64_t(open.slot) * n_features + first) * stride;
        for (int32_t i = threadIdx.x; i < n_chosen * stride; i += blockDim.x)
            if (cells[i]) atomicAdd(sums + i, Count(cells[i]));
    }
}

namespace {

// Leaves the best split in `search`, for the first thread. A thread scans each sampled feature.
__device__ void search_features(const Node& node, const Round& round, const Features& features,
                                const Matrix& matrix, const Row* rows, const Pair* kept, int32_t stride,
                                int32_t at_once, Search& search, Pair* cells) {
    if (threadIdx.x == 0) {
        search.scoring = scoring_of(node, round);
        search.sampler = {node.key, features.count, round.n_sampled};
        search.next_feature = 0;
    }
    for (int32_t n_left = round.n_sampled; n_left > 0; n_left -= at_once) {
        const int32_t n_chosen = n_left < at_once ? n_left : at_once;
        if (threadIdx.x == 0)
            for (int32_t k = 0; k < n_chosen; ++search.next_feature)
                if (takes(search.sampler, search.next_feature)) search.features[k++] = search.next_feature;
        if (kept) __syncthreads();  // the features are chosen, and the subtraction is done
        else sum_in_shared(matrix, rows + node.begin, n_rows_of(node),
                           [&](int32_t k) { return search.features[k]; }, n_chosen, stride, cells);

        if (const int32_t k = threadIdx.x; k < n_chosen) {
            const int32_t j = search.features[k];
            const Pair* histogram = kept ? kept + int64_t(j) * stride : cells + k * stride;
            const int32_t n_bins = features.n_bins[j];
            if (features.n_categories[j]) split_categories(j, histogram, n_bins, search.scoring, search.splits[k]);
            else search.splits[k] = split_numbers(j, histogram, n_bins, features.signs[j], search.scoring);
        }
        __syncthreads();  // each feature has its best split
        if (threadIdx.x == 0)
            for (int32_t k = 0; k < n_chosen; ++k)
                if (beats(search.splits[k], search.best)) search.best = search.splits[k];
    }
}

// Writes the node into its tree, which has `n_added` nodes beside its root.
__device__ void decide(OpenNode& open, const Split& split, const Round& round, const Features& features,
                       GrownNode* tree, uint32_t* n_added) {
    const Node node = open.node;
    if (!is_worth_making(split, node, round)) {
        tree[node.number] = as_leaf(node, round, open.tree);
        open.steps[0] = step_of(node, round);
        open.fate = Fate::kLeaf;
        return;
    }
    open.split = split;
    open.left = int32_t(1 + atomicAdd(n_added, 2u));
    tree[node.number] = as_split(node, round, split, open.left, features);
    const Children children = children_of(node, split, round, open.left);
    open.fate = are_leaves(children, round) ? Fate::kTwoLeaves : Fate::kDivided;
    if (open.fate == Fate::kDivided) return;
    tree[children.left.number] = as_leaf(children.left, round, open.tree);
    tree[children.right.number] = as_leaf(children.right, round, open.tree);
    open.steps[0] = step_of(children.left, round);
    open.steps[1] = step_of(children.right, round);
}

}  // namespace

// A block per node. Shared memory: a Search, then the cells of `at_once` features.
// `grown` has room for `n_held` trees of each round, with `most_nodes` in each.
extern "C" __launch_bounds__(256, 4) __global__ void find_splits(
    const Round* rounds, const Level* level, OpenNode* nodes, const Row* rows, const void* bins,
    int32_t is_wide, const int32_t* n_categories, const int32_t* n_bins, const int32_t* signs,
    const float* cuts, int32_t n_features, int32_t width, int32_t stride, int32_t at_once,
    const uint64_t* parent_histograms, uint64_t* histograms, int32_t n_held, int64_t most_nodes,
    GrownNode* grown, uint32_t* n_added) {
    Search& search = *reinterpret_cast<Search*>(shared_memory);
    Pair* cells = reinterpret_cast<Pair*>(&search + 1);
    const Features features{n_categories, n_bins, signs, cuts, n_features, width};
    const int64_t n_cells = int64_t(n_features) * stride;
    for (uint32_t n = blockIdx.x; n < level->n_nodes; n += gridDim.x) {
        OpenNode& open = nodes[n];
        const Round& round = rounds[open.round];
        Pair* kept = open.slot == kNoSlot ? nullptr : histograms + open.slot * n_cells;
        if (open.parent_slot != kNoSlot) {
            const Pair* parent = parent_histograms + open.parent_slot * n_cells;
            for (int64_t i = threadIdx.x; i < n_cells; i += blockDim.x) kept[i] = parent[i] - kept[i - n_cells];
        }
        if (threadIdx.x == 0) search.best = {};
        if (may_split(open.node, round))
            search_features(open.node, round, features, {{bins, is_wide != 0}, n_features},
                            rows + round.start, kept, stride, at_once, search, cells);
        const int64_t tree = int64_t(open.round) * n_held + open.tree % n_held;
        if (threadIdx.x == 0)
            decide(open, search.best, round, features, grown + tree * most_nodes, n_added + tree);
    }
}

// A block per tile, of at most 32 rows a thread. Shared memory: two 32-bit counts.
// Rows that have reached a leaf take its step. The others are divided, and the sides grow from the
// node's two ends, in an order that varies from run to run.
extern "C" __global__ void move_rows(const Round* rounds, const Level* level, OpenNode* nodes,
                                     const Tile* tiles, const Row* rows, const void* bins,
                                     int32_t is_wide, int32_t n_features, float* margins, Row* next_rows) {
    auto* places = reinterpret_cast<uint32_t*>(shared_memory);
    for (uint32_t t = blockIdx.x; t < level->n_tiles; t += gridDim.x) {
        const Tile tile = tiles[t];
        OpenNode& open = nodes[tile.node];
        const Fate fate = open.fate;
        const int64_t start = rounds[open.round].start;
        const int32_t first = tile.begin + threadIdx.x;

        uint32_t sides = 0, n_right = 0;  // a bit for each of this thread's rows
        if (fate != Fate::kLeaf && first < tile.end)
            with_bins({bins, is_wide != 0}, [&](const auto* typed) {
                const Split split = open.split;
                for (int32_t i = first, k = 0; i < tile.end; i += blockDim.x, ++k) {
                    const uint32_t bin = typed[int64_t(rows[start + i].position) * n_features + split.feature];
                    const uint32_t is_right = goes_right(split, bin);
                    sides |= is_right << k;
                    n_right += is_right;
                }
            });
        if (fate != Fate::kDivided) {
            for (int32_t i = first; i < tile.end; i += blockDim.x, sides >>= 1)
                margins[start + rows[start + i].number] += open.steps[sides & 1];
            continue;
        }

        if (threadIdx.x == 0) places[1] = 0;
        __syncthreads();  // the count is zero
        atomicAdd(&places[1], n_right);
        __syncthreads();  // the tile's rows that go right are counted
        if (threadIdx.x == 0) {
            const uint32_t to_right = places[1];
            places[0] = open.node.begin + atomicAdd(&open.n_moved[0], tile.end - tile.begin - to_right);
            places[1] = open.node.end - atomicAdd(&open.n_moved[1], to_right) - to_right;
        }
        __syncthreads();  // the tile has its places on both sides
        for (int32_t i = first; i < tile.end; i += blockDim.x, sides >>= 1) {
            // With one address in each branch, the compiler makes one addition for a whole warp.
            const uint32_t place = sides & 1 ? atomicAdd(&places[1], 1u) : atomicAdd(&places[0], 1u);
            next_rows[start + place] = rows[start + i];
        }
        __syncthreads();  // the places are taken
    }
}

// A thread per node.
extern "C" __global__ void open_children(const Round* rounds, const Level* level, const OpenNode* nodes,
                                         int32_t tile_rows, int32_t most_small_rows, Level* next_level,
                                         OpenNode* next_nodes, Tile* next_tiles) {
    for (int64_t n = thread_number(); n < level->n_nodes; n += thread_count()) {
        const OpenNode& parent = nodes[n];
        if (parent.fate != Fate::kDivided) continue;
        const Round& round = rounds[parent.round];
        Children children = children_of(parent.node, parent.split, round, parent.left);
        children.left.end = children.right.begin = parent.node.begin + parent.n_moved[0];
        const bool left_is_smaller = n_rows_of(children.left) <= n_rows_of(children.right);
        const Node smaller = left_is_smaller ? Node(children.left) : Node(children.right);
        const Node larger = left_is_smaller ? Node(children.right) : Node(children.left);

        auto keeps = [&](const Node& node) { return n_rows_of(node) > most_small_rows && may_split(node, round); };
        auto open = [&](const Node& node, int32_t slot, int32_t parent_slot) {
            open_node({node, parent.round, parent.tree, slot, parent_slot}, tile_rows, next_level,
                      next_nodes, next_tiles);
        };
        const bool is_summed = keeps(smaller) || keeps(larger);
        const int32_t slot = is_summed ? int32_t(atomicAdd(&next_level->n_slots, 2u)) : kNoSlot;
        open(smaller, slot, kNoSlot);
        if (keeps(larger)) open(larger, slot + 1, parent.slot);
        else open(larger, kNoSlot, kNoSlot);
    }
}

// A thread per tree, which it copies to `out` from its start on, unless that is negative.
extern "C" __global__ void gather_trees(const GrownNode* grown, int64_t most_nodes, const int64_t* starts,
                                        int64_t n_trees, GrownNode* out) {
    for (int64_t tree = thread_number(); tree < n_trees; tree += thread_count())
        if (starts[tree] >= 0) write_by_level(grown + tree * most_nodes, out + starts[tree]);
}
