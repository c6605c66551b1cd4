#include "booster.hpp"

#include <algorithm>
#include <numeric>

#include "binned_rows.hpp"

namespace rareclass::boosting {

// One thread's rows: every so many of the round's, from the one with its own number on.
class Booster::Share {
public:
    Share(Booster& booster, const Sample& sample, int member);

    const Pair* counts() const { return counts_.data(); }
    const GrownNode* nodes() const { return nodes_.data(); }

    // Returns the number of nodes.
    int32_t grow_tree(int32_t tree);

private:
    // The lighter child grows first, while the other's histograms wait on a stack. A hessian has 31
    // bits, so it can be halved only so often.
    static constexpr int kMostWaiting = 32;

    void grow(const Node& node, int n_waiting);
    void sum_children(const Node& first, const Node& second, int n_waiting);
    Split best_split(const Node& node, int n_waiting);
    Split best_of(const int32_t* features, int32_t n, const Pair* histograms, const Scoring& scoring) const;

    // The root's rows are in the first order, and deeper nodes' in the other two by turns.
    int32_t* order(int32_t depth) const { return orders_[depth ? 1 + depth % 2 : 0].data(); }
    int32_t* rows_of(const Node& node) const { return order(node.depth) + node.begin; }

    Booster& booster_;
    const Features& features_;
    const Round& round_;
    const Kernel& kernel_;
    Team& team_;
    const int member_;
    const int32_t n_rows_;

    BinnedRows bins_;
    Buffer<uint8_t> is_event_;
    Buffer<float> weights_, margins_;
    Buffer<Pair> pairs_;
    Buffer<int32_t> orders_[3], sampled_, numeric_;
    Buffer<Pair> counts_, merged_, stack_;
    Buffer<GrownNode> nodes_;
    int32_t tree_ = 0, n_nodes_ = 0;

    // The other members read these, between two meetings.
    Pair* histograms_[kMostWaiting + 1] = {};
    Pair total_ = 0;
    Split found_{};
};

Booster::Share::Share(Booster& booster, const Sample& sample, int member)
    : booster_(booster), features_(booster.features_), round_(booster.round_), kernel_(booster.kernel_),
      team_(booster.team_), member_(member), n_rows_((round_.n_rows - member - 1) / team_.size() + 1),
      bins_(features_, booster.stride_, sample.bins, sample.positions + member, team_.size(), n_rows_),
      is_event_(n_rows_), weights_(n_rows_), margins_(n_rows_), pairs_(n_rows_),
      sampled_(features_.count + 1), numeric_(features_.count), counts_(booster.n_cells()),
      merged_(team_.size() > 1 ? booster.n_cells() : 0), nodes_(booster.most_nodes()) {
    const int n_stacked = std::min(round_.max_depth, kMostWaiting + 1);
    stack_ = Buffer<Pair>(n_stacked * booster.n_cells());
    for (int i = 0; i < n_stacked; ++i) histograms_[i] = stack_.data() + i * booster.n_cells();
    for (auto& order : orders_) {
        order = Buffer<int32_t>(n_rows_ + kRowsAhead);
        std::iota(order.data(), order.data() + n_rows_ + kRowsAhead, 0);
    }
    for (int64_t i = 0, row = member; i < n_rows_; ++i, row += team_.size()) {
        is_event_[i] = sample.is_event[row];
        weights_[i] = sample.weights[row];
        margins_[i] = sample.margins[row];
        pairs_[i] = counting_pair(is_event_[i]);
    }
    bins_.sum_some(pairs_.data(), order(0), n_rows_, counts_.data());
    bins_.list_by_cell(counts_.data());
}

int32_t Booster::Share::grow_tree(int32_t tree) {
    total_ = kernel_.gradients(margins_.data(), is_event_.data(), weights_.data(), round_.subsample,
                               gradients_key(round_, tree), member_, team_.size(), n_rows_, pairs_.data());
    bins_.sum_all(pairs_.data(), total_, histograms_[0]);
    team_.meet();
    Pair sum = 0;
    for (const auto& share : booster_.shares_) sum += share->total_;
    team_.meet();

    tree_ = tree;
    n_nodes_ = 1;
    grow(root_of(round_, tree, sum, n_rows_), 0);
    return n_nodes_;
}

// If the node may split, its histograms are those above the `n_waiting` on the stack.
void Booster::Share::grow(const Node& node, int n_waiting) {
    const int32_t* rows = rows_of(node);
    const int32_t n_rows = node.end - node.begin;
    const Split split = may_split(node, round_) ? best_split(node, n_waiting) : Split{};
    if (!is_worth_making(split, node, round_)) {
        nodes_[node.number] = as_leaf(node, round_, tree_);
        const float step = step_of(node, round_);
        for (int32_t i = 0; i < n_rows; ++i) margins_[rows[i]] += step;
        return;
    }

    nodes_[node.number] = as_split(node, round_, split, n_nodes_, features_);
    Children children = children_of(node, split, round_, n_nodes_);
    auto& [left, right] = children;
    n_nodes_ += 2;
    const Bins column = bins_.column(split.feature);
    if (are_leaves(children, round_)) {
        nodes_[left.number] = as_leaf(left, round_, tree_);
        nodes_[right.number] = as_leaf(right, round_, tree_);
        kernel_.add_steps(split, column, features_.n_bins[split.feature], rows, n_rows,
                          step_of(left, round_), step_of(right, round_), margins_.data());
        return;
    }

    left.end = right.begin = node.begin + kernel_.partition(split, column, rows, n_rows, rows_of(left));
    const bool left_is_lighter = hessian(left.sum) <= hessian(right.sum);
    const Node& first = left_is_lighter ? left : right;
    const Node& second = left_is_lighter ? right : left;
    sum_children(first, second, n_waiting);
    grow(first, n_waiting + 1);
    grow(second, n_waiting);
}

// The parent's histograms become the second child's, with the first child's above them.
void Booster::Share::sum_children(const Node& first, const Node& second, int n_waiting) {
    const bool first_is_smaller = first.end - first.begin <= second.end - second.begin;
    const Node& smaller = first_is_smaller ? first : second;
    Pair*& below = histograms_[n_waiting];
    Pair*& above = histograms_[n_waiting + 1];
    bins_.sum_some(pairs_.data(), rows_of(smaller), smaller.end - smaller.begin, above);
    kernel_.subtract(below, above, booster_.n_cells());
    if (!first_is_smaller) std::swap(below, above);
}

Split Booster::Share::best_split(const Node& node, int n_waiting) {
    Sampler sampler{node.key, features_.count, round_.n_sampled};
    for (int32_t j = 0, n = 0; j < features_.count; ++j) {
        sampled_[n] = j;
        n += takes(sampler, j);
    }
    const Scoring scoring = scoring_of(node, round_);
    if (team_.size() == 1) return best_of(sampled_.data(), round_.n_sampled, histograms_[n_waiting], scoring);

    const int64_t begin = int64_t(round_.n_sampled) * member_ / team_.size();
    const int64_t end = int64_t(round_.n_sampled) * (member_ + 1) / team_.size();
    team_.meet();
    for (int64_t k = begin; k < end; ++k) {
        const int64_t first_cell = int64_t(sampled_[k]) * booster_.stride_;
        Pair* merged = merged_.data() + first_cell;
        std::fill_n(merged, booster_.stride_, 0);
        for (const auto& share : booster_.shares_)
            std::transform(merged, merged + booster_.stride_, share->histograms_[n_waiting] + first_cell,
                           merged, std::plus<>());
    }
    found_ = best_of(sampled_.data() + begin, int32_t(end - begin), merged_.data(), scoring);
    team_.meet();
    Split best{};
    for (const auto& share : booster_.shares_)
        if (beats(share->found_, best)) best = share->found_;
    return best;
}

// The lanes only rank the numeric features. The shared scalar code then finds the winner's split.
Split Booster::Share::best_of(const int32_t* features, int32_t n, const Pair* histograms,
                              const Scoring& scoring) const {
    auto histogram = [&](int32_t j) { return histograms + int64_t(j) * booster_.stride_; };
    Split best{};
    int32_t n_numeric = 0, most_bins = 0;
    for (int32_t k = 0; k < n; ++k) {
        const int32_t j = features[k];
        if (features_.n_categories[j]) {
            Split split;
            split_categories(j, histogram(j), features_.n_bins[j], scoring, split);
            if (beats(split, best)) best = split;
        } else {
            numeric_[n_numeric++] = j;
            most_bins = std::max(most_bins, features_.n_bins[j]);
        }
    }

    uint64_t top = 0;  // a score's bits, which are in its order, and then the first feature
    for (int32_t first = 0; first < n_numeric; first += kernel_.lanes) {
        const Pair* lanes[kMostLanes];
        float signs[kMostLanes], scores[kMostLanes];
        auto feature = [&](int32_t lane) { return numeric_[std::min(first + lane, n_numeric - 1)]; };
        for (int32_t lane = 0; lane < kernel_.lanes; ++lane) {
            lanes[lane] = histogram(feature(lane));
            signs[lane] = float(features_.signs[feature(lane)]);
        }
        kernel_.best_scores(lanes, signs, most_bins, scoring, scores);
        for (int32_t lane = 0; lane < kernel_.lanes; ++lane)
            top = std::max(top, uint64_t(bit_cast<uint32_t>(scores[lane])) << 32 | ~uint32_t(feature(lane)));
    }
    if (!(top >> 32)) return best;
    const auto j = int32_t(~top);
    const auto score = bit_cast<float>(uint32_t(top >> 32));
    const Split split = split_numbers(j, histogram(j), features_.n_bins[j], features_.signs[j], scoring, score);
    return beats(split, best) ? split : best;
}

Booster::Booster(const Features& features, const Round& round, const Sample& sample, const Kernel& kernel,
                 int n_threads)
    : features_(features), round_(round), kernel_(kernel),
      stride_(*std::max_element(features.n_bins, features.n_bins + features.count)),
      team_(std::clamp(n_threads, 1, round.n_rows)), shares_(team_.size()) {
    team_.run([&](int member) { shares_[member] = std::make_unique<Share>(*this, sample, member); });
}

Booster::~Booster() = default;

int64_t Booster::most_nodes() const {
    return 2 * std::min<int64_t>(int64_t(1) << std::min(round_.max_depth, 31), round_.n_rows) - 1;
}

void Booster::count(Pair* counts) const {
    std::fill_n(counts, n_cells(), 0);
    for (const auto& share : shares_)
        std::transform(counts, counts + n_cells(), share->counts(), counts, std::plus<>());
}

void Booster::grow(int32_t n_trees, int32_t* nodes_per_tree, GrownNode* out) {
    team_.run([&](int member) {
        for (int32_t t = 0; t < n_trees; ++t) {
            const int32_t n_nodes = shares_[member]->grow_tree(n_grown_ + t);
            if (member) continue;
            write_by_level(shares_[0]->nodes(), out);
            nodes_per_tree[t] = n_nodes;
            out += n_nodes;
        }
    });
    n_grown_ += n_trees;
}

}  // namespace rareclass::boosting
