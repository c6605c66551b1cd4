// The builds of the SIMD kernels, and which of them this processor runs.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "bitsliced_program.hpp"
#include "booster_lanes.hpp"
#include "linear_block.hpp"
#include "shap_lanes.hpp"
#include "track_lanes.hpp"

namespace rareclass {

struct InstructionSet {
    std::string name;
    const bitsliced::Kernel* scorer;
    int64_t least_rows;  // walking the trees is quicker for fewer rows than this
    const boosting::Kernel* booster;
    const linear::Kernel* linear;
    const shap::Kernel* shap;
    const history::Kernel* history;
};

// Slowest first.
inline const std::vector<InstructionSet>& instruction_sets() {
    static const auto sets = [] {
        std::vector<InstructionSet> found{
            {"baseline", &bitsliced::k_baseline, 80, &boosting::k_baseline, &linear::k_baseline,
             &shap::k_baseline, &history::k_baseline}};
#ifdef __x86_64__
        if (__builtin_cpu_supports("avx2"))
            found.push_back({"avx2", &bitsliced::k_avx2, 44, &boosting::k_avx2, &linear::k_avx2,
                             &shap::k_avx2, &history::k_avx2});
#ifdef EMULATE_AVX512
        const bool has_avx512 = __builtin_cpu_supports("avx2");
#else
        const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#endif
        if (has_avx512)
            found.push_back({"avx512", &bitsliced::k_avx512, 28, &boosting::k_avx512, &linear::k_avx512,
                             &shap::k_avx512, &history::k_avx512});
#endif
        return found;
    }();
    return sets;
}

inline const InstructionSet& instruction_set(const std::string& name) {
    for (const auto& isa : instruction_sets())
        if (isa.name == name) return isa;
    throw std::invalid_argument("this processor has no instruction set named " + name);
}

}  // namespace rareclass
