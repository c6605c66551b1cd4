// Runs the program of bitsliced_program.hpp on one block of rows. Built once per instruction set.
//
// A mask is kParts native vectors. Bit k of lane i of part p stands for row (32p + k) * kLanes + i,
// so each bit position of a part lines up with one vector of floats.
#include "bitsliced_simd.hpp"

namespace rareclass::bitsliced {
namespace {

constexpr int kVectors = kBlockRows / kLanes;
constexpr int kParts = kVectors / 32;

inline Bits* parts(Mask& mask) { return reinterpret_cast<Bits*>(mask.words); }

// The rows of one part whose value is at least the threshold.
inline Bits at_least(const Floats* column, float threshold) {
    Bits quarter[4] = {};  // four short dependency chains rather than a long one
    for (int k = 7; k >= 0; --k)
        for (int q = 0; q < 4; ++q)
            quarter[q] = push_at_least(quarter[q], column[8 * q + k], threshold - Floats{});
    return quarter[0] | quarter[1] << 8 | quarter[2] << 16 | quarter[3] << 24;
}

constexpr int kGroupCuts = 8, kGroups = 8, kMostGroupedCuts = kGroups * kGroupCuts;
constexpr int kLeastGroupedCuts = 24;  // with fewer, comparing with each cut is quicker

// `at_least` for up to 64 rising cuts, in 15 comparisons. The first cut of each group of eight
// finds every row's group, and each row is then compared with the other cuts of its own group.
inline void at_least_each(const Floats* column, const Cut* cuts, int32_t n_cuts, Bits* right) {
    Floats by_group[kGroupCuts] = {};  // lane g of entry j holds cut j of group g
    for (int i = 0; i < kMostGroupedCuts; ++i)
        by_group[i % kGroupCuts][i / kGroupCuts] = i < n_cuts ? cuts[i].threshold : __builtin_inff();

    Floats firsts[kGroups];  // each in every lane
    for (int g = 0; g < kGroups; ++g) firsts[g] = by_group[0][g] - Floats{};

    Bits groups[32], in_or_past[kGroups + 1] = {}, past_cut[kGroupCuts] = {};
#pragma GCC unroll 1
    for (int k = 31; k >= 0; --k) {
        const Floats x = column[k];
        Bits group = {};
#pragma GCC unroll 8
        for (int g = 0; g < kGroups; ++g) {
            in_or_past[g] = push_at_least(in_or_past[g], x, firsts[g]);
            if (g) group -= Bits(x >= firsts[g]);
        }
        groups[k] = group;
    }
#pragma GCC unroll 1
    for (int k = 31; k >= 0; --k) {
#pragma GCC unroll 8
        for (int j = 1; j < kGroupCuts; ++j)
            past_cut[j] = push_at_least(past_cut[j], column[k], pick_lanes(by_group[j], groups[k]));
    }
    past_cut[0] = ~Bits{};
    for (int32_t i = 0; i < n_cuts; ++i) {
        const int g = i / kGroupCuts;
        right[i] = in_or_past[g + 1] | (in_or_past[g] & past_cut[i % kGroupCuts]);
    }
}

void mask_cuts(const Floats* column, const Cut* cuts, int32_t n_cuts, Mask* masks) {
    for (int p = 0; p < kParts; ++p, column += 32) {
        const Bits missing = ~at_least(column, -__builtin_inff());
        auto store = [&](int32_t i, Bits right) {
            parts(masks[i])[p] = cuts[i].missing_right ? right | missing : right;
        };
        int32_t i = 0;
        if constexpr (kLanes >= kGroups) {
            while (n_cuts - i >= kLeastGroupedCuts) {
                Bits right[kMostGroupedCuts];
                const int32_t n = n_cuts - i < kMostGroupedCuts ? n_cuts - i : kMostGroupedCuts;
                at_least_each(column, cuts + i, n, right);
                for (int32_t j = 0; j < n; ++j) store(i++, right[j]);
            }
        }
        for (; i < n_cuts; ++i) store(i, at_least(column, cuts[i].threshold));
    }
}

void mask_categories(const float* column, int32_t n_categories, Mask* masks) {
    __builtin_memset(masks, 0, (n_categories + 1) * sizeof(Mask));
    for (int v = 0; v < kVectors; ++v)
        for (int i = 0; i < kLanes; ++i) {
            Mask& mask = masks[category_of(*column++, n_categories)];
            mask.words[v / 32 * kLanes + i] |= 1u << v % 32;
        }
}

constexpr int kTileFeatures = 8;
constexpr int kRowsAhead = 32;
using Column = Floats[kVectors + 1];  // the extra one keeps a tile's columns in different cache sets

// Where a row's values are adjacent, taking several at once loads each cache line fewer times.
template <class Value>
void read_tile(const Rows& rows, int64_t begin, int64_t n, const Feature* features, Column* tile) {
    int64_t offsets[kTileFeatures];
    for (int f = 0; f < kTileFeatures; ++f) offsets[f] = features[f].column * rows.column_stride;
    const Value* row = static_cast<const Value*>(rows.data) + begin * rows.row_stride;
    for (int64_t i = 0; i < n; ++i, row += rows.row_stride) {
        __builtin_prefetch(row + kRowsAhead * rows.row_stride + offsets[0]);
        for (int f = 0; f < kTileFeatures; ++f)
            reinterpret_cast<float*>(tile[f])[i] = float(row[offsets[f]]);
    }
    for (int f = 0; f < kTileFeatures; ++f) {
        auto* values = reinterpret_cast<float*>(tile[f]);
        for (int i = 0; i < kBlockRows; ++i) values[i] = clamp_value(values[i]);
    }
}

void mask_features(const Program& program, const Rows& rows, int64_t begin, int64_t n,
                   Mask* masks) {
    Column tile[kTileFeatures] = {};
    const int64_t n_tiles = rows.row_stride == 1 ? 0 : program.n_features / kTileFeatures;
    const Cut* cuts = program.cuts;
    for (int64_t f = 0; f < program.n_features; ++f) {
        const Feature& feature = program.features[f];
        Floats* column = tile[f % kTileFeatures];
        auto* values = reinterpret_cast<float*>(column);
        if (f / kTileFeatures >= n_tiles)
            read_values(rows, begin, feature.column, rows.row_stride, n, values);
        else if (f % kTileFeatures == 0)
            (rows.is_double ? read_tile<double> : read_tile<float>)(rows, begin, n, &feature, tile);
        if (feature.n_categories) mask_categories(values, feature.n_categories, masks);
        else mask_cuts(column, cuts, feature.n_cuts, masks);
        masks += feature.n_categories ? feature.n_categories + 1 : feature.n_cuts;
        cuts += feature.n_cuts;
    }
}

// Reads one union from `unions` into `out`, and returns where the next one starts.
inline const uint16_t* mask_union(const uint16_t* unions, Mask* masks, Mask& out) {
    Bits any[kParts] = {};
    const uint16_t* end = unions + 1 + *unions;
    while (++unions < end)
        for (int p = 0; p < kParts; ++p) any[p] |= parts(masks[*unions])[p];
    for (int p = 0; p < kParts; ++p) parts(out)[p] = any[p];
    return end;
}

inline void take_steps(const Step* steps, int n_steps, Mask* masks, Mask* g) {
    auto at = [&](uint16_t offset) {
        return reinterpret_cast<Bits*>(reinterpret_cast<uint64_t*>(g) + offset);
    };
    for (const Step* step = steps; step < steps + n_steps; ++step) {
        const Bits *a = at(step->a), *c = at(step->c), *right = parts(masks[step->condition]);
        Bits* b = at(step->b);
        for (int p = 0; p < kParts; ++p) b[p] = c[p] | (a[p] & right[p]);
    }
}

// Within every byte, swaps bit j of v[k] with bit k of v[j].
inline void transpose_bits(Bits (&v)[8]) {
    constexpr uint32_t kLowBits[] = {0x55555555, 0x33333333, 0x0f0f0f0f};
    for (int level = 0; level < 3; ++level) {
        const int shift = 1 << level;
        const uint32_t low = kLowBits[level];
        for (int j = 0; j < 8; ++j) {
            if (j & shift) continue;
            const Bits differ = (v[j] >> shift ^ v[j + shift]) & low;
            v[j + shift] ^= differ;
            v[j] ^= differ << shift;
        }
    }
}

// Turns the thermometer code g into leaf positions, and adds those leaves to the margins. The page
// count is made a constant so that every loop here unrolls.
template <int Pages = 1>
void add_tree(int n_pages, Mask* g, const Page* pages, Floats* margin) {
    if constexpr (Pages < kMaxLeaves / kPageLeaves) {
        if (n_pages > Pages) return add_tree<Pages + 1>(n_pages, g, pages, margin);
    }
    for (int p = 0; p < kParts; ++p) {
        Bits plane[8] = {};
#pragma GCC unroll 16
        for (int page = 0; page < Pages; ++page) {
            Mask* first = g + page * kPageLeaves;
#pragma GCC unroll 16
            for (int k = 1; k < kPageLeaves; ++k) plane[__builtin_ctz(k)] ^= parts(first[k])[p];
            // The page number is in plain binary: these are the bits that change on reaching it.
            for (int j = 0; j < 4; ++j)
                if (page > 0 && page % (1 << j) == 0) plane[4 + j] ^= parts(*first)[p];
        }
        transpose_bits(plane);
#pragma GCC unroll 1  // or the code for deep trees outgrows the instruction cache
        for (int j = 0; j < 8; ++j) add_leaves<Pages>(plane[j], pages, margin + 32 * p + j);
    }
}

void score_block(const Program& program, const Rows& rows, int64_t begin, Mask* masks, float* out) {
    const int64_t n = rows.count - begin < kBlockRows ? rows.count - begin : kBlockRows;
    mask_features(program, rows, begin, n, masks + kFirstFeatureMask);

    Mask g[kMaxLeaves + 2];
    __builtin_memset(&g[kEveryRow], 0xff, sizeof(Mask));
    g[kNoRow] = masks[0] = {};  // padding steps read masks[0]
    Floats margin[kVectors] = {};
    double sum[kBlockRows] = {};

    const uint16_t* unions = program.unions;
    const Step* steps = program.steps;
    const Page* pages = program.pages;
    for (int64_t b = 0; b < program.n_batches; ++b) {
        const Batch& batch = program.batches[b];
        for (int u = 0; u < batch.n_unions; ++u) unions = mask_union(unions, masks, masks[u]);
        take_steps(steps, batch.n_steps, masks, g);
        steps += batch.n_steps;

        Mask* tree = g;
        for (int t = 0; t < batch.n_trees; ++t) {
            add_tree(batch.n_pages[t], tree, pages, margin);
            pages += batch.n_pages[t];
            tree += batch.n_pages[t] * kPageLeaves;
        }
        if (batch.ends_round) {
            auto* margins = reinterpret_cast<float*>(margin);
            auto end_round = [&](int32_t n_averaged) {
                for (int r = 0; r < kBlockRows; ++r) {
                    sum[r] += probability_of(margins[r], n_averaged);
                    margins[r] = 0;
                }
            };
            program.n_averaged ? end_round(program.n_averaged) : end_round(0);  // so both vectorise
        }
    }
    for (int64_t r = 0; r < n; ++r) out[begin + r] = float(sum[r] / program.n_rounds);
}

}  // namespace

const Kernel RARECLASS_KERNEL{prepare_page, score_block};

}  // namespace rareclass::bitsliced
