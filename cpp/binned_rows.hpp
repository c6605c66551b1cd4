// Some rows' bins, laid out for summing histograms on a CPU.
//
// Features form tiles of up to 32. A row's part of a tile lies within a cache line or two, and adding
// it to the histograms is one integer addition per feature. A feature's histogram starts `stride`
// cells after the one before.
#pragma once

#include <vector>

#include "boost_tree.hpp"
#include "buffer.hpp"

namespace rareclass::boosting {

constexpr int kRowsAhead = 32;  // `sum_some` reads this far past the end of a list, to prefetch

class BinnedRows {
public:
    // Copies the rows of `bins` at every `step`th of the positions.
    BinnedRows(const Features& features, int32_t stride, Bins bins, const int64_t* positions,
               int32_t step, int32_t n_rows);

    Bins column(int32_t feature) const;
    void sum_some(const Pair* pairs, const int32_t* rows, int32_t n_rows, Pair* histograms) const;

    // Makes `sum_all` possible, given the histograms of `counting_pair`.
    void list_by_cell(const Pair* counts);
    void sum_all(const Pair* pairs, Pair total, Pair* histograms) const;

private:
    // Adding to a cell is bound by stores. So for sums over all rows, each run of rows is listed by
    // cell, and a group of them shares a store. A feature's commonest bin is left out, since it holds
    // whatever the others do not.
    static constexpr int kRunRows = 2048, kGroupRows = 7;
    struct Group {
        uint16_t rows[kGroupRows], cell;  // counted from the run's first row and the tile's first cell
    };
    struct Tile {
        int32_t first_feature, n_features;
        Buffer<uint8_t> bins;  // row-major
        Buffer<Group> groups;
        std::vector<int64_t> run_ends;  // among the groups
    };

    template <class Bin>
    void copy_rows(const Bin* bins, const int64_t* positions, int32_t step);
    template <class Bin>
    void list_tile(Tile& tile, const Bin* columns, const Pair* counts);

    int32_t n_features_, stride_, n_rows_;
    bool is_wide_;
    std::vector<Tile> tiles_;
    Buffer<uint8_t> columns_;  // the bins again, column-major
    std::vector<int32_t> commonest_;
};

}  // namespace rareclass::boosting
