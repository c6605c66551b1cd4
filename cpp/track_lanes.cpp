// Built once per instruction set.
#include "track_lanes.hpp"

#include "lanes.hpp"

namespace rareclass {
namespace {

constexpr int kRowLanes = kLanes / 2;
using Doubles = double __attribute__((vector_size(8 * kRowLanes)));
using Singles = float __attribute__((vector_size(4 * kRowLanes)));

}  // namespace

template <>
struct BitsOf<Doubles> {
    typedef uint64_t Type __attribute__((vector_size(8 * kRowLanes)));
};

namespace history {
namespace {

Doubles load(const double* first) {
    Doubles lanes;
    memcpy(&lanes, first, sizeof lanes);
    return lanes;
}

template <class Number, class Lanes>
void store(Number* first, Lanes lanes) {
    memcpy(first, &lanes, sizeof lanes);
}

struct Summaries {
    const double* first;
    Doubles operator[](int32_t at) const { return load(first + at * kBlockRows); }
};

void read_entries(const Rule& rule, int n_rows, double* numbers) {
    for (int row = 0; row < n_rows; row += kRowLanes) store(numbers + row, entry_of(rule, load(numbers + row)));
}

void fade(const Rule& rule, int n_rows, const double* elapsed, double* left) {
    for (int32_t h = 0; h < rule.n_half_lives; ++h)
        for (int row = 0; row < n_rows; row += kRowLanes)
            store(left + h * kBlockRows + row, fading(rule, load(elapsed + row), h));
}

[[gnu::flatten]] void describe_block(const Rule& shared, int n_rows, const double* summaries,
                                     const double* times, const double* entries, Columns out) {
    const Rule rule = shared;  // which no store can then change
    for (int row = 0; row < n_rows; row += kRowLanes) {
        const auto put = [&](int32_t column, Doubles values) {
            store(out.first + column * out.stride + row, __builtin_convertvector(values, Singles));
        };
        describe(rule, Summaries{summaries + row}, load(times + row), load(entries + row), put);
    }
}

}  // namespace

const Kernel RARECLASS_KERNEL{read_entries, fade, describe_block};

}  // namespace history
}  // namespace rareclass
