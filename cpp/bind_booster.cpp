// Python bindings of the native booster. The arguments are the tuples of
// rareclass/_packed/boosting.py, which builds them consistently.
#include "bindings.hpp"
#include "booster.hpp"
#include "instruction_sets.hpp"

namespace rareclass {
namespace {

using namespace boosting;

using BinMatrix = nb::ndarray<nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Features features_of(nb::handle source, const int32_t* signs = nullptr) {
    const auto n_bins = member<int32_t>(source, "n_bins");
    const auto cuts = member<float>(source, "cuts");
    return {member<int32_t>(source, "n_categories").data, n_bins.data, signs, cuts.data,
            int32_t(n_bins.size), int32_t(cuts.size / n_bins.size)};
}

Bins bins_of(const BinMatrix& matrix) {
    const bool is_wide = matrix.dtype() == nb::dtype<uint16_t>();
    require(is_wide || matrix.dtype() == nb::dtype<uint8_t>(), "bins must be uint8 or uint16");
    return {matrix.data(), is_wide};
}

template <class Bin>
void write_bins(const Features& features, const Rows& rows, const Kernel& kernel, Bin* out) {
    const int64_t n_features = features.count;
    float values[kBinRows] = {};
    uint16_t bins[kBinRows];
    for (int64_t row = 0; row < rows.count; row += kBinRows, out += kBinRows * n_features) {
        const int64_t n = std::min<int64_t>(kBinRows, rows.count - row);
        for (int64_t j = 0; j < n_features; ++j) {
            const int32_t n_categories = features.n_categories[j];
            read_values(rows, row, j, rows.row_stride, n, values);
            kernel.bin_column(values, features.cuts + j * features.width,
                              n_categories ? 0 : features.n_bins[j] - 2, n_categories, bins);
            for (int64_t i = 0; i < n; ++i) out[i * n_features + j] = Bin(bins[i]);
        }
    }
}

void bin_rows(nb::handle source, const Matrix& x, const BinMatrix& out, const std::string& isa) {
    const Features features = features_of(source);
    const Rows rows = rows_of(x, features.count);
    const Kernel& kernel = *instruction_set(isa).booster;
    const bool is_wide = bins_of(out).is_wide;
    require(out.size() == x.size(), "x and out differ in size");
    nb::gil_scoped_release release;
    if (is_wide) write_bins(features, rows, kernel, static_cast<uint16_t*>(out.data()));
    else write_bins(features, rows, kernel, static_cast<uint8_t*>(out.data()));
}

void start_round(Booster* self, nb::handle batch, const nb::bytes& record, const std::string& isa,
                 int n_threads) {
    Round round;
    require(record.size() == sizeof round, "round has the wrong size");
    memcpy(&round, record.c_str(), sizeof round);
    const Sample sample{bins_of(nb::cast<BinMatrix>(batch.attr("bins"), false)),
                        member<int64_t>(batch, "positions").data + round.start,
                        reinterpret_cast<const uint8_t*>(member<bool>(batch, "is_event").data) + round.start,
                        member<float>(batch, "weights").data + round.start,
                        member<float>(batch, "margins").data + round.start};
    const Features features = features_of(batch.attr("features"), member<int32_t>(batch, "signs").data);
    const Kernel& kernel = *instruction_set(isa).booster;
    nb::gil_scoped_release release;
    new (self) Booster(features, round, sample, kernel, n_threads);
}

void count(const Booster& self, const Vector<Pair>& out) {
    require(int64_t(out.size()) == self.n_cells(), "out has the wrong size");
    self.count(out.data());
}

// `nodes` holds the bytes of GrownNodes.
void grow(Booster& self, const Vector<int32_t>& nodes_per_tree, const Vector<uint8_t>& nodes) {
    require(nodes.size() >= nodes_per_tree.size() * self.most_nodes() * sizeof(GrownNode), "nodes is too short");
    nb::gil_scoped_release release;
    self.grow(int32_t(nodes_per_tree.size()), nodes_per_tree.data(), reinterpret_cast<GrownNode*>(nodes.data()));
}

}  // namespace

void bind_booster(nb::module_& m) {
    m.def("bin_rows", &bin_rows, "features"_a, "x"_a.noconvert(), "out"_a.noconvert(),
          "instruction_set"_a);
    nb::class_<Booster>(m, "Booster")
        .def("__init__", &start_round, "batch"_a, "round"_a, "instruction_set"_a, "n_threads"_a,
             nb::keep_alive<1, 2>())
        .def("count", &count, "out"_a.noconvert())
        .def("grow", &grow, "nodes_per_tree"_a.noconvert(), "nodes"_a.noconvert());
}

}  // namespace rareclass
