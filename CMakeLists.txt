cmake_minimum_required(VERSION 3.18...3.31)
project(gpuconv LANGUAGES CXX)

option(GPUCONV_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(GPUCONV_SANITIZE)
  add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

nanobind_add_module(_native kernels/cpu/module.cpp)
target_compile_options(_native PRIVATE -Wall -Wextra)
target_link_libraries(_native PRIVATE Threads::Threads)

# One copy of the loops for each instruction set; the module picks among them at run time.
# Contraction is off because a fused multiply-add that the GPU does not make changes the bytes.
function(add_loops isa)
  add_library(loops_${isa} OBJECT kernels/cpu/loops.cpp)
  target_compile_definitions(loops_${isa} PRIVATE LOOPS=${isa}_loops)
  target_compile_options(loops_${isa} PRIVATE -O3 -ffp-contract=off -fno-fast-math -fno-strict-aliasing -Wall -Wextra ${ARGN})
  target_link_libraries(_native PRIVATE loops_${isa})
endfunction()

add_loops(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_loops(avx2 -mavx2 -mfma -DGPUCONV_AVX2)
  target_compile_definitions(_native PRIVATE GPUCONV_HAS_AVX2)
endif()

install(TARGETS _native LIBRARY DESTINATION gpuconv)
