// Runs a kernel's blocks in turn, with a coroutine for each thread, and watches every access.
//
// The kernel is compiled with -fsanitize=thread, which makes it call a __tsan_* hook before each
// load and store. The hooks are defined here rather than by the sanitizer's library, and report:
//
//   - an access outside the arguments' arrays, the launch's shared memory and the thread's stack;
//   - a misaligned access, or a read of shared memory that the block has not written;
//   - two threads of a block using a word between barriers, unless both read or both are atomic;
//   - two blocks writing a global word, unless both are atomic;
//   - a barrier that some of the block's threads never reach.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include <setjmp.h>
#include <ucontext.h>

#include <memory>
#include <string>
#include <vector>

#include "shim.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

alignas(16) uint64_t shared_memory[256 * 1024 / 8];

namespace {

struct Region {
    uintptr_t begin, end, word_bytes = 4;
    bool holds(uintptr_t at, size_t size) const { return at >= begin && at + size <= end; }
};

enum Access { kRead, kWrite, kAtomic };
constexpr int64_t kNobody = -1, kMany = -2;

struct Word {
    int64_t epoch = -1, user[3];  // the threads that have used it since a barrier, by kind of access
    int64_t writer = kNobody;     // the block
};

const char *const kSharedRace = "race on shared memory", *const kGlobalRace = "race on global memory";
constexpr size_t kStackBytes = 32 * 1024;

// Where a coroutine goes on. Unlike swapcontext, a jump there makes no system call.
struct Place {
    jmp_buf buffer;
};

struct Launch {
    void (*kernel)(const uint64_t*);
    const uint64_t* arguments;
    unsigned blocks, threads, block = 0, thread = 0;
    Region shared, stack{};
    std::vector<Region> arrays;
    std::vector<std::vector<Word>> global;  // per array; watched from its first write on
    std::vector<Word> words;
    int64_t epoch = 0;
    std::vector<Place> places;  // per thread
    Place scheduler;
    bool finished = false;
};

Launch* launch;
std::string fault;

void jump(Place& from, Place& to) {
    if (!_setjmp(from.buffer)) _longjmp(to.buffer, 1);
}

void yield() { jump(launch->places[launch->thread], launch->scheduler); }

void fail(const char* what) {
    fault = std::string(what) + " in block " + std::to_string(launch->block) + ", thread " +
            std::to_string(launch->thread);
    yield();  // and is never resumed
}

void check_word(Word& word, Access access, const char* race) {
    const int64_t me = launch->thread;
    if (word.epoch != launch->epoch) word = {launch->epoch, {kNobody, kNobody, kNobody}, word.writer};
    for (Access other : {kRead, kWrite, kAtomic}) {
        const bool conflicts = other != access || access == kWrite;
        if (conflicts && word.user[other] != kNobody && word.user[other] != me) fail(race);
    }
    word.user[access] = word.user[access] == kNobody || word.user[access] == me ? me : kMany;
    if (access == kRead) return;
    const int64_t block = access == kAtomic ? kMany : int64_t(launch->block);
    if (word.writer != kNobody && word.writer != block && race == kGlobalRace) fail(race);
    word.writer = block;
}

void check(const void* address, size_t size, Access access, size_t alignment) {
    const auto at = reinterpret_cast<uintptr_t>(address);
    if (!launch || launch->stack.holds(at, size)) return;
    if (at % alignment) fail("misaligned access");
    if (launch->shared.holds(at, size)) {
        for (size_t i = 0; i < size; i += 4) {
            Word& word = launch->words[(at + i - launch->shared.begin) / 4];
            if (access != kWrite && word.writer == kNobody) fail("read of uninitialised shared memory");
            check_word(word, access, kSharedRace);
        }
        return;
    }
    for (size_t a = 0; a < launch->arrays.size(); ++a) {
        const Region array = launch->arrays[a];
        if (!array.holds(at, size)) continue;
        std::vector<Word>& words = launch->global[a];
        if (access != kRead) words.resize((array.end - array.begin) / array.word_bytes);
        for (size_t i = 0; i < size && !words.empty(); i += array.word_bytes)
            check_word(words[(at + i - array.begin) / array.word_bytes], access, kGlobalRace);
        return;
    }
    fail(access == kRead ? "read out of bounds" : "write out of bounds");
}

template <class T>
T add(T* address, T value) {
    check(address, sizeof(T), kAtomic, sizeof(T));
    return std::exchange(*address, *address + value);
}

// One coroutine serves the thread of its number in every block.
void run_thread() {
    for (;;) {
        yield();
        launch->kernel(launch->arguments);
        launch->finished = true;
    }
}

void start_thread(char* stack) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = kStackBytes;
    makecontext(&context, run_thread, 0);
    if (!_setjmp(launch->scheduler.buffer)) setcontext(&context);
}

void run_block(char* stacks) {
    Launch& l = *launch;
    l.words.assign((l.shared.end - l.shared.begin + 3) / 4, {});
    for (unsigned n_finished = 0; n_finished == 0; ++l.epoch) {  // from barrier to barrier
        for (l.thread = l.threads; l.thread-- > 0;) {
            const auto stack = reinterpret_cast<uintptr_t>(stacks + l.thread * kStackBytes);
            l.stack = {stack, stack + kStackBytes};
            jump(l.scheduler, l.places[l.thread]);
            if (!fault.empty()) return;
            n_finished += std::exchange(l.finished, false);
        }
        if (n_finished % l.threads) fault = "a barrier that not every thread reaches";
    }
}

}  // namespace

// Returns the fault, or an empty string. One launch at a time.
extern "C" const char* run(void (*kernel)(const uint64_t*), const uint64_t* arguments,
                           const Region* arrays, size_t n_arrays, unsigned blocks, unsigned threads,
                           size_t shared_bytes, bool flush_subnormals) {
    Launch l{};
    const auto shared = reinterpret_cast<uintptr_t>(shared_memory);
    l.kernel = kernel;
    l.arguments = arguments;
    l.blocks = blocks;
    l.threads = threads;
    l.shared = {shared, shared + shared_bytes};
    l.arrays.assign(arrays, arrays + n_arrays);
    l.global.resize(n_arrays);
    l.places.resize(threads);
    const std::unique_ptr<char[]> stacks(new char[threads * kStackBytes]);

    fault.clear();
    launch = &l;
    for (; l.thread < threads; ++l.thread) start_thread(stacks.get() + l.thread * kStackBytes);
#ifdef __x86_64__
    const unsigned modes = _mm_getcsr();
    if (flush_subnormals) _mm_setcsr(modes | 0x8040);  // as -ftz=true does
#endif
    for (; l.block < blocks && fault.empty(); ++l.block) run_block(stacks.get());
#ifdef __x86_64__
    _mm_setcsr(modes);
#endif
    launch = nullptr;
    return fault.c_str();
}

namespace emulator {
Dimension thread_index() { return {launch->thread}; }
Dimension block_index() { return {launch->block}; }
Dimension block_size() { return {launch->threads}; }
Dimension grid_size() { return {launch->blocks}; }
}  // namespace emulator

void __syncthreads() { yield(); }
unsigned atomicAdd(unsigned* address, unsigned value) { return add(address, value); }
unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
    return add(address, value);
}
double atomicAdd(double* address, double value) { return add(address, value); }
unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
    check(address, sizeof value, kAtomic, sizeof value);
    return *address == expected ? std::exchange(*address, value) : *address;
}

#define HOOKS(size, alignment)                                                             \
    void __tsan_read##size(void* at) { check(at, size, kRead, alignment); }                \
    void __tsan_write##size(void* at) { check(at, size, kWrite, alignment); }              \
    void __tsan_unaligned_read##size(void* at) { check(at, size, kRead, 1); }              \
    void __tsan_unaligned_write##size(void* at) { check(at, size, kWrite, 1); }

extern "C" {
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 8)
void __tsan_read_range(void* at, size_t size) { check(at, size, kRead, 1); }
void __tsan_write_range(void* at, size_t size) { check(at, size, kWrite, 1); }
void* __tsan_memcpy(void* to, const void* from, size_t size) {
    check(from, size, kRead, 1);
    check(to, size, kWrite, 1);
    return memcpy(to, from, size);
}
void* __tsan_memset(void* to, int byte, size_t size) {
    check(to, size, kWrite, 1);
    return memset(to, byte, size);
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}
