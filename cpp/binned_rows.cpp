#include "binned_rows.hpp"

#include <algorithm>
#include <numeric>

namespace rareclass::boosting {
namespace {

constexpr int kTileColumns = 32, kTileCells = 1 << 16;

constexpr int64_t pitch_of(int columns) { return (columns + 7) / 8 * 8; }

// A fixed number of columns unrolls, which halves the time.
template <int Columns = kTileColumns, class Bin>
void add_rows(int columns, const Bin* bins, const Pair* pairs, const int32_t* rows, int32_t n,
              int64_t stride, Pair* histograms) {
    if constexpr (Columns > 1)
        if (columns < Columns) return add_rows<Columns - 1>(columns, bins, pairs, rows, n, stride, histograms);
    constexpr int64_t kPitch = pitch_of(Columns);
    for (const int32_t* end = rows + n; rows < end; ++rows) {
        const int64_t ahead = rows[kRowsAhead];
        __builtin_prefetch(bins + ahead * kPitch);
        if (kPitch & (kPitch - 1)) __builtin_prefetch(bins + ahead * kPitch + Columns - 1);
        __builtin_prefetch(pairs + ahead);
        const Bin* row = bins + *rows * kPitch;
        const Pair pair = pairs[*rows];
        Pair* histogram = histograms;
        UNROLL for (int j = 0; j < Columns; ++j, histogram += stride) {
            asm volatile("" : "+r"(histogram));  // or each feature's address would be loaded from the stack
            histogram[row[j]] += pair;
        }
    }
}

}  // namespace

BinnedRows::BinnedRows(const Features& features, int32_t stride, Bins bins, const int64_t* positions,
                       int32_t step, int32_t n_rows)
    : n_features_(features.count), stride_(stride), n_rows_(n_rows), is_wide_(bins.is_wide) {
    const int32_t most_columns = std::min(kTileColumns, kTileCells / stride);
    for (int32_t first = 0; first < n_features_; first += tiles_.back().n_features) {
        const int32_t n_left = n_features_ - first;
        const int32_t n_tiles_left = (n_left - 1) / most_columns + 1;
        tiles_.push_back({first, n_left / n_tiles_left, {}, {}, {}});
    }
    with_bins(bins, [&](const auto* typed) { copy_rows(typed, positions, step); });
}

template <class Bin>
void BinnedRows::copy_rows(const Bin* bins, const int64_t* positions, int32_t step) {
    const int64_t n_rows = n_rows_;
    columns_ = Buffer<uint8_t>(n_features_ * n_rows * sizeof(Bin));
    for (Tile& tile : tiles_) {
        const int64_t width = tile.n_features;
        const int64_t pitch = pitch_of(tile.n_features);
        tile.bins = Buffer<uint8_t>(n_rows * pitch * sizeof(Bin));
        auto* rows = reinterpret_cast<Bin*>(tile.bins.data());
        auto* columns = reinterpret_cast<Bin*>(columns_.data()) + tile.first_feature * n_rows;
        for (int64_t begin = 0; begin < n_rows; begin += 256) {
            const int64_t end = std::min(begin + 256, n_rows);
            for (int64_t i = begin; i < end; ++i)
                std::copy_n(bins + positions[i * step] * n_features_ + tile.first_feature, width, rows + i * pitch);
            for (int64_t j = 0; j < width; ++j)
                for (int64_t i = begin; i < end; ++i) columns[j * n_rows + i] = rows[i * pitch + j];
        }
    }
}

Bins BinnedRows::column(int32_t feature) const {
    return {columns_.data() + int64_t(feature) * n_rows_ * (is_wide_ ? 2 : 1), is_wide_};
}

void BinnedRows::sum_some(const Pair* pairs, const int32_t* rows, int32_t n_rows, Pair* histograms) const {
    for (const Tile& tile : tiles_) {
        Pair* cells = histograms + int64_t(tile.first_feature) * stride_;
        std::fill_n(cells, tile.n_features * stride_, 0);
        with_bins({tile.bins.data(), is_wide_}, [&](const auto* bins) {
            add_rows(tile.n_features, bins, pairs, rows, n_rows, stride_, cells);
        });
    }
}

void BinnedRows::list_by_cell(const Pair* counts) {
    auto has_fewer_rows = [](Pair a, Pair b) { return hessian(a) < hessian(b); };
    for (const Pair* own = counts; own < counts + int64_t(n_features_) * stride_; own += stride_)
        commonest_.push_back(int32_t(std::max_element(own, own + stride_, has_fewer_rows) - own));
    for (Tile& tile : tiles_)
        with_bins(column(0), [&](const auto* columns) { list_tile(tile, columns, counts); });
}

template <class Bin>
void BinnedRows::list_tile(Tile& tile, const Bin* columns, const Pair* counts) {
    const int64_t n_runs = (n_rows_ + kRunRows - 1) / kRunRows;
    int64_t most_groups = 0;
    for (int64_t cell = 0; cell < tile.n_features * stride_; ++cell) {
        const int64_t count = hessian(counts[int64_t(tile.first_feature) * stride_ + cell]);
        most_groups += count / kGroupRows + std::min(count, n_runs);
    }
    tile.groups = Buffer<Group>(most_groups);

    int64_t n_groups = 0;
    std::vector<int32_t> counted(stride_);
    std::vector<uint16_t*> next(stride_);  // place in the list
    for (int64_t begin = 0; begin < n_rows_; begin += kRunRows) {
        const int32_t n = int32_t(std::min<int64_t>(kRunRows, n_rows_ - begin));
        for (int32_t j = 0; j < tile.n_features; ++j) {
            const int64_t feature = tile.first_feature + j;
            const Bin* bins = columns + feature * n_rows_ + begin;
            const int32_t commonest = commonest_[feature];
            std::fill(counted.begin(), counted.end(), 0);
            for (int32_t i = 0; i < n; ++i) ++counted[bins[i]];
            uint16_t sorted[kRunRows + kGroupRows];
            uint16_t* place = sorted;
            for (int32_t bin = 0; bin < stride_; place += counted[bin++]) next[bin] = place;
            for (int32_t i = 0; i < n; ++i) *next[bins[i]]++ = uint16_t(i);

            for (int32_t bin = 0; bin < stride_; ++bin) {
                if (bin == commonest) continue;
                for (int32_t n_left = counted[bin]; n_left > 0; n_left -= kGroupRows) {
                    Group& group = tile.groups[n_groups++];
                    const uint16_t* rows = next[bin] - n_left;
                    UNROLL for (int k = 0; k < kGroupRows; ++k) group.rows[k] = k < n_left ? rows[k] : kRunRows;
                    group.cell = uint16_t(j * stride_ + bin);
                }
            }
        }
        tile.run_ends.push_back(n_groups);
    }
}

void BinnedRows::sum_all(const Pair* pairs, Pair total, Pair* histograms) const {
    std::fill_n(histograms, int64_t(n_features_) * stride_, 0);
    Pair run_pairs[kRunRows + 1];
    run_pairs[kRunRows] = 0;  // for a group's spare places
    for (int32_t run = 0, begin = 0; begin < n_rows_; ++run, begin += kRunRows) {
        std::copy_n(pairs + begin, std::min(kRunRows, n_rows_ - begin), run_pairs);
        for (const Tile& tile : tiles_) {
            Pair* cells = histograms + int64_t(tile.first_feature) * stride_;
            const Group* group = tile.groups.data() + (run ? tile.run_ends[run - 1] : 0);
            for (const Group* end = tile.groups.data() + tile.run_ends[run]; group < end; ++group) {
                __builtin_prefetch(reinterpret_cast<const char*>(group) + 1024);
                // Loads are the limit here, so each takes four of the group's numbers.
                uint64_t words[sizeof(Group) / 8];
                UNROLL for (size_t w = 0; w < std::size(words); ++w) {
                    memcpy(words + w, group->rows + 4 * w, 8);
                    asm("" : "+r"(words[w]));
                }
                auto number = [&](int k) { return uint16_t(words[k / 4] >> k % 4 * 16); };
                Pair sums[2] = {};
                UNROLL for (int k = 0; k < kGroupRows; ++k) sums[k % 2] += run_pairs[number(k)];
                cells[number(kGroupRows)] += sums[0] + sums[1];
            }
        }
    }
    for (int32_t j = 0; j < n_features_; ++j, histograms += stride_)
        histograms[commonest_[j]] = total - std::accumulate(histograms, histograms + stride_, Pair(0));
}

}  // namespace rareclass::boosting
