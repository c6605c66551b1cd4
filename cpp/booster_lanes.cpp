#include "booster_lanes.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <utility>

#include "lanes.hpp"

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Ints{__VA_ARGS__})
#endif

namespace rareclass::boosting {
namespace {

using Ints = int32_t __attribute__((vector_size(4 * kLanes), may_alias));
using Pairs = Pair __attribute__((vector_size(4 * kLanes), may_alias));
template <int... I>
using Sequence = std::integer_sequence<int, I...>;
template <int N>
using UpTo = std::make_integer_sequence<int, N>;

void bin_column(const float* values, const float* cuts, int32_t n_cuts, int32_t n_categories,
                uint16_t* bins) {
    constexpr int kVectors = kBinRows / kLanes;
    Floats x[kVectors];
    Ints counts[kVectors] = {};
    int32_t below[kBinRows];
    memcpy(x, values, sizeof x);
    for (int32_t c = 0; c < n_cuts; ++c)
        UNROLL for (int v = 0; v < kVectors; ++v) counts[v] -= x[v] >= cuts[c];
    memcpy(below, counts, sizeof below);
    for (int i = 0; i < kBinRows; ++i) bins[i] = bin_of(values[i], below[i], n_categories);
}

// In short loops, since the processor cannot look far enough ahead to overlap one long one.
Pair gradients(const float* margins, const uint8_t* is_event, const float* weights, float subsample,
               uint32_t key, int32_t first, int32_t step, int32_t n_rows, Pair* pairs) {
    constexpr int32_t kRows = 512;
    Halves sum{};
    for (int64_t begin = 0; begin < n_rows; begin += kRows) {
        const auto n = int32_t(n_rows - begin < kRows ? n_rows - begin : kRows);
        int32_t events[kRows];
        float errors[kRows];
        uint32_t random[kRows];
        Halves halves[kRows];
        for (int32_t i = 0; i < n; ++i) events[i] = is_event[begin + i];
        for (int32_t i = 0; i < n; ++i) errors[i] = error_of(margins[begin + i], events[i]);
        uint32_t row = first + uint32_t(begin) * step;
        for (int32_t i = 0; i < n; ++i, row += step) random[i] = random_bits(key, row);
        for (int32_t i = 0; i < n; ++i) {
            const Halves own = derivatives(errors[i], events[i], weights[begin + i], subsample, random[i]);
            halves[i].hessian = own.hessian;
            halves[i].gradient = own.gradient;
            sum.hessian += own.hessian;
            sum.gradient += own.gradient;
        }
        memcpy(pairs + begin, halves, n * sizeof(Pair));
    }
    return bit_cast<Pair>(sum);
}

// A feature in each lane.
struct Sums {
    Ints g, h;

    // Each pair is loaded whole, to where one shuffle within 128 bits can part its halves.
    template <int... Half, int... Lane>
    void subtract(const Pair* const* histograms, int32_t bin, Sequence<Half...>, Sequence<Lane...>) {
        const auto a = Floats(Pairs{histograms[Half / 2 * 4 + Half % 2][bin]...});
        const auto b = Floats(Pairs{histograms[Half / 2 * 4 + Half % 2 + 2][bin]...});
        h -= Ints(SHUFFLE(a, b, (Lane & 2) * kLanes / 2 + Lane / 4 * 4 + Lane % 2 * 2 ...));
        g -= Ints(SHUFFLE(a, b, (Lane & 2) * kLanes / 2 + Lane / 4 * 4 + Lane % 2 * 2 + 1 ...));
    }
    void subtract(const Pair* const* histograms, int32_t bin) {
        subtract(histograms, bin, UpTo<kLanes / 2>(), UpTo<kLanes>());
    }
};

template <bool IsConstrained>
Floats scan(const Pair* const* histograms, Floats signs, int32_t n_bins, const Scoring scoring) {
    auto real = [](Ints x) { return __builtin_convertvector(x, Floats); };
    Pair any_missing = 0;
    for (int lane = 0; lane < kLanes; ++lane) any_missing |= histograms[lane][0];
    const Pair total = scoring.total;
    Floats best{};
    for (int32_t first = 1; first >= !any_missing; --first) {  // missing on the right, then the left
        Sums right{gradient(total) + Ints{}, hessian(total) + Ints{}};
        if (!first) right.subtract(histograms, 0);
        for (int32_t bin = 1; bin < n_bins; ++bin) {
            right.subtract(histograms, bin);
            const Ints h_left = hessian(total) - right.h;
            Floats score = IsConstrained
                               ? constrained_score(real(right.g), real(right.h), real(gradient(total) - right.g),
                                                   real(h_left), bin + 1 < n_bins ? signs : Floats{}, scoring)
                               : free_score(real(right.g), real(right.h), real(h_left), scoring);
            score = (h_left < right.h ? h_left : right.h) < scoring.penalty.least_hessian ? 0.f : score;
            best = score > best ? score : best;
        }
    }
    return best;
}

void best_scores(const Pair* const* histograms, const float* signs, int32_t n_bins, const Scoring& scoring,
                 float* scores) {
    Floats of_lanes;
    memcpy(&of_lanes, signs, sizeof of_lanes);
    const Floats best = (scoring.is_constrained ? scan<true> : scan<false>)(histograms, of_lanes, n_bins, scoring);
    memcpy(scores, &best, sizeof best);
}

#ifdef __AVX2__
// For each mask of eight rows that go right, the order that puts the others first.
struct Orders {
    alignas(32) int32_t of[256][8] = {};
    constexpr Orders() {
        for (int mask = 0; mask < 256; ++mask)
            for (int lane = 0, left = 0, right = 7; lane < 8; ++lane)
                of[mask][mask >> lane & 1 ? right-- : left++] = lane;
    }
};
constexpr Orders kOrders;
#endif

// The sides grow from the two ends. Rows are written at both, and each end then advances past its
// own, so there is no branch to mispredict.
template <class Bin, class Rule>
int32_t partition_by(Rule goes_right, const Bin* bins, const int32_t* from, int32_t n, int32_t* to) {
    int32_t *left = to, *right = to + n;
#ifdef __AVX2__
    using Eight = uint32_t __attribute__((vector_size(32)));
    for (; right - left >= 16; from += 8) {
        const __m256i rows = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
        // A gather instruction is slower than these loads.
        auto four = [&](const int32_t* r) {
            return _mm_setr_epi32(bins[r[0]], bins[r[1]], bins[r[2]], bins[r[3]]);
        };
        const auto bin = Eight(_mm256_setr_m128i(four(from), four(from + 4)));
        const int mask = _mm256_movemask_ps(__m256(goes_right(bin)));
        const auto* order = reinterpret_cast<const __m256i*>(kOrders.of[mask]);
        const __m256i sorted = _mm256_permutevar8x32_epi32(rows, *order);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(left), sorted);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(right - 8), sorted);
        left += 8 - __builtin_popcount(mask);
        right -= __builtin_popcount(mask);
    }
#endif
    for (const int32_t* end = from + (right - left); from < end; ++from) {
        const int32_t row = *from;
        const bool is_right = goes_right(uint32_t(bins[row]));
        *left = right[-1] = row;
        left += !is_right;
        right -= is_right;
    }
    return int32_t(left - to);
}

int32_t partition(const Split& split, Bins column, const int32_t* from, int32_t n, int32_t* to) {
    return with_bins(column, [&](const auto* bins) {
        if (split.bin) return partition_by([split](auto bin) { return is_above(split, bin); }, bins, from, n, to);
        return partition_by([split](auto bin) { return is_listed(split, bin); }, bins, from, n, to);
    });
}

void add_steps(const Split& split, Bins column, int32_t n_bins, const int32_t* rows, int32_t n, float left,
               float right, float* __restrict margins) {
    float steps[kMaxCategories + 1];
    for (int32_t bin = 0; bin < n_bins; ++bin) steps[bin] = goes_right(split, uint32_t(bin)) ? right : left;
    with_bins(column, [&](const auto* bins) {
        for (int32_t i = 0; i < n; ++i) margins[rows[i]] += steps[bins[rows[i]]];
    });
}

void subtract(Pair* __restrict from, const Pair* cells, int64_t n_cells) {
    for (int64_t i = 0; i < n_cells; ++i) from[i] -= cells[i];
}

}  // namespace

const Kernel RARECLASS_KERNEL{kLanes, bin_column, gradients, best_scores, partition, add_steps, subtract};

}  // namespace rareclass::boosting
