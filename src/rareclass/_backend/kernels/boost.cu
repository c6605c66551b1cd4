// The native booster: a block for each round, which grows all its trees in one launch.
//
// A node's histograms are summed in shared memory, for only the features that it sampled, and as
// many at a time as fit. A thread then scans each. That is about as much work as subtracting
// siblings would leave, and it keeps nothing between nodes, so many blocks fit on a multiprocessor.
#include "boost_tree.hpp"
#include "grid.cuh"

using namespace rareclass;
using namespace rareclass::boosting;

namespace {

constexpr int kMostAtOnce = 64;  // features

struct Shared {
    Node waiting[kMostWaiting];
    Split splits[kMostAtOnce];
    Count total;
    uint32_t n_moved[2];  // to the left and to the right
    Pair cells[1];        // as many as the launch has room for
};
static_assert(sizeof(Shared) <= 4096, "../cuda_booster.py reserves this much");

struct Sampled {
    int32_t feature, first_cell;
};

struct Block {
    Features features;
    Settings settings;
    Penalty penalty;
    const uint16_t* bins;
    int32_t n_rows, n_cells;
    // This round's part of each array.
    const int64_t* rows;
    const bool* is_event;
    const float* weights;
    float* margins;
    Pair* pairs;
    int32_t* orders;
    Sampled* sampled;
    Shared* shared;
    Node* waiting;

    __device__ bool is_leader() const { return threadIdx.x == 0; }
    __device__ int32_t* order(int32_t depth) const { return orders + depth % 2 * n_rows; }
    __device__ uint32_t bin(int32_t row, int32_t feature) const {
        return bins[rows[row] * features.count + feature];
    }

    __device__ Pair start_tree(uint32_t key) {
        if (is_leader()) shared->total = 0;
        __syncthreads();  // the total is zero
        Pair sum = 0;
        for (int32_t i = threadIdx.x; i < n_rows; i += blockDim.x) {
            const uint32_t random = random_bits(key, i);
            sum += pairs[i] = pair_of(margins[i], is_event[i], weights[i], settings.subsample, random);
            orders[i] = i;
        }
        atomicAdd(&shared->total, Count(sum));
        __syncthreads();  // the total is whole
        return shared->total;
    }

    // Neighbouring threads take the features of one row, so they read one line and add to
    // different cells. Shared memory adds 32 bits natively, but not 64.
    __device__ void sum_histograms(const Node& node, const Sampled* group, int32_t size) {
        const int32_t origin = group[0].first_cell, n_used = group[size].first_cell - origin;
        for (int32_t i = threadIdx.x; i < n_used; i += blockDim.x) shared->cells[i] = 0;
        __syncthreads();  // the cells are zero
        const int32_t at_once = blockDim.x / size, place = threadIdx.x / size;
        const Sampled mine = group[threadIdx.x % size];
        auto* halves = reinterpret_cast<uint32_t*>(shared->cells + mine.first_cell - origin);
        for (int32_t i = node.begin + place; place < at_once && i < node.end; i += at_once) {
            const int32_t row = order(node.depth)[i];
            const Pair pair = pairs[row];
            uint32_t* cell = halves + 2 * bin(row, mine.feature);
            atomicAdd(cell, uint32_t(hessian(pair)));
            atomicAdd(cell + 1, uint32_t(gradient(pair)));
        }
        __syncthreads();  // the cells have their sums
    }

    __device__ Split best_split(const Node& node, uint32_t key) {
        if (is_leader()) {
            int32_t n = 0, cell = 0;
            sample_features(features.count, settings.n_sampled, key, [&](int32_t j, bool is_taken) {
                if (!is_taken) return;
                sampled[n++] = {j, cell};
                cell += features.n_bins[j];
            });
            sampled[n] = {0, cell};
        }
        __syncthreads();  // the features are chosen

        Split best{};
        const Sampled* end = sampled + settings.n_sampled;
        for (const Sampled* group = sampled; group < end;) {
            int32_t size = 1;
            while (size < kMostAtOnce && group + size < end &&
                   group[size + 1].first_cell - group->first_cell <= n_cells)
                ++size;
            sum_histograms(node, group, size);
            if (int32_t(threadIdx.x) < size) {
                const int32_t j = group[threadIdx.x].feature;
                const Pair* cells = shared->cells + group[threadIdx.x].first_cell - group->first_cell;
                const int32_t n_bins = features.n_bins[j];
                shared->splits[threadIdx.x] = features.n_categories[j]
                                                  ? split_categories(j, cells, n_bins, node.sum, penalty)
                                                  : split_numbers(j, cells, n_bins, node.sum, penalty);
            }
            __syncthreads();  // each feature has its best split
            for (int32_t i = 0; i < size; ++i)
                if (beats(shared->splits[i], best)) best = shared->splits[i];
            group += size;
        }
        return best;
    }

    // The order within each side varies from run to run. No sum depends on it.
    __device__ int32_t partition(const Node& node, const Split& split) {
        if (threadIdx.x < 2) shared->n_moved[threadIdx.x] = 0;
        __syncthreads();  // the counts are zero
        for (int32_t i = node.begin + threadIdx.x; i < node.end; i += blockDim.x) {
            const int32_t row = order(node.depth)[i];
            int32_t* next = order(node.depth + 1);
            if (goes_right(split, bin(row, split.feature)))
                next[node.end - 1 - atomicAdd(&shared->n_moved[1], 1u)] = row;
            else
                next[node.begin + atomicAdd(&shared->n_moved[0], 1u)] = row;
        }
        __syncthreads();  // the rows have moved
        return node.begin + shared->n_moved[0];
    }

    __device__ void descend(const Node&, const Node&) {}

    __device__ void add_leaf(const Node& node, float value) {
        for (int32_t i = node.begin + threadIdx.x; i < node.end; i += blockDim.x)
            margins[order(node.depth)[i]] += value;
        __syncthreads();  // the margins are added, and the waiting nodes are written
    }
};

}  // namespace

// A thread per value of a row-major matrix.
extern "C" __global__ void bin_values(const float* x, int64_t n_values, const int32_t* n_categories,
                                      const float* cuts, int32_t n_features, int32_t width,
                                      uint16_t* bins) {
    const int64_t i = thread_number(), j = i % n_features;
    if (i >= n_values) return;
    const float value = clamp_value(x[i]);
    int32_t below = 0;
    for (int32_t step = width / 2; step; step /= 2)
        if (cuts[j * width + below + step - 1] <= value) below += step;
    bins[i] = bin_of(value, below, n_categories[j]);
}

// Shared memory: 4 KiB, then n_cells pairs, which must hold any one feature's bins.
// Scratch space: a pair and two positions for each row, and n_sampled + 1 `Sampled` for each round.
// A round's new trees lie end to end in its `capacity` nodes of the output.
extern "C" __global__ void grow_trees(
    const int32_t* n_categories, const int32_t* n_bins, const float* cuts, int32_t n_features,
    int32_t width, int32_t max_depth, int32_t n_sampled, float learning_rate, float reg_lambda,
    float gamma, float subsample, const uint16_t* bins, const int64_t* starts, const int64_t* rows,
    const bool* is_event, const float* weights, float* margins, const float* steps,
    const float* base_margins, const int32_t* least_hessians, const uint32_t* seeds,
    uint64_t* pairs, int32_t* orders, int32_t* sampled, int32_t n_cells, int32_t first_tree,
    int32_t n_trees, int64_t capacity, int32_t* nodes_per_tree, int32_t* feature, int32_t* left,
    float* value, float* cover, float* gain, uint8_t* missing_right, uint64_t* listed,
    float* least_cut, float* most_cut, bool* saw_missing) {
    const int64_t r = blockIdx.x, start = starts[r];
    const auto n_rows = int32_t(starts[r + 1] - start);
    const Features features{n_categories, n_bins, cuts, n_features, width};
    const Settings settings{max_depth, n_sampled, learning_rate, reg_lambda, gamma, subsample};
    const Round round{steps[r], base_margins[r], least_hessians[r], seeds[r]};
    const Trees out{feature, left, value, cover, gain, missing_right, reinterpret_cast<Listed*>(listed),
                    least_cut, most_cut, saw_missing};
    Shared* shared = reinterpret_cast<Shared*>(shared_memory);
    Block block{features, settings, penalty_of(settings, round), bins, n_rows, n_cells,
                rows + start, is_event + start, weights + start, margins + start, pairs + start,
                orders + 2 * start, reinterpret_cast<Sampled*>(sampled) + r * (n_sampled + 1),
                shared, shared->waiting};

    int64_t root = r * capacity;
    for (int32_t t = 0; t < n_trees; ++t) {
        const int32_t size = grow_tree(block, features, settings, round, first_tree + t, n_rows, out, root);
        if (block.is_leader()) nodes_per_tree[r * n_trees + t] = size;
        root += size;
    }
}
