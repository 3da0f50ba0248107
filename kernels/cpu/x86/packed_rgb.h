// Recognises a source of packed 8-bit RGB, for rgb_to_luma_avx2.h and downsample_rgb_avx2.h.
#pragma once

#include "../generic/read.h"
#include "avx512.h"

namespace {

// Returns whether the source has three 8-bit components, in pixels of three or four bytes. If so, this sets `group`.
INLINE bool is_packed_rgb(const Work& work, ComponentGroup& group) {
    const Layout& source = work.structure.layouts[SOURCE];
    ComponentGroup groups[MAX_COMPONENTS];
    if (source.type != UINT8 || source.count != 3 || find_groups(work, groups) != 1) return false;
    group = groups[0];
    return true;
}

// Returns the slot of a component, which must be in the group.
INLINE int slot_of(const ComponentGroup& group, int component) {
    int slot = 0;
    while (group.components[slot] != component) ++slot;
    return slot;
}

INLINE avx512::PackedRgb packed_rgb_of(const ComponentGroup& group) {
    return {group.period, {slot_of(group, 0), slot_of(group, 1), slot_of(group, 2)}};
}

}  // namespace
