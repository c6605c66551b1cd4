// What a history remembers of one entity, and the columns that follow from it.
//
// A track follows one thing: the entity's rows, one of their values, or their labels. Its summary
// holds fading sums, in which an entry counts half as much for each half-life that has passed.
// Summaries merge in any order, so late labels, partitions and a GPU's tiles need no special care.
// _packed/tracks.py has the same layout, and docs/history.md defines the columns.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

#include "portable.hpp"

namespace rareclass::history {

constexpr int32_t kRows = 0, kValues = 1, kLabels = 2;
constexpr uint64_t kNoEntity = 0;
constexpr double kFaded = 0x1p-20;  // a weight below this counts as nothing

struct Rule {
    int32_t kind;
    int32_t n_half_lives;
    const double* half_lives;  // rising
    double delay;              // how old an entry must be before a row may see it
    double unit;               // of the columns that give a time since something
};

// A summary is a run of doubles, which ends where its kind has no use for more:
//   the latest time, the entries at that time, and all entries' weight at each half-life;
//   the sum of the entries at the latest time, and all entries' sum at each half-life;
//   the time of the latest event.
// The sums have faded up to the latest time.
constexpr int32_t kTime = 0, kLastCount = 1, kWeights = 2;
PORTABLE int32_t last_sum_at(const Rule& rule) { return kWeights + rule.n_half_lives; }
PORTABLE int32_t sums_at(const Rule& rule) { return last_sum_at(rule) + 1; }
PORTABLE int32_t last_event_at(const Rule& rule) { return sums_at(rule) + rule.n_half_lives; }

PORTABLE int32_t width(const Rule& rule) {
    return rule.kind == kRows ? last_sum_at(rule) : last_event_at(rule) + (rule.kind == kLabels);
}

PORTABLE int32_t n_columns(const Rule& rule) {
    return rule.kind == kValues ? 4 : rule.n_half_lives + (rule.kind == kLabels ? 2 : 1);
}

PORTABLE double never() { return bit_cast<double>(uint64_t(0xfff0) << 48); }  // minus infinity
PORTABLE double unknown() { return bit_cast<double>(uint64_t(0x7ff8) << 48); }  // NaN

// Whether a row at `now` sees an entry of that time.
PORTABLE bool is_due(const Rule& rule, double time, double now) {
    return time < now && time + rule.delay <= now;
}

// What is left of a weight. It stops short of the numbers that are slow to multiply.
PORTABLE double fading(double elapsed, double half_life) {
    const double halvings = elapsed / half_life;
    return halvings < 100 ? exp2(-halvings) : 0;
}

// Values are averaged on a scale that is logarithmic beyond 1 and -1, and needs no fitting.
PORTABLE double compressed(double value) { return copysign(log(1 + fabs(value)), value); }
PORTABLE double expanded(double mean) { return copysign(exp(fabs(mean)) - 1, mean); }

// What a row adds to the sums, or NaN if it has nothing for this track.
PORTABLE double entry_of(const Rule& rule, uint64_t key, double number) {
    if (key == kNoEntity || number - number != 0) return unknown();
    return rule.kind == kValues ? compressed(number) : number;
}

// The summary of `count` entries of one time, which add up to `sum`.
PORTABLE void start(const Rule& rule, double time, double count, double sum, double* summary) {
    summary[kTime] = time;
    for (int32_t at = kLastCount; at < last_sum_at(rule); ++at) summary[at] = count;
    if (rule.kind == kRows) return;
    for (int32_t at = last_sum_at(rule); at < last_event_at(rule); ++at) summary[at] = sum;
    if (rule.kind == kLabels) summary[last_event_at(rule)] = sum > 0 ? time : never();
}

PORTABLE void clear(const Rule& rule, double* summary) { start(rule, never(), 0, 0, summary); }

PORTABLE void merge(const Rule& rule, const double* other, double* summary) {
    if (other[kLastCount] == 0) return;
    const double lead = other[kTime] - summary[kTime];
    const auto mix = [&](int32_t at, double left_of_older) {
        summary[at] = lead > 0 ? summary[at] * left_of_older + other[at]
                               : summary[at] + other[at] * left_of_older;
    };
    const bool has_sums = rule.kind != kRows;
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        const double left = fading(fabs(lead), rule.half_lives[h]);
        mix(kWeights + h, left);
        if (has_sums) mix(sums_at(rule) + h, left);
    }
    mix(kLastCount, lead == 0);
    if (has_sums) mix(last_sum_at(rule), lead == 0);
    if (lead > 0) summary[kTime] = other[kTime];
    const int32_t event = last_event_at(rule);
    if (rule.kind == kLabels && other[event] > summary[event]) summary[event] = other[event];
}

// Entries begin to fade when they fall due.
PORTABLE double left_at(const Rule& rule, const double* summary, double now, int32_t h) {
    return fading(now - rule.delay - summary[kTime], rule.half_lives[h]);
}

// Such an entity is described as a new one is, so it makes no difference when it is dropped.
PORTABLE bool has_faded(const Rule& rule, const double* summary, double now) {
    const int32_t slowest = rule.n_half_lives - 1;
    return summary[kWeights + slowest] * left_at(rule, summary, now, slowest) < kFaded;
}

// One row's place in a matrix that has each column in one piece.
struct Cells {
    float* first;
    int64_t stride;
};

PORTABLE void put(Cells& cells, double value) {
    *cells.first = float(value);
    cells.first += cells.stride;
}

PORTABLE void describe_rows(const Rule& rule, const double* summary, double now, Cells cells) {
    double count = 0;
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        count = summary[kWeights + h] * left_at(rule, summary, now, h);
        put(cells, count < kFaded ? 0 : count);
    }
    put(cells, count < kFaded ? unknown() : (now - summary[kTime]) / rule.unit);
}

PORTABLE void describe_labels(const Rule& rule, const double* summary, double now, Cells cells) {
    double labels = 0, events = 0;
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        const double left = left_at(rule, summary, now, h);
        labels = summary[kWeights + h] * left;
        events = summary[sums_at(rule) + h] * left;
        put(cells, events < kFaded ? 0 : events / (labels + 1));
    }
    put(cells, labels < kFaded ? unknown() : summary[last_sum_at(rule)] / summary[kLastCount]);
    put(cells, events < kFaded ? unknown() : (now - summary[last_event_at(rule)]) / rule.unit);
}

// The first half-life is the recent one, and the last one gives what is usual.
PORTABLE void describe_values(const Rule& rule, const double* summary, double now, double entry,
                              Cells cells) {
    const bool is_new = has_faded(rule, summary, now);
    const auto mean = [&](int32_t sum, int32_t weight) {
        return is_new ? unknown() : summary[sum] / summary[weight];
    };
    const int32_t slowest = rule.n_half_lives - 1;
    const double usual = mean(sums_at(rule) + slowest, kWeights + slowest);
    const double recent = mean(sums_at(rule), kWeights);
    put(cells, exp(entry - usual));
    put(cells, exp(entry - mean(last_sum_at(rule), kLastCount)));
    put(cells, expanded(recent));
    put(cells, exp(recent - usual));
}

// The columns of a row at `now`, from the summary of the entries that are due.
PORTABLE void describe(const Rule& rule, uint64_t key, const double* summary, double now,
                       double entry, Cells cells) {
    if (key == kNoEntity) {
        for (int32_t column = 0; column < n_columns(rule); ++column) put(cells, unknown());
    } else if (rule.kind == kRows) {
        describe_rows(rule, summary, now, cells);
    } else if (rule.kind == kLabels) {
        describe_labels(rule, summary, now, cells);
    } else {
        describe_values(rule, summary, now, entry, cells);
    }
}

}  // namespace rareclass::history
