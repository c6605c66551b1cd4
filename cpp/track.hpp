// One track of a history on the CPU: a hash table of summaries, fed in order of time.
//
// Every entry first waits in a queue, and joins its entity's summary when a row comes that may see
// it. That keeps rows of one time from each other, and labels from the rows within their delay.
//
// The caller promises that no row of a later call is older than `settled_by`. An entry that is due
// by then is merged for good. For a newer one, the entity also keeps the version of its summary
// from before, so a late row still finds exactly what was earlier than itself.
#pragma once

#include <deque>
#include <vector>

#include "history.hpp"

namespace rareclass::history {

// Some entries of one entity and one time.
struct Tally {
    uint64_t key;
    double time, count, sum;
};

// Tallies, oldest first. Most come in order, and only the others pay for a heap.
class Queue {
public:
    bool is_empty() const { return in_order_.empty() && stragglers_.empty(); }
    const Tally& oldest() const { return is_straggler_next() ? stragglers_.front() : in_order_.front(); }
    const Tally* coming(size_t n_ahead) const { return n_ahead < in_order_.size() ? &in_order_[n_ahead] : nullptr; }
    void push(const Tally& tally);
    Tally pop();
    std::vector<Tally> contents() const;

private:
    bool is_straggler_next() const {
        return !stragglers_.empty() && (in_order_.empty() || stragglers_.front().time < in_order_.front().time);
    }

    std::deque<Tally> in_order_;
    std::vector<Tally> stragglers_;
};

struct Stored {
    std::vector<uint64_t> keys;
    std::vector<double> summaries;
    std::vector<Tally> waiting;
};

class Track {
public:
    // A track with a `parent` sees its entries too, and adds none to them.
    Track(const Rule& rule, Track* parent);
    Track(const Track&) = delete;

    const Rule& rule() const { return rule_; }

    void restore(const uint64_t* keys, const double* summaries, size_t n_entities);
    void add(const Tally& tally) { queue_.push(tally); }

    // For rows in order of time. Without `cells.first`, they are only remembered.
    void feed(const uint64_t* keys, const double* times, const double* numbers, size_t n_rows,
              double settled_by, Cells cells);
    void peek(uint64_t key, double time, double number, Cells cells);

    Stored stored(double settled_by);

private:
    // A slot of the table: the key's bits, its place in `versions_` or 0, and its latest summary.
    static constexpr int kKey = 0, kVersions = 1, kSummary = 2;

    size_t home(uint64_t key) const;
    double* slot_of(uint64_t key);
    double* claimed_slot(uint64_t key);
    void prefetch(uint64_t key) const;
    std::vector<double>& versions_of(const double* slot) { return versions_[size_t(slot[kVersions])]; }

    void release(double now);
    void apply(const Tally& tally);
    Tally latest_tally(uint64_t key, const double* summary) const;
    const double* summary_at(uint64_t key, double now);
    const double* with_parent(uint64_t key, double now);
    void tidy(size_t n_coming);

    std::vector<double> half_lives_;
    Rule rule_;
    size_t width_, slot_width_;
    Track* parent_;

    std::vector<double> slots_;
    size_t n_slots_ = 0, n_entities_ = 0;
    std::vector<std::vector<double>> versions_;  // an entity's earlier summaries, oldest first
    size_t n_versions_ = 0, max_versions_ = 0;
    Queue queue_;
    double settled_by_ = never();
    double earliest_row_ = never();  // that may yet come, in this call or a later one
    std::vector<double> single_, joint_;  // room for a summary each
};

}  // namespace rareclass::history
