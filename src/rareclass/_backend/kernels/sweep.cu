// The sweep's passes over the rows. Each thread strides through the whole array.
#include "gaps.hpp"
#include "grid.cuh"

using namespace rareclass;

namespace {

// Most negatives fall in a few bins, and atomics on one global address run one at a time. So each
// block samples some rows, gives their bins a slot in shared memory, and adds those slots to the
// global bins at the end. Any other bin is rare enough to be added to directly.
constexpr int kSlotBits = 11, kSlots = 1 << kSlotBits;
constexpr uint32_t kFree = 0xffffffffu;
constexpr int kInFlight = 4;  // rows that a thread looks up at once

__device__ uint32_t slot_of(uint32_t bin) { return bin * 2654435761u >> (32 - kSlotBits); }

// `Local` is a slot's type. Counts use 32 bits there, so a block must get fewer than 2^32 rows.
template <class Local, class Sum, class Weight>
__device__ void add_negatives(const GapTable& table, const void* scores, bool is_double,
                              const bool* is_event, int64_t n_rows, Weight weight, Sum* bins) {
    uint32_t* owner = reinterpret_cast<uint32_t*>(shared_memory);
    Local* local = reinterpret_cast<Local*>(owner + kSlots);
    const int64_t stride = thread_count();

    // The bins of kInFlight rows from `first` on. Rows past the end read the last one.
    auto look_up = [&](int64_t first, uint32_t* bin) {
        uint64_t key[kInFlight];
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) {
            const int64_t row = first + k * stride < n_rows ? first + k * stride : n_rows - 1;
            key[k] = score_key(is_double ? static_cast<const double*>(scores)[row]
                                         : static_cast<const float*>(scores)[row]);
        }
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) bin[k] = edges_below_cell(table, key[k]);
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) bin[k] = bin_of(table, key[k], bin[k]);
    };

    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
        owner[slot] = kFree;
        local[slot] = 0;
    }
    __syncthreads();  // the slots are free

    uint32_t bin[kInFlight];
    look_up(thread_number(), bin);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) atomicCAS(&owner[slot_of(bin[k])], kFree, bin[k]);
    __syncthreads();  // the slots have their owners

    for (int64_t first = thread_number(); first < n_rows; first += kInFlight * stride) {
        look_up(first, bin);
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) {
            const int64_t row = first + k * stride;
            if (row >= n_rows || is_event[row]) continue;
            const uint32_t slot = slot_of(bin[k]);
            if (owner[slot] == bin[k]) atomicAdd(&local[slot], Local(weight(row)));
            else atomicAdd(&bins[bin[k]], Sum(weight(row)));
        }
    }
    __syncthreads();  // the slots have their sums

    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x)
        if (local[slot] > 0) atomicAdd(&bins[owner[slot]], Sum(local[slot]));
}

}  // namespace

// Shared memory: 8 bytes a slot.
extern "C" __global__ void count_negatives(const uint64_t* keys, const uint32_t* ranges,
                                           const uint32_t* edges_below, uint32_t n_bins,
                                           const void* scores, int32_t is_double,
                                           const bool* is_event, int64_t n_rows, int64_t* bins) {
    add_negatives<uint32_t>({keys, ranges, edges_below, n_bins}, scores, is_double, is_event, n_rows,
                            [](int64_t) { return 1; }, reinterpret_cast<Count*>(bins));
}

// Shared memory: 12 bytes a slot.
extern "C" __global__ void weigh_negatives(const uint64_t* keys, const uint32_t* ranges,
                                           const uint32_t* edges_below, uint32_t n_bins,
                                           const void* scores, int32_t is_double,
                                           const bool* is_event, int64_t n_rows,
                                           const double* weights, double* bins) {
    add_negatives<double>({keys, ranges, edges_below, n_bins}, scores, is_double, is_event, n_rows,
                          [=](int64_t row) { return weights[row]; }, bins);
}

// Lists the true rows of an 8-byte-aligned mask, in no order. It gives up once `count` passes
// `capacity`.
extern "C" __global__ void list_true(const bool* mask, int64_t n_rows, int64_t capacity,
                                     int64_t* rows, int64_t* count) {
    for (int64_t first = 8 * thread_number(); first < n_rows; first += 8 * thread_count()) {
        if (first + 8 <= n_rows && !*reinterpret_cast<const uint64_t*>(mask + first)) continue;
        for (int64_t row = first; row < first + 8 && row < n_rows; ++row) {
            if (!mask[row]) continue;
            const int64_t place = atomicAdd(reinterpret_cast<Count*>(count), Count(1));
            if (place >= capacity) return;
            rows[place] = row;
        }
    }
}

// Makes `found` positive if any of these float32 values is subnormal.
extern "C" __global__ void find_subnormal(const uint32_t* bits, int64_t n_rows, uint32_t* found) {
    bool any = false;
    for (int64_t row = thread_number(); row < n_rows; row += thread_count())
        any |= (bits[row] & 0x7fffffffu) - 1 < 0x007fffffu;
    if (any) atomicAdd(found, 1u);
}
