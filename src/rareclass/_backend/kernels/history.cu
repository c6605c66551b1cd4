// A history's track on a GPU. Entries lie sorted by entity and then by time, and a segmented scan
// turns each into the summary of its entity so far. A row then finds its summary by bisection.
//
// The scan works in tiles of a fixed length, and again on the tiles' last summaries, so it takes
// the same steps whether one entity has all the entries or each has one.
#include "grid.cuh"
#include "history.hpp"

using namespace rareclass;
using namespace rareclass::history;

extern "C" __global__ void read_entries(int32_t kind, const uint64_t* keys, const double* numbers,
                                        int64_t n_rows, double* entries) {
    const Rule rule{kind, 0, nullptr, 0, 0};
    for (int64_t row = thread_number(); row < n_rows; row += thread_count())
        entries[row] = keys[row] == kNoEntity ? unknown() : entry_of(rule, numbers[row]);
}

// `order` counts the settled summaries first, and then the tallies. Two more summaries follow
// those: that of a new entity, and that of a missing one.
extern "C" __global__ void gather_summaries(
    int32_t kind, int32_t n_half_lives, const int64_t* order, int64_t n_rows, const double* settled,
    int64_t n_settled, const double* times, const double* counts, const double* sums,
    double* summaries) {
    const Rule rule{kind, n_half_lives, nullptr, 0, 0};
    for (int64_t row = thread_number(); row < n_rows; row += thread_count()) {
        for (int32_t at = 0; at < width(rule); ++at) {
            double& number = summaries[row * width(rule) + at];
            if (row >= n_rows - 2) {
                number = row == n_rows - 2 ? started(rule, never(), 0, 0, at) : unknown();
            } else if (const int64_t tally = order[row] - n_settled; tally >= 0) {
                number = started(rule, times[tally], counts[tally], sums[tally], at);
            } else {
                number = settled[order[row] * width(rule) + at];
            }
        }
    }
}

// A thread for each tile.
extern "C" __global__ void scan_tiles(int32_t kind, int32_t n_half_lives, const double* rates,
                                      const uint64_t* keys, int64_t n_rows, int64_t tile_rows,
                                      double* summaries) {
    const Rule rule{kind, n_half_lives, rates, 0, 0};
    const int64_t first = thread_number() * tile_rows;
    for (int64_t row = first + 1; row < first + tile_rows && row < n_rows; ++row)
        if (keys[row] == keys[row - 1])
            merge(rule, summaries + (row - 1) * width(rule), summaries + row * width(rule));
}

// `carried` has the finished summary at the end of each whole tile.
extern "C" __global__ void carry_into_tiles(
    int32_t kind, int32_t n_half_lives, const double* rates, const uint64_t* keys,
    int64_t n_rows, int64_t tile_rows, const double* carried, double* summaries) {
    const Rule rule{kind, n_half_lives, rates, 0, 0};
    for (int64_t row = tile_rows + thread_number(); row < n_rows; row += thread_count()) {
        const int64_t tile = row / tile_rows;
        if (keys[row] == keys[tile * tile_rows - 1])
            merge(rule, carried + (tile - 1) * width(rule), summaries + row * width(rule));
    }
}

extern "C" __global__ void describe_entities(
    int32_t kind, int32_t n_half_lives, const double* rates, double delay, double unit,
    const uint64_t* sorted_keys, const double* summaries, int64_t n_summaries, const uint64_t* keys,
    const double* times, const double* entries, int64_t n_rows, float* columns, int64_t first_row,
    int64_t column_length) {
    const Rule rule{kind, n_half_lives, rates, delay, unit};
    for (int64_t row = thread_number(); row < n_rows; row += thread_count()) {
        const uint64_t key = keys[row];
        const double now = times[row];
        int64_t low = 0;  // becomes the number of summaries of a lower key, or of this one and due
        for (int64_t high = n_summaries; low < high;) {
            const int64_t middle = (low + high) / 2;
            const uint64_t found = sorted_keys[middle];
            if (found < key || (found == key && is_due(rule, summaries[middle * width(rule) + kTime], now))) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        const bool is_known = low > 0 && sorted_keys[low - 1] == key;
        const int64_t own = is_known ? low - 1 : n_summaries + (key == kNoEntity);
        const auto put = [&](int32_t column, double value) {
            columns[column * column_length + first_row + row] = float(value);
        };
        describe(rule, summaries + own * width(rule), now, entries[row], put);
    }
}

// Marks each entity's last summary that is due, unless it has faded.
extern "C" __global__ void mark_settled(int32_t kind, int32_t n_half_lives, const double* rates,
                                        double delay, const uint64_t* keys, const double* summaries,
                                        int64_t n_rows, double settled_by, bool* is_kept) {
    const Rule rule{kind, n_half_lives, rates, delay, 0};
    for (int64_t row = thread_number(); row < n_rows; row += thread_count()) {
        const double* summary = summaries + row * width(rule);
        const bool is_superseded = row + 1 < n_rows && keys[row + 1] == keys[row] &&
                                   is_due(rule, summary[width(rule) + kTime], settled_by);
        is_kept[row] = !is_superseded && is_due(rule, summary[kTime], settled_by) &&
                       !has_faded(rule, summary, settled_by);
    }
}

extern "C" __global__ void mark_due(double delay, const double* times, int64_t n_rows, double now,
                                    bool* are_due) {
    const Rule rule{kRows, 0, nullptr, delay, 0};
    for (int64_t row = thread_number(); row < n_rows; row += thread_count())
        are_due[row] = is_due(rule, times[row], now);
}
