cmake_minimum_required(VERSION 3.21)
project(sparselens VERSION 0.2.0 LANGUAGES CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(SPARSELENS_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build, slowest first")
option(SPARSELENS_WERROR "Treat warnings as errors" OFF)
option(SPARSELENS_TESTS "Build the C++ tests, which need doctest" OFF)
option(SPARSELENS_SANITIZE "Build with the address and undefined-behaviour sanitisers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(APPLE)
  set(CMAKE_INSTALL_RPATH "@loader_path")
else()
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()
add_compile_options(-Wall -Wextra -Wpedantic -fopenmp-simd -fno-math-errno
  $<$<BOOL:${SPARSELENS_WERROR}>:-Werror>)
if(SPARSELENS_SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
include(cpp/cmake/eigen.cmake)

add_library(sparselens SHARED
  cpp/src/dispatch.cpp cpp/src/imaging/patches.cpp cpp/src/detail/parallel.cpp)
target_include_directories(sparselens PRIVATE cpp/src)
target_include_directories(sparselens PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
target_compile_features(sparselens INTERFACE cxx_std_17)
add_library(sparselens::sparselens ALIAS sparselens)
list(JOIN SPARSELENS_LEVELS " " level_names)
target_compile_definitions(sparselens PRIVATE SPARSELENS_LEVELS="${level_names}")
target_link_libraries(sparselens PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

set(kernel_sources
  kernels.cpp
  coding/dictionary.cpp coding/lasso.cpp coding/omp.cpp coding/quantised.cpp
  learning/coupled.cpp learning/dlis.cpp learning/ksvd.cpp learning/online.cpp learning/state.cpp
  convolution/admm_fista.cpp convolution/conv_lasso.cpp convolution/fft.cpp
  convolution/filter_learner.cpp
  imaging/anchored_regression.cpp imaging/light_field_psf.cpp imaging/prior_network.cpp
  imaging/wiener_step.cpp
  codec/codec.cpp codec/encoder.cpp
  detail/dense.cpp detail/parallel.cpp detail/product.cpp)
list(TRANSFORM kernel_sources PREPEND cpp/src/)
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
# GCC 12 warns wrongly inside its own AVX-512 intrinsics, which Eigen calls.
set_source_files_properties(cpp/src/detail/dense.cpp PROPERTIES COMPILE_OPTIONS
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized$<SEMICOLON>-Wno-uninitialized>)

# Without this, GCC leaves loops that choose between floats unvectorised.
set_source_files_properties(cpp/src/learning/coupled.cpp cpp/src/convolution/admm_fista.cpp
  cpp/src/codec/encoder.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# Without this, GCC checks every complex product for NaN.
set_source_files_properties(cpp/src/convolution/fft.cpp PROPERTIES COMPILE_OPTIONS
  $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)

foreach(level IN LISTS SPARSELENS_LEVELS)
  set(target sparselens_${level})
  add_library(${target} MODULE ${kernel_sources})
  target_include_directories(${target} PRIVATE cpp/include cpp/src)
  target_compile_options(${target} PRIVATE ${flags_${level}} -ffp-contract=fast
    -fno-semantic-interposition)
  target_compile_definitions(${target} PRIVATE EIGEN_USE_AVX512_TRSM_KERNELS=0)
  target_link_libraries(${target} PRIVATE Eigen3::Eigen Threads::Threads)
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-exported_symbol,_sparselens_kernels)
  else()
    target_link_options(${target} PRIVATE
      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/cmake/kernels.map)
  endif()
  add_dependencies(sparselens ${target})
  list(APPEND kernel_targets ${target})
endforeach()

if(SKBUILD)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_native NO_EXTRAS cpp/bindings/module.cpp cpp/bindings/coding.cpp
    cpp/bindings/learning.cpp cpp/bindings/convolution.cpp cpp/bindings/imaging.cpp
    cpp/bindings/codec.cpp)
  target_compile_options(_native PRIVATE -O1)
  target_link_libraries(_native PRIVATE sparselens)
  install(TARGETS _native sparselens ${kernel_targets} LIBRARY DESTINATION sparselens)
else()
  include(cpp/cmake/install.cmake)
endif()

if(SPARSELENS_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
