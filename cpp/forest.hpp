// The packed forest that every engine is built from. rareclass/_packed/forest.py describes the arrays.
#pragma once

#include <cstdint>

namespace rareclass {

template <class T>
struct Span {
    const T* data;
    int64_t size;

    const T& operator[](int64_t i) const { return data[i]; }
    const T* begin() const { return data; }
    const T* end() const { return data + size; }
};

struct Forest {
    Span<int32_t> n_categories;     // per feature
    Span<int32_t> trees_per_round;  // per round
    Span<int32_t> nodes_per_tree;   // per tree
    Span<int32_t> feature, left, set_size;  // per node, as are the next two
    Span<float> value;
    Span<uint8_t> missing_right;
    Span<int32_t> categories;  // the nodes' sets, end to end
    int32_t n_averaged;        // see probability_of

    bool is_leaf(int64_t node) const { return feature[node] < 0; }
    bool is_categorical(int64_t node) const {
        return !is_leaf(node) && n_categories[feature[node]] > 0;
    }

    // Throws std::invalid_argument unless the arrays hold well-formed trees. The engines trust
    // a forest that passed, so all that their memory safety rests on is checked here.
    void validate() const;
};

}  // namespace rareclass
