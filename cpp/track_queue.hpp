// The entries of a history's track that no row has yet been allowed to see.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace rareclass::history {

// Some entries of one entity and one time.
struct Tally {
    Tally() {}  // so that a vector of them grows without being filled
    Tally(double time, double count, double sum, int64_t entity) : time(time), count(count), sum(sum), entity(entity) {}

    double time, count, sum;
    int64_t entity;
};

// Tallies, oldest first. Most come in order, and only the others pay for a heap.
class Queue {
public:
    size_t size() const { return in_order_.size() - first_ + stragglers_.size(); }

    void push(const Tally& tally) {
        if (first_ == in_order_.size() || tally.time >= in_order_.back().time) return in_order_.push_back(tally);
        stragglers_.push_back(tally);
        std::push_heap(stragglers_.begin(), stragglers_.end(), is_later);
    }

    // For a run of tallies in order of time. `write` puts at most `n` at a place, and says how many.
    template <class Write>
    void push_run(double first_time, int n, Write write) {
        const size_t end = in_order_.size();
        const bool follows = first_ == end || first_time >= in_order_.back().time;
        in_order_.resize(end + n);
        in_order_.resize(end + write(&in_order_[end]));
        if (follows) return;
        const std::vector<Tally> run(in_order_.begin() + end, in_order_.end());
        in_order_.resize(end);
        for (const Tally& tally : run) push(tally);
    }

    // Moves the oldest ones to `out`, for as long as their time `is_due`. Returns how many.
    template <class IsDue>
    int pop(IsDue is_due, int most, Tally* out) {
        int n_popped = 0;
        if (stragglers_.empty()) {
            const Tally* next = in_order_.data() + first_;
            const int n_ready = int(std::min<size_t>(most, in_order_.size() - first_));
            for (; n_popped < n_ready && is_due(next[n_popped].time); ++n_popped) out[n_popped] = next[n_popped];
            first_ += n_popped;
        }
        for (; n_popped < most; ++n_popped) {
            const bool has_in_order = first_ < in_order_.size();
            if (!stragglers_.empty() && (!has_in_order || is_later(in_order_[first_], stragglers_[0]))) {
                if (!is_due(stragglers_[0].time)) break;
                std::pop_heap(stragglers_.begin(), stragglers_.end(), is_later);
                out[n_popped] = stragglers_.back();
                stragglers_.pop_back();
            } else {
                if (!has_in_order || !is_due(in_order_[first_].time)) break;
                out[n_popped] = in_order_[first_++];
            }
        }
        if (first_ > in_order_.size() / 4 * 3) {
            in_order_.erase(in_order_.begin(), in_order_.begin() + first_);
            first_ = 0;
        }
        return n_popped;
    }

    template <class Visit>
    void for_each(Visit visit) {
        std::for_each(in_order_.begin() + first_, in_order_.end(), visit);
        std::for_each(stragglers_.begin(), stragglers_.end(), visit);
    }

private:
    static bool is_later(const Tally& a, const Tally& b) { return a.time > b.time; }

    std::vector<Tally> in_order_;
    size_t first_ = 0;  // those before it have been popped
    std::vector<Tally> stragglers_;
};

}  // namespace rareclass::history
