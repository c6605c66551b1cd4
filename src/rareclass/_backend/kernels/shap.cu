// SHAP values, with a thread for each round and row. shap.hpp has the method.
//
// A warp's threads walk the same nodes, so they share each load and never part ways. `x` has a line
// of rows for each feature, and `out`, which starts at zero, has one for each feature and round.
#include "grid.cuh"
#include "shap.hpp"

using namespace rareclass;
using namespace rareclass::shap;

namespace {

struct Row {
    const int32_t* n_categories;
    const float* x;
    int64_t x_stride;
    float* out;
    int64_t out_stride;

    __device__ uint32_t key(int32_t feature) const {
        return key_of(x[feature * x_stride], n_categories[feature]);
    }
    __device__ bool side(const bool* sides, uint32_t code) const { return sides[code]; }
    __device__ void add(int32_t feature, float contribution) const {
        out[feature * out_stride] += contribution;
    }
};

}  // namespace

// The threads' stacks are in shared memory, unless the trees are so deep that `stacks` is given.
// A level has an odd number of words, so with an odd `n_levels` no two stacks share a bank.
extern "C" __global__ void shap_values(const float* x, int64_t n_rows, const int32_t* nodes,
                                       const bool* sides, const int32_t* walks,
                                       const int32_t* first_walk, const int32_t* n_categories,
                                       int32_t n_rounds, int32_t n_features, int32_t n_levels,
                                       bool has_stacks, float* stacks, float* out) {
    const Trees trees{reinterpret_cast<const Node*>(nodes), sides, reinterpret_cast<const Walk*>(walks),
                      first_walk, n_categories, n_rounds, n_features};
    Level<float>* stack = has_stacks
        ? reinterpret_cast<Level<float>*>(stacks) + thread_number() * n_levels
        : reinterpret_cast<Level<float>*>(shared_memory) + threadIdx.x * n_levels;

    const int64_t n_jobs = n_rounds * n_rows;
    for (int64_t job = thread_number(); job < n_jobs; job += thread_count()) {
        const int64_t round = job / n_rows;
        const Row row{n_categories, x + job % n_rows, n_rows, out + job, n_jobs};
        for (int32_t walk = first_walk[round]; walk < first_walk[round + 1]; ++walk)
            add_walk(trees, trees.walks[walk], row, stack);
    }
}
