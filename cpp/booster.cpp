#include "booster.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace rareclass::boosting {
namespace {

constexpr int kTileColumns = 32, kTileCells = 1 << 16;
constexpr int kRunRows = 4096;  // whose pairs fit in the L1 cache
constexpr int kRowsAhead = 32;  // to prefetch

// A fixed number of columns unrolls, which halves the time.
template <int Columns = kTileColumns>
void add_rows(int columns, const uint16_t* cells, const Pair* pairs, const int32_t* rows, int32_t n,
              Pair* histograms) {
    if constexpr (Columns > 1)
        if (columns < Columns) return add_rows<Columns - 1>(columns, cells, pairs, rows, n, histograms);
    for (int32_t i = 0; i < n; ++i) {
        const int64_t ahead = rows[i + kRowsAhead];
        __builtin_prefetch(cells + ahead * Columns);
        __builtin_prefetch(cells + ahead * Columns + Columns - 1);
        __builtin_prefetch(pairs + ahead);
        const uint16_t* row = cells + int64_t(rows[i]) * Columns;
        const Pair pair = pairs[rows[i]];
        UNROLL for (int j = 0; j < Columns; ++j) histograms[row[j]] += pair;
    }
}

}  // namespace

Booster::Booster(const Features& features, const Settings& settings, const Round& round,
                 const Sample& sample, const Kernel& kernel)
    : features_(features), settings_(settings), round_(round), sample_(sample), kernel_(kernel),
      first_cell_(features.count + 1), columns_(int64_t(features.count) * sample.n_rows),
      pairs_(sample.n_rows), sampled_(features.count + 1) {
    for (auto& order : orders_) order.resize(sample.n_rows + kRowsAhead);
    for (int32_t j = 0; j < features.count; ++j)
        if (!features.n_categories[j]) height_ = std::max(height_, features.n_bins[j]);
    for (int32_t j = 0; j < features.count; ++j) {
        first_cell_[j + 1] = first_cell_[j] + (features.n_categories[j] ? features.n_bins[j] : height_);
        if (!j || tiles_.back().n_features == kTileColumns ||
            first_cell_[j + 1] - first_cell_[tiles_.back().first_feature] > kTileCells)
            tiles_.push_back({j, 0, {}, {}});
        ++tiles_.back().n_features;
    }
    for (Tile& tile : tiles_) lay_out(tile);
}

void Booster::lay_out(Tile& tile) {
    const int64_t n_rows = sample_.n_rows, first = tile.first_feature, width = tile.n_features;
    tile.cells.resize(n_rows * width);
    for (int64_t i = 0; i < n_rows; ++i)
        std::copy_n(sample_.bins + sample_.rows[i] * features_.count + first, width, &tile.cells[i * width]);

    for (int64_t begin = 0; begin < n_rows; begin += kRunRows) {
        const int64_t n = std::min<int64_t>(kRunRows, n_rows - begin);
        std::vector<Group> groups;
        groups.reserve(width * (n / kGroupRows + std::min<int64_t>(n, height_)));
        for (int64_t j = first; j < first + width; ++j) {
            const auto offset = uint16_t(first_cell_[j] - first_cell_[first]);
            uint16_t *column = &columns_[j * n_rows + begin], *cells = &tile.cells[begin * width + j - first];
            std::vector<int32_t> place(features_.n_bins[j]);  // a counting sort, into whole groups
            for (int64_t i = 0; i < n; ++i) {
                ++place[column[i] = cells[i * width]];
                cells[i * width] += offset;
            }
            for (int32_t bin = 0; bin < features_.n_bins[j]; ++bin) {
                Group empty{{}, uint16_t(offset + bin)};
                std::fill_n(empty.rows, kGroupRows, kRunRows);
                const int32_t count = std::exchange(place[bin], int32_t(kGroupRows * groups.size()));
                groups.insert(groups.end(), (count + kGroupRows - 1) / kGroupRows, empty);
            }
            for (int64_t i = 0; i < n; ++i) {
                const uint32_t at = place[column[i]]++;
                groups[at / kGroupRows].rows[at % kGroupRows] = uint16_t(i);
            }
        }
        // Dealt out, so that an addition to a cell does not wait for the one before.
        std::vector<Group>& dealt = tile.runs.emplace_back(groups.size());
        for (size_t hand = 0, at = 0; hand < 16; ++hand)
            for (size_t g = hand; g < groups.size(); g += 16) dealt[at++] = groups[g];
    }
}

void Booster::grow(int32_t n_trees, int32_t* nodes_per_tree, const Trees& out) {
    for (int64_t t = 0, root = 0; t < n_trees; root += nodes_per_tree[t++])
        nodes_per_tree[t] =
            grow_tree(*this, features_, settings_, round_, n_grown_++, sample_.n_rows, out, root);
}

void Booster::sum_root() {
    histograms_[0].assign(first_cell_.back(), 0);
    Pair pairs[kRunRows + 1];
    pairs[kRunRows] = 0;  // for a group's spare places
    for (int32_t run = 0, begin = 0; begin < sample_.n_rows; ++run, begin += kRunRows) {
        std::copy_n(&pairs_[begin], std::min(kRunRows, sample_.n_rows - begin), pairs);
        for (const Tile& tile : tiles_) {
            Pair* cells = histogram(tile.first_feature);
            for (const Group& group : tile.runs[run]) {
                Pair sum = 0;
                UNROLL for (uint16_t row : group.rows) sum += pairs[row];
                cells[group.cell] += sum;
            }
        }
    }
}

void Booster::sum_histograms(const Node& node) {
    histograms_[level_].resize(first_cell_.back());
    for (const Tile& tile : tiles_) {
        Pair* cells = histogram(tile.first_feature);
        std::fill(cells, histogram(tile.first_feature + tile.n_features), 0);
        add_rows(tile.n_features, tile.cells.data(), pairs_.data(), order(node.depth) + node.begin,
                 node.end - node.begin, cells);
    }
}

Pair Booster::start_tree(uint32_t key) {
    const Pair sum = kernel_.gradients(sample_.margins, sample_.is_event, sample_.weights,
                                       settings_.subsample, key, sample_.n_rows, pairs_.data());
    std::iota(order(0), order(0) + sample_.n_rows, 0);
    level_ = 0;
    sum_root();
    return sum;
}

// The lanes only rank the numeric features. The shared scalar code then finds the winner's split.
Split Booster::best_split(const Node& node, uint32_t key) {
    const Penalty penalty = penalty_of(settings_, round_);
    Split best{};
    int32_t n = 0;
    sample_features(features_.count, settings_.n_sampled, key, [&](int32_t j, bool is_taken) {
        if (!features_.n_categories[j]) {
            sampled_[n] = j;
            n += is_taken;
        } else if (is_taken) {
            const Split split = split_categories(j, histogram(j), features_.n_bins[j], node.sum, penalty);
            if (beats(split, best)) best = split;
        }
    });

    uint64_t top = 0;  // a score's bits, which are in its order, and then the first feature
    for (int32_t first = 0; first < n; first += kernel_.lanes) {
        const Pair* histograms[kMostLanes];
        float scores[kMostLanes];
        auto feature = [&](int32_t lane) { return sampled_[std::min(first + lane, n - 1)]; };
        for (int32_t lane = 0; lane < kernel_.lanes; ++lane) histograms[lane] = histogram(feature(lane));
        kernel_.best_scores(histograms, height_, node.sum, penalty, scores);
        for (int32_t lane = 0; lane < kernel_.lanes; ++lane)
            top = std::max(top, uint64_t(bit_cast<uint32_t>(scores[lane])) << 32 | ~uint32_t(feature(lane)));
    }
    if (!(top >> 32)) return best;
    const auto j = int32_t(~top);
    const auto score = bit_cast<float>(uint32_t(top >> 32));
    const Split split = split_numbers(j, histogram(j), features_.n_bins[j], node.sum, penalty, score);
    return beats(split, best) ? split : best;
}

int32_t Booster::partition(const Node& node, const Split& split) {
    const uint16_t* bins = &columns_[int64_t(split.feature) * sample_.n_rows];
    int32_t* to = order(node.depth + 1);
    const int32_t* from = order(node.depth) + node.begin;
    return node.begin + kernel_.partition(split, bins, from, node.end - node.begin, to + node.begin);
}

void Booster::descend(const Node& smaller, const Node& larger) {
    ++level_;
    const bool larger_may_split = may_split(larger, settings_, round_);
    if (larger_may_split || may_split(smaller, settings_, round_)) sum_histograms(smaller);
    if (larger_may_split)
        kernel_.subtract(histograms_[level_ - 1].data(), histogram(0), first_cell_.back());
}

void Booster::add_leaf(const Node& node, float value) {
    const int32_t* rows = order(node.depth);
    for (int32_t i = node.begin; i < node.end; ++i) sample_.margins[rows[i]] += value;
    --level_;
}

}  // namespace rareclass::boosting
