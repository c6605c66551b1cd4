// What the kernels of boost.cu hand to one another. ../cuda_booster.py knows only the sizes.
#pragma once

#include "boost_tree.hpp"
#include "grid.cuh"

namespace rareclass::boosting {

// A node's rows lie together, and carry their pairs along, so that only the bins are gathered.
struct alignas(16) Row {
    Pair pair;
    uint32_t position;  // in the bins
    int32_t number;     // in its round
};

enum class Fate : int32_t { kLeaf, kTwoLeaves, kDivided };
constexpr int32_t kNoSlot = -1;

struct OpenNode {
    Node node;
    int32_t round, tree;
    int32_t slot;         // of its histograms among the level's, if it keeps any
    int32_t parent_slot;  // if they are what is left of the parent's, less those in the slot before

    // Once its split is found
    Split split;
    Fate fate;
    int32_t left;         // its child's number
    float steps[2];       // for the rows on each side, unless they are divided
    uint32_t n_moved[2];  // to each side, if they are
};

struct Tile {  // some of a node's rows, for one block
    int32_t node, begin, end;
};

struct Level {  // the lengths of its lists
    uint32_t n_nodes, n_tiles, n_slots;
};

constexpr int kMostAtOnce = 64;  // features, in shared memory

struct Search {  // in shared memory, before the cells
    Split best, splits[kMostAtOnce];
    int32_t features[kMostAtOnce];
    Scoring scoring;
    Sampler sampler;
    int32_t next_feature;  // for the sampler
};

static_assert(sizeof(Row) == 16 && sizeof(OpenNode) == 128 && sizeof(Tile) == 12 && sizeof(Level) == 12 &&
              sizeof(Search) == 3432);

PORTABLE int32_t n_rows_of(const Node& node) { return node.end - node.begin; }

// Lists a node and its tiles. Their places vary from run to run, and no result depends on them.
PORTABLE void open_node(const OpenNode& opened, int32_t tile_rows, Level* level, OpenNode* nodes,
                        Tile* tiles) {
    const auto place = int32_t(atomicAdd(&level->n_nodes, 1u));
    nodes[place] = opened;
    const int32_t end = opened.node.end;
    Tile* tile = tiles + atomicAdd(&level->n_tiles, uint32_t(n_rows_of(opened.node) - 1) / tile_rows + 1);
    for (int32_t begin = opened.node.begin; begin < end; begin += tile_rows)
        *tile++ = {place, begin, begin + tile_rows < end ? begin + tile_rows : end};
}

// Shared memory adds 32 bits natively, but not 64. No sum carries from one half into the other.
// Neighbouring threads begin with different halves, so that they use all the banks.
PORTABLE void add_to_shared(Pair* cell, Pair pair) {
    auto* halves = reinterpret_cast<uint32_t*>(cell);
    const uint32_t first = threadIdx.x & 1;
    atomicAdd(halves + first, uint32_t(first ? gradient(pair) : hessian(pair)));
    atomicAdd(halves + (1 - first), uint32_t(first ? hessian(pair) : gradient(pair)));
}

struct Matrix {
    Bins bins;  // row-major
    int32_t n_features;
};

// Sums the histograms of `n_chosen` features, each `stride` cells long, in shared memory.
// Neighbouring threads take the features of one row, so they read one line of bins.
template <class Chosen>
PORTABLE void sum_in_shared(const Matrix& matrix, const Row* rows, int32_t n_rows, Chosen chosen,
                            int32_t n_chosen, int32_t stride, Pair* cells) {
    for (int32_t i = threadIdx.x; i < n_chosen * stride; i += blockDim.x) cells[i] = 0;
    __syncthreads();  // the cells are zero, and the features are chosen
    const int32_t at_once = blockDim.x / n_chosen;
    const int32_t first = threadIdx.x / n_chosen;
    const int32_t own = threadIdx.x % n_chosen;
    with_bins(matrix.bins, [&](const auto* bins) {
        if (first == at_once) return;  // the threads that are left over
        const auto* column = bins + chosen(own);
#pragma unroll 4
        for (int32_t i = first; i < n_rows; i += at_once) {
            const Row row = rows[i];
            add_to_shared(cells + own * stride + column[int64_t(row.position) * matrix.n_features], row.pair);
        }
    });
    __syncthreads();  // the cells have their sums
}

}  // namespace rareclass::boosting
