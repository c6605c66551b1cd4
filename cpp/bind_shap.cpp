// The Python binding of the SHAP kernel.
#include <memory>

#include "bindings.hpp"
#include "instruction_sets.hpp"

namespace rareclass {
namespace {

// `source` is a rareclass._packed.shap.ShapTrees, which is built from a forest that passed its checks.
void shap_values(nb::handle source, const Matrix& x, const Vector<float>& out, const std::string& isa) {
    auto count = [&](const char* name) { return nb::cast<int32_t>(source.attr(name)); };
    const shap::Trees trees{reinterpret_cast<const shap::Node*>(member<int32_t>(source, "nodes").data),
                            member<bool>(source, "sides").data,
                            reinterpret_cast<const shap::Walk*>(member<int32_t>(source, "walks").data),
                            member<int32_t>(source, "first_walk").data,
                            member<int32_t>(source, "n_categories").data,
                            count("n_rounds"),
                            count("n_features")};
    const int32_t n_levels = count("n_levels");
    const Rows rows = rows_of(x, trees.n_features);
    require(int64_t(out.size()) == rows.count * trees.n_features * trees.n_rounds,
            "out has the wrong length");
    const shap::Kernel* kernel = instruction_set(isa).shap;

    nb::gil_scoped_release release;
    const std::unique_ptr<shap::Scratch[]> scratch(
        new shap::Scratch[shap::scratch_size(rows.count, trees.n_features, n_levels)]);
    kernel->values(trees, rows, n_levels, scratch.get(), out.data());
}

}  // namespace

void bind_shap(nb::module_& m) {
    m.attr("SHAP_LEVEL_BYTES") = sizeof(shap::Level<float>);
    m.def("shap_values", &shap_values, "trees"_a, "x"_a.noconvert(), "out"_a.noconvert(),
          "instruction_set"_a);
}

}  // namespace rareclass
