// A few threads that work in step on one job.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <vector>

namespace rareclass {

class Team {
public:
    explicit Team(int size) : size_(size) {}
    int size() const { return size_; }

    // Calls work(member) for every member at once. Work that calls `meet` must not throw.
    template <class Work>
    void run(Work work) {
        std::vector<std::future<void>> others;
        others.reserve(size_);
        std::promise<void> start;  // if a thread cannot be made, breaking this releases the others
        const std::shared_future<void> started = start.get_future();
        for (int member = 1; member < size_; ++member)
            others.push_back(std::async(std::launch::async, [=] {
                started.get();
                work(member);
            }));
        start.set_value();
        work(0);
        for (auto& other : others) other.get();
    }

    // Returns once every member has called it. They usually come within microseconds of one another,
    // which is less than waking a thread takes, so one sleeps only if it has waited long.
    void meet() {
        if (size_ == 1) return;
        const unsigned meeting = n_meetings_;
        if (++n_arrived_ == size_) {
            n_arrived_ = 0;
            ++n_meetings_;
        }
        for (int n_looks = 0; n_meetings_ == meeting;) {
            if (n_looks++ < kMostLooks) std::this_thread::yield();
            else std::this_thread::sleep_for(std::chrono::microseconds(50));
        }
    }

private:
    static constexpr int kMostLooks = 4000;
    const int size_;
    std::atomic<int> n_arrived_{0};
    std::atomic<unsigned> n_meetings_{0};
};

}  // namespace rareclass
