// Runs a kernel's blocks in turn, with a coroutine for each thread, and watches every access.
//
// The kernel is compiled with -fsanitize=thread, which makes it call a __tsan_* hook before each
// load and store. The hooks are defined here rather than by the sanitizer's library, and report:
//
//   - an access outside the arguments' arrays, the launch's shared memory and the thread's stack,
//     or a write to an array that the kernel takes as const;
//   - a misaligned access, or a read of shared memory that the block has not written;
//   - two threads of a block using a word between barriers, unless both read or both are atomic;
//   - two blocks using a global word in one launch, with the same exceptions;
//   - a barrier that some of the block's threads never reach.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "shim.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

alignas(16) uint64_t shared_memory[256 * 1024 / 8];

namespace {

struct Region {
    uintptr_t begin, end;
    uintptr_t word_bytes = 4;  // zero if it is only read
    bool holds(uintptr_t at, size_t size) const { return at >= begin && at + size <= end; }
};

enum Access { kRead, kWrite, kAtomic };
constexpr int32_t kMany = -1;

// Time is counted in epochs, from barrier to barrier, and never starts again. So what earlier
// launches left in these needs no clearing.
struct Word {
    struct {
        uint32_t epoch;
        int32_t thread;
    } last[3];  // by kind of access
};

struct Watched {
    Region region;
    Word* words;
};

const char *const kSharedRace = "race on shared memory", *const kGlobalRace = "race on global memory";
constexpr size_t kStackBytes = 32 * 1024, kMostThreads = 1024;

// Where a coroutine goes on. Unlike swapcontext, a jump there makes no system call.
struct Place {
    jmp_buf buffer;
};

struct Launch {
    void (*kernel)(const uint64_t*);
    const uint64_t* arguments;
    unsigned blocks, threads, block, thread;
    uint32_t first_epoch, block_epoch;  // its own first, and the current block's
    Region shared, stack;
    std::vector<Watched> arrays;
    const Watched* recent[1024];  // by address
    bool finished;
} launch;

uint32_t epoch = 1;
std::string fault;

// The coroutines outlast a launch, unless it ends in a fault.
alignas(64) char stacks[kMostThreads][kStackBytes];
Place places[kMostThreads], scheduler;
unsigned n_started = 0;

Word shared_words[sizeof shared_memory / 4];

// Zeros at first. Pages that no kernel comes near are never made.
Word* global_words(size_t count) {
    static Word* words = nullptr;
    static size_t capacity = 0;
    if (count > capacity) {
        free(words);
        capacity = 2 * count;
        words = static_cast<Word*>(calloc(capacity, sizeof(Word)));
    }
    return words;
}

void jump(Place& from, Place& to) {
    if (!_setjmp(from.buffer)) _longjmp(to.buffer, 1);
}

void yield() { jump(places[launch.thread], scheduler); }

void fail(const char* what) {
    fault = std::string(what) + " in block " + std::to_string(launch.block) + ", thread " +
            std::to_string(launch.thread);
    yield();  // and is never resumed
}

template <Access kAccess, bool kIsGlobal>
inline void check_word(Word& word) {
    const auto me = int32_t(launch.thread);
    auto& own = word.last[kAccess];
    // Anything that conflicts with this access has conflicted with that one too.
    if (own.epoch == epoch && (own.thread == me || own.thread == kMany)) return;

    if (!kIsGlobal && kAccess != kWrite && word.last[kWrite].epoch < launch.block_epoch)
        fail("read of uninitialised shared memory");
    auto is_other_blocks = [&](uint32_t then) {
        return kIsGlobal && then >= launch.first_epoch && then < launch.block_epoch;
    };
    for (int other = 0; other < 3; ++other) {
        if (other == kAccess && kAccess != kWrite) continue;
        const auto last = word.last[other];
        if ((last.epoch == epoch && last.thread != me) || is_other_blocks(last.epoch))
            fail(kIsGlobal ? kGlobalRace : kSharedRace);
    }
    if (!is_other_blocks(own.epoch)) own = {epoch, own.epoch == epoch ? kMany : me};
}

inline const Watched* array_at(uintptr_t at, size_t size) {
    const Watched*& recent = launch.recent[(at >> 8) % std::size(launch.recent)];
    if (recent && recent->region.holds(at, size)) return recent;
    for (const Watched& array : launch.arrays)
        if (array.region.holds(at, size)) return recent = &array;
    return nullptr;
}

template <Access kAccess>
[[gnu::always_inline]] inline void check(const void* address, size_t size, size_t alignment) {
    const auto at = reinterpret_cast<uintptr_t>(address);
    if (launch.stack.holds(at, size)) return;
    if (at % alignment) fail("misaligned access");
    if (launch.shared.holds(at, size)) {
        for (size_t i = 0; i < size; i += 4)
            check_word<kAccess, false>(shared_words[(at + i - launch.shared.begin) / 4]);
        return;
    }
    const Watched* array = array_at(at, size);
    if (!array) return fail(kAccess == kRead ? "read out of bounds" : "write out of bounds");
    const Region& region = array->region;
    if (!region.word_bytes) {
        if (kAccess != kRead) fail("write to a const array");
        return;
    }
    const int shift = __builtin_ctzl(region.word_bytes);
    for (size_t i = 0; i < size; i += region.word_bytes)
        check_word<kAccess, true>(array->words[(at + i - region.begin) >> shift]);
}

template <class T>
T add(T* address, T value) {
    check<kAtomic>(address, sizeof(T), sizeof(T));
    return std::exchange(*address, *address + value);
}

// One coroutine serves the thread of its number in every block.
void run_thread() {
    for (;;) {
        yield();
        launch.kernel(launch.arguments);
        launch.finished = true;
    }
}

void start_thread() {
    launch.thread = n_started++;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[launch.thread];
    context.uc_stack.ss_size = kStackBytes;
    makecontext(&context, run_thread, 0);
    if (!_setjmp(scheduler.buffer)) setcontext(&context);
}

void run_block() {
    launch.block_epoch = epoch;
    for (unsigned n_finished = 0; n_finished == 0 && fault.empty(); ++epoch) {
        for (launch.thread = launch.threads; fault.empty() && launch.thread-- > 0;) {
            const auto stack = reinterpret_cast<uintptr_t>(stacks[launch.thread]);
            launch.stack = {stack, stack + kStackBytes};
            jump(scheduler, places[launch.thread]);
            n_finished += std::exchange(launch.finished, false);
        }
        if (fault.empty() && n_finished % launch.threads) fault = "a barrier that not every thread reaches";
    }
}

void watch(const Region* arrays, size_t n_arrays) {
    auto n_words = [](const Region& array) {
        return array.word_bytes ? (array.end - array.begin) / array.word_bytes : 0;
    };
    size_t total = 0;
    for (size_t a = 0; a < n_arrays; ++a) total += n_words(arrays[a]);
    Word* words = global_words(total);
    for (size_t a = 0; a < n_arrays; words += n_words(arrays[a++])) launch.arrays.push_back({arrays[a], words});
}

}  // namespace

// Returns the fault, or an empty string. One launch at a time.
extern "C" const char* run(void (*kernel)(const uint64_t*), const uint64_t* arguments,
                           const Region* arrays, size_t n_arrays, unsigned blocks, unsigned threads,
                           size_t shared_bytes, bool flush_subnormals) {
    const auto shared = reinterpret_cast<uintptr_t>(shared_memory);
    launch = {kernel, arguments, blocks, threads, 0, 0, epoch, epoch, {shared, shared + shared_bytes}};
    watch(arrays, n_arrays);
    fault.clear();
    while (n_started < threads) start_thread();
#ifdef __x86_64__
    const unsigned modes = _mm_getcsr();
    if (flush_subnormals) _mm_setcsr(modes | 0x8040);  // as -ftz=true does
#endif
    for (; launch.block < blocks && fault.empty(); ++launch.block) run_block();
#ifdef __x86_64__
    _mm_setcsr(modes);
#endif
    if (!fault.empty()) n_started = 0;
    return fault.c_str();
}

namespace emulator {
Dimension thread_index() { return {launch.thread}; }
Dimension block_index() { return {launch.block}; }
Dimension block_size() { return {launch.threads}; }
Dimension grid_size() { return {launch.blocks}; }
}  // namespace emulator

void __syncthreads() { yield(); }
unsigned atomicAdd(unsigned* address, unsigned value) { return add(address, value); }
unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
    return add(address, value);
}
double atomicAdd(double* address, double value) { return add(address, value); }
unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
    check<kAtomic>(address, sizeof value, sizeof value);
    return *address == expected ? std::exchange(*address, value) : *address;
}

#define HOOKS(size, alignment)                                                             \
    void __tsan_read##size(void* at) { check<kRead>(at, size, alignment); }                \
    void __tsan_write##size(void* at) { check<kWrite>(at, size, alignment); }              \
    void __tsan_unaligned_read##size(void* at) { check<kRead>(at, size, 1); }              \
    void __tsan_unaligned_write##size(void* at) { check<kWrite>(at, size, 1); }

extern "C" {
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 8)
void __tsan_read_range(void* at, size_t size) { check<kRead>(at, size, 1); }
void __tsan_write_range(void* at, size_t size) { check<kWrite>(at, size, 1); }
void* __tsan_memcpy(void* to, const void* from, size_t size) {
    check<kRead>(from, size, 1);
    check<kWrite>(to, size, 1);
    return memcpy(to, from, size);
}
void* __tsan_memset(void* to, int byte, size_t size) {
    check<kWrite>(to, size, 1);
    return memset(to, byte, size);
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}
