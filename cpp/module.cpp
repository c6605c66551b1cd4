// Python bindings. Every kernel runs on the calling thread with the GIL released;
// rareclass/_backend/cpu.py spreads the work over threads.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "bitsliced.hpp"
#include "calibration.hpp"
#include "sweep.hpp"
#include "walk.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace rareclass {
namespace {

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;

// An array that `owner` holds, and keeps alive.
template <class T>
Span<T> member(nb::handle owner, const char* name) {
    const auto array = nb::cast<Vector<const T>>(owner.attr(name), false);
    return {array.data(), int64_t(array.size())};
}

void require(bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
}

// Calls use() with a view of a rareclass._forest.Forest that has passed its checks.
template <class Use>
void with_forest(nb::handle source, Use use) {
    auto ints = [&](const char* name) { return member<int32_t>(source, name); };
    const Forest forest{ints("n_categories"),
                        ints("trees_per_round"),
                        ints("nodes_per_tree"),
                        ints("feature"),
                        ints("left"),
                        ints("set_size"),
                        member<float>(source, "value"),
                        member<uint8_t>(source, "missing_right"),
                        ints("categories")};
    nb::gil_scoped_release release;
    forest.validate();
    use(forest);
}

const bitsliced::InstructionSet& instruction_set(const std::string& name) {
    for (const auto& isa : bitsliced::instruction_sets())
        if (isa.name == name) return isa;
    throw std::invalid_argument("this processor has no instruction set named " + name);
}

struct Scorer {
    Scorer(const Forest& forest, const std::optional<std::string>& isa)
        : n_features(forest.n_categories.size),
          walk(forest),
          fused(isa ? bitsliced::Engine::compile(forest, instruction_set(*isa)) : nullptr) {}

    void score(const Matrix& x, const Vector<float>& out) const {
        const bool is_double = x.dtype() == nb::dtype<double>();
        require(is_double || x.dtype() == nb::dtype<float>(), "x must be float32 or float64");
        require(x.shape(1) == n_features, "x has the wrong number of columns");
        require(x.shape(0) == out.size(), "x and out differ in length");
        const Rows rows{x.data(), is_double, int64_t(x.shape(0)), x.stride(0), x.stride(1)};
        nb::gil_scoped_release release;
        walk.score(rows, fused ? fused->score(rows, out.data()) : 0, out.data());
    }

    size_t n_features;
    Walk walk;
    std::unique_ptr<bitsliced::Engine> fused;
};

// `source` is a rareclass._backend.gaps.GapTable.
template <class Score, class Sum>
void bin_negatives(nb::handle source, const Vector<const Score>& scores,
                   const Vector<const bool>& is_event,
                   const std::optional<Vector<const Sum>>& weights, const Vector<Sum>& bins) {
    const auto keys = member<uint64_t>(source, "keys");
    const GapTable table{keys.data, member<uint32_t>(source, "ranges").data,
                         member<uint32_t>(source, "edges_below").data, uint32_t(bins.size())};
    require(int64_t(bins.size()) == 2 * (keys.size - kPaddingKeys) + 1, "bins has the wrong length");
    require(is_event.size() == scores.size() && (!weights || weights->size() == scores.size()),
            "scores, is_event and weights differ in length");
    nb::gil_scoped_release release;
    add_negatives(table, scores.data(), reinterpret_cast<const uint8_t*>(is_event.data()),
                  weights ? weights->data() : nullptr, scores.size(), bins.data());
}

template <class Score, class Sum>
void def_bin_negatives(nb::module_& m) {
    m.def("bin_negatives", &bin_negatives<Score, Sum>, "table"_a, "scores"_a.noconvert(),
          "is_event"_a.noconvert(), "weights"_a.noconvert().none(), "bins"_a.noconvert());
}

void calibrate_all(const Vector<const float>& scores, double slope, double intercept,
                   const Vector<double>& out) {
    require(scores.size() == out.size(), "scores and out differ in length");
    nb::gil_scoped_release release;
    std::transform(scores.data(), scores.data() + scores.size(), out.data(),
                   [=](float score) { return calibrated(score, slope, intercept); });
}

}  // namespace
}  // namespace rareclass

NB_MODULE(_kernels, m) {
    using namespace rareclass;

    m.attr("BLOCK_ROWS") = bitsliced::kBlockRows;
    m.attr("LARGEST_VALUE") = kLargestValue;
    m.attr("MAX_CATEGORIES") = kMaxCategories;

    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const auto& isa : bitsliced::instruction_sets()) names.push_back(isa.name);
        return names;
    });
    m.def("validate_forest", [](nb::handle forest) { with_forest(forest, [](const Forest&) {}); });

    nb::class_<Scorer>(m, "Scorer")
        .def("__init__",
             [](Scorer* self, nb::handle source, const std::optional<std::string>& isa) {
                 with_forest(source, [&](const Forest& forest) { new (self) Scorer(forest, isa); });
             },
             "forest"_a, "instruction_set"_a.none())
        .def_prop_ro("is_fused", [](const Scorer& self) { return bool(self.fused); })
        .def("score", &Scorer::score, "x"_a.noconvert(), "out"_a.noconvert());

    m.def("calibrate", &calibrate_all, "scores"_a.noconvert(), "slope"_a, "intercept"_a,
          "out"_a.noconvert());
    def_bin_negatives<float, int64_t>(m);
    def_bin_negatives<float, double>(m);
    def_bin_negatives<double, int64_t>(m);
    def_bin_negatives<double, double>(m);
}
