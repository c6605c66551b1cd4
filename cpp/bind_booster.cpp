// Python bindings of the native booster. The arguments are the tuples of
// rareclass/_packed/boosting.py, which builds them consistently.
#include "bindings.hpp"
#include "booster.hpp"
#include "instruction_sets.hpp"

namespace rareclass {
namespace {

using namespace boosting;

template <class T>
T* writable(nb::handle owner, const char* name) {
    return nb::cast<nb::ndarray<T, nb::c_contig, nb::device::cpu>>(owner.attr(name), false).data();
}

Features features_of(nb::handle source) {
    const auto n_bins = member<int32_t>(source, "n_bins");
    const auto cuts = member<float>(source, "cuts");
    return {member<int32_t>(source, "n_categories").data, n_bins.data, cuts.data,
            int32_t(n_bins.size), int32_t(cuts.size / n_bins.size)};
}

void bin_rows(nb::handle source, const Matrix& x, const Vector<uint16_t>& out, const std::string& isa) {
    const Features features = features_of(source);
    const Rows rows = rows_of(x, features.count);
    const Kernel& kernel = *instruction_set(isa).booster;
    require(out.size() == x.size(), "x and out differ in size");
    nb::gil_scoped_release release;
    float values[kBinRows] = {};
    for (int64_t row = 0; row < rows.count; row += kBinRows) {
        const int64_t n = std::min<int64_t>(kBinRows, rows.count - row);
        for (int64_t j = 0; j < features.count; ++j) {
            const int32_t n_categories = features.n_categories[j];
            read_values(rows, row, j, rows.row_stride, n, values);
            kernel.bin_column(values, features.cuts + j * features.width,
                              n_categories ? 0 : features.n_bins[j] - 2, n_categories, n,
                              features.count, out.data() + row * features.count + j);
        }
    }
}

void start_round(Booster* self, nb::handle batch, int64_t r, const std::string& isa) {
    const nb::object given = batch.attr("settings");
    auto number = [&](const char* name) { return nb::cast<float>(given.attr(name)); };
    const Settings settings{nb::cast<int32_t>(given.attr("max_depth")),
                            nb::cast<int32_t>(given.attr("n_sampled")),
                            number("learning_rate"), number("reg_lambda"), number("gamma"),
                            number("subsample")};
    const auto starts = member<int64_t>(batch, "starts");
    require(r >= 0 && r + 1 < starts.size, "no such round");
    const Round round{member<float>(batch, "steps")[r], member<float>(batch, "base_margins")[r],
                      member<int32_t>(batch, "least_hessians")[r], member<uint32_t>(batch, "seeds")[r]};
    const Sample sample{member<uint16_t>(batch, "bins").data,
                        member<int64_t>(batch, "rows").data + starts[r],
                        reinterpret_cast<const uint8_t*>(member<bool>(batch, "is_event").data) + starts[r],
                        member<float>(batch, "weights").data + starts[r],
                        writable<float>(batch, "margins") + starts[r],
                        int32_t(starts[r + 1] - starts[r])};
    const Features features = features_of(batch.attr("features"));
    nb::gil_scoped_release release;
    new (self) Booster(features, settings, round, sample, *instruction_set(isa).booster);
}

void grow(Booster& self, nb::handle trees) {
    const Trees out{writable<int32_t>(trees, "feature"), writable<int32_t>(trees, "left"),
                    writable<float>(trees, "value"), writable<float>(trees, "cover"),
                    writable<float>(trees, "gain"), writable<uint8_t>(trees, "missing_right"),
                    reinterpret_cast<Listed*>(writable<uint64_t>(trees, "listed")),
                    writable<float>(trees, "least_cut"), writable<float>(trees, "most_cut"),
                    writable<bool>(trees, "saw_missing")};
    const auto n_trees = int32_t(member<int32_t>(trees, "nodes_per_tree").size);
    int32_t* sizes = writable<int32_t>(trees, "nodes_per_tree");
    nb::gil_scoped_release release;
    self.grow(n_trees, sizes, out);
}

}  // namespace

void bind_booster(nb::module_& m) {
    m.def("bin_rows", &bin_rows, "features"_a, "x"_a.noconvert(), "out"_a.noconvert(),
          "instruction_set"_a);
    nb::class_<Booster>(m, "Booster")
        .def("__init__", &start_round, "batch"_a, "number"_a, "instruction_set"_a, nb::keep_alive<1, 2>())
        .def("grow", &grow, "trees"_a);
}

}  // namespace rareclass
