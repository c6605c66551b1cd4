#include "shap_lanes.hpp"

#include "lanes.hpp"

namespace rareclass::shap {
namespace {

// The rows that walk together. Both arrays have a vector for each feature.
struct Group {
    const Bits* keys;
    Floats* sums;

    Bits key(int32_t feature) const { return keys[feature]; }
    void add(int32_t feature, Floats contribution) const { sums[feature] += contribution; }
    Bits side(const bool* sides, Bits codes) const {
        Bits found{};
        UNROLL for (int lane = 0; lane < kLanes; ++lane) found[lane] = sides[codes[lane]];
        return found;
    }
};

// A template argument cannot carry the attribute that lets Floats alias other types.
using Lanes = float __attribute__((vector_size(sizeof(Floats))));

void explain_tile(const Trees& trees, const Rows& rows, int64_t first_row, int64_t n_rows,
                  int32_t n_levels, Scratch* scratch, float* out) {
    const int64_t n_features = trees.n_features;
    const int64_t n_vectors = (n_rows + kLanes - 1) / kLanes * n_features;
    auto* stack = reinterpret_cast<Level<Lanes>*>(scratch);
    Floats* sums = reinterpret_cast<Floats*>(stack + n_levels);
    Bits* keys = reinterpret_cast<Bits*>(sums + n_vectors);

    memset(keys, 0, n_vectors * sizeof(Bits));  // for spare lanes; 0 is a key of any feature
    for (int64_t feature = 0; feature < n_features; ++feature) {
        float values[kTileRows];
        read_values(rows, first_row, feature, rows.row_stride, n_rows, values);
        for (int64_t row = 0; row < n_rows; ++row)
            keys[row / kLanes * n_features + feature][row % kLanes] =
                key_of(values[row], trees.n_categories[feature]);
    }
    for (int32_t round = 0; round < trees.n_rounds; ++round) {
        memset(sums, 0, n_vectors * sizeof(Floats));
        for (int32_t walk = trees.first_walk[round]; walk < trees.first_walk[round + 1]; ++walk)
            for (int64_t first = 0; first < n_vectors; first += n_features)
                add_walk(trees, trees.walks[walk], Group{keys + first, sums + first}, stack);
        for (int64_t feature = 0; feature < n_features; ++feature) {
            float* line = out + (feature * trees.n_rounds + round) * rows.count + first_row;
            for (int64_t row = 0; row < n_rows; ++row)
                line[row] = sums[row / kLanes * n_features + feature][row % kLanes];
        }
    }
}

void values(const Trees& trees, const Rows& rows, int32_t n_levels, Scratch* scratch, float* out) {
    for (int64_t first = 0; first < rows.count; first += kTileRows) {
        const int64_t n_rows = rows.count - first < kTileRows ? rows.count - first : kTileRows;
        explain_tile(trees, rows, first, n_rows, n_levels, scratch, out);
    }
}

}  // namespace

const Kernel RARECLASS_KERNEL{values};

}  // namespace rareclass::shap
