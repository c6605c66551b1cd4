// Python bindings of the kernels that survey trees and score linear rounds. The arguments are the
// tuples of rareclass/_packed/surveyed.py and linear.py, which are built consistently.
#include <algorithm>
#include <vector>

#include "bindings.hpp"
#include "instruction_sets.hpp"
#include "survey.hpp"

namespace rareclass {
namespace {

using DenseMatrix = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Rows go down a tree together, a level at a time, so that their loads overlap.
void survey_splits(nb::handle source, const DenseMatrix& x, const Vector<float>& nearest,
                   const Vector<bool>& saw_missing) {
    constexpr int64_t kRowsTogether = 64;
    const auto n_categories = member<int32_t>(source, "n_categories");
    const auto feature = member<int32_t>(source, "feature");
    const auto roots = member<int64_t>(source, "roots");
    const surveying::Nodes nodes{n_categories.data,
                                 feature.data,
                                 member<int32_t>(source, "left").data,
                                 member<float>(source, "value").data,
                                 member<uint8_t>(source, "missing_right").data,
                                 member<int64_t>(source, "first_side").data,
                                 member<bool>(source, "sides").data};
    const surveying::Findings found{nearest.data(), saw_missing.data()};
    const int64_t n_rows = x.shape(0), n_features = x.shape(1);
    require(n_features == n_categories.size, "x has the wrong number of columns");
    require(int64_t(saw_missing.size()) == feature.size && nearest.size() == 2 * saw_missing.size(),
            "the findings do not fit the nodes");

    nb::gil_scoped_release release;
    for (int64_t first = 0; first < n_rows; first += kRowsTogether) {
        const int64_t n = std::min(kRowsTogether, n_rows - first);
        const float* rows = x.data() + first * n_features;
        for (int64_t root : roots) {
            int64_t at[kRowsTogether];
            std::fill_n(at, n, root);
            for (bool is_moving = true; is_moving;) {
                is_moving = false;
                for (int64_t i = 0; i < n; ++i) {
                    at[i] = surveying::descend(nodes, root, at[i], rows + i * n_features, found);
                    is_moving |= feature[at[i]] >= 0;
                }
            }
        }
    }
}

void score_linear(nb::handle source, const Matrix& x, const Vector<float>& out, const std::string& isa) {
    const auto n_categories = member<int32_t>(source, "n_categories");
    const auto intercepts = member<double>(source, "intercepts");
    const linear::Rounds rounds{n_categories.data,
                                member<int32_t>(source, "first_category").data,
                                intercepts.data,
                                member<double>(source, "slopes").data,
                                member<double>(source, "if_missing").data,
                                member<double>(source, "levels").data,
                                n_categories.size,
                                intercepts.size};
    const Rows rows = rows_of(x, rounds.n_features);
    const linear::Kernel& kernel = *instruction_set(isa).linear;
    require(x.shape(0) == out.size(), "x and out differ in length");

    nb::gil_scoped_release release;
    std::vector<linear::Margins> margins(rounds.n_rounds);
    for (int64_t begin = 0; begin < rows.count; begin += linear::kBlockRows)
        kernel.score_block(rounds, rows, begin, margins.data(), out.data());
}

}  // namespace

void bind_rounds(nb::module_& m) {
    m.def("survey_splits", &survey_splits, "nodes"_a, "x"_a.noconvert(), "nearest"_a.noconvert(),
          "saw_missing"_a.noconvert());
    m.def("score_linear", &score_linear, "rounds"_a, "x"_a.noconvert(), "out"_a.noconvert(),
          "instruction_set"_a);
}

}  // namespace rareclass
