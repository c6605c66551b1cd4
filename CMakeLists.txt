cmake_minimum_required(VERSION 3.18)
project(rareclass LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "rareclass needs GCC or Clang: its kernels use their vector extensions.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The headers that the CUDA kernels share.
include_directories(src/rareclass/_backend/kernels)

# Without contraction into fused multiply-adds, every instruction set gives the same bits.
set(KERNEL_OPTIONS -Wall -Wextra -ffp-contract=off -fno-trapping-math)

nanobind_add_module(_compiled NOMINSIZE NB_SUPPRESS_WARNINGS
  cpp/module.cpp cpp/forest.cpp cpp/walk.cpp cpp/bitsliced.cpp cpp/booster.cpp cpp/binned_rows.cpp
  cpp/bind_booster.cpp cpp/bind_rounds.cpp cpp/bind_shap.cpp
  cpp/keys.cpp cpp/track.cpp cpp/bind_track.cpp)
target_compile_options(_compiled PRIVATE ${KERNEL_OPTIONS})
target_link_libraries(_compiled PRIVATE Threads::Threads)

# Sources that are built once per instruction set. instruction_sets.hpp chooses among them at run time.
function(add_instruction_set name)
  add_library(block_${name} OBJECT cpp/bitsliced_block.cpp cpp/booster_lanes.cpp cpp/linear_block.cpp
    cpp/shap_lanes.cpp cpp/track_lanes.cpp)
  target_compile_definitions(block_${name} PRIVATE RARECLASS_KERNEL=k_${name})
  target_compile_options(block_${name} PRIVATE ${KERNEL_OPTIONS} ${ARGN})
  target_link_libraries(_compiled PRIVATE block_${name})
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGET_IS_X86_64)
if(TARGET_IS_X86_64)
  add_instruction_set(avx2 -mavx2)
  option(EMULATE_AVX512 "Build the AVX-512 kernels from SIMDe's stand-ins, to test them with AVX2" OFF)
  if(EMULATE_AVX512)
    add_instruction_set(avx512 -mavx2 -Wno-psabi -DEMULATE_AVX512)
    target_compile_definitions(_compiled PRIVATE EMULATE_AVX512)
  else()
    add_instruction_set(avx512 -mavx512f -mavx512dq -mprefer-vector-width=512)
  endif()
endif()

install(TARGETS _compiled LIBRARY DESTINATION rareclass/_kernels)
