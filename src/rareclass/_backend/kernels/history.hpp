// What a history remembers of one entity, and the columns that follow from it.
//
// A track follows one thing: the entity's rows, one of their values, or their labels. Its summary
// holds fading sums, in which an entry counts half as much for each half-life that has passed.
// Summaries merge in any order, so late labels, partitions and a GPU's tiles need no special care.
// _packed/tracks.py has the same layout, and docs/history.md defines the columns.
//
// `Real` is a double, or on the CPU, a vector with a row in each lane. A `Summary` is anything that
// can be indexed for those.
#pragma once

#include "elementary.hpp"

namespace rareclass::history {

constexpr int32_t kRows = 0, kValues = 1, kLabels = 2;
constexpr uint64_t kNoEntity = 0;
constexpr double kFaded = 0x1p-20;  // a weight below this counts as nothing

struct Rule {
    int32_t kind;
    int32_t n_half_lives;
    const double* rates;  // of fading: ln 2 over each half-life, with the longest last
    double delay;         // how old an entry must be before a row may see it
    double unit;          // of the columns that give a time since something
};

// A summary is a run of doubles, which ends where its kind has no use for more:
//   the latest time, the entries at that time, and all entries' weight at each half-life;
//   the sum of the entries at the latest time, and all entries' sum at each half-life;
//   the time of the latest event.
// The sums have faded up to the latest time. A missing entity's summary is all NaN.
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

PORTABLE double never() { return bit_cast<double>(uint64_t(0xfff0) << 48); }    // minus infinity
PORTABLE double unknown() { return bit_cast<double>(uint64_t(0x7ff8) << 48); }  // NaN

// Whether a row at `now` sees an entry of that time.
PORTABLE bool is_due(const Rule& rule, double time, double now) {
    return (time < now) & (time + rule.delay <= now);
}

template <class Real>
PORTABLE Real magnitude(Real x) {
    return x < 0 ? -x : x;
}

// Nine digits, and more near 0, where a busy entity's errors would add up. NaN stays NaN.
template <class Real>
PORTABLE Real exponential(Real x) {
    const Real bound = Real{} + 690;
    return portable_exp<8>(x > bound ? bound : x < -bound ? -bound : x);
}

// What is left of a weight. It stops short of the tiny numbers that are slow to multiply.
template <class Real>
PORTABLE Real fading(const Rule& rule, Real elapsed, int32_t h) {
    const Real exponent = elapsed * rule.rates[h];
    return exponent < 70 ? portable_exp<8>(-exponent) : Real{};
}

// What a row adds to the sums, or NaN if it has nothing. Values are averaged on a scale that is
// logarithmic beyond 1 and -1, and needs no fitting.
template <class Real>
PORTABLE Real entry_of(const Rule& rule, Real number) {
    if (rule.kind != kValues) return number;
    const Real size = portable_log(1 + magnitude(number)) + (number - number);
    return number < 0 ? -size : size;
}

template <class Real>
PORTABLE Real value_of(Real entry) {
    const Real size = exponential(magnitude(entry)) - 1;
    return entry < 0 ? -size : size;
}

// One number of the summary of `count` entries of one time, which add up to `sum`.
PORTABLE double started(const Rule& rule, double time, double count, double sum, int32_t at) {
    if (at == kTime) return time;
    if (at < last_sum_at(rule)) return count;
    if (at < last_event_at(rule)) return sum;
    return sum > 0 ? time : never();
}

// Merges another summary, whose numbers `other(at)` gives, into this one. `left(h)` is the `fading`
// over the time between the two.
template <class Other, class Left, class Summary>
PORTABLE void absorb(const Rule& rule, Other other, Left left, Summary summary) {
    const double lead = other(kTime) - summary[kTime];
    const auto mix = [&](int32_t at, double left_of_older) {
        if (lead >= 0) summary[at] = summary[at] * left_of_older + other(at);
        else summary[at] += other(at) * left_of_older;
    };
    const bool has_sums = rule.kind != kRows;
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        const double left_of_older = left(h);
        mix(kWeights + h, left_of_older);
        if (has_sums) mix(sums_at(rule) + h, left_of_older);
    }
    mix(kLastCount, lead == 0);
    if (has_sums) mix(last_sum_at(rule), lead == 0);
    if (lead >= 0) summary[kTime] = other(kTime);
    const int32_t event = last_event_at(rule);
    if (rule.kind == kLabels && other(event) > summary[event]) summary[event] = other(event);
}

template <class Summary>
PORTABLE void merge(const Rule& rule, const double* other, Summary summary) {
    if (!(other[kLastCount] > 0)) return;
    const double elapsed = magnitude(other[kTime] - summary[kTime]);
    const auto left = [&](int32_t h) { return fading(rule, elapsed, h); };
    absorb(rule, [&](int32_t at) { return other[at]; }, left, summary);
}

// Entries begin to fade when they fall due.
template <class Summary, class Real>
PORTABLE Real left_at(const Rule& rule, Summary summary, Real now, int32_t h) {
    return fading(rule, now - rule.delay - summary[kTime], h);
}

// Such an entity is described as a new one is, so it makes no difference when it is dropped.
template <class Summary, class Real>
PORTABLE auto has_faded(const Rule& rule, Summary summary, Real now) {
    const int32_t slowest = rule.n_half_lives - 1;
    return summary[kWeights + slowest] * left_at(rule, summary, now, slowest) < kFaded;
}

template <class Summary, class Real, class Put>
PORTABLE void describe_rows(const Rule& rule, Summary summary, Real now, Put put) {
    Real count{};
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        count = summary[kWeights + h] * left_at(rule, summary, now, h);
        put(h, count < kFaded ? Real{} : count);
    }
    put(rule.n_half_lives, count < kFaded ? Real{} + unknown() : (now - summary[kTime]) / rule.unit);
}

template <class Summary, class Real, class Put>
PORTABLE void describe_labels(const Rule& rule, Summary summary, Real now, Put put) {
    const Real none = Real{} + unknown();
    Real labels{}, events{};
    for (int32_t h = 0; h < rule.n_half_lives; ++h) {
        const Real left = left_at(rule, summary, now, h);
        labels = summary[kWeights + h] * left;
        events = summary[sums_at(rule) + h] * left;
        put(h, events < kFaded ? Real{} : events / (labels + 1));
    }
    put(rule.n_half_lives, labels < kFaded ? none : summary[last_sum_at(rule)] / summary[kLastCount]);
    put(rule.n_half_lives + 1, events < kFaded ? none : (now - summary[last_event_at(rule)]) / rule.unit);
}

// The first half-life gives what is recent, and the last one what is usual.
template <class Summary, class Real, class Put>
PORTABLE void describe_values(const Rule& rule, Summary summary, Real now, Real entry, Put put) {
    const auto is_new = has_faded(rule, summary, now);
    const auto mean = [&](int32_t sum, int32_t weight) -> Real {
        return is_new ? Real{} + unknown() : summary[sum] / summary[weight];
    };
    const int32_t slowest = rule.n_half_lives - 1;
    const Real usual = mean(sums_at(rule) + slowest, kWeights + slowest);
    const Real recent = mean(sums_at(rule), kWeights);
    put(0, exponential(entry - usual));
    put(1, exponential(entry - mean(last_sum_at(rule), kLastCount)));
    put(2, value_of(recent));
    put(3, exponential(recent - usual));
}

// Calls put(column, value) for a row at `now`, from the summary of the entries that are due.
template <class Summary, class Real, class Put>
PORTABLE void describe(const Rule& rule, Summary summary, Real now, Real entry, Put put) {
    if (rule.kind == kRows) describe_rows(rule, summary, now, put);
    else if (rule.kind == kLabels) describe_labels(rule, summary, now, put);
    else describe_values(rule, summary, now, entry, put);
}

}  // namespace rareclass::history
