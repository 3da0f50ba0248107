// Recognises a source of packed 8-bit RGB, for rgb_to_luma_avx2.h and downsample_rgb_avx2.h.
#pragma once

#include "../generic/read.h"
#include "avx512.h"

namespace {

// Whether the source is three components of 8 bits, within pixels of three or four bytes.
INLINE bool is_packed_rgb(const Work& work, Bundle& bundle) {
    const Layout& source = work.structure.layouts[SOURCE];
    Bundle bundles[MAX_COMPONENTS];
    if (source.type != UINT8 || source.count != 3 || find_bundles(work, bundles) != 1) return false;
    bundle = bundles[0];
    return true;
}

INLINE int slot_of(const Bundle& bundle, int component) {
    int slot = 0;
    while (bundle.components[slot] != component) ++slot;
    return slot;
}

INLINE avx512::Packed packed_of(const Bundle& bundle) {
    return {bundle.period, {slot_of(bundle, 0), slot_of(bundle, 1), slot_of(bundle, 2)}};
}

}  // namespace
