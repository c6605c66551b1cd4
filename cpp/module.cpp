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
#include "gaps.hpp"
#include "walk.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace rareclass {
namespace {

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;

template <class T>
Span<T> span(const Vector<const T>& array) {
    return {array.data(), int64_t(array.size())};
}

void require(bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
}

// Calls use() with a view of a rareclass._forest.Forest that has passed its checks.
template <class Use>
void with_forest(nb::handle source, Use use) {
    auto ints = [&](const char* name) {
        return span(nb::cast<Vector<const int32_t>>(source.attr(name), false));
    };
    const Forest forest{ints("n_categories"),
                        ints("trees_per_round"),
                        ints("nodes_per_tree"),
                        ints("feature"),
                        ints("left"),
                        ints("set_size"),
                        span(nb::cast<Vector<const float>>(source.attr("value"), false)),
                        span(nb::cast<Vector<const uint8_t>>(source.attr("missing_right"), false)),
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

template <class Score, class Sum, class Weight>
void add_negatives(const GapIndex& index, const Vector<const Score>& scores,
                   const Vector<const bool>& is_event, const Vector<Sum>& bins, Weight weight) {
    require(scores.size() == is_event.size(), "scores and is_event differ in length");
    require(int64_t(bins.size()) == index.n_bins(), "bins has the wrong length");
    const auto* events = reinterpret_cast<const uint8_t*>(is_event.data());
    nb::gil_scoped_release release;
    index.add(scores.data(), scores.size(),
              [=](int64_t row) { return Sum(!events[row]) * weight(row); }, bins.data());
}

template <class Score>
void bind_passes(nb::class_<GapIndex>& cls) {
    cls.def("count",
            [](const GapIndex& index, Vector<const Score> scores, Vector<const bool> is_event,
               Vector<int64_t> bins) {
                add_negatives(index, scores, is_event, bins, [](int64_t) { return 1; });
            },
            "scores"_a.noconvert(), "is_event"_a.noconvert(), "bins"_a.noconvert());
    cls.def("weigh",
            [](const GapIndex& index, Vector<const Score> scores, Vector<const bool> is_event,
               Vector<const double> weights, Vector<double> bins) {
                require(weights.size() == scores.size(), "scores and weights differ in length");
                add_negatives(index, scores, is_event, bins,
                              [w = weights.data()](int64_t row) { return w[row]; });
            },
            "scores"_a.noconvert(), "is_event"_a.noconvert(), "weights"_a.noconvert(),
            "bins"_a.noconvert());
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

    nb::class_<GapIndex> gaps(m, "GapIndex");
    gaps.def("__init__",
             [](GapIndex* self, Vector<const double> edges) { new (self) GapIndex(span(edges)); },
             "edges"_a.noconvert());
    bind_passes<float>(gaps);
    bind_passes<double>(gaps);
}
