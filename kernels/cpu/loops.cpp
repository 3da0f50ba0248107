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
#include "generic/demosaic.h"
#include "generic/pack.h"
#include "generic/rgb_words.h"
#include "generic/unpack.h"
#include "generic/warp.h"
#endif
#ifdef WITH_AVX2
#include "x86/blend_avx2.h"
#include "x86/downsample_rgb_avx2.h"
#include "x86/packed_422_avx2.h"
#include "x86/repack_avx2.h"
#include "x86/rgb_to_luma_avx2.h"
#include "x86/yuv420_to_rgb_avx2.h"
#include "x86/yuv_to_rgb_avx2.h"
#elif defined(WITH_NEON)
#include "arm/yuv_to_rgb_neon.h"
#endif

namespace {

struct NamedLoop {
    const char* name;
    void (*convert)(Strip&);
};

// Returns the first specialised loop that can run the pass, or else the general loop of its sampler.
NamedLoop choose_loop(const Work& work) {
#ifndef GPUCONV_DOUBLE
    if (matches_unpack_rgb(work)) return {"unpack_rgb", convert_unpack_rgb};
    if (matches_demosaic_bytes(work)) return {"demosaic_bytes", convert_demosaic_bytes};
    if (work.structure.sampler == UNPACK) return {"unpack", convert_unpack};
    if (work.structure.sampler == DEMOSAIC) return {"demosaic", convert_demosaic};
    // `convert` calls these two itself.
    if (work.structure.sampler == PACK) return {matches_pack_rgb(work) ? "pack_rgb" : "pack", nullptr};
#endif
#ifdef WITH_AVX2
    if (matches_yuv420_to_rgb(work)) return {"yuv420_to_rgb", convert_yuv420_to_rgb};
    if (matches_yuv_to_rgb(work)) return {"yuv_to_rgb", convert_yuv_to_rgb};
    if (matches_repack(work)) return {"repack", convert_repack};
    if (matches_rgb_to_luma(work)) return {"rgb_to_luma", convert_rgb_to_luma};
    if (matches_downsample_rgb(work)) return {"downsample_rgb", convert_downsample_rgb};
    if (matches_mix(work)) return {"mix", convert_mix};
    if (matches_weighted_mix(work)) return {"weighted_mix", convert_weighted_mix};
#elif defined(WITH_NEON)
    if (matches_yuv_to_rgb(work)) return {"yuv_to_rgb", convert_yuv_to_rgb};
#endif
#ifndef GPUCONV_DOUBLE
    if (work.structure.sampler == WARP) return {"warp", convert_warp};
#endif
    return work.structure.sampler == DIRECT ? NamedLoop{"direct", convert_direct}
                                            : NamedLoop{"separable", convert_separable};
}

const char* loop_name(const Work& work) { return only_moves(work) ? "move" : choose_loop(work).name; }

size_t scratch_bytes(const Work& work, int rows) {
    if (only_moves(work)) return 0;
    // The operands, the pixels and a warp's points need less than 32 rows of a chunk. The yuv_to_rgb loop needs one
    // Real for each pixel of a row.
    size_t bytes = 32 * CHUNK_PITCH * sizeof(Real) + round_to_odd_lines(sizeof(Real) * work.pass.width);
    const Packing packing = packing_of(work);
    for (int p = 0; p < packing.planes; ++p) bytes += Writer::staged_pitch(work, packing, p) * rows;
    return bytes + (work.structure.sampler == SEPARABLE ? separable_scratch_bytes(work) : 0);
}

void convert(const Work& work, size_t frame, int top, int bottom, Byte* scratch) {
    if (only_moves(work)) return move_elements(work, frame, top, bottom);
#ifndef GPUCONV_DOUBLE
    if (work.structure.sampler == PACK) {  // It is its own writer, so it has no Strip.
        return matches_pack_rgb(work) ? pack_rgb_rows(work, frame, top, bottom)
                                      : pack_rows(work, frame, top, bottom, scratch);
    }
#endif
    Strip strip(work, frame, top, bottom, scratch);
    choose_loop(work).convert(strip);
    strip.writer.flush();
}

JoinedLoop joined_loop([[maybe_unused]] const Work* two_works) {
#ifdef WITH_AVX2
    if (matches_packed_422(two_works)) return {"packed_422", convert_packed_422};
#endif
    return {};
}

}  // namespace

const Loops LOOPS = {loop_name, scratch_bytes, convert, joined_loop, paeth_row, find_symbols, write_symbols};
