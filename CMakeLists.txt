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

set(OPTIMISATION -O3)
if(GPUCONV_SANITIZE)
  set(OPTIMISATION -O1)  # This builds several times as fast.
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  # These options more than halve the build time. A null or undersized object still faults under ASan.
  add_compile_options(--param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-address-use-after-scope
                      -fno-sanitize=null,object-size,vptr)
  add_link_options(-fsanitize=address,undefined)
endif()

nanobind_add_module(_native NOMINSIZE kernels/cpu/module.cpp)
target_compile_options(_native PRIVATE ${OPTIMISATION} -Wall -Wextra)
target_link_libraries(_native PRIVATE Threads::Threads)
if(GPUCONV_SANITIZE)
  # nanobind's own library is not under test, and it builds slowly with the sanitizers.
  target_compile_options(nanobind-static PRIVATE -O0 -g0 -fno-sanitize=all)
endif()

# Contraction is off because a fused multiply-add that the GPU does not make changes the bytes.
# No vector is passed from one unit to another, so the warnings about their calling convention do not apply.
function(add_unit name source)
  add_library(${name} OBJECT ${source})
  target_compile_options(${name} PRIVATE ${OPTIMISATION} -ffp-contract=off -fno-fast-math -fno-math-errno
                         -fno-strict-aliasing -Wall -Wextra -Wno-psabi ${ARGN})
  target_link_libraries(_native PRIVATE ${name})
endfunction()

# The loops are compiled once for each instruction set and precision. The module picks among them at run time.
# tests/kernels/test_headers.py repeats the flags of each instruction set.
function(add_loops isa)
  foreach(real float double)
    set(name ${isa}_${real}_loops)
    add_unit(${name} kernels/cpu/loops.cpp ${ARGN})
    target_compile_definitions(${name} PRIVATE LOOPS=${name} $<$<STREQUAL:${real},double>:GPUCONV_DOUBLE>)
  endforeach()
endfunction()

add_loops(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_loops(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt -DGPUCONV_AVX2)
  add_unit(avx512_rows kernels/cpu/x86/avx512.cpp -mavx512bw -mavx512vbmi -mfma -DGPUCONV_AVX512)
  target_compile_definitions(_native PRIVATE GPUCONV_HAS_AVX2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Float64 has no NEON code of its own, so the portable loops serve it.
  add_unit(neon_float_loops kernels/cpu/loops.cpp -DGPUCONV_NEON -DLOOPS=neon_float_loops)
  target_compile_definitions(_native PRIVATE GPUCONV_HAS_NEON)
endif()

install(TARGETS _native LIBRARY DESTINATION gpuconv)
