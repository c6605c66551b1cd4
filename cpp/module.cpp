// The Python module, and its bindings for scoring, calibrating, sweeping and summing.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings.hpp"
#include "bitsliced.hpp"
#include "calibration.hpp"
#include "row_products.hpp"
#include "sweep.hpp"
#include "walk.hpp"

namespace rareclass {
namespace {

// Calls use() with a view of a rareclass._packed.forest.Forest that has passed its checks.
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
                        ints("categories"),
                        nb::cast<int32_t>(source.attr("n_averaged"))};
    nb::gil_scoped_release release;
    forest.validate();
    use(forest);
}

struct Scorer {
    Scorer(const Forest& forest, const std::optional<std::string>& isa)
        : n_features(forest.n_categories.size),
          walk(forest),
          fused(isa ? bitsliced::Engine::compile(forest, instruction_set(*isa)) : nullptr) {}

    void score(const Matrix& x, const Vector<float>& out) const {
        const Rows rows = rows_of(x, n_features);
        require(x.shape(0) == out.size(), "x and out differ in length");
        nb::gil_scoped_release release;
        walk.score(rows, fused ? fused->score(rows, out.data()) : 0, out.data());
    }

    size_t n_features;
    Walk walk;
    std::unique_ptr<bitsliced::Engine> fused;
};

// `source` is a rareclass._packed.gaps.GapTable.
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

// `source` is a rareclass._packed.calibration.Calibration.
void calibrate_all(const Vector<const float>& scores, nb::handle source, const Vector<double>& out) {
    const auto knots = member<double>(source, "knots"), heights = member<double>(source, "heights");
    const Curve curve{nb::cast<double>(source.attr("slope")), nb::cast<double>(source.attr("intercept")),
                      knots.data, heights.data, int32_t(knots.size)};
    require(scores.size() == out.size() && knots.size == heights.size, "arrays differ in length");
    nb::gil_scoped_release release;
    // The steps of `calibrated`, each on a run of rows, so that the compiler can vectorise them.
    constexpr int64_t kRun = 256;
    double z[kRun], height[kRun];
    for (int64_t first = 0; first < int64_t(scores.size()); first += kRun) {
        const int64_t n = std::min(kRun, int64_t(scores.size()) - first);
        const float* own_scores = scores.data() + first;
        double* own_out = out.data() + first;
        for (int64_t i = 0; i < n; ++i) z[i] = log_odds_of(own_scores[i]);
        for (int64_t i = 0; i < n; ++i) height[i] = height_at(curve, z[i]);
        for (int64_t i = 0; i < n; ++i) own_out[i] = probability_at(z[i], height[i], curve);
    }
}

template <class T>
using RowMajor = nb::ndarray<const T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

void row_products(const RowMajor<float>& values, const Vector<const int32_t>& rows,
                  const RowMajor<double>& factors, const Vector<const int32_t>& factors_rows,
                  const Vector<double>& products) {
    constexpr int64_t kAhead = 32;  // rows, whose memory is asked for early
    const int64_t n_rows = rows.size(), width = values.shape(1);
    require(factors.shape(1) == values.shape(1), "the matrices differ in width");
    require(factors_rows.size() == rows.size() && products.size() == rows.size(), "lengths differ");
    nb::gil_scoped_release release;
    for (int64_t i = 0; i < n_rows; ++i) {
        if (i + kAhead < n_rows && rows(i + kAhead) >= 0) {
            const float* coming = values.data() + rows(i + kAhead) * width;
            __builtin_prefetch(coming);
            __builtin_prefetch(coming + width - 1);
        }
        require(rows(i) < int64_t(values.shape(0)) && size_t(factors_rows(i)) < factors.shape(0), "no such row");
        products(i) = row_product(values.data(), rows(i), factors.data(), factors_rows(i), width);
    }
}

}  // namespace
}  // namespace rareclass

NB_MODULE(_compiled, m) {
    using namespace rareclass;

    nb::set_leak_warnings(false);  // a daemon thread may well hold a model at exit
    m.attr("BLOCK_ROWS") = bitsliced::kBlockRows;
    m.attr("LARGEST_VALUE") = kLargestValue;
    m.attr("MAX_CATEGORIES") = kMaxCategories;

    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const auto& isa : instruction_sets()) names.push_back(isa.name);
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

    m.def("calibrate", &calibrate_all, "scores"_a.noconvert(), "calibration"_a, "out"_a.noconvert());
    m.def("row_products", &row_products, "values"_a.noconvert(), "rows"_a.noconvert(), "factors"_a.noconvert(),
          "factors_rows"_a.noconvert(), "products"_a.noconvert());
    def_bin_negatives<float, int64_t>(m);
    def_bin_negatives<float, double>(m);
    def_bin_negatives<double, int64_t>(m);
    def_bin_negatives<double, double>(m);
    bind_keys(m);
    bind_booster(m);
    bind_rounds(m);
    bind_shap(m);
    bind_track(m);
}
