// One track of a history on the CPU, fed a block of rows at a time, in order of time.
//
// Every entry first waits in a queue, and joins its entity's summary when a row comes that may see
// it. That keeps rows of one time from each other, and labels from the rows within their delay.
// Each row copies the summary that it sees, and the block's copies are described in SIMD lanes.
//
// The caller promises that no row of a later call is older than `settled_by`. An entry that is due
// by then is merged for good. For a newer one, the entity also keeps the version of its summary
// from before, so a late row still finds exactly what was earlier than itself.
#pragma once

#include <unordered_map>
#include <vector>

#include "track_entities.hpp"
#include "track_lanes.hpp"
#include "track_queue.hpp"

namespace rareclass::history {

struct Stored {
    std::vector<uint64_t> keys;
    std::vector<double> summaries;
    std::vector<uint64_t> waiting_keys;
    std::vector<double> times, counts, sums;
};

class Track {
public:
    // A track with a `parent` sees its entries too, and adds none to them.
    Track(const Rule& rule, const Kernel& kernel, Track* parent);
    Track(const Track&) = delete;

    const Rule& rule() const { return rule_; }

    void restore_summaries(const uint64_t* keys, const double* summaries, int64_t n_entities);
    void restore_waiting(uint64_t key, double time, double count, double sum);

    // For rows in order of time. Without `out.first`, they are only remembered.
    void feed(const uint64_t* keys, const double* times, const double* numbers, int64_t n_rows,
              double settled_by, Columns out);
    // Describes one row, and does not remember it.
    void peek(uint64_t key, double time, double number, Columns out);

    Stored stored(double settled_by);

private:
    void read_block(const double* times, const double* numbers, int n_rows);
    void queue_block(const uint64_t* keys, int n_rows);
    void copy_summaries(int n_rows);
    void describe_block(const uint64_t* keys, int n_rows, Columns out);

    // The quick way, for rows that no late one can come before.
    bool can_settle(double first_time, double last_time) const;
    void settle(const double* times, int n_rows, bool copies);
    template <int32_t kKind, int32_t kHalfLives>
    void settle_as(const double* times, int n_rows, bool copies);
    int find_affected_rows(int n_rows, int n_due);
    void fade_before_due(int n_due);

    // The way with versions.
    void release(double now);
    void apply(const Tally& tally);
    const double* summary_at(int64_t entity, double now) const;
    Tally latest_tally(int64_t entity, const double* summary) const;

    void make_room(int64_t n_coming);

    std::vector<double> rates_;
    Rule rule_;
    int32_t width_;
    const Kernel& kernel_;
    Track* parent_;

    Entities entities_;
    Queue queue_;
    std::unordered_map<int64_t, std::vector<double>> versions_;  // earlier summaries, oldest first
    int64_t n_versions_ = 0, max_versions_ = 0;
    double settled_by_ = never();
    double earliest_row_ = never();   // that may yet come, in this call or a later one
    double newest_merged_ = never();  // the time of any entry in a summary

    struct Block {
        alignas(64) double times[kBlockRows], entries[kBlockRows], elapsed[kBlockRows];
        int64_t entities[kBlockRows];
        Tally due[kBlockRows];
        int affected_rows[kBlockRows];
        Buffer<double> left, summaries;
        Buffer<float> columns;
    };
    std::unique_ptr<Block> block_;
};

}  // namespace rareclass::history
