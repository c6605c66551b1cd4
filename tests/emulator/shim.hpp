// Just enough of CUDA C++ to compile a .cu file for the host. runtime.cpp runs it.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(...)

namespace emulator {

struct Dimension {
    unsigned x;
};
[[gnu::const]] Dimension thread_index(), block_index(), block_size(), grid_size();

// Each parameter's type, as the compiler sees it: "f4" is a float, "*u8" points to a uint64_t, and
// "&u8" to a const one. Pointers to void and to structs take any array.
template <class T>
__attribute__((no_sanitize("thread"))) char* describe(char* out) {
    using Item = std::remove_const_t<std::remove_pointer_t<T>>;
    if (std::is_pointer_v<T>) *out++ = std::is_const_v<std::remove_pointer_t<T>> ? '&' : '*';
    if constexpr (std::is_arithmetic_v<Item>) {
        *out++ = std::is_same_v<Item, bool>       ? 'b'
                 : std::is_floating_point_v<Item> ? 'f'
                 : std::is_signed_v<Item>         ? 'i'
                                                  : 'u';
        *out++ = '0' + sizeof(Item);
    }
    *out++ = ' ';
    return out;
}

template <class... Parameters>
__attribute__((no_sanitize("thread"))) void describe_all(void (*)(Parameters...), char* out) {
    ((out = describe<Parameters>(out)), ...);
}

template <class T>
T argument(const uint64_t* slot) {
    T value;
    memcpy(&value, slot, sizeof value);
    return value;
}

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), const uint64_t* slots, std::index_sequence<I...>) {
    kernel(argument<Parameters>(slots + I)...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), const uint64_t* slots) {
    call(kernel, slots, std::index_sequence_for<Parameters...>());
}

}  // namespace emulator

#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define blockDim emulator::block_size()
#define gridDim emulator::grid_size()

void __syncthreads();
unsigned atomicAdd(unsigned* address, unsigned value);
unsigned long long atomicAdd(unsigned long long* address, unsigned long long value);
double atomicAdd(double* address, double value);
unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value);

#define EXPORT_KERNEL(name)                                                                        \
    extern "C" void call_##name(const uint64_t* slots) { emulator::call(name, slots); }            \
    extern "C" void describe_##name(char* out) {                                                   \
        emulator::describe_all(name, out);                                                         \
    }
