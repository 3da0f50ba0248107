// The CPU loops. CMake compiles this file for each instruction set and precision, and names the table LOOPS.
//
// Everything else here is private to the unit, and none of it uses a standard template: the linker
// could otherwise keep an AVX2 copy of a function for code that must run without AVX2.
#include "loops.h"

#include <string.h>

// Float64 serves only 32-bit integer arrays, and leaves its vectors to the compiler.
#if defined(GPUCONV_AVX2) && !defined(GPUCONV_DOUBLE)
#define WITH_AVX2
#include <immintrin.h>

#include "avx512.h"
#endif

namespace {

#include "basics.h"
#include "vector.h"
#include "../common/maths.h"
#include "../common/tone.h"
#include "../common/steps.h"
#include "scratch.h"
#include "read.h"
#include "place.h"
#include "write.h"
#include "finish.h"
#include "direct.h"
#ifdef WITH_AVX2
constexpr int DOWN_VECTORS = 3;
#include "down.h"
#endif
#include "separable.h"
#include "paeth.h"
#include "runs.h"
#ifndef GPUCONV_DOUBLE
#include "../common/warp.h"
#include "warp_points.h"
#ifdef WITH_AVX2
#include "warp_avx2.h"
#endif
#include "warp.h"
#endif
#ifdef WITH_AVX2
#include "fused_avx2.h"
#include "mix_avx2.h"
#include "packed_avx2.h"
#include "luma_avx2.h"
#include "halving_avx2.h"
#include "repack_avx2.h"
#include "twin_avx2.h"
#include "weigh_avx2.h"
#endif

struct Path {
    const char* name;
    void (*convert)(Strip&);
};

Path choose(const Work& work) {
#ifdef WITH_AVX2
    if (fits_twin(work)) return {"twin", convert_twin};
    if (fits_fused(work)) return {"fused", convert_fused};
    if (fits_repack(work)) return {"repack", convert_repack};
    if (fits_luma(work)) return {"luma", convert_luma};
    if (fits_halving(work)) return {"halving", convert_halving};
    if (fits_mix(work)) return {"mix", convert_mix};
    if (fits_weigh(work)) return {"weigh", convert_weigh};
#endif
#ifndef GPUCONV_DOUBLE
    if (work.structure.sampler == WARP) return {"warp", convert_warp};
#endif
    return work.structure.sampler == DIRECT ? Path{"direct", convert_direct} : Path{"separable", convert_separable};
}

const char* path(const Work& work) { return only_moves(work) ? "move" : choose(work).name; }

size_t scratch_bytes(const Work& work, int rows) {
    if (only_moves(work)) return 0;
    // The operands, the pixels and a warp's points take under 32 rows of a chunk; the fused loop a Real a pixel.
    size_t bytes = 32 * CHUNK_PITCH * sizeof(Real) + odd_lines(sizeof(Real) * work.pass.width);
    const Packing packing = packing_of(work);
    for (int p = 0; p < packing.planes; ++p) bytes += Writer::staged_pitch(work, packing, p) * rows;
    return bytes + (work.structure.sampler == SEPARABLE ? separable_scratch_bytes(work) : 0);
}

void convert(const Work& work, size_t frame, int top, int bottom, Byte* scratch) {
    if (only_moves(work)) return move_elements(work, frame, top, bottom);
    Strip strip(work, frame, top, bottom, scratch);
    choose(work).convert(strip);
    strip.writer.place_staged();
}

}  // namespace

const Loops LOOPS = {path, scratch_bytes, convert, paeth_row, find_symbols, write_symbols};
