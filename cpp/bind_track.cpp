// The bindings of a history's track. rareclass/_backend/cpu_track.py calls them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "instruction_sets.hpp"
#include "track.hpp"

namespace rareclass {
namespace {

using namespace history;
using Numbers = Vector<const double>;
using Out = nb::ndarray<float, nb::ndim<2>, nb::device::cpu>;

template <class T>
nb::object as_array(std::vector<T> values) {
    auto* held = new std::vector<T>(std::move(values));
    const nb::capsule owner(held, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
    return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(held->data(), {held->size()}, owner));
}

// `source` is a rareclass._packed.tracks.TrackRule.
void construct(Track* self, nb::handle source, const std::string& isa, Track* parent) {
    const auto rates = nb::cast<std::vector<double>>(source.attr("rates"));
    require(!rates.empty(), "a track needs a half-life");
    const Rule rule{nb::cast<int32_t>(source.attr("kind")), int32_t(rates.size()), rates.data(),
                    nb::cast<double>(source.attr("delay")), nb::cast<double>(source.attr("unit"))};
    require(rule.kind != kValues || rule.n_half_lives == 2, "values have two half-lives");
    require(!parent || width(parent->rule()) == width(rule), "the parent has another rule");
    new (self) Track(rule, *instruction_set(isa).history, parent);
}

// `source` is a rareclass._packed.tracks.StoredTrack.
void restore(Track& self, nb::handle source) {
    const auto keys = member<uint64_t>(source, "keys");
    const auto summaries = member<double>(source, "summaries");
    const nb::object waiting = source.attr("waiting");
    const auto waiting_keys = member<uint64_t>(waiting, "keys");
    const auto times = member<double>(waiting, "times");
    const auto counts = member<double>(waiting, "counts");
    const auto sums = member<double>(waiting, "sums");
    require(summaries.size == keys.size * width(self.rule()), "the summaries have the wrong size");
    require(waiting_keys.size == times.size && counts.size == times.size && sums.size == times.size,
            "lengths differ");
    nb::gil_scoped_release release;
    self.restore_summaries(keys.data, summaries.data, keys.size);
    for (int64_t i = 0; i < times.size; ++i)
        self.restore_waiting(waiting_keys.data[i], times.data[i], counts.data[i], sums.data[i]);
}

void feed(Track& self, const Vector<const uint64_t>& keys, const Numbers& times,
          const std::optional<Numbers>& numbers, double settled_by, const std::optional<Out>& out) {
    const size_t n_rows = keys.size();
    require(times.size() == n_rows && (!numbers || numbers->size() == n_rows), "lengths differ");
    if (out) {
        require(out->shape(0) == size_t(n_columns(self.rule())) && out->shape(1) == n_rows, "out has the wrong shape");
        require(n_rows <= 1 || out->stride(1) == 1, "each column of out must be in one piece");
    }
    const Columns columns = out ? Columns{out->data(), out->stride(0)} : Columns{nullptr, 0};
    nb::gil_scoped_release release;
    self.feed(keys.data(), times.data(), numbers ? numbers->data() : nullptr, n_rows, settled_by, columns);
}

// These two keep the GIL, since they take less time than it would to get it back.
std::vector<float> feed_one(Track& self, uint64_t key, double time, double number, double settled_by) {
    std::vector<float> columns(n_columns(self.rule()));
    self.feed(&key, &time, &number, 1, settled_by, {columns.data(), 1});
    return columns;
}

std::vector<float> peek(Track& self, uint64_t key, double time, double number) {
    std::vector<float> columns(n_columns(self.rule()));
    self.peek(key, time, number, {columns.data(), 1});
    return columns;
}

nb::tuple stored(Track& self, double settled_by) {
    Stored stored;
    {
        nb::gil_scoped_release release;
        stored = self.stored(settled_by);
    }
    return nb::make_tuple(as_array(std::move(stored.keys)), as_array(std::move(stored.summaries)),
                          as_array(std::move(stored.waiting_keys)), as_array(std::move(stored.times)),
                          as_array(std::move(stored.counts)), as_array(std::move(stored.sums)));
}

}  // namespace

void bind_track(nb::module_& m) {
    nb::class_<Track>(m, "Track")
        .def("__init__", &construct, "rule"_a, "instruction_set"_a, "parent"_a.none(), nb::keep_alive<1, 4>())
        .def("restore", &restore)
        .def("feed", &feed, "keys"_a.noconvert(), "times"_a.noconvert(), "numbers"_a.noconvert().none(),
             "settled_by"_a, "out"_a.noconvert().none())
        .def("feed_one", &feed_one)
        .def("peek", &peek)
        .def("stored", &stored);
}

}  // namespace rareclass
