#include "track.hpp"

#include <algorithm>

namespace rareclass::history {
namespace {

constexpr size_t kAhead = 12;  // entries, whose slots are asked for early
constexpr size_t kLeastSlots = 16;
constexpr size_t kLeastVersions = 1024;

bool is_later(const Tally& a, const Tally& b) { return a.time > b.time; }

uint64_t key_in(const double* slot) { return bit_cast<uint64_t>(slot[0]); }

}  // namespace

void Queue::push(const Tally& tally) {
    if (in_order_.empty() || tally.time >= in_order_.back().time) return in_order_.push_back(tally);
    stragglers_.push_back(tally);
    std::push_heap(stragglers_.begin(), stragglers_.end(), is_later);
}

Tally Queue::pop() {
    const Tally tally = oldest();
    if (is_straggler_next()) {
        std::pop_heap(stragglers_.begin(), stragglers_.end(), is_later);
        stragglers_.pop_back();
    } else {
        in_order_.pop_front();
    }
    return tally;
}

std::vector<Tally> Queue::contents() const {
    std::vector<Tally> tallies(in_order_.begin(), in_order_.end());
    tallies.insert(tallies.end(), stragglers_.begin(), stragglers_.end());
    return tallies;
}

Track::Track(const Rule& rule, Track* parent)
    : half_lives_(rule.half_lives, rule.half_lives + rule.n_half_lives),
      rule_(rule),
      width_(width(rule)),
      slot_width_(kSummary + width_),
      parent_(parent),
      single_(width_),
      joint_(width_) {
    rule_.half_lives = half_lives_.data();
    tidy(0);
}

void Track::restore(const uint64_t* keys, const double* summaries, size_t n_entities) {
    tidy(n_entities);
    for (size_t entity = 0; entity < n_entities; ++entity) {
        if (entity + kAhead < n_entities) prefetch(keys[entity + kAhead]);
        merge(rule_, summaries + entity * width_, claimed_slot(keys[entity]) + kSummary);
    }
}

void Track::feed(const uint64_t* keys, const double* times, const double* numbers, size_t n_rows,
                 double settled_by, Cells cells) {
    settled_by_ = settled_by;
    for (size_t row = 0; row < n_rows; ++row) {
        if (row + kAhead < n_rows) prefetch(keys[row + kAhead]);
        const uint64_t key = keys[row];
        const double time = times[row];
        const double entry = entry_of(rule_, key, numbers ? numbers[row] : 0);
        earliest_row_ = cells.first ? std::min(time, settled_by) : settled_by;
        release(cells.first ? time : settled_by);
        if (cells.first)
            describe(rule_, key, with_parent(key, time), time, entry, {cells.first + row, cells.stride});
        if (entry == entry) queue_.push({key, time, 1, entry});
    }
}

void Track::peek(uint64_t key, double time, double number, Cells cells) {
    release(time);
    describe(rule_, key, with_parent(key, time), time, entry_of(rule_, key, number), cells);
}

Stored Track::stored(double settled_by) {
    earliest_row_ = settled_by_ = settled_by;
    release(settled_by_);
    Stored stored{{}, {}, queue_.contents()};
    for (size_t at = 0; at < slots_.size(); at += slot_width_) {
        const double* slot = &slots_[at];
        const uint64_t key = key_in(slot);
        if (key == kNoEntity) continue;
        const std::vector<double>& versions = versions_of(slot);
        const double* summary = slot + kSummary;
        for (size_t end = versions.size(); end && !is_due(rule_, summary[kTime], settled_by_); end -= width_) {
            stored.waiting.push_back(latest_tally(key, summary));
            summary = &versions[end - width_];
        }
        if (summary[kLastCount] == 0 || has_faded(rule_, summary, settled_by_)) continue;
        stored.keys.push_back(key);
        stored.summaries.insert(stored.summaries.end(), summary, summary + width_);
    }
    return stored;
}

// Each size of table orders the keys anew, or those of a large one would crowd into a small one.
size_t Track::home(uint64_t key) const {
    const uint64_t spread = key * 0x9e3779b97f4a7c15u * (2 * n_slots_ + 1);
    return size_t(__uint128_t(spread) * n_slots_ >> 64);
}

// The key's slot, or else the free one where it would go. That has the summary of no entries.
double* Track::slot_of(uint64_t key) {
    for (size_t number = home(key);; number = number + 1 == n_slots_ ? 0 : number + 1) {
        double* slot = &slots_[number * slot_width_];
        if (key_in(slot) == key || key_in(slot) == kNoEntity) return slot;
    }
}

double* Track::claimed_slot(uint64_t key) {
    double* slot = slot_of(key);
    n_entities_ += key_in(slot) != key;
    slot[kKey] = bit_cast<double>(key);
    return slot;
}

void Track::prefetch(uint64_t key) const {
    const char* slot = reinterpret_cast<const char*>(&slots_[home(key) * slot_width_]);
    for (size_t byte = 0; byte < 192; byte += 64) __builtin_prefetch(slot + byte);
}

void Track::release(double now) {
    while (!queue_.is_empty() && is_due(rule_, queue_.oldest().time, now)) {
        if (const Tally* coming = queue_.coming(kAhead)) prefetch(coming->key);
        if (4 * n_entities_ >= 3 * n_slots_ || n_versions_ > max_versions_) tidy(0);
        apply(queue_.pop());
    }
}

void Track::apply(const Tally& tally) {
    double* slot = claimed_slot(tally.key);
    double* summary = slot + kSummary;

    // A late entry belongs before some versions, so their entries go back to wait behind it.
    for (auto& versions = versions_of(slot); !versions.empty() && summary[kTime] > tally.time;) {
        queue_.push(latest_tally(tally.key, summary));
        std::copy(versions.end() - width_, versions.end(), summary);
        versions.resize(versions.size() - width_);
    }
    if (is_due(rule_, tally.time, settled_by_)) {
        slot[kVersions] = 0;
    } else if (tally.time > summary[kTime]) {
        if (slot[kVersions] == 0) {
            slot[kVersions] = double(versions_.size());
            versions_.emplace_back();
        }
        versions_of(slot).insert(versions_of(slot).end(), summary, summary + width_);
        ++n_versions_;
    }
    start(rule_, tally.time, tally.count, tally.sum, single_.data());
    merge(rule_, single_.data(), summary);
}

// What a version has beyond the one before it.
Tally Track::latest_tally(uint64_t key, const double* summary) const {
    return {key, summary[kTime], summary[kLastCount], rule_.kind == kRows ? 0 : summary[last_sum_at(rule_)]};
}

// Of the entity's entries that are due, once those have been released.
const double* Track::summary_at(uint64_t key, double now) {
    const double* slot = slot_of(key);
    if (slot[kVersions] == 0 || is_due(rule_, slot[kSummary + kTime], now)) return slot + kSummary;
    const std::vector<double>& versions = versions_of(slot);
    if (versions.empty()) return slot + kSummary;
    size_t last_due = 0;  // the first one always is
    for (size_t n = versions.size() / width_; n > 1; n -= n / 2)
        if (is_due(rule_, versions[(last_due + n / 2) * width_ + kTime], now)) last_due += n / 2;
    return &versions[last_due * width_];
}

const double* Track::with_parent(uint64_t key, double now) {
    const double* own = summary_at(key, now);
    if (!parent_) return own;
    parent_->release(now);
    std::copy_n(parent_->summary_at(key, now), width_, joint_.data());
    merge(rule_, own, joint_.data());
    return joint_.data();
}

// Builds the table anew and half full, without faded entities and versions that no row can need.
void Track::tidy(size_t n_coming) {
    std::vector<const double*> kept;
    std::vector<std::vector<double>> kept_versions(1);
    n_versions_ = 0;
    for (size_t at = 0; at < slots_.size(); at += slot_width_) {
        double* slot = &slots_[at];
        if (key_in(slot) == kNoEntity) continue;
        const double* oldest_needed = summary_at(key_in(slot), earliest_row_);
        if (oldest_needed == slot + kSummary) {
            if (has_faded(rule_, oldest_needed, earliest_row_)) continue;
            slot[kVersions] = 0;
        } else {
            const std::vector<double>& versions = versions_of(slot);
            slot[kVersions] = double(kept_versions.size());
            kept_versions.emplace_back(oldest_needed, versions.data() + versions.size());
            n_versions_ += kept_versions.back().size() / width_;
        }
        kept.push_back(slot);
    }
    versions_ = std::move(kept_versions);
    max_versions_ = 2 * n_versions_ + kept.size() + kLeastVersions;

    n_slots_ = 2 * (kept.size() + n_coming) + kLeastSlots;
    n_entities_ = kept.size();
    std::vector<double> old_slots(n_slots_ * slot_width_);
    slots_.swap(old_slots);
    for (size_t at = 0; at < slots_.size(); at += slot_width_) clear(rule_, &slots_[at + kSummary]);
    for (size_t entity = 0; entity < kept.size(); ++entity) {
        if (entity + kAhead < kept.size()) prefetch(key_in(kept[entity + kAhead]));
        std::copy_n(kept[entity], slot_width_, slot_of(key_in(kept[entity])));
    }
}

}  // namespace rareclass::history
