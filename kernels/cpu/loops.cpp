// Chooses the loop for a pass, and defines the table of entry points. CMake compiles this file once for each
// instruction set and precision, and defines LOOPS as the name of the table.
//
// Everything else is private to the unit: each header of loops puts its code in an unnamed namespace, and uses no
// standard template. Otherwise the linker could keep an AVX2 copy of a function for code that must run without AVX2.
#include "loops.h"

#include "generic/direct.h"
#include "generic/separable.h"
#include "png/paeth.h"
#include "png/run_length.h"
#ifndef GPUCONV_DOUBLE
#include "generic/warp.h"
#endif
#ifdef WITH_AVX2
#include "x86/blend_avx2.h"
#include "x86/downsample_rgb_avx2.h"
#include "x86/repack_avx2.h"
#include "x86/rgb_to_luma_avx2.h"
#include "x86/yuv420_to_rgb_avx2.h"
#include "x86/yuv_to_rgb_avx2.h"
#endif

namespace {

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
