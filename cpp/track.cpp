#include "track.hpp"

namespace rareclass::history {
namespace {

constexpr int64_t kLeastVersions = 1024;

template <class Number>
Buffer<Number> block_of_zeros(int32_t n_columns) {
    Buffer<Number> buffer(n_columns * kBlockRows);
    std::fill_n(buffer.data(), n_columns * kBlockRows, 0);
    return buffer;
}

template <class Left>
[[gnu::always_inline]] inline void add(const Rule& rule, const Tally& tally, Left left, double* summary) {
    const auto number = [&](int32_t at) { return started(rule, tally.time, tally.count, tally.sum, at); };
    absorb(rule, number, left, summary);
}

void copy_into(InBlock copy, const double* summary, int32_t width) {
    for (int32_t at = 0; at < width; ++at) copy[at] = summary[at];
}

}  // namespace

Track::Track(const Rule& rule, const Kernel& kernel, Track* parent)
    : rates_(rule.rates, rule.rates + rule.n_half_lives),
      rule_(rule),
      width_(width(rule)),
      kernel_(kernel),
      parent_(parent),
      entities_(rule, 0),
      block_(std::make_unique<Block>()) {
    rule_.rates = rates_.data();
    block_->left = block_of_zeros<double>(rule.n_half_lives);
    block_->summaries = block_of_zeros<double>(width_);
    block_->columns = block_of_zeros<float>(n_columns(rule));
}

void Track::restore_summaries(const uint64_t* keys, const double* summaries, int64_t n_entities) {
    make_room(n_entities);
    for (int64_t i = 0; i < n_entities; ++i) {
        entities_.prefetch_key(keys[std::min(i + 16, n_entities - 1)]);
        merge(rule_, summaries + i * width_, entities_.summary(entities_.claim(keys[i])));
        newest_merged_ = std::max(newest_merged_, summaries[i * width_ + kTime]);
    }
}

void Track::restore_waiting(uint64_t key, double time, double count, double sum) {
    make_room(1);
    queue_.push({time, count, sum, entities_.claim(key)});
}

void Track::feed(const uint64_t* keys, const double* times, const double* numbers, int64_t n_rows,
                 double settled_by, Columns out) {
    settled_by_ = settled_by;
    for (int64_t first = 0; first < n_rows; first += kBlockRows) {
        const int n = int(std::min<int64_t>(kBlockRows, n_rows - first));
        earliest_row_ = out.first ? std::min(times[first], settled_by) : settled_by;
        read_block(times + first, numbers ? numbers + first : nullptr, n);
        queue_block(keys + first, n);
        for (int64_t row = first + n; row < std::min(first + 2 * n, n_rows); ++row) entities_.prefetch_key(keys[row]);
        if (out.first) {
            copy_summaries(n);
            describe_block(keys + first, n, {out.first + first, out.stride});
        } else if (can_settle(settled_by, settled_by)) {
            settle(&settled_by, 1, false);
        } else {
            release(settled_by);
        }
    }
}

void Track::peek(uint64_t key, double time, double number, Columns out) {
    make_room(0);
    read_block(&time, &number, 1);
    block_->entities[0] = entities_.find(key);
    copy_summaries(1);
    describe_block(&key, 1, out);
}

Stored Track::stored(double settled_by) {
    earliest_row_ = settled_by_ = settled_by;
    release(settled_by);
    Stored stored;
    const auto add_waiting = [&](const Tally& tally) {
        stored.waiting_keys.push_back(entities_.key(tally.entity));
        stored.times.push_back(tally.time);
        stored.counts.push_back(tally.count);
        stored.sums.push_back(tally.sum);
    };
    stored.keys.reserve(entities_.end());
    stored.summaries.reserve(entities_.end() * width_);
    for (int64_t entity = Entities::kFirst; entity < entities_.end(); ++entity) {
        const double* settled = summary_at(entity, settled_by);
        if (settled != entities_.summary(entity)) {
            const std::vector<double>& versions = versions_.at(entity);
            for (const double* later = settled + width_; later < versions.data() + versions.size(); later += width_)
                add_waiting(latest_tally(entity, later));
            add_waiting(latest_tally(entity, entities_.summary(entity)));
        }
        if (has_faded(rule_, settled, settled_by)) continue;
        stored.keys.push_back(entities_.key(entity));
        stored.summaries.insert(stored.summaries.end(), settled, settled + width_);
    }
    queue_.for_each(add_waiting);
    return stored;
}

void Track::read_block(const double* times, const double* numbers, int n_rows) {
    std::copy_n(times, n_rows, block_->times);
    if (!numbers) return void(std::fill_n(block_->entries, n_rows, 0));
    std::copy_n(numbers, n_rows, block_->entries);
    kernel_.read_entries(rule_, n_rows, block_->entries);
}

void Track::queue_block(const uint64_t* keys, int n_rows) {
    make_room(n_rows);
    Block& block = *block_;
    entities_.claim_all(keys, n_rows, block.entities);
    queue_.push_run(block.times[0], n_rows, [&](Tally* run) {
        int n_tallies = 0;
        for (int row = 0; row < n_rows; ++row) {
            const double entry = block.entries[row];
            run[n_tallies] = {block.times[row], 1, entry, block.entities[row]};
            n_tallies += (entry == entry) & (block.entities[row] != Entities::kMissing);
        }
        return n_tallies;
    });
}

void Track::copy_summaries(int n_rows) {
    const double* times = block_->times;
    if (can_settle(times[0], times[n_rows - 1])) return settle(times, n_rows, true);
    for (int row = 0; row < n_rows; ++row) {
        release(times[row]);
        copy_into({&block_->summaries[row]}, summary_at(block_->entities[row], times[row]), width_);
    }
}

void Track::describe_block(const uint64_t* keys, int n_rows, Columns out) {
    for (int row = 0; parent_ && row < n_rows; ++row) {
        const double now = block_->times[row];
        parent_->release(now);
        merge(rule_, parent_->summary_at(parent_->entities_.find(keys[row]), now), InBlock{&block_->summaries[row]});
    }
    const bool is_whole = n_rows == kBlockRows;  // or else the last lanes would spill over
    kernel_.describe(rule_, n_rows, block_->summaries.data(), block_->times, block_->entries,
                     is_whole ? out : Columns{block_->columns.data(), kBlockRows});
    for (int32_t column = 0; !is_whole && column < n_columns(rule_); ++column)
        std::copy_n(&block_->columns[column * kBlockRows], n_rows, out.first + column * out.stride);
}

bool Track::can_settle(double first_time, double last_time) const {
    return last_time <= settled_by_ && is_due(rule_, newest_merged_, first_time);
}

// The usual shapes of a summary are compiled apart, so that their loops unroll.
void Track::settle(const double* times, int n_rows, bool copies) {
    if (!versions_.empty()) versions_.clear();
    n_versions_ = 0;
    const bool has_four = rule_.n_half_lives == 4;
    if (rule_.kind == kRows) {
        has_four ? settle_as<kRows, 4>(times, n_rows, copies) : settle_as<kRows, 0>(times, n_rows, copies);
    } else if (rule_.kind == kLabels) {
        has_four ? settle_as<kLabels, 4>(times, n_rows, copies) : settle_as<kLabels, 0>(times, n_rows, copies);
    } else {
        settle_as<kValues, 2>(times, n_rows, copies);
    }
}

// Merges all that is due by the last of the times. With `copies`, each row of the block takes its
// summary on the way. Most rows can take theirs beforehand, which spares a branch that would be
// mispredicted for every other row.
template <int32_t kKind, int32_t kHalfLives>
[[gnu::flatten]] void Track::settle_as(const double* times, int n_rows, bool copies) {
    const Rule rule{kKind, kHalfLives ? kHalfLives : rule_.n_half_lives, rule_.rates, rule_.delay, 0};
    Block& block = *block_;
    const auto copy = [&](int row) {
        copy_into({&block.summaries[row]}, entities_.summary(block.entities[row]), width(rule));
    };
    const auto is_due_at_last = [&](double time) { return is_due(rule, time, times[n_rows - 1]); };

    for (int row = 0; copies && row < n_rows; ++row) copy(row);
    while (const int n_due = queue_.pop(is_due_at_last, kBlockRows, block.due)) {
        const int* affected = block.affected_rows;
        const int* const end = affected + (copies ? find_affected_rows(n_rows, n_due) : 0);
        fade_before_due(n_due);
        for (int i = 0; i < n_due; ++i) {
            const Tally tally = block.due[i];
            while (affected < end && !is_due(rule, tally.time, times[*affected])) copy(*affected++);
            const InBlock left{&block.left[i]};
            add(rule, tally, [&](int32_t h) { return left[h]; }, entities_.summary(tally.entity));
        }
        while (affected < end) copy(*affected++);
        newest_merged_ = std::max(newest_merged_, block.due[n_due - 1].time);
    }
}

// Lists the block's rows that see one of its due entries, and returns how many those are.
int Track::find_affected_rows(int n_rows, int n_due) {
    Block& block = *block_;
    const auto first_due = [&](int64_t entity) -> double& { return entities_.spare(entity); };
    for (int row = 0; row < n_rows; ++row) first_due(block.entities[row]) = unknown();
    for (int i = n_due - 1; i >= 0; --i) first_due(block.due[i].entity) = block.due[i].time;
    int n_affected = 0;
    for (int row = 0; row < n_rows; ++row) {
        block.affected_rows[n_affected] = row;
        n_affected += is_due(rule_, first_due(block.entities[row]), block.times[row]);
    }
    return n_affected;
}

// Works out, in SIMD lanes, how far its entity's summary fades before each due entry joins it.
void Track::fade_before_due(int n_due) {
    Block& block = *block_;
    const auto latest_time = [&](int i) -> double& { return entities_.spare(block.due[i].entity); };
    for (int i = 0; i < n_due; ++i) latest_time(i) = entities_.summary(block.due[i].entity)[kTime];
    for (int i = 0; i < n_due; ++i) {
        block.elapsed[i] = magnitude(block.due[i].time - latest_time(i));
        latest_time(i) = std::max(latest_time(i), block.due[i].time);
    }
    kernel_.fade(rule_, n_due, block.elapsed, block.left.data());
}

void Track::release(double now) {
    const auto is_due_now = [&](double time) { return is_due(rule_, time, now); };
    for (Tally tally; queue_.pop(is_due_now, 1, &tally);) apply(tally);
}

void Track::apply(const Tally& tally) {
    double* summary = entities_.summary(tally.entity);
    if (summary[kTime] > tally.time && versions_.count(tally.entity)) {
        // A late entry belongs before some versions, so their entries go back to wait behind it.
        for (auto& versions = versions_[tally.entity]; !versions.empty() && summary[kTime] > tally.time;) {
            queue_.push(latest_tally(tally.entity, summary));
            std::copy(versions.end() - width_, versions.end(), summary);
            versions.resize(versions.size() - width_);
        }
    }
    if (is_due(rule_, tally.time, settled_by_)) {
        versions_.erase(tally.entity);
    } else if (tally.time > summary[kTime]) {
        std::vector<double>& versions = versions_[tally.entity];
        versions.insert(versions.end(), summary, summary + width_);
        ++n_versions_;
    }
    const double elapsed = magnitude(tally.time - summary[kTime]);
    add(rule_, tally, [&](int32_t h) { return fading(rule_, elapsed, h); }, summary);
    newest_merged_ = std::max(newest_merged_, tally.time);
}

// Of the entity's entries that are due, once those have been released.
const double* Track::summary_at(int64_t entity, double now) const {
    const double* latest = entities_.summary(entity);
    if (is_due(rule_, latest[kTime], now)) return latest;
    const auto found = versions_.find(entity);
    if (found == versions_.end() || found->second.empty()) return latest;
    const std::vector<double>& versions = found->second;
    size_t last_due = 0;  // the first one always is
    for (size_t n = versions.size() / width_; n > 1; n -= n / 2)
        if (is_due(rule_, versions[(last_due + n / 2) * width_ + kTime], now)) last_due += n / 2;
    return &versions[last_due * width_];
}

// What a version has beyond the one before it.
Tally Track::latest_tally(int64_t entity, const double* summary) const {
    return {summary[kTime], summary[kLastCount], rule_.kind == kRows ? 0 : summary[last_sum_at(rule_)], entity};
}

// If need be, numbers the entities anew, without those that have faded and without the versions
// that no row can need. That leaves as much room again, so it costs a fixed time for each row.
void Track::make_room(int64_t n_coming) {
    if (n_coming <= entities_.room() && n_versions_ <= max_versions_) return;
    std::vector<bool> is_kept(entities_.end());
    queue_.for_each([&](const Tally& tally) { is_kept[tally.entity] = true; });
    int64_t n_kept = 0;
    for (int64_t entity = Entities::kFirst; entity < entities_.end(); ++entity) {
        const double* latest = entities_.summary(entity);
        if (!is_due(rule_, latest[kTime], earliest_row_) || !has_faded(rule_, latest, earliest_row_))
            is_kept[entity] = true;
        n_kept += is_kept[entity];
    }

    Entities kept(rule_, n_kept + std::max(n_kept, n_coming) + kBlockRows);
    decltype(versions_) kept_versions;
    std::vector<int64_t> renumbered(entities_.end());
    n_versions_ = 0;
    for (int64_t entity = Entities::kFirst; entity < entities_.end(); ++entity) {
        if (!is_kept[entity]) continue;
        kept.prefetch_key(entities_.key(std::min(entity + 16, entities_.end() - 1)));
        const int64_t number = renumbered[entity] = kept.claim(entities_.key(entity));
        std::copy_n(entities_.summary(entity), width_, kept.summary(number));
        const double* oldest_needed = summary_at(entity, earliest_row_);
        if (oldest_needed == entities_.summary(entity)) continue;
        const std::vector<double>& versions = versions_.at(entity);
        kept_versions[number].assign(oldest_needed, versions.data() + versions.size());
        n_versions_ += kept_versions[number].size() / width_;
    }
    queue_.for_each([&](Tally& tally) { tally.entity = renumbered[tally.entity]; });
    entities_ = std::move(kept);
    versions_ = std::move(kept_versions);
    max_versions_ = 2 * n_versions_ + n_kept + queue_.size() + kLeastVersions;
}

}  // namespace rareclass::history
