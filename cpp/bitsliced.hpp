// The fused engine: compiles a forest to the program of bitsliced_program.hpp, and runs it.
#pragma once

#include <memory>
#include <vector>

#include "forest.hpp"
#include "instruction_sets.hpp"

namespace rareclass::bitsliced {

class Engine {
public:
    // Returns null if the forest is past the engine's limits.
    static std::unique_ptr<Engine> compile(const Forest& forest, const InstructionSet& isa);

    // Scores the rows that are worth a block, from the first on, and returns how many they are.
    int64_t score(const Rows& rows, float* out) const;

private:
    friend class Compiler;
    explicit Engine(const InstructionSet& isa) : isa_(isa) {}

    const InstructionSet& isa_;
    std::vector<Feature> features_;
    std::vector<Cut> cuts_;
    std::vector<Batch> batches_;
    std::vector<uint16_t> unions_;
    std::vector<Step> steps_;
    std::vector<Page> pages_;
    int64_t n_masks_ = kFirstFeatureMask, n_rounds_ = 0;
    int32_t n_averaged_ = 0;
};

}  // namespace rareclass::bitsliced
