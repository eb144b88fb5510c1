cmake_minimum_required(VERSION 3.20)
project(reidkit LANGUAGES CXX)

option(REIDKIT_WERROR "Treat compiler warnings as errors" OFF)
option(REIDKIT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

include_directories(cpp)
add_compile_options(-Wall -Wextra $<$<BOOL:${REIDKIT_WERROR}>:-Werror>)
if(REIDKIT_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

pybind11_add_module(_core NO_EXTRAS
  cpp/bindings/blas.cpp
  cpp/bindings/fisher.cpp
  cpp/bindings/module.cpp
  cpp/bindings/pairwise.cpp
  cpp/bindings/ranking.cpp
  cpp/fisher/fisher_folds.cpp
  cpp/fisher/kernels.cpp
  cpp/fisher/scatter.cpp
  cpp/linalg/blas.cpp
  cpp/linalg/cholesky.cpp
  cpp/linalg/pairwise.cpp
  cpp/linalg/product.cpp
  cpp/parallel.cpp
  cpp/ranking/index.cpp
  cpp/ranking/rank_statistics.cpp
  cpp/ranking/sparse_pairs.cpp
  cpp/ranking/stored_rows.cpp
  cpp/simd/dispatch.cpp)
target_link_libraries(_core PRIVATE Eigen3::Eigen Threads::Threads)

# One source, compiled once for each instruction set. dispatch.cpp selects one at run time.
function(add_vector_path name)
  add_library(${name} OBJECT cpp/simd/routines.cpp)
  target_compile_definitions(${name} PRIVATE REIDKIT_ROUTINES=${name}_routines)
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(_core PRIVATE ${name})
endfunction()

add_vector_path(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" REIDKIT_X86)
if(REIDKIT_X86)
  set(avx512_flags -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_vector_path(avx2 -mavx2 -mfma)
  add_vector_path(avx512 ${avx512_flags})
  add_vector_path(avx512_vnni ${avx512_flags} -mavx512vnni)
endif()

install(TARGETS _core DESTINATION reidkit)
