#include "bitsliced.hpp"

#include <algorithm>
#include <utility>

namespace rareclass::bitsliced {

class Compiler {
public:
    Compiler(const Forest& forest, Engine& engine)
        : forest_(forest),
          engine_(engine),
          questions_(forest.n_categories.size),
          first_mask_(forest.n_categories.size),
          code_(forest.categories.data) {}

    bool run() {
        for (int32_t size : forest_.nodes_per_tree)
            if (size > 2 * kMaxLeaves - 1) return false;
        assign_masks();
        if (engine_.n_masks_ > kMaxMasks) return false;

        const int32_t* size = forest_.nodes_per_tree.data;
        int64_t root = 0;
        for (int32_t n_trees : forest_.trees_per_round) {
            for (int32_t t = 0; t < n_trees; ++t, root += *size++) add_tree(root, *size);
            batch_.ends_round = true;
            end_batch();
        }
        engine_.n_rounds_ = forest_.trees_per_round.size;
        engine_.n_averaged_ = forest_.n_averaged;
        return true;
    }

private:
    using Question = std::pair<float, bool>;  // threshold, missing_right
    Question question(int64_t node) const {
        return {forest_.value[node], forest_.missing_right[node]};
    }

    void assign_masks() {
        for (int64_t node = 0; node < forest_.feature.size; ++node)
            if (!forest_.is_leaf(node)) questions_[forest_.feature[node]].push_back(question(node));

        for (int32_t column = 0; column < forest_.n_categories.size; ++column) {
            auto& asked = questions_[column];
            if (asked.empty()) continue;
            const int32_t n_codes = forest_.n_categories[column];
            if (n_codes) asked.clear();
            std::sort(asked.begin(), asked.end());
            asked.erase(std::unique(asked.begin(), asked.end()), asked.end());

            for (auto [threshold, missing_right] : asked)
                engine_.cuts_.push_back({threshold, missing_right});
            engine_.features_.push_back({column, n_codes, int32_t(asked.size())});
            first_mask_[column] = engine_.n_masks_;
            engine_.n_masks_ += n_codes ? n_codes + 1 : asked.size();
        }
    }

    // The mask of the rows that go right at a split. Splits must come in storage order.
    uint16_t condition(int64_t node) {
        const int32_t column = forest_.feature[node];
        const int64_t first = first_mask_[column];
        if (!forest_.is_categorical(node)) {
            const auto& asked = questions_[column];
            const auto found = std::lower_bound(asked.begin(), asked.end(), question(node));
            return uint16_t(first + (found - asked.begin()));
        }
        std::vector<int32_t> codes(code_, code_ + forest_.set_size[node]);
        code_ += codes.size();
        if (forest_.missing_right[node]) codes.push_back(forest_.n_categories[column]);
        engine_.unions_.push_back(uint16_t(codes.size()));
        for (int32_t code : codes) engine_.unions_.push_back(uint16_t(first + code));
        return batch_.n_unions++;
    }

    void add_tree(int64_t root, int32_t size) {
        const int n_pages = size / 2 / kPageLeaves + 1;
        if (batch_leaves_ + n_pages * kPageLeaves > kMaxLeaves) end_batch();
        const size_t first_page = engine_.pages_.size();
        engine_.pages_.resize(first_page + n_pages);

        // Children follow their parents, so leaves are counted backwards and numbered forwards.
        int n_leaves[2 * kMaxLeaves], first_leaf[2 * kMaxLeaves] = {0}, depth[2 * kMaxLeaves] = {0};
        for (int32_t i = size - 1; i >= 0; --i) {
            const int32_t left = forest_.left[root + i];
            n_leaves[i] = forest_.is_leaf(root + i) ? 1 : n_leaves[left] + n_leaves[left + 1];
        }
        auto g = [&](int k) {
            return k == 0 ? kEveryRow : k == n_leaves[0] ? kNoRow : batch_leaves_ + k;
        };
        for (int32_t i = 0; i < size; ++i) {
            const int a = first_leaf[i];
            if (forest_.is_leaf(root + i)) {
                Page& page = engine_.pages_[first_page + a / kPageLeaves];
                page.values[leaf_position(a) % kPageLeaves] = forest_.value[root + i];
                continue;
            }
            const int32_t left = forest_.left[root + i];
            const int b = a + n_leaves[left], c = a + n_leaves[i];
            first_leaf[left] = a;
            first_leaf[left + 1] = b;
            depth[left] = depth[left + 1] = depth[i] + 1;
            add_step(depth[i], g(a), g(b), g(c), condition(root + i));
        }
        // No row reaches the leaves that pad the last page.
        for (int k = n_leaves[0]; k < n_pages * kPageLeaves; ++k)
            add_step(1, kNoRow, batch_leaves_ + k, kNoRow, 0);

        std::for_each(engine_.pages_.begin() + first_page, engine_.pages_.end(),
                      engine_.isa_.scorer->prepare_page);
        batch_.n_pages[batch_.n_trees++] = uint8_t(n_pages);
        batch_leaves_ += n_pages * kPageLeaves;
    }

    void add_step(int depth, int a, int b, int c, uint16_t condition) {
        auto offset = [](int k) { return uint16_t(k * kStepScale); };
        if (depth >= int(batch_steps_.size())) batch_steps_.resize(depth + 1);
        batch_steps_[depth].push_back({offset(a), offset(b), offset(c), condition});
        ++batch_.n_steps;
    }

    void end_batch() {
        for (std::vector<Step>& level : batch_steps_) {
            engine_.steps_.insert(engine_.steps_.end(), level.begin(), level.end());
            level.clear();
        }
        engine_.batches_.push_back(batch_);
        batch_ = {};
        batch_leaves_ = 0;
    }

    const Forest& forest_;
    Engine& engine_;
    std::vector<std::vector<Question>> questions_;  // per feature
    std::vector<int64_t> first_mask_;               // per feature
    const int32_t* code_;                           // the next categorical split's set

    Batch batch_{};
    int batch_leaves_ = 0;
    std::vector<std::vector<Step>> batch_steps_;  // by depth
};

std::unique_ptr<Engine> Engine::compile(const Forest& forest, const InstructionSet& isa) {
    std::unique_ptr<Engine> engine(new Engine(isa));
    if (!Compiler(forest, *engine).run()) engine.reset();
    return engine;
}

int64_t Engine::score(const Rows& rows, float* out) const {
    if (rows.count < isa_.least_rows) return 0;
    const Program program{features_.data(),          cuts_.data(),           batches_.data(),
                          unions_.data(),            steps_.data(),          pages_.data(),
                          int64_t(features_.size()), int64_t(batches_.size()), n_rounds_,
                          n_averaged_};
    const std::unique_ptr<Mask[]> masks(new Mask[n_masks_]);
    int64_t begin = 0;
    for (; rows.count - begin >= isa_.least_rows; begin += kBlockRows)
        isa_.scorer->score_block(program, rows, begin, masks.get(), out);
    return std::min(begin, rows.count);
}

}  // namespace rareclass::bitsliced
