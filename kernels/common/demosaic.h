// Demosaicing with the linear filters of Malvar, He and Cutler (ICASSP 2004).

// Reflects an index into 0 .. length - 1, without repeating the edge. So a pixel outside has the colour that the mosaic
// would have there. The length is at least 2.
INLINE int reflected(int index, int length) {
    const int inside = index < 0 ? -index : index >= length ? 2 * (length - 1) - index : index;
    return inside < 0 || inside >= length ? index & 1 : inside;
}

// Returns the gain of a pixel.
INLINE Real gain_at(const Mosaic& mosaic, int x, int y) {
    const int steps_from_red = ((x ^ mosaic.red_x) & 1) + ((y ^ mosaic.red_y) & 1);
    return steps_from_red == 0 ? mosaic.gains[0] : steps_from_red == 1 ? mosaic.gains[1] : mosaic.gains[2];
}

// Takes the black level from a code, and applies a gain. All colours clip at the same white, so highlights stay white.
template <class F>
INLINE F sensor_level(const Mosaic& mosaic, F code, F gain) {
    return clamp_to((code - splat<F>(mosaic.black)) * gain, mosaic.white);
}

// The three colours of a pixel. A row of the mosaic has green, and either red or blue, which is its own colour.
template <class F>
struct RowColours {
    F own, green, other;
};

// The sums over a pixel's neighbours that the filters are made of. at(x, y) is the level at that distance from it.
// The results are in sixteenths. They are exact for integers, so a loop for bytes may use 16-bit integers for F.
template <class F>
struct Neighbours {
    F centre, across, down, far_across, far_down, corners;

    template <class At>
    INLINE explicit Neighbours(At at)
        : centre(at(0, 0)),
          across(at(-1, 0) + at(1, 0)),
          down(at(0, -1) + at(0, 1)),
          far_across(at(-2, 0) + at(2, 0)),
          far_down(at(0, -2) + at(0, 2)),
          corners((at(-1, -1) + at(-1, 1)) + (at(1, -1) + at(1, 1))) {}

    INLINE RowColours<F> at_red_or_blue() const {
        const F far = far_across + far_down;
        return {centre * 16, centre * 8 + (across + down) * 4 - far * 2, centre * 12 + corners * 4 - far * 3};
    }

    INLINE RowColours<F> at_green() const {
        const F shared = centre * 10 - corners * 2;
        return {shared + across * 8 + (far_down - far_across * 2), centre * 16,
                shared + down * 8 + (far_across - far_down * 2)};
    }
};

// Turns sixteenths into a level.
template <class F>
INLINE F from_sixteenths(const Mosaic& mosaic, F sixteenths) {
    return clamp_to(sixteenths * splat<F>(Real(0.0625)), mosaic.white);
}
