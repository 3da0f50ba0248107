// Chooses the vector operations for this unit's instruction set, and compiles the arithmetic of common/ with them.
//
// The loops include this header, and not the files that it chooses from.
#pragma once

#include "primitives.h"

#if defined(GPUCONV_AVX512)
#include "../x86/vector_avx512.h"
#elif defined(WITH_AVX2)
#include "../x86/vector_avx2.h"
#elif defined(WITH_NEON)
#include "../arm/vector_neon.h"
#else
#include "vector_portable.h"
#endif

namespace {

// These files include nothing themselves, because NVRTC compiles them too. Each needs the ones before it.
#include "../../common/maths.h"
#include "../../common/colour.h"
#include "../../common/steps.h"

}  // namespace
