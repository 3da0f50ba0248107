// The CPU loops. CMake compiles this file once for each instruction set, and names the table LOOPS.
//
// Everything else here is private to the unit, and none of it uses a standard template: the linker
// could otherwise keep an AVX2 copy of a function for code that must run without AVX2.
#include "loops.h"

#include <string.h>

#ifdef GPUCONV_AVX2
#include <immintrin.h>
#endif

namespace {

#include "vector.h"
#include "../common/maths.h"
#include "rows.h"
#include "direct.h"
#include "separable.h"
#include "paeth.h"
#ifdef GPUCONV_AVX2
#include "fused_avx2.h"
#endif

struct Path {
    const char* name;
    decltype(Loops::convert) convert;
};

Path choose(const Structure& structure) {
#ifdef GPUCONV_AVX2
    if (fits_fused(structure)) return {"fused", convert_fused};
#endif
    return structure.sampler == DIRECT ? Path{"direct", convert_direct} : Path{"separable", convert_separable};
}

const char* path(const Structure& structure) { return choose(structure).name; }

// What the separable loop needs, which is the most.
size_t scratch_floats(const Arguments& pass) {
    return LANES * (2 * row_pitch(widest_source(pass)) + MAX_COMPONENTS * row_pitch(pass.width));
}

void convert(const Structure& structure, const Arguments& pass, size_t frame, int top, int bottom, float* scratch) {
    choose(structure).convert(structure, pass, frame, top, bottom, scratch);
}

}  // namespace

const Loops LOOPS = {path, scratch_floats, convert, paeth_row};
