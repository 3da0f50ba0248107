// The boundary between the module and the loops, which are compiled once for each instruction set.
#pragma once

#include <cstddef>

#include "../common/pass.h"

struct Loops {
    // Which loop serves this structure.
    const char* (*path)(const Structure&);
    // How many floats of scratch one thread needs.
    size_t (*scratch_floats)(const Arguments&);
    // Converts output rows top .. bottom - 1 of one frame. `scratch` is aligned to a cache line.
    void (*convert)(const Structure&, const Arguments&, size_t frame, int top, int bottom, float* scratch);
    // Writes one row under PNG's Paeth filter.
    void (*paeth)(const unsigned char* row, const unsigned char* above, size_t bytes, size_t pixel_bytes,
                  unsigned char* filtered);
};

extern const Loops portable_loops;
extern const Loops avx2_loops;
