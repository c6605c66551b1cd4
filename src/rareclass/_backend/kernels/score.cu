// Every round's trees, the link and the mean in one kernel, with a thread per row.
// rules.hpp gives the rules; ../cuda_scorer.py lays out the arrays.
//
// CuPy compiles with -ftz=true, under which float32 comparisons take subnormals for zero. So
// values are compared as integer *keys* that have their order, with 0 for missing.
#include "grid.cuh"
#include "rules.hpp"

using namespace rareclass;

namespace {

constexpr uint32_t kSign = 0x80000000u, kInfinity = 0x7f800000u;

__device__ uint32_t key_of(uint32_t bits) {
    const uint32_t size = bits & ~kSign;
    return bits & kSign ? kSign - size : kSign + size;
}

struct Matrix {
    const void* data;
    bool is_double;
    int64_t row_stride, column_stride;

    // The float32 bits of an element.
    __device__ uint32_t bits(int64_t row, int32_t column) const {
        const int64_t at = row * row_stride + column * column_stride;
        if (!is_double) return static_cast<const uint32_t*>(data)[at];
        const double x = static_cast<const double*>(data)[at], size = x < 0 ? -x : x;
        if (!(size < 0x1p-126)) return bit_cast<uint32_t>(float(x));
        // The conversion would flush this to zero. Adding 2^52 rounds to a whole number of steps.
        return (x < 0 ? kSign : 0) | uint32_t(bit_cast<uint64_t>(size * 0x1p149 + 0x1p52));
    }

    // A number's key, or a category's code.
    __device__ uint32_t key(int64_t row, int32_t column, int32_t n_categories) const {
        const uint32_t x = bits(row, column), size = x & ~kSign;
        if (n_categories) return x > kSign ? n_categories : category_of(bit_cast<float>(x), n_categories);
        const uint32_t largest = bit_cast<uint32_t>(kLargestValue);
        return size > kInfinity ? 0 : key_of((x & kSign) | (size < largest ? size : largest));
    }
};

__device__ uint32_t in_set(const uint32_t* set, uint32_t code) {
    return set[code / 32] >> code % 32 & 1;
}

// The fused kernel keeps each thread's keys in shared memory, and stages the trees there a batch at
// a time, so that a step costs two shared loads. A thread advances a group of trees together.
//
// A row goes right if key - missing_right > value. The subtraction wraps a missing key round to the
// top, and the threshold allows for it. A leaf tests slot 0, which holds key 0, so it never goes
// right, and it is its own left child.
constexpr int kTogether = 4;

struct alignas(8) Node {
    uint32_t value;  // a threshold, a leaf's bits, or where a set starts
    uint32_t links;  // bit 0: missing_right; 1: has a set; 3-15: the left child; 16-31: the slot
};

struct Group {
    int32_t root[kTogether];  // within the batch; spare places repeat the last tree
    int32_t n_trees, depth, ends_round;
};

struct Batch {  // it ends where the next one starts
    int32_t first_node, first_group;
};

template <bool HasSets>
__device__ float add_leaves(const Group& group, const Node* nodes, const uint32_t* keys,
                            const uint32_t* sets, float margin) {
    Node at[kTogether];
#pragma unroll
    for (int t = 0; t < kTogether; ++t) at[t] = nodes[group.root[t]];
    for (int32_t step = group.depth; step > 0; --step) {
#pragma unroll
        for (int t = 0; t < kTogether; ++t) {
            const uint32_t links = at[t].links, key = keys[(links >> 16) * blockDim.x];
            uint32_t right = key - (links & 1) > at[t].value;
            if (HasSets && links & 2) right = in_set(sets + at[t].value, key);
            at[t] = nodes[((links & 0xffff) >> 3) + right];
        }
    }
#pragma unroll
    for (int t = 0; t < kTogether; ++t)
        if (t < group.n_trees) margin += bit_cast<float>(at[t].value);
    return margin;
}

}  // namespace

// Shared memory: batch_nodes nodes, then (1 + n_columns) keys per thread, slot by slot.
// `columns` lists the features in use; the key of columns[j] is in slot j + 1.
extern "C" __global__ void score_fused(const void* x, int32_t is_double, int64_t n_rows,
                                       int64_t row_stride, int64_t column_stride,
                                       const int32_t* n_categories, const uint32_t* sets,
                                       int32_t n_rounds, const int32_t* columns, int32_t n_columns,
                                       const uint32_t* nodes, const int32_t* groups,
                                       const int32_t* batches, int32_t n_batches,
                                       int32_t batch_nodes, int32_t has_sets, int32_t n_averaged,
                                       float* out) {
    Node* staged = reinterpret_cast<Node*>(shared_memory);
    uint32_t* keys = reinterpret_cast<uint32_t*>(staged + batch_nodes) + threadIdx.x;

    // Threads past the end score the last row again, since all must reach the barriers.
    const Matrix matrix{x, is_double != 0, row_stride, column_stride};
    const int64_t row = thread_number() < n_rows ? thread_number() : n_rows - 1;
    keys[0] = 0;
    for (int32_t j = 0; j < n_columns; ++j)
        keys[(j + 1) * blockDim.x] = matrix.key(row, columns[j], n_categories[columns[j]]);

    float margin = 0;
    double sum = 0;
    for (int32_t b = 0; b < n_batches; ++b) {
        const Batch* batch = reinterpret_cast<const Batch*>(batches) + b;
        const Node* source = reinterpret_cast<const Node*>(nodes) + batch[0].first_node;
        const int32_t n_nodes = batch[1].first_node - batch[0].first_node;
        for (int32_t i = threadIdx.x; i < n_nodes; i += blockDim.x) staged[i] = source[i];
        __syncthreads();  // the batch is staged

        for (int32_t g = batch[0].first_group; g < batch[1].first_group; ++g) {
            const Group group = reinterpret_cast<const Group*>(groups)[g];
            margin = has_sets ? add_leaves<true>(group, staged, keys, sets, margin)
                              : add_leaves<false>(group, staged, keys, sets, margin);
            if (group.ends_round) {
                sum += probability_of(margin, n_averaged);
                margin = 0;
            }
        }
        __syncthreads();  // every thread is done with it
    }
    if (thread_number() < n_rows) out[row] = float(sum / n_rounds);
}

// For any forest: walks the packed arrays where they lie. `value` holds the bits of a threshold or
// a leaf, or where a set starts.
extern "C" __global__ void score_walk(const void* x, int32_t is_double, int64_t n_rows,
                                      int64_t row_stride, int64_t column_stride,
                                      const int32_t* n_categories, const uint32_t* sets,
                                      int32_t n_rounds, const int32_t* trees_per_round,
                                      const int32_t* nodes_per_tree, const int32_t* feature,
                                      const int32_t* left, const uint32_t* value,
                                      const uint8_t* missing_right, int32_t n_averaged, float* out) {
    const Matrix matrix{x, is_double != 0, row_stride, column_stride};
    const int64_t row = thread_number();
    if (row >= n_rows) return;

    double sum = 0;
    int32_t root = 0;
    for (int32_t round = 0; round < n_rounds; ++round) {
        float margin = 0;
        for (int32_t t = trees_per_round[round]; t > 0; --t, root += *nodes_per_tree++) {
            int32_t node = root;
            for (int32_t column; (column = feature[node]) >= 0;) {
                const uint32_t key = matrix.key(row, column, n_categories[column]);
                const uint32_t right = n_categories[column] ? in_set(sets + value[node], key)
                                       : key == 0           ? missing_right[node]
                                                            : key >= key_of(value[node]);
                node = root + left[node] + right;
            }
            margin += bit_cast<float>(value[node]);
        }
        sum += probability_of(margin, n_averaged);
    }
    out[row] = float(sum / n_rounds);
}
