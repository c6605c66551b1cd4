// What the Python bindings share. Every kernel runs on the calling thread with the GIL released;
// rareclass/_backend/cpu.py spreads the work over threads.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <stdexcept>

#include "forest.hpp"
#include "rows.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace rareclass {

template <class T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Matrix = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;

inline void require(bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
}

// A contiguous array that `owner` holds, and keeps alive.
template <class T>
Span<T> member(nb::handle owner, const char* name) {
    const auto array = nb::cast<nb::ndarray<const T, nb::c_contig, nb::device::cpu>>(owner.attr(name), false);
    return {array.data(), int64_t(array.size())};
}

inline Rows rows_of(const Matrix& x, size_t n_features) {
    const bool is_double = x.dtype() == nb::dtype<double>();
    require(is_double || x.dtype() == nb::dtype<float>(), "x must be float32 or float64");
    require(x.shape(1) == n_features, "x has the wrong number of columns");
    return {x.data(), is_double, int64_t(x.shape(0)), x.stride(0), x.stride(1)};
}

void bind_keys(nb::module_& m);
void bind_booster(nb::module_& m);
void bind_rounds(nb::module_& m);
void bind_shap(nb::module_& m);
void bind_track(nb::module_& m);

}  // namespace rareclass
