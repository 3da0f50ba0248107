// The arithmetic of formats whose samples share bytes. I is an integer, or a vector of integers of at least 16 bits.

// Returns the 8-bit code that is nearest to a code of 5 or 6 bits. A code of any other width is returned as it is.
template <class I>
INLINE I widened(I code, int bits) {
    return bits == 5 ? (code * 527 + 23) >> 6 : bits == 6 ? (code * 259 + 33) >> 6 : code;
}

// Returns the code of a value in a field of `bits` bits. `scale` has the numbers of a SCALE step, or is null.
template <class F>
INLINE auto field_code(F value, const Real* scale, int component, int bits) {
    if (scale) value = multiply_add(value, splat<F>(scale[component]), splat<F>(scale[4 + component]));
    return quantise<UINT16>(value, Real((1 << bits) - 1), 0);
}
