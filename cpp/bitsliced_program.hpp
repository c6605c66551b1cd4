// The fused engine's program: what bitsliced.cpp compiles and bitsliced_block.cpp runs.
//
// The engine works on *masks*: one bit for each row of a block, so that one vector instruction
// takes a split for hundreds of rows.
//
// 1. Conditions. Rounds share their quantile cuts, so 80,000 splits ask only a couple of thousand
//    different questions. Each is answered once per block, as the mask of rows that go right. A
//    categorical split is the union of its categories' masks.
//
// 2. Trees. Number a tree's leaves from left to right, and let G[k] be the mask of rows whose leaf
//    is k or later: G[0] is every row and G[n_leaves] none. For a split over leaves [a, c) whose
//    right child starts at b,
//
//        G[b] = G[c] | (G[a] & condition)
//
//    so, parents first, a tree costs one such step per split, and no branch. A step waits for its
//    parent's result, so a few trees form a *batch* that advances a level at a time.
//
// 3. Leaves. G is a thermometer code. Bit j of the leaf's Gray code is the XOR of the G[k] whose k
//    has j trailing zeros: one more XOR per leaf. Transposing those bit planes gives a byte per
//    row, which picks the leaf's value by an in-register shuffle.
//
// Limits: kMaxLeaves leaves in a tree and kMaxMasks masks. Other forests take walk.hpp.
//
// Only plain data lives here. An inline function from the standard library, compiled with AVX-512
// in one build of the block kernel, could be the copy that the linker keeps for all of them.
#pragma once

#include "rows.hpp"

namespace rareclass::bitsliced {

constexpr int kBlockRows = 512;
constexpr int kMaxLeaves = 256;
constexpr int kMaxMasks = 1 << 16;
constexpr int kPageLeaves = 16;  // a tree's leaf table is padded to whole pages

struct alignas(64) Mask {
    uint32_t words[kBlockRows / 32];
};

// The mask table starts with one mask per categorical split of the current batch. Then, for each
// feature in use, come the masks of its cuts, or of its categories and its missing rows.
constexpr int kFirstFeatureMask = kMaxLeaves;

struct Feature {
    int32_t column, n_categories, n_cuts;
};

struct Cut {  // sorted by threshold within a feature
    float threshold;
    bool missing_right;
};

struct Step {  // G[b] = G[c] | (G[a] & masks[condition]), with a, b and c in units of 8 bytes
    uint16_t a, b, c, condition;
};
constexpr int kStepScale = sizeof(Mask) / 8;  // what x86 addressing scales for free

// A batch's trees lie end to end in G, each in whole pages, and these two masks follow them.
constexpr int kEveryRow = kMaxLeaves, kNoRow = kMaxLeaves + 1;

struct Batch {
    uint16_t n_steps, n_unions;
    uint8_t n_trees, n_pages[kMaxLeaves / kPageLeaves];  // of each tree
    bool ends_round;
};

struct alignas(64) Page {
    float values[kPageLeaves];
};

// Where leaf k is in its tree's table: pages in order, Gray code within a page.
static constexpr int leaf_position(int k) { return k ^ (k >> 1 & (kPageLeaves - 1)); }

struct Program {
    const Feature* features;
    const Cut* cuts;
    const Batch* batches;
    const uint16_t* unions;  // for each: its size, then its masks
    const Step* steps;
    const Page* pages;
    int64_t n_features, n_batches, n_rounds;
    int32_t n_averaged;
};

// One build of bitsliced_block.cpp.
struct Kernel {
    // Rearranges a page into the form that this instruction set looks up.
    void (*prepare_page)(Page& page);
    // Scores up to kBlockRows rows from `begin` on. `masks` is scratch space.
    void (*score_block)(const Program& program, const Rows& rows, int64_t begin, Mask* masks,
                        float* out);
};

extern const Kernel k_baseline, k_avx2, k_avx512;

}  // namespace rareclass::bitsliced
